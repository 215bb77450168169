"""Lets all the examples have a say in an answer, and not only the few that the model is shown.

Votes or a tagger give a weight to each way in which the answer could go on. A token gets a bonus on its logit
for the best way that it keeps open. The bonus has a bound, so a model that is sure of something else still
has its way, and the mask is never touched: what the constraint allows stays allowed.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..generation.job import Advice
from ..vocabulary import Vocabulary
from .members import finished_members
from .tagger import LEAST_PROBABILITY, Labelled, Span, Tagger

_STRENGTH = 1.5
_IN_THE_TEXT = 0.9  # of a field's values, for the tagger to learn that field
_FEWEST_VALUES = 5
_MOST_CHARACTERS = 200_000  # of examples to learn from, which takes a few seconds
_TRIAL_SIZE = 500
_LEAST_F1 = 0.6
_LONGEST_TOKEN = 32  # bytes; a longer one gets no bonus


def bonuses(vocabulary: Vocabulary, ways: Iterable[tuple[bytes, float]], written: bytes) -> dict[int, float]:
    """For the tokens that go on from what is written along one of the ways."""
    open_ways = [(way[len(written) :], weight) for way, weight in ways if way.startswith(written)]
    least = LEAST_PROBABILITY * max((weight for _, weight in open_ways), default=0)
    found: dict[int, float] = {}
    for rest, weight in sorted(open_ways, key=lambda it: it[1]):
        if weight > least:
            tokens = _first_tokens(vocabulary, rest) if rest else vocabulary.eos_token_ids
            found |= dict.fromkeys(tokens, _STRENGTH * math.log(weight / least))
    return found


def _first_tokens(vocabulary: Vocabulary, data: bytes) -> Iterator[int]:
    data = data[:_LONGEST_TOKEN]
    while (token := vocabulary.text_encoder.longest_match(data)) >= 0:
        yield token
        data = vocabulary.tokens[token][:-1]


def label_advice(vocabulary: Vocabulary, weights: Mapping[str, float]) -> Advice:
    """`weights` has that of each whole answer. Some tokenizers begin one with a space."""
    ways = [(f"{space}{label}".encode(), weight) for label, weight in weights.items() for space in ("", " ")]
    return partial(bonuses, vocabulary, ways)


class RecordAdviser:
    """For examples whose values are objects. It advises on fields whose values are words of the text."""

    def __init__(
        self, tagger: Tagger, records: Sequence[Mapping[str, Any]], encoder: json.JSONEncoder
    ) -> None:
        self._tagger = tagger
        self._keys = list(dict.fromkeys(key for record in records for key in record))
        self._shown_as_null = {key for record in records for key, value in record.items() if value is None}
        self._encode = encoder.encode
        self._opener, rest = encoder.encode({"a": 0, "b": 0}).split('"a"')
        self._colon, between, self._closer = rest.split("0")
        self._comma = between.partition('"')[0]

    @classmethod
    def learn(
        cls, texts: Sequence[str], records: Sequence[Mapping[str, Any]], encoder: json.JSONEncoder
    ) -> RecordAdviser | None:
        """None unless a tagger does well on examples that it has not seen."""
        step = sum(map(len, texts)) // _MOST_CHARACTERS + 1
        examples: list[Labelled] = [
            (text, {key: it for key, it in record.items() if isinstance(it, str) and it and it in text})
            for text, record in zip(texts[::step], records[::step], strict=True)
        ]
        stated = Counter(key for record in records[::step] for key, it in record.items() if it is not None)
        quoted = Counter(key for _, values in examples for key in values)
        fields = [
            key for key, count in quoted.items() if count >= max(_FEWEST_VALUES, _IN_THE_TEXT * stated[key])
        ]
        if not fields or _trial_f1(examples[:: len(examples) // _TRIAL_SIZE + 1], fields) < _LEAST_F1:
            return None
        return cls(Tagger(examples, fields), records, encoder)

    def advice(self, vocabulary: Vocabulary, text: str) -> Advice:
        spans = self._tagger.spans(text)
        known: dict[bytes, list[tuple[bytes, float]]] = {}

        def advise(answer: bytes) -> dict[int, float]:
            answer = answer.lstrip()
            end, closed = finished_members(answer)
            if answer[:end] not in known:
                ways = self._ways(text, spans, json.loads(closed) if closed.startswith("{") else {})
                known[answer[:end]] = [(way.encode(), weight) for way, weight in ways]
            return bonuses(vocabulary, known[answer[:end]], answer[end:])

        return advise

    def _ways(
        self, text: str, spans: Mapping[str, list[Span]], written: Mapping[str, Any]
    ) -> Iterator[tuple[str, float]]:
        """The end of the object, and each next member with the mark after it, in any order of the keys."""
        left = {key: found for key, found in spans.items() if key not in written}
        for value in written.values():
            left = _apart_from(left, *_place_of(value, text, spans)) if isinstance(value, str) else left
        untagged = [key for key in self._keys if key not in spans and key not in written]
        lead = self._comma if written else self._opener
        yield self._closer if written else "{}", self._ending(left)
        yield from ((lead + self._encode(key)[:-1], 1.0) for key in untagged)
        for key, found in left.items():
            others = {other: it for other, it in left.items() if other != key}
            for weight, start, end in [*found, Span(self._null(key, found), 0, 0)]:
                member = f"{lead}{self._encode(key)}{self._colon}{self._encode(text[start:end] or None)}"
                rest = _apart_from(others, start, end)
                yield f'{member}{self._comma}"', weight * (1.0 if untagged else self._going_on(rest))
                yield f"{member}{self._closer}", weight * self._ending(rest)

    def _null(self, key: str, found: list[Span]) -> float:
        """Unless the examples spell out such nulls, it is only a way out after a needless comma."""
        return _absence(found) * (1.0 if key in self._shown_as_null else LEAST_PROBABILITY**2)

    def _going_on(self, left: Mapping[str, list[Span]]) -> float:
        nulls = [self._null(*it) for it in left.items()]
        return max([0.0, *nulls, *(it.probability for found in left.values() for it in found)])

    def _ending(self, left: Mapping[str, list[Span]]) -> float:
        """Where the examples would spell out a null, they do not end before it."""
        return math.prod(
            LEAST_PROBABILITY if key in self._shown_as_null else _absence(found)
            for key, found in left.items()
        )


def _absence(found: list[Span]) -> float:
    return max(LEAST_PROBABILITY, 1 - sum(it.probability for it in found))


def _apart_from(spans: Mapping[str, list[Span]], start: int, end: int) -> dict[str, list[Span]]:
    """Words that one field has taken are no other's."""
    return {key: [it for it in found if it.end <= start or end <= it.start] for key, found in spans.items()}


def _place_of(value: str, text: str, spans: Mapping[str, list[Span]]) -> tuple[int, int]:
    alike = (it for found in spans.values() for it in found if text[it.start : it.end] == value)
    start = max(alike, default=Span(0, text.find(value), 0)).start
    return (start, start + len(value)) if start >= 0 else (0, 0)


def _trial_f1(examples: Sequence[Labelled], fields: Sequence[str]) -> float:
    """Of a tagger that has learnt from three quarters of the examples, on the others."""
    tagger = Tagger([it for at, it in enumerate(examples) if at % 4], fields)
    pairs = [
        (tagger.guess(text).items(), {it for it in values.items() if it[0] in fields})
        for text, values in examples[::4]
    ]
    right = sum(len(found & wanted) for found, wanted in pairs)
    return 2 * right / max(1, sum(len(found) + len(wanted) for found, wanted in pairs))
