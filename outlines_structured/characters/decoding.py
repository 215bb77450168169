"""The one way from the bytes of a user's file to its text."""

from __future__ import annotations

import json


def text_of(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, without a byte order mark. A `ValueError` names the line that is none."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        byte, encoding = error.object[error.start], error.encoding.upper()
        raise ValueError(f"line {line}: byte 0x{byte:02x} is not {encoding}; save it as UTF-8") from None


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
