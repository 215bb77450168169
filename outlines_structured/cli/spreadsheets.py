"""Reads CSV and TSV as spreadsheets save them. Every cell is a text, so `007` stays `007`.

Nothing is guessed from the look of the data. The caller knows which columns it needs, and the header is the
first line that has their names. That line shows the separator too, and what stands above it is a title.
"""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

from .options import UsageError

Needs: TypeAlias = Sequence[Sequence[str]]
"""The header must have all the names of one of these."""

LINES_TO_HEADER = 50
_SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\x1f"  # for one column, whose cells may hold a comma without quotes
_LONGEST_CELL = 16 << 20
_NO_DATA = re.compile(r'\s*("?sep=."?|```\w*)?[\s,;|]*')


class Cell(str):
    """A text that may stand for a number or a list, since a spreadsheet's file has no types."""

    __slots__ = ()

    @property
    def tidy(self) -> str:
        """Without what a spreadsheet does not show: spaces at the ends, and accents that are stored apart."""
        return unicodedata.normalize("NFC", self.rstrip() if "\n" in self else self.strip())


@dataclass(frozen=True)
class Header:
    at: int
    """How many lines stand above it."""
    separator: str
    names: list[str]
    """A needed name is spelled as the caller spells it. A column without a name has an empty one."""
    needed: Sequence[str]
    is_spaced: bool
    """Whether a space follows each separator."""


def find_header(lines: Sequence[str], needs: Needs) -> Header | None:
    found = (_as_header(at, lines, needs) for at, line in enumerate(lines) if has_data(line))
    for header in found:
        if header:  # a title may be the name of a column too
            below = next(found, None) if sum(map(bool, header.names)) == 1 else None
            return below if below and sum(map(bool, below.names)) > 1 else header
    return None


def has_data(line: str) -> bool:
    return not _NO_DATA.fullmatch(line)


def read_cells(header: Header, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Cell] | UsageError]]:
    """Each row that is not empty, with the number of its first line. `lines` begin with the file's first."""
    csv.field_size_limit(_LONGEST_CELL)
    names = _distinct(header)
    again: deque[str] = deque()
    taken: list[str] = []

    def take() -> str | None:
        if (line := again.popleft() if again else next(lines, None)) is not None:
            taken.append(line)
        return line

    number = header.at + 1 + sum(name.count("\n") for name in header.names)
    deque(islice(lines, number), maxlen=0)
    while True:
        taken.clear()
        reader = csv.reader(
            iter(take, None),
            delimiter=header.separator,
            skipinitialspace=header.is_spaced,
            strict=True,
        )
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:  # a stray quote must not swallow the rows below
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0].removesuffix("\n").split(header.separator)
            if header.separator != "\t" or len(cells) != len(names):  # TSV is often saved without quoting
                yield number + 1, UsageError(f"not CSV: {error}; write a quote inside quotes twice")
                cells = []
        if any(map(str.strip, cells)) and taken[0].strip() != "```":
            yield number + 1, _row(header, names, cells)
        number += len(taken)


def _as_header(at: int, lines: Sequence[str], needs: Needs) -> Header | None:
    headers = []
    for separator in (_NO_SEPARATOR, *_SEPARATORS):
        with suppress(csv.Error):
            names = next(csv.reader(lines[at:], delimiter=separator, skipinitialspace=True))
            is_spaced = lines[at].count(f"{separator} ") >= len(names) - 1 > 0
            headers.append(Header(at, separator, names, (), is_spaced))
    for needed in needs:
        for header in sorted(headers, key=lambda it: -len(it.names)):
            if respelled := _respelled(header.names, needed):
                return replace(header, names=respelled, needed=needed)
    return None


def _respelled(written: list[str], needed: Sequence[str]) -> list[str] | None:
    """None if a needed name is missing. Letter case counts only where two columns differ in nothing else."""
    names = [it if "\n" in it else Cell(it).tidy for it in written]
    for name in needed:
        if name not in names:
            key = Cell(name).tidy.casefold()
            names = [name if it.casefold() == key and it not in needed else it for it in names]
    return names if {*needed} <= {*names} else None


def _distinct(header: Header) -> list[str]:
    counts = Counter(header.names)
    for name in header.needed:
        if counts[name] > 1:
            raise UsageError(f"{counts[name]} columns have the name {name!r}; rename all but one")
    names: dict[str, None] = {}
    for number, name in enumerate(header.names, 1):
        free = name
        while not free or free in names or (free != name and free in counts):
            free = f"{free or 'column'}_{number}"
        names[free] = None
    return list(names)


def _row(header: Header, names: list[str], cells: list[str]) -> dict[str, Cell] | UsageError:
    """Spreadsheets leave out empty cells at the end of a row, or add some."""
    count = f"the row has {len(cells)} cell{'s' * (len(cells) > 1)}, and the header {len(names)}"
    if any(map(str.strip, cells[len(names) :])):
        return UsageError(f"{count}; put a cell that holds {header.separator!r} in double quotes")
    if not {*header.needed}.isdisjoint(names[len(cells) :]):
        return UsageError(count)
    cells = cells + [""] * (len(names) - len(cells))
    return {name: Cell(it) for name, it, own in zip(names, cells, header.names, strict=False) if own or it}
