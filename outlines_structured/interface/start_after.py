"""`start_after`: the text is free up to a marker, such as `</think>`, and constrained from there.

Before the marker any token may be written but one that ends the sequence, and a special token counts as its
name. So the marker may be a special token, ordinary text, or a mix. A token may run past the end of the
marker if the constraint takes the rest of it.

`StartAfter` wraps a compiled grammar of any backend, so another marker or budget compiles nothing anew.
"""

from __future__ import annotations

import copy
import operator
from typing import Any, NamedTuple

from ..constraints.base import require_count
from ..errors import ConstraintError
from ..vocabulary import Vocabulary
from .compiled import CompiledGrammar
from .marker import Marker, Progress
from .matcher import Bitmask, Matcher, as_bitmask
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


class _Place(NamedTuple):
    """A place before the marker. Forks share the chain."""

    progress: Progress
    tokens: int = 0
    previous: _Place | None = None


class StartAfter(CompiledGrammar):
    def __init__(
        self, answer: CompiledGrammar, vocabulary: Vocabulary, marker: str, max_tokens: int | None = None
    ) -> None:
        check_reasoning(marker or "", max_tokens)
        self.notes = answer.notes
        self.answer = answer
        self.marker = vocabulary.derived(Marker, marker)
        self._max_tokens = max_tokens
        self._masks: dict[Progress, Bitmask] = {}

    def matcher(self) -> StartAfterMatcher:
        return StartAfterMatcher(self)

    def text_matcher(self, vocabulary: Vocabulary) -> Matcher:
        return self.matcher()  # the first token is free

    def __reduce__(self) -> tuple[Any, ...]:
        return StartAfter, (self.answer, self.marker.vocabulary, self.marker.text, self._max_tokens)

    def progress(self, overlaps: tuple[int, ...], tokens: int) -> Progress:
        return Progress(overlaps, self._max_tokens is None or tokens < self._max_tokens)

    def mask(self, progress: Progress) -> Bitmask:
        if progress not in self._masks:
            self._masks[progress] = self.marker.mask(progress, self.answer.continuation_matcher())
        return self._masks[progress]


class StartAfterMatcher(Matcher):
    inner: Matcher | None
    """The matcher of the grammar itself, once the marker has been passed."""

    def __init__(self, grammar: StartAfter) -> None:
        self._grammar = grammar
        self.marker = grammar.marker.text
        self.reset()

    def answer_matcher(self) -> Matcher:
        """A new matcher of the grammar itself."""
        return self._grammar.answer.continuation_matcher()

    def reset(self) -> None:
        self.inner = None
        self._place = _Place(self._grammar.progress((0,), 0))
        self._tokens = 0

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        if self.inner is not None:
            return self.inner.fill_bitmask(bitmask, row)
        mask, words = self._grammar.mask(self._place.progress), as_bitmask(bitmask)[row]
        words[: len(mask)] = mask
        if len(words) > len(mask):
            words[len(mask) :] = 0

    def accept_token(self, token_id: int) -> bool:
        accepted = self._reason(token_id) if self.inner is None else self.inner.accept_token(token_id)
        self._tokens += accepted
        return accepted

    def _reason(self, token_id: int) -> bool:
        grammar, marker, place = self._grammar, self._grammar.marker, self._place
        if not 0 <= operator.index(token_id) < len(marker.spellings):
            raise IndexError(f"token id {token_id} is outside a vocabulary of {len(marker.spellings)}")
        spelling = marker.spellings[token_id]
        rest = marker.rest_after(place.progress, spelling)
        if rest is not None:
            inner = self.answer_matcher()
            self.inner = inner if not rest or accept_text(inner, marker.vocabulary, rest) else None
            return self.inner is not None
        overlaps = marker.overlaps_after(place.progress, spelling)
        if overlaps:
            self._place = _Place(grammar.progress(overlaps, place.tokens + 1), place.tokens + 1, place)
        return bool(overlaps)

    def rollback(self, count: int) -> None:
        if not 0 <= operator.index(count) <= self._tokens:
            raise ValueError(f"cannot roll back {count} tokens; {self._tokens} were accepted")
        self._tokens -= count
        if self.inner is not None and self._tokens > self._place.tokens:
            self.inner.rollback(count)
            return
        self.inner = None
        while self._place.previous is not None and self._place.tokens > self._tokens:
            self._place = self._place.previous

    def fork(self) -> StartAfterMatcher:
        fork = copy.copy(self)
        fork.inner = None if self.inner is None else self.inner.fork()
        return fork

    @property
    def is_complete(self) -> bool:
        return self.inner is not None and self.inner.is_complete

    @property
    def is_terminated(self) -> bool:
        return self.inner is not None and self.inner.is_terminated

    def forced_tokens(self) -> list[int]:
        return [] if self.inner is None else self.inner.forced_tokens()
