"""The one way from the bytes of a user's file to its text."""

from __future__ import annotations

import io
import json
import re

_UNDECODED = re.compile("[\udc80-\udcff]")


def text_of(data: bytes, encoding: str | None = None) -> str:
    """UTF-8, UTF-16 or UTF-32, without a byte order mark. A `ValueError` names the line that is none."""
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise ValueError(f"line {line}: {_fault(error.object[error.start], error.encoding)}") from None


def stream_of(file: io.BufferedReader, encoding: str | None = None) -> io.TextIOWrapper:
    """`text_of` line by line, with plain line ends. A bad byte spoils one line: see `require_decoded`."""
    return io.TextIOWrapper(file, encoding or json.detect_encoding(file.peek(4)[:4]), "surrogateescape")


def require_decoded(text: str) -> None:
    """Raises `ValueError` if a text from `stream_of` held a byte that could not be read."""
    if found := _UNDECODED.search(text):
        raise ValueError(_fault(ord(found[0]) & 0xFF, "utf-8"))


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _fault(byte: int, encoding: str) -> str:
    return f"byte 0x{byte:02x} is not {encoding.upper()}; save it as UTF-8"
