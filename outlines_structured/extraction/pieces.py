"""Cuts a document into sentences, and joins those into pieces that overlap. Lengths count characters."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

_BORDER = re.compile(r"""(?<=[.!?…])["'”’)\]]*+\s++|(?<=[。！？])[」』”）]*+\s*+|\n\s*+""")
_ABBREVIATION = re.compile(r"\b(?:[A-Z][a-z]?|Mrs|Prof)\.\Z")
_LESSER_BORDERS = [re.compile(it, re.DOTALL) for it in (r".*\n", r".*(?:[,;]\s|[，、；])", r".*\s", r".*\W")]
_OVERLAP = 1 / 4


class Border(IntEnum):
    """What follows a sentence. A piece ends at the strongest that it can."""

    WORD = 0
    SENTENCE = 1
    LINE = 2
    PARAGRAPH = 3


class Sentence(NamedTuple):
    """A sentence or a line, with the whitespace after it, or a part of one that is too long."""

    start: int
    end: int
    border: Border


def sentences(document: str, longest: int) -> list[Sentence]:
    found, start = [], 0
    for end, border in _borders(document):
        while end - start > longest:
            matches = (it.match(document, start + longest // 2, start + longest) for it in _LESSER_BORDERS)
            cut = next((match.end() for match in matches if match), start + longest)
            found.append(Sentence(start, cut, Border.WORD))
            start = cut
        if end > start:
            found.append(Sentence(start, end, border))
        start = end
    return found


def _borders(document: str) -> Iterator[tuple[int, Border]]:
    for match in _BORDER.finditer(document):
        start, end = match.span()
        before, after, breaks = (
            document[max(0, start - 6) : start],
            document[end : end + 1],
            match[0].count("\n"),
        )
        if breaks > 1:
            yield end, Border.PARAGRAPH
        elif breaks and not (after.islower() and re.search(r"[\w,]\r?\Z", before)):  # no wrapped line
            yield end, Border.LINE
        elif not (breaks or after.islower() or after.isdigit() or _ABBREVIATION.search(before)):
            yield end, Border.SENTENCE
    yield len(document), Border.PARAGRAPH


def pieces(found: list[Sentence], length: int) -> Iterator[range]:
    """Each is a range of sentences, none of which may be longer than half of `length`.

    A piece begins with the last sentence of the one before, and with more if they are short.
    """
    first = stop = 0
    while stop < len(found):
        start, least = found[first].start, stop + 1
        while stop < len(found) and found[stop].end - start <= length:
            stop += 1
        if stop < len(found):
            late = (at for at in range(stop, least - 1, -1) if found[at - 1].end - start >= length / 2)
            stop = max(late, key=lambda at: found[at - 1].border, default=stop)
        yield range(first, stop)
        earliest, first = first + 1, stop - 1
        while first > earliest and found[stop - 1].end - found[first - 1].start <= length * _OVERLAP:
            first -= 1
