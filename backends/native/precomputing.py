"""Does ahead of time the work that the first texts of a grammar would do.

The engine keeps all that it works out, so it is enough to ask it: first about the states near the start of a
text, and then along the user's examples. That takes tens of milliseconds, which is less than reading the
resulting tables from a file would. So a saved grammar holds the examples, disguised, and loading
follows them again.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase, digits
from time import perf_counter

import numpy as np

from outlines_structured.errors import MatcherError
from outlines_structured.vocabulary import Vocabulary

from . import _engine

_EXPLORING_WORK = 300_000
"""Beyond this, the states that exploring meets are no longer those that people write."""
_WORK_IN_A_SECOND = 5_000_000
_SECONDS_BETWEEN_REPORTS = 0.1
_WORD = re.compile("([0-9A-Za-z\x80-\U0010ffff]+)")


@dataclass(frozen=True)
class Precomputed:
    """What `precompute` has built for a grammar."""

    entries: int
    """The answers that it worked out."""
    bytes: int
    """The memory that those took, and that of the examples."""
    complete: bool
    """Whether nothing is left to precompute. A recursive grammar has no end of states."""
    seconds: float


@dataclass(frozen=True)
class Rehearsal:
    """All that `precompute` has done for one grammar."""

    built: Precomputed = Precomputed(0, 0, False, 0.0)
    examples: tuple[str, ...] = ()
    hits: int = 0
    misses: int = 0
    """Its masks, which `stats` leaves out."""


def follow(compiled: _engine.CompiledGrammar, vocabulary: Vocabulary, text: str) -> Iterator[None]:
    """Asks for each mask along a text, as far as that fits. It yields before each."""
    matcher = _engine.Matcher(compiled)
    bitmask = np.zeros((1, (vocabulary.vocab_size + 31) // 32), np.int32)
    with suppress(MatcherError):
        for token in [*vocabulary.encode(text.encode(errors="replace")), None]:
            yield
            matcher.fill_bitmask(bitmask)
            if token is None or not matcher.accept_token(token):
                return


def rehearse(
    compiled: _engine.CompiledGrammar,
    vocabulary: Vocabulary,
    earlier: Rehearsal,
    examples: Sequence[str],
    max_seconds: float,
    max_bytes: int,
    progress: Callable[[float], object],
) -> Rehearsal:
    start, before = perf_counter(), compiled.stats()
    room = int(min(max_bytes, 1 << 62)) // 2  # the next step may double the tables

    def growth() -> int:
        return max(sum(compiled.stats()[3:]) - sum(before[3:]), 0)

    work = int(min(_EXPLORING_WORK, max_seconds * _WORK_IN_A_SECOND))
    answers, complete = compiled.explore(work, room)
    followed, reported = dict.fromkeys(earlier.examples), 0.0
    for text in (one for one in examples for _ in follow(compiled, vocabulary, one)):
        seconds = perf_counter() - start
        if seconds >= max_seconds or growth() >= room:
            break
        followed[text] = None
        if seconds >= reported + _SECONDS_BETWEEN_REPORTS:
            progress(reported := seconds)
    seconds = perf_counter() - start
    progress(seconds)
    hits, misses = (now - then for now, then in zip(compiled.stats()[:2], before, strict=False))
    size = growth() + sum(map(len, followed)) - sum(map(len, earlier.examples))
    built = Precomputed(
        earlier.built.entries + answers + misses, earlier.built.bytes + size, complete, seconds
    )
    return Rehearsal(built, tuple(followed), earlier.hits + hits, earlier.misses + misses)


def disguised(compiled: _engine.CompiledGrammar, source: str, examples: Sequence[str]) -> list[str]:
    """Texts of the same structure, for a file that others may read. `source` is the text of the constraint.

    Only punctuation and the constraint's own words stay. Other letters and digits are drawn anew from those
    that fit. A text ends early if its punctuation then no longer does.
    """
    own, rng = {*_WORD.findall(source.lower()), "true", "false", "null"}, random.Random(0)

    def stand_ins(char: str) -> str:
        alike = next((chars for chars in (digits, ascii_uppercase) if char in chars), ascii_lowercase)
        first = rng.randrange(len(alike))
        return alike[first:] + alike[:first]

    def pieces(text: str) -> Iterator[str]:
        matcher = _engine.Matcher(compiled)
        with suppress(MatcherError):
            for number, piece in enumerate(_WORD.split(text)):
                if number % 2 and piece.lower() not in own:
                    for char in piece:
                        yield next((it for it in stand_ins(char) if matcher.accept_bytes(it.encode())), "")
                elif matcher.accept_bytes(data := piece.encode()) == len(data):
                    yield piece
                else:
                    return

    return ["".join(pieces(text)) for text in examples]
