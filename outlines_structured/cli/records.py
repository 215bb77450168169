"""Reads a file of JSON Lines, CSV, TSV or Parquet one record at a time, whatever its size."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..extras import import_extra
from .exact_json import as_data, loads
from .files import FileError, check_text, read_lines
from .options import UsageError, print_notes
from .spreadsheets import LINES_TO_HEADER, Header, Needs, find_header, has_data, read_cells

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_PARQUET_BATCH = 256
_PARQUET_BUFFER = 1 << 20


class Record(NamedTuple):
    place: str
    data: Any = None
    """JSON data. That of a table is a dict."""
    error: Exception | None = None
    """Why there is no data."""


def read_records(path: str, needs: Needs, encoding: str | None = None) -> Iterator[Record]:
    """A fault before the first record is raised. A later one is a record, so that no answer is lost."""
    suffix = Path(path).suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        raise FileError(f"{path} is a workbook; save its sheet as CSV in UTF-8")
    records = _parquet(path, needs) if suffix in PARQUET_SUFFIXES else _text(path, suffix, needs, encoding)
    yield from islice(records, 1)
    try:
        yield from records
    except (FileError, OSError) as error:
        yield Record("the rest of the input", error=error)


def _text(path: str, suffix: str, needs: Needs, encoding: str | None) -> Iterator[Record]:
    lines = read_lines(path, encoding)
    head = list(islice(lines, 1))
    if suffix in TABLE_SUFFIXES or not (suffix in _JSON_SUFFIXES or "".join(head).startswith(("{", "["))):
        head += islice(lines, LINES_TO_HEADER)
        header = find_header(head, needs)
        # One name in quotes is a prompt of JSON Lines as well.
        if header and (suffix in TABLE_SUFFIXES or len(header.names) > 1 or head[header.at][0] != '"'):
            return _table(path, header, head, lines)
        if suffix in TABLE_SUFFIXES and (filled := list(filter(has_data, head))):
            widest = max(filled[:5], key=lambda line: sum(map(line.count, ",;\t")))
            check_text(widest, f"{path}: ")
            raise _no_columns(path, needs, f"it has the line {widest.strip()!r:.200}")
    return _json_lines(path, chain(head, lines))


def _json_lines(path: str, lines: Iterator[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        place, text = f"{path}: line {number}", line.removeprefix("\ufeff")  # as in files that were joined
        if not text.strip():
            continue
        try:
            check_text(text)
            record = Record(place, loads(text.removesuffix("\n")))
        except json.JSONDecodeError as error:
            cause = f"column {error.colno}: not JSON: {error.msg.removesuffix(' at')}"
            advice = "each line must be one whole JSON string or object, unless the file's name ends in .csv"
            record = Record(place, error=UsageError(f"{cause}; {advice}"))
        except (ValueError, RecursionError) as error:
            record = Record(place, error=error)
        yield record


def _table(path: str, header: Header, head: list[str], rest: Iterator[str]) -> Iterator[Record]:
    check_text("".join(header.names), f"{path}: ")
    if above := [line.strip() for line in head[: header.at] if has_data(line)]:
        print_notes([f"{path}: line {header.at + 1} is the header; left out above it: {above!r:.200}"])
    for number, row in read_cells(header, chain(head, rest)):
        place = f"{path}: line {number}"
        try:
            if isinstance(row, Exception):
                raise row
            check_text("".join(row.values()))
            record = Record(place, row)
        except ValueError as error:
            record = Record(place, error=error)
        yield record


def _parquet(path: str, needs: Needs) -> Iterator[Record]:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        with Path(path).open("rb") as file:
            table = parquet.ParquetFile(file, buffer_size=_PARQUET_BUFFER, pre_buffer=False)
            names = table.schema_arrow.names
            if not any({*needed} <= {*names} for needed in needs):
                raise _no_columns(path, needs, f"it has {', '.join(names):.300}")
            batches = table.iter_batches(_PARQUET_BATCH, use_threads=False)
            rows = (row for batch in batches for row in zip(*map(_values, batch.columns), strict=True))
            for number, row in enumerate(rows, 1):
                yield Record(f"{path}: row {number}", dict(zip(names, row, strict=True)))
    except (arrow.ArrowException, OverflowError) as error:
        raise FileError(f"{path}: cannot be read as Parquet: {error}") from None


def _values(column: Any) -> list[Any]:
    types = import_extra("pyarrow", "parquet").types
    if types.is_float32(column.type):  # widened as a number, 0.1 would become 0.10000000149011612
        column = column.cast("string").cast("float64")
    elif types.is_timestamp(column.type) and column.type.unit == "ns":  # Python's have no nanoseconds
        return [
            it and it.replace(" ", "T").replace(".000000000", "") for it in column.cast("string").tolist()
        ]
    return list(map(as_data, column.tolist()))


def _no_columns(path: str, needs: Needs, found: str) -> UsageError:
    names = " or ".join(" and ".join(map(repr, needed)) for needed in needs)
    return UsageError(f"{path} needs a header with {names}, or a --template that names its columns; {found}")
