"""`start_after`: the text is free up to a marker, such as `</think>`, and constrained from there.

marker.py has the rule for the free text. `StartAfter` puts that before a compiled grammar of any backend, so
another marker or budget compiles nothing anew, and a schema still runs on the JSON tier.
"""

from __future__ import annotations

import operator
import sys
from typing import Any, NamedTuple

from ..constraints.base import require_count
from ..errors import ConstraintError
from ..tensors._kernel import FixedMask
from ..vocabulary import Vocabulary
from .compiled import CompiledGrammar
from .lead_in import LeadInMatcher
from .marker import Marker, Progress
from .matcher import Bitmask, Matcher
from .text import accept_text


def check_reasoning(marker: object, max_tokens: object) -> None:
    if marker is not None and not (isinstance(marker, str) and marker):
        raise ConstraintError(f"start_after must be a non-empty string, not {marker!r}")
    if max_tokens is not None:
        require_count(max_tokens, "max_reasoning_tokens")
        if marker is None:
            raise ConstraintError(
                "max_reasoning_tokens needs start_after, the marker that ends the reasoning"
            )


def after_reasoning(
    grammar: CompiledGrammar, vocabulary: Vocabulary, marker: str, max_tokens: int | None
) -> CompiledGrammar:
    """For a grammar from anywhere. One from `compile_output` has its reasoning already."""
    return grammar if isinstance(grammar, StartAfter) else StartAfter(grammar, vocabulary, marker, max_tokens)


class StartAfter(CompiledGrammar):
    def __init__(
        self, answer: CompiledGrammar, vocabulary: Vocabulary, marker: str, max_tokens: int | None = None
    ) -> None:
        self.notes = answer.notes
        self.answer = answer
        self.marker = vocabulary.derived(Marker, marker)
        self.max_tokens = max_tokens
        self._masks: dict[Progress, FixedMask] = {}

    def matcher(self) -> StartAfterMatcher:
        return StartAfterMatcher(self)

    def text_matcher(self, vocabulary: Vocabulary) -> Matcher:
        return self.matcher()  # the first token is free

    def __reduce__(self) -> tuple[Any, ...]:
        return StartAfter, (self.answer, self.marker.vocabulary, self.marker.text, self.max_tokens)

    def mask(self, progress: Progress) -> FixedMask:
        progress = Progress(progress.tokens_left > 0, progress.overlaps)  # how many does not matter
        if progress not in self._masks:
            mask = self.marker.mask(progress, self.answer.continuation_matcher())
            self._masks[progress] = FixedMask(mask.tobytes())
        return self._masks[progress]


class _Checkpoint(NamedTuple):
    """Where the text stood after so many tokens of reasoning, and after any plain ones that followed."""

    tokens: int
    overlaps: tuple[int, ...]
    previous: _Checkpoint | None


class StartAfterMatcher(LeadInMatcher):
    """Its lead-in is the reasoning with the marker. Most tokens of that change nothing but the count."""

    def __init__(self, grammar: StartAfter) -> None:
        super().__init__(grammar.answer.continuation_matcher())
        self._grammar = grammar
        self.marker, self._is_plain = grammar.marker, grammar.marker.is_plain
        self._budget = sys.maxsize if grammar.max_tokens is None else grammar.max_tokens
        self._go_to(_Checkpoint(0, (0,), None))

    @property
    def progress(self) -> Progress:
        return Progress(self._budget - self.accepted, self._checkpoint.overlaps)

    def _go_to(self, checkpoint: _Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._mask: FixedMask | None = None
        # So many tokens in all can be reached by plain ones with no change to the mask.
        self._plain_until = self._budget - 1 if checkpoint.overlaps == (0,) else 0

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        if self.lead_in:
            return self.inner.fill_bitmask(bitmask, row)
        if self._mask is None:
            self._mask = self._grammar.mask(self.progress)
        self._mask.fill_bitmask(bitmask, row)

    def accept_token(self, token_id: int) -> bool:
        if self.lead_in:
            if not self.inner.accept_token(token_id):
                return False
        elif not (self.accepted < self._plain_until and token_id >= 0 and self._is_plain[token_id]):
            return self._reason(token_id)
        self.accepted += 1
        return True

    def _reason(self, token_id: int) -> bool:
        if not 0 <= operator.index(token_id) < len(self._is_plain):
            raise IndexError(f"token id {token_id} is outside a vocabulary of {len(self._is_plain)}")
        after = self.marker.after(self.progress, token_id)
        if isinstance(after, Progress):
            self._go_to(_Checkpoint(self.accepted + 1, after.overlaps, self._checkpoint))
        elif after is None or (after and not accept_text(self.inner, self.marker.vocabulary, after)):
            return False
        else:
            self.lead_in = self.accepted + 1
        self.accepted += 1
        return True

    def rollback(self, count: int) -> None:
        super().rollback(count)
        checkpoint = self._checkpoint
        while checkpoint.previous is not None and checkpoint.tokens > self.accepted:
            checkpoint = checkpoint.previous
        self._go_to(checkpoint)

    @property
    def is_complete(self) -> bool:
        return self.lead_in > 0 and self.inner.is_complete

    def forced_tokens(self) -> list[int]:
        return self.inner.forced_tokens() if self.lead_in else []
