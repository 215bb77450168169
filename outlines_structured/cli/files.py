"""The one place that reads users' files, however their editor saved them. The path `-` is standard input."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..characters.decoding import require_decoded, stream_of, text_of, with_plain_line_ends
from ..constraints.schema_text import load_json
from ..errors import ConstraintError, Error, error_in_text
from ..grammar.meter import Meter
from ..limits import Limits

_LARGEST_FILE = 256 << 20
_JSON_OPENING = re.compile(r"\s*(?:[{\[\"]|/[/*]|(?:true|false)\s*\Z|\Z)")


class FileError(Error, ValueError):
    """A file is not text."""


def read_text(path: str, encoding: str | None = None, *, keep_line_ends: bool = False) -> str:
    r"""The text in UTF-8, UTF-16 or UTF-32, without a byte order mark and with `\n` for each line end."""
    if path == "-":
        data = sys.stdin.buffer.read(_LARGEST_FILE + 1)
    else:
        with Path(path).open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise FileError(f"{path} has over {_LARGEST_FILE >> 20} MiB")
    try:
        text = text_of(data, encoding)
    except ValueError as error:
        raise FileError(f"{path}: {error}") from None
    return text if keep_line_ends else with_plain_line_ends(text)


def read_lines(path: str, encoding: str | None = None) -> Iterator[str]:
    """`read_text` for a file of any size. Check each line with `check_text`."""
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        stream = stream_of(file if isinstance(file, io.BufferedReader) else io.BufferedReader(file), encoding)
        stack.callback(stream.detach)
        try:
            while line := stream.readline(_LARGEST_FILE):
                if len(line) == _LARGEST_FILE:
                    raise FileError(f"{path} has a line of over {_LARGEST_FILE >> 20} MiB")
                yield line
        except UnicodeError as error:
            raise FileError(f"{path} is damaged: {error}") from None


def check_text(text: str, place: str = "") -> None:
    try:
        require_decoded(text)
    except ValueError as error:
        raise FileError(f"{place}{error}, or name its --encoding, such as cp1252") from None


def read_schema(path: str) -> str:
    """A schema or a structural tag in JSON or YAML, as JSON text."""
    text = read_text(path)
    suffix = Path(path).suffix.lower()
    try:
        if suffix in (".yaml", ".yml") or (suffix != ".json" and not _JSON_OPENING.match(text)):
            from .yaml_schema import yaml_to_json

            return yaml_to_json(text)
        _check_json(text)
    except ConstraintError as error:
        raise error.inside(path) from None
    return text


def _check_json(text: str) -> None:
    """Finds a mistake while the name of the file is still known."""
    Meter(Limits()).check_size(text)
    if not text.strip():
        raise error_in_text(text, 0, "the file is empty")
    load_json(text)
