"""From a schema as people hand it over to its JSON text, and from that text to values."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from enum import Enum
from typing import Any

from ..errors import ConstraintError, LimitError, error_in_text
from ..limits import Limits
from .schema_wrappers import unwrapped

__all__ = ["document_text", "load_json", "load_schema", "schema_text", "unwrapped"]

_SCHEMA_KEY = re.compile(r'chema"(?<!\$schema")\s*:')
_TOO_DEEP = "the schema nests too deeply to read; flatten it with $ref"

_decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)


def load_json(text: str) -> Any:
    """Numbers with a point or an exponent come as exact `Decimal`s."""
    try:
        return _decoder.decode(text)
    except json.JSONDecodeError as error:
        raise error_in_text(text, *_syntax_fault(text, error)) from None
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except (ValueError, InvalidOperation):
        raise LimitError("a number in the schema has too many digits") from None


def load_schema(text: str) -> Any:
    """Takes off a wrapper that `schema_text` did not look for."""
    return unwrapped(load_json(text))


def _syntax_fault(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    before, after = text[: error.pos].rstrip(), text[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return error.pos, "JSON has no comments; remove this one, or make it a $comment"
    if "trailing comma" in error.msg:
        return error.pos, "JSON has no trailing commas; remove this one"
    if before.endswith(",") and after.startswith(("}", "]")):
        return len(before) - 1, "JSON has no trailing commas; remove this one"
    return error.pos, f"the schema is not valid JSON: {error.msg.removesuffix(' at')}"


def schema_text(schema: str | bytes | Mapping[str, Any] | bool) -> str:
    """The JSON text of a schema, less any byte-order mark and any wrapper."""
    if not isinstance(schema, (str, bytes)):
        return _dump(unwrapped(schema))
    text = document_text(schema)
    # Parsing can wait for the reader unless there may be a wrapper. A huge text must wait for its limits.
    if len(text) <= Limits.source_bytes and (_SCHEMA_KEY.search(text) or '"parameters"' in text):
        return _unwrapped_text(text)
    return text


def document_text(document: str | bytes | Mapping[str, Any] | bool) -> str:
    """The JSON text of a whole document, less any byte-order mark."""
    if isinstance(document, bytes):
        try:
            document = document.decode(json.detect_encoding(document))
        except UnicodeDecodeError as error:
            raise ConstraintError(f"the schema is not UTF-8, UTF-16 or UTF-32 text: {error}") from None
    return document.removeprefix("\ufeff") if isinstance(document, str) else _dump(document)


def _unwrapped_text(text: str) -> str:
    try:
        value = load_json(text)
    except ConstraintError:
        return text
    inner = unwrapped(value)
    return text if inner is value else _dump(inner)


class _Exact(Exception):
    """The value holds a `Decimal` that no float equals."""


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal):
        if value.is_finite() and Decimal(repr(float(value))) != value:
            raise _Exact
        return float(value)
    raise TypeError(f"it holds a {type(value).__name__}, which JSON has no value for")


_encoder = json.JSONEncoder(ensure_ascii=False, default=_plain)


def _dump_exactly(value: Any) -> str:
    """The slow way, for the digits that the encoder would round off."""
    if isinstance(value, Mapping):
        pairs = (f"{_encoder.encode(str(key))}: {_dump_exactly(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_dump_exactly, value))}]"
    return str(value) if isinstance(value, Decimal) else _encoder.encode(value)


def _dump(schema: Any) -> str:
    try:
        try:
            return _encoder.encode(schema)
        except _Exact:
            return _dump_exactly(schema)
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"the schema cannot be written as JSON: {error}") from None
