"""Learns from examples which words of a text belong to which field, with a conditional random field.

It knows nothing but the examples: the words, their shapes and their neighbours. That is just what a small
model lacks, which cannot tell from four examples where a "time" ends or what counts as a "state".
"""

from __future__ import annotations

import re
import tempfile
import threading
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ..constraints.quote import pieces
from ..extras import import_extra

Labelled: TypeAlias = tuple[str, Mapping[str, str]]
"""A text, and the words of each field that it has."""

LEAST_PROBABILITY = 0.01
_MOST_SPANS = 4  # for one field
_TRAINING = {"c2": 0.02, "max_iterations": 40}
_OUTSIDE = "O"


class Span(NamedTuple):
    probability: float
    start: int
    end: int


class Tagger:
    def __init__(self, examples: Sequence[Labelled], fields: Sequence[str]) -> None:
        crfsuite = import_extra("pycrfsuite", "model")
        self._fields = fields
        trainer = crfsuite.Trainer("lbfgs", _TRAINING, verbose=False)
        for text, values in examples:
            words = _words(text)
            trainer.append(_features(text, words), _tags(text, words, list(map(values.get, fields))))
        with tempfile.TemporaryDirectory() as folder:  # the library trains only into a file
            trainer.train(str(path := Path(folder, "tagger")))
            self._weights = path.read_bytes()  # the library does not copy them
        self._tagger: Any = crfsuite.Tagger()
        self._tagger.open_inmemory(self._weights)
        self._tags = set(self._tagger.labels())
        self._lock = threading.Lock()

    def spans(self, text: str) -> dict[str, list[Span]]:
        """Where each field may stand, the likeliest first."""
        words = _words(text)
        with self._lock:
            self._tagger.set(_features(text, words))
            return {field: self._spans(number, words) for number, field in enumerate(self._fields)}

    def guess(self, text: str) -> dict[str, str]:
        """The words of each field, where they are more likely than not."""
        best = {field: spans[0] for field, spans in self.spans(text).items() if spans}
        return {field: text[it.start : it.end] for field, it in best.items() if it.probability > 0.5}

    def _spans(self, number: int, words: list[tuple[int, int]]) -> list[Span]:
        """A span is taken to be as likely as the least likely of its tags, and of its end."""
        begins, insides = (self._probabilities(f"{kind}{number}", len(words)) for kind in "BI")
        found = []
        for first, probability in enumerate(begins):
            last = first
            while probability >= LEAST_PROBABILITY:
                goes_on = insides[last + 1] if last + 1 < len(words) else 0.0
                found.append(Span(min(probability, 1 - goes_on), words[first][0], words[last][1]))
                probability, last = min(probability, goes_on), last + 1
        return sorted((it for it in found if it.probability >= LEAST_PROBABILITY), reverse=True)[:_MOST_SPANS]

    def _probabilities(self, tag: str, count: int) -> list[float]:
        return [self._tagger.marginal(tag, at) if tag in self._tags else 0.0 for at in range(count)]


def _words(text: str) -> list[tuple[int, int]]:
    found = pieces(text)
    ends = accumulate(map(len, found))
    return [(end - len(piece.lstrip()), end) for piece, end in zip(found, ends, strict=True)]


def _tags(text: str, words: list[tuple[int, int]], values: list[str | None]) -> list[str]:
    """The first word of a field is tagged B and the field's number, and the others I and that number."""
    tags = [_OUTSIDE] * len(words)
    firsts, lasts = ({word[side]: at for at, word in enumerate(words)} for side in (0, 1))
    for number, value in sorted(enumerate(values), key=lambda it: -len(it[1] or "")):
        for match in re.finditer(re.escape(value.strip()), text) if value else ():
            first, last = firsts.get(match.start(), -1), lasts.get(match.end(), -1)
            if 0 <= first <= last and {*tags[first : last + 1]} == {_OUTSIDE}:
                tags[first : last + 1] = [f"B{number}", *[f"I{number}"] * (last - first)]
                break
    return tags


def _features(text: str, words: list[tuple[int, int]]) -> list[list[str]]:
    padded = ["", "", *(text[start:end] for start, end in words), "", ""]
    lower, shapes = [word.lower() for word in padded], list(map(_shape, padded))
    return [
        [
            "any",
            *(f"word{offset}={lower[at + offset]}" for offset in range(-2, 3)),
            *(f"shape{offset}={shapes[at + offset]}" for offset in range(-1, 2)),
            *(f"start={lower[at][:size]}" for size in (3, 4)),
            *(f"end={lower[at][-size:]}" for size in (2, 3)),
            f"after={lower[at - 1]} {shapes[at]}",
            f"shapes={shapes[at]} {shapes[at + 1]}",
        ]
        for at in range(2, len(padded) - 2)
    ]


def _shape(word: str) -> str:
    """Such as Aaa for Friday, and 0aa for 7pm."""
    kinds = ("A" if it.isupper() else "a" if it.isalpha() else "0" if it.isdigit() else it for it in word)
    return "".join(kind * min(2, len(list(run))) for kind, run in groupby(kinds))
