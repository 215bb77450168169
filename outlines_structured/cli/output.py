"""Where the answers go: standard output, or `--output` with the checkpoint that `--resume` goes on from."""

from __future__ import annotations

import argparse
import csv
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

from ..extraction.checkpoint import Checkpoint
from .exact_json import dumps, loads
from .options import UsageError
from .records import PARQUET_SUFFIXES, TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from .rows import without_clashes

Write: TypeAlias = Callable[[dict[str, Any], dict[str, Any]], None]
"""Takes the fields that are copied from the input, and those of the answer."""

_NOT_IN_TABLES = ("stats",)
_FORMULA = re.compile(r"\s*([=@]|[+-](?![\d\s.,()-]*\Z))")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o", "--output", metavar="FILE", help="a new file for the answers: JSON Lines, or .csv or .tsv"
    )
    group.add_argument("--resume", action="store_true", help="go on with the run that began this --output")


class Output:
    """It refuses at once a file that it could not write, or whose contents would be lost."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.path = path = None if args.output in (None, "-") else Path(args.output)
        self._resumes = args.resume
        if path is None:
            if args.resume:
                raise UsageError("--resume needs --output")
            return
        self._checkpoint = Path(f"{path}.checkpoint")
        if path.suffix.lower() in (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES):
            raise UsageError(f"cannot write {path}: the output is JSON Lines, CSV or TSV")
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise UsageError(f"cannot write {path}: name a file in a folder that exists")
        if path.exists() and self._checkpoint.exists():
            if not args.resume:
                raise UsageError(f"{path} exists; add --resume to go on with it, or delete it to start anew")
        elif path.exists() and path.stat().st_size:
            cause = f"exists without {self._checkpoint.name}" if args.resume else "exists"
            raise UsageError(f"{path} {cause}; name another file, or delete it to start anew")

    @property
    def is_table(self) -> bool:
        return self.path is not None and self.path.suffix.lower() in TABLE_SUFFIXES

    def checkpoint(self, job: Callable[[], Mapping[str, str]]) -> AbstractContextManager[Checkpoint | None]:
        if self.path is None:
            return nullcontext()
        if not self._resumes:
            self._checkpoint.unlink(missing_ok=True)
        return Checkpoint(self._checkpoint, job())

    def writer(self) -> AbstractContextManager[Write]:
        if self.path is None:
            return nullcontext(print_line)
        self.path.touch()
        return _table_writer(self.path) if self.is_table else _line_writer(self.path)


def print_line(copied: dict[str, Any], answer: dict[str, Any]) -> None:
    sys.stdout.write(_line(copied, answer).decode())
    sys.stdout.flush()


def _line(copied: dict[str, Any], answer: dict[str, Any]) -> bytes:
    text = dumps({**without_clashes(copied, answer), **answer})
    return f"{text}\n".encode(errors="backslashreplace")  # escapes a lone surrogate


@contextmanager
def _line_writer(path: Path) -> Iterator[Write]:
    """A resumed run gives all lines again. The file changes only from the first that it does not have."""
    with path.open("r+b") as file:

        def write(copied: dict[str, Any], answer: dict[str, Any]) -> None:
            line, start = _line(copied, answer), file.tell()
            if file.read(len(line)) != line:
                file.seek(start)
                file.truncate()
                file.write(line)
                file.flush()

        yield write
        file.truncate(file.tell())


@contextmanager
def _table_writer(path: Path) -> Iterator[Write]:
    """The table is written at the end, as only then are all its columns known."""
    inputs: dict[str, None] = {}
    answers: dict[str, None] = {}
    with TemporaryFile(dir=path.parent) as waiting:

        def write(copied: dict[str, Any], answer: dict[str, Any]) -> None:
            cells = _answer_cells(answer)
            inputs.update(dict.fromkeys(copied))
            answers.update(dict.fromkeys(cells))
            waiting.write(
                _line({}, {"copied": {name: _cell(it) for name, it in copied.items()}, "cells": cells})
            )

        yield write
        waiting.seek(0)
        # Without the byte order mark, Excel does not take the file for UTF-8.
        with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            table = csv.writer(file, delimiter="," if path.suffix.lower() == ".csv" else "\t")
            table.writerow([*without_clashes(inputs, answers), *answers])
            for line in waiting:
                copied, cells = loads(line.decode()).values()
                table.writerow([*map(copied.get, inputs), *map(cells.get, answers)])


def _answer_cells(answer: dict[str, Any]) -> dict[str, str]:
    """Each member of an object gets a column. A spreadsheet must not run the model's text as a formula."""
    flat: dict[str, Any] = {}
    for name, value in answer.items():
        if isinstance(value, dict) and name not in _NOT_IN_TABLES:
            flat |= {f"{name}.{key.removeprefix('/')}".removesuffix("."): it for key, it in value.items()}
        elif value is not None and name not in _NOT_IN_TABLES:
            flat[name] = value
    return {
        name: f"'{it}" if isinstance(it, str) and _FORMULA.match(it) else _cell(it)
        for name, it in flat.items()
    }


def _cell(value: Any) -> str:
    return str(value) if isinstance(value, str) else "" if (text := dumps(value)) == "null" else text
