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
        places = [_place_of(value, text, spans) for value in written.values() if isinstance(value, str)]
        left = {
            key: [it for it in found if not any(it.start < end and start < it.end for start, end in places)]
            for key, found in spans.items()
            if key not in written
        }
        absent = {key: max(0.0, 1 - sum(it.probability for it in found)) for key, found in left.items()}
        members = {
            key: [(self._encode(text[it.start : it.end]), it.probability) for it in found]
            + [("null", absent[key])] * (key in self._shown_as_null)
            for key, found in left.items()
        }
        untagged = [key for key in self._keys if key not in spans and key not in written]
        lead = self._comma if written else self._opener

        def ending(but: str | None = None) -> float:
            """Where the examples would spell out a null, they do not end before it."""
            others = (key for key in left if key != but)
            return math.prod(LEAST_PROBABILITY if it in self._shown_as_null else absent[it] for it in others)

        yield self._closer if written else "{}", ending()
        yield from ((lead + self._encode(key)[:-1], 1.0) for key in untagged)
        for key, values in members.items():
            others = (weight for other in members if other != key for _, weight in members[other])
            going_on = 1.0 if untagged else max(others, default=0.0)
            for value, weight in values:
                member = f"{lead}{self._encode(key)}{self._colon}{value}"
                yield f'{member}{self._comma}"', weight * going_on
                yield f"{member}{self._closer}", weight * ending(key)


def _place_of(value: str, text: str, spans: Mapping[str, list[Span]]) -> tuple[int, int]:
    alike = (it for found in spans.values() for it in found if text[it.start : it.end] == value)
    start = max(alike, default=Span(0, text.find(value), 0)).start
    return (start, start + len(value)) if start >= 0 else (0, 0)


def _trial_f1(examples: Sequence[Labelled], fields: Sequence[str]) -> float:
    """Of a tagger that has learnt from three quarters of the examples, on the others."""
    tagger = Tagger([it for at, it in enumerate(examples) if at % 4], fields)
    right = count = 0
    for text, values in examples[::4]:
        for key, spans in tagger.spans(text).items():
            found = text[spans[0].start : spans[0].end] if spans and spans[0].probability > 0.5 else None
            right += 2 * (found is not None and found == values.get(key))
            count += (found is not None) + (key in values)
    return right / max(count, 1)
