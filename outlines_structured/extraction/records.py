"""Finds where the values of records stand in a piece, and tells which records of two pieces are one."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from ..constraints import Quote
from ..json_scanner import JsonScanner
from .pieces import Border, Sentence

Span: TypeAlias = tuple[int, int]

_MOST_ANCHORS = 32  # places to try for one record
_INDEX = re.compile(r"/\d+(?=/|\Z)")


@dataclass(eq=False)
class Record:
    """One item of the model's answer for a piece. Offsets are those of the document."""

    text: str
    confidence: dict[str, float]
    piece: Span
    spans: dict[str, Span] = field(default_factory=dict)
    start: int = 0
    """Of its first value. If the piece has none of its values, the start of the record before it."""

    @property
    def data(self) -> Any:
        return json.loads(self.text)

    @property
    def end(self) -> int:
        return max((end for _, end in self.spans.values()), default=self.start)

    def spans_by_field(self) -> dict[str, list[Span]]:
        """The items of a list are one field, since a piece may lack the first of them."""
        fields: dict[str, list[Span]] = {}
        for pointer, span in self.spans.items():
            fields.setdefault(_INDEX.sub("/", pointer), []).append(span)
        return fields

    def unlocated_fields(self) -> set[str]:
        """Those with a string or a number that the piece does not have."""
        return {_INDEX.sub("/", pointer) for pointer, _ in _words_of(self.text) if pointer not in self.spans}


def locate(records: list[Record], document: str, sentences: Sequence[Sentence]) -> list[Record]:
    """Gives the records of one piece their spans, and leaves out those that the model only repeated.

    Where words occur several times, the values of a record are taken to be close together, and the records to
    come in order.
    """
    offset, end = sentences[0].start, sentences[-1].end
    text, starts = document[offset:end], [it.start for it in sentences]
    marks = [0, *accumulate(3 if it.border == Border.PARAGRAPH else 1 for it in sentences)]
    taken: set[Span] = set()
    anchors: dict[str, set[Span | None]] = {}  # those of each value that a record has had

    @cache
    def occurrences(words: str) -> list[Span]:
        found = Quote(text).spans(words) if words in text and re.search(r"\w", text) else []
        return [(offset + start, offset + end) for start, end in found]

    def distance(one: Span, other: Span) -> int:
        return abs(marks[bisect_right(starts, one[0]) - 1] - marks[bisect_right(starts, other[0]) - 1])

    def around(first: int, anchor: Span, places: list[list[Span]]) -> tuple[list[Span], int]:
        """A span for each value, given that of one, and how many are out of the record's own order."""
        spans = {first: anchor}
        for at, found in enumerate(places):
            ranks = [
                (
                    distance(it, anchor),
                    _overlaps_any(it, spans.values()),
                    it in taken,
                    (it < anchor) != (at < first),
                    abs(it[0] - anchor[0]),
                )
                for it in found
            ]
            spans.setdefault(at, found[ranks.index(min(ranks))])
        ordered = [spans[at] for at in range(len(places))]
        return ordered, sum(one > other for one, other in pairwise(ordered))

    kept, position = [], offset
    for record in records:
        places = {
            pointer: found for pointer, words in _words_of(record.text) if (found := occurrences(words))
        }
        used = anchors.setdefault(json.dumps(record.data, sort_keys=True), set())
        lists, options = list(places.values()), []
        first = min(range(len(lists)), key=lambda at: len(lists[at]), default=0)
        free = [it for it in (lists[first] if lists else ()) if it not in used]
        for anchor in sorted(free, key=lambda it: it[0] < position)[:_MOST_ANCHORS]:
            spans, disorder = around(first, anchor, lists)
            spread = sum(distance(it, anchor) for it in spans)
            options.append((spread, anchor in taken, anchor[0] < position, disorder, anchor, spans))
        if used and not options:
            continue
        record.spans = dict(zip(places, min(options)[-1], strict=True)) if options else {}
        used.add(min(options)[-2] if options else None)
        taken.update(record.spans.values())
        record.start = position = min((start for start, _ in record.spans.values()), default=position)
        kept.append(record)
    return kept


def _words_of(text: str) -> Iterator[tuple[str, str]]:
    """Each string and number of a JSON text, by its pointer."""
    data, scanner = text.encode(), JsonScanner()
    for pointer, start, end in [*scanner.feed(data), *scanner.close()]:
        value = json.loads(data[start:end])
        if isinstance(value, str) or type(value) in (int, float):
            yield pointer, value if isinstance(value, str) else data[start:end].decode()


def _overlaps_any(span: Span, others: Iterable[Span]) -> bool:
    return any(span[0] < end and start < span[1] for start, end in others)


def merge(answers: list[list[Record]]) -> list[Record]:
    """The records of all pieces in the document's order, each once. No list may be empty.

    Records of different pieces are one if they have a field in the same place. They pair off, the most alike
    first, so two that only share a heading stay two.
    """
    done: list[Record] = []
    nearby: list[Record] = []
    for records in sorted(answers, key=lambda it: it[0].piece):
        start = records[0].piece[0]
        done += (it for it in nearby if it.piece[1] <= start)
        nearby = [it for it in nearby if it.piece[1] > start]
        pairs = [
            (likeness, -abs(old.start - new.start), at, number)
            for at, old in enumerate(nearby)
            for number, new in enumerate(records)
            if (likeness := _likeness(old, new))
        ]
        partners: dict[int, int] = {}
        for *_, at, number in sorted(pairs, reverse=True):
            if number not in partners and at not in partners.values():
                partners[number] = at
                nearby[at] = max(nearby[at], records[number], key=_worth)
        nearby += (it for number, it in enumerate(records) if number not in partners)
    return sorted([*done, *nearby], key=lambda it: (it.start, it.end if it.spans else it.piece[1]))


def _likeness(one: Record, other: Record) -> float:
    """0 for different records."""
    if not (one.spans and other.spans):
        return float(one.data == other.data)
    if one.end <= other.start or other.end <= one.start:
        return 0
    fields, other_fields = one.spans_by_field(), other.spans_by_field()
    verdicts = [
        any(_overlaps_any(it, other_fields[name]) for it in fields[name])
        for name in fields.keys() & other_fields.keys()
    ]
    agreed, differing = verdicts.count(True), verdicts.count(False)
    return agreed + 1 / (1 + differing) if agreed >= max(1, differing) else 0


def _worth(record: Record) -> tuple[int, int]:
    """The fuller record is better, and then the one that had more text on both sides."""
    return len(record.spans), min(record.start - record.piece[0], record.piece[1] - record.end)
