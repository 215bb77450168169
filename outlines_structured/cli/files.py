"""The one place that reads users' files, however their editor saved them. The path `-` is standard input."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from ..characters.decoding import text_of, with_plain_line_ends
from ..constraints.schema_text import load_json
from ..errors import ConstraintError, Error, error_in_text
from ..grammar.meter import Meter
from ..limits import Limits

_LARGEST_FILE = 256 << 20
_JSON_OPENING = re.compile(r"\s*(?:[{\[\"]|/[/*]|(?:true|false)\s*\Z|\Z)")


class FileError(Error, ValueError):
    """A file is not text."""


def read_text(path: str, *, keep_line_ends: bool = False) -> str:
    r"""The text in UTF-8, UTF-16 or UTF-32, without a byte order mark and with `\n` for each line end."""
    if path == "-":
        data = sys.stdin.buffer.read(_LARGEST_FILE + 1)
    else:
        with Path(path).open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise FileError(f"{path} has over {_LARGEST_FILE >> 20} MiB")
    try:
        text = text_of(data)
    except ValueError as error:
        raise FileError(f"{path}: {error}") from None
    return text if keep_line_ends else with_plain_line_ends(text)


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
