"""`start_after`: the text is free up to a marker, such as `</think>`, and constrained from there.

Before the marker any token may be written but one that ends the sequence, and a special token counts as its
name. So the marker may be a special token, ordinary text, or a mix. A token may run past the end of the
marker if the constraint takes the rest of it.

`compose` says this with `Concat` and `FreeText`. `StartAfter` wraps a compiled grammar of any backend. It
also serves for what parts cannot say: a marker that special tokens cut into pieces, and one budget for
several runs of free text.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from ..constraints import Concat, Constraint, FreeText, OneOf, Repeat, Token
from ..constraints.base import require_count
from ..constraints.notes import reworded
from ..errors import ConstraintError
from ..vocabulary import Vocabulary
from .compiled import CompiledGrammar
from .marker import Marker, Progress, special_tokens
from .matcher import Bitmask, Matcher, as_bitmask
from .text import accept_text

_PLACE_OF_THE_ANSWER = "in Concat[1]: "

_marker = lru_cache(maxsize=4)(Marker)  # making one reads the whole vocabulary


def check_reasoning(marker: object, max_tokens: object) -> None:
    if marker is not None and not (isinstance(marker, str) and marker):
        raise ConstraintError(f"start_after must be a non-empty string, not {marker!r}")
    if max_tokens is not None:
        require_count(max_tokens, "max_reasoning_tokens")
        if marker is None:
            raise ConstraintError(
                "max_reasoning_tokens needs start_after, the marker that ends the reasoning"
            )


class _AfterReasoning(CompiledGrammar):
    def __init__(self, grammar: CompiledGrammar) -> None:
        self.notes = tuple(reworded(note, note.removeprefix(_PLACE_OF_THE_ANSWER)) for note in grammar.notes)
        self._grammar = grammar

    def matcher(self) -> Matcher:
        return self._grammar.continuation_matcher()

    def text_matcher(self, vocabulary: Vocabulary) -> Matcher:
        return self.matcher()  # the first token is free

    def fixed_bytes(self) -> int | None:
        return self._grammar.fixed_bytes()


def compose(
    compile_: Callable[[Constraint], CompiledGrammar], answer: Constraint, vocabulary: Vocabulary, marker: str
) -> CompiledGrammar | None:
    """None if parts cannot say it, or if anything is wrong: `answer` alone gives a plainer error."""
    reasoning = _reasoning(vocabulary, marker)
    if reasoning is None or not isinstance(answer, Constraint):
        return None
    try:
        return _AfterReasoning(compile_(Concat(reasoning, answer)))
    except ConstraintError:
        return None


@lru_cache(maxsize=4)
def _reasoning(vocabulary: Vocabulary, marker: str) -> Constraint | None:
    """Runs of free text between special tokens, and then the marker."""
    others = {name: id_ for name, id_ in special_tokens(vocabulary).items() if name != marker}
    names_an_end = any(
        id_ in vocabulary.eos_token_ids for _, id_ in vocabulary.split_at_special_names(marker)
    )
    if names_an_end or any(_overlap(name, marker) for name in others):
        return None
    if not others:
        return FreeText(until=marker)
    run = Concat(FreeText(excludes=marker), OneOf(*map(Token, sorted(others.values()))))
    return Concat(Repeat(run, min=0), FreeText(until=marker))


def _overlap(name: str, marker: str) -> bool:
    """Whether they can share a character where both stand in one text."""
    sizes = range(1, min(len(name), len(marker)))
    at_an_end = any(name.endswith(marker[:size]) or marker.endswith(name[:size]) for size in sizes)
    return at_an_end or name in marker or marker in name


def after_reasoning(
    grammar: CompiledGrammar, vocabulary: Vocabulary, marker: str, max_tokens: int | None
) -> CompiledGrammar:
    """For a grammar from anywhere. One from `compile_output` has its reasoning already."""
    return (
        grammar
        if isinstance(grammar, _AfterReasoning)
        else StartAfter(grammar, vocabulary, marker, max_tokens)
    )


class _Place(NamedTuple):
    """A place before the marker. Forks share the chain."""

    progress: Progress
    tokens: int = 0
    previous: _Place | None = None


class StartAfter(_AfterReasoning):
    def __init__(
        self, grammar: CompiledGrammar, vocabulary: Vocabulary, marker: str, max_tokens: int | None = None
    ) -> None:
        check_reasoning(marker or "", max_tokens)
        self.notes = grammar.notes
        self._arguments = grammar, vocabulary, marker, max_tokens
        self._grammar = grammar
        self._vocabulary = vocabulary
        self._marker = _marker(vocabulary, marker)
        self._max_tokens = max_tokens
        self._masks: dict[Progress, Bitmask] = {}

    def matcher(self) -> StartAfterMatcher:
        return StartAfterMatcher(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return StartAfter, self._arguments

    def fixed_bytes(self) -> None:
        return None

    def _progress(self, overlaps: tuple[int, ...], tokens: int) -> Progress:
        return Progress(overlaps, self._max_tokens is None or tokens < self._max_tokens)

    def _mask(self, progress: Progress) -> Bitmask:
        if progress not in self._masks:
            self._masks[progress] = self._marker.mask(progress, self._grammar.continuation_matcher())
        return self._masks[progress]


class StartAfterMatcher(Matcher):
    inner: Matcher | None
    """The matcher of the grammar itself, once the marker has been passed."""

    def __init__(self, grammar: StartAfter) -> None:
        self._grammar = grammar
        self.marker = grammar._arguments[2]
        self.reset()

    def answer_matcher(self) -> Matcher:
        """A new matcher of the grammar itself."""
        return self._grammar._grammar.continuation_matcher()

    def reset(self) -> None:
        self.inner = None
        self._place = _Place(self._grammar._progress((0,), 0))
        self._tokens = 0

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        if self.inner is not None:
            return self.inner.fill_bitmask(bitmask, row)
        mask, words = self._grammar._mask(self._place.progress), as_bitmask(bitmask)[row]
        words[: len(mask)], words[len(mask) :] = mask, 0

    def accept_token(self, token_id: int) -> bool:
        accepted = self._reason(token_id) if self.inner is None else self.inner.accept_token(token_id)
        self._tokens += accepted
        return accepted

    def _reason(self, token_id: int) -> bool:
        grammar, marker, place = self._grammar, self._grammar._marker, self._place
        if not 0 <= operator.index(token_id) < len(marker.spellings):
            raise IndexError(f"token id {token_id} is outside a vocabulary of {len(marker.spellings)}")
        spelling = marker.spellings[token_id]
        rest = marker.rest_after(place.progress, spelling)
        if rest is not None:
            inner = self.answer_matcher()
            self.inner = inner if not rest or accept_text(inner, grammar._vocabulary, rest) else None
            return self.inner is not None
        overlaps = marker.overlaps_after(place.progress, spelling)
        if overlaps:
            self._place = _Place(grammar._progress(overlaps, place.tokens + 1), place.tokens + 1, place)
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
