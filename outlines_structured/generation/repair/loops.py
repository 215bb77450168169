"""Notices JSON in which the model repeats the items of a list over and over.

A list may rightly repeat itself, so only a *run* that is very long, or that uses up the tokens, is a loop.
A run is the items at the end of a list that each equal the item a fixed distance before them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..cursor import Cursor

_LONGEST_CYCLE = 48  # items
_FEWEST_REPEATS = 6  # items
_LONGEST_RUN = 512  # tokens
_MARKS = re.compile(rb"[\[\],]|[^\[\],]+")


class _Item(NamedTuple):
    end: int
    """The offset of the comma after it."""
    text: bytes
    runs: tuple[int, ...]
    """For each distance from 1 up, the length of the run that ends with this item."""


@dataclass
class _List:
    pointer: str
    start: int
    items: list[_Item] = field(default_factory=list)


class Run(NamedTuple):
    pointer: str
    list_start: int
    start: int
    """The offset of the comma before its first item."""


class Loops:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._lists: list[_List] = []  # those that are open, the outermost first

    def read(self) -> None:
        """Take note of the cursor's latest token."""
        before, place = self._cursor.places[-2:]
        text = self._cursor.text
        if place.scanner is None:
            self._lists = []
            return
        if not (self._lists or b"[" in text[before.size :]):
            return
        scanner = before.scanner.copy() if before.scanner else type(place.scanner)()
        first = before.size if before.scanner else place.start
        for mark in _MARKS.finditer(text, first):
            was_in_list = not scanner.in_string and scanner.path and isinstance(scanner.path[-1], int)
            if mark[0] == b"[" and not scanner.in_string:
                self._lists.append(_List(place.prefix + scanner.pointer, mark.start()))
            elif mark[0] == b"," and was_in_list and self._lists:
                self._add(self._lists[-1], mark.start())
            elif mark[0] == b"]" and was_in_list:
                del self._lists[-1:]
            scanner.feed(bytes(mark[0]))

    def go_back(self) -> None:
        """Forget what the cursor has taken back."""
        size = self._cursor.place.size
        self._lists = [it for it in self._lists if it.start < size]
        for found in self._lists:
            while found.items and found.items[-1].end >= size:
                found.items.pop()

    def held_from(self) -> int:
        """The offset from which the text may yet turn out to be a loop."""
        text = self._cursor.text
        offsets = [len(text)]
        for found in self._lists:
            if items := found.items:
                last = items[-1]
                if longest := max(last.runs, default=0):
                    offsets.append(items[-1 - longest].end)
                elif len(text) - last.end <= _LONGEST_RUN:
                    begun = text[last.end + 1 :].strip()
                    if any(item.text.startswith(begun) for item in items[-_LONGEST_CYCLE:]):
                        offsets.append(last.end)
        return min(offsets)

    def find(self, *, at_limit: bool) -> Run | None:
        """Before the limit, a run of numbers is never a loop: a table of zeros may be long."""
        cursor = self._cursor
        for found in self._lists:
            runs = found.items[-1].runs if found.items else ()
            length = max((run for at, run in enumerate(runs) if run > at), default=0)
            if length >= _FEWEST_REPEATS or (length and length >= 2 * (runs.index(length) + 1) > 2):
                start = found.items[-1 - length].end
                is_long = len(cursor.places) - cursor.tokens_before(start) > _LONGEST_RUN
                if at_limit or (is_long and b'"' in found.items[-1].text):
                    return Run(found.pointer, found.start, start)
        return None

    def _add(self, found: _List, end: int) -> None:
        items = found.items
        text = bytes(self._cursor.text[(items[-1].end if items else found.start) + 1 : end]).strip()
        before = (*items[-1].runs, 0) if items else ()
        earlier = items[: -_LONGEST_CYCLE - 1 : -1]
        runs = tuple(run + 1 if item.text == text else 0 for item, run in zip(earlier, before, strict=False))
        items.append(_Item(end, text, runs))
