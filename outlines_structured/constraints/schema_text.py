"""From a schema as people hand it over to its JSON text, and from that text to values."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from enum import Enum
from typing import Any

from ..characters.decoding import text_of
from ..errors import ConstraintError, LimitError, error_in_text
from ..limits import Limits
from .loose_schemas import is_sketch, may_need_rewriting, standard_schema
from .schema_wrappers import unwrapped

_PLAINLY_A_SCHEMA = re.compile(
    r"""\s*+\{ (?:\s*+"[^"\\]*+"\s*+:\s*+(?:"(?:[^"\\]++|\\.)*+"|\w++|\[[\w\s",-]*+\])\s*+,)*?
    \s*+"(?:\$(?:schema|id|ref|defs)" | (?:properties|definitions)"\s*+:\s*+\{
            | (?:all|any|one)Of"\s*+:\s*+\[ | type"\s*+:\s*+"(?:object|array)")""",
    re.VERBOSE,
)
"""A text whose first keys show that it is neither a wrapper nor a sketch."""
_TOO_DEEP = "the schema nests too deeply to read; flatten it with $ref"

_decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)


class Verbatim(str):
    """JSON text that `JsonSchema` keeps as it is: what was saved must mean what it meant then."""

    __slots__ = ()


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
    """For the text of a `JsonSchema`, which may be too large to have been rewritten yet."""
    value = load_json(text)
    return _rewritten(value) if len(text) > Limits.source_bytes else unwrapped(value)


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
    """The JSON text of a schema in its standard spelling, less any byte-order mark and any wrapper."""
    if type(schema) is str and _PLAINLY_A_SCHEMA.match(schema) and not may_need_rewriting(schema):
        return schema
    if isinstance(schema, Verbatim):
        return str(schema)
    is_text = isinstance(schema, str | bytes)
    try:
        value = schema if is_text else unwrapped(schema, loosely=True)
        text = document_text(value)
        # Parsing can mostly wait for the reader, and a huge text must wait for its limits.
        may_be_other = not _PLAINLY_A_SCHEMA.match(text) if is_text else is_sketch(value)
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    if len(text) > Limits.source_bytes or not (may_be_other or may_need_rewriting(text)):
        return text
    try:
        value = load_json(text)
    except ConstraintError:
        return text
    standard = _rewritten(value)
    return text if standard == value else json_text(standard)


def _rewritten(value: Any) -> Any:
    try:
        return standard_schema(unwrapped(value, loosely=True))
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None


def document_text(document: str | bytes | Mapping[str, Any] | bool) -> str:
    """The JSON text of a whole document, less any byte-order mark."""
    if isinstance(document, bytes):
        try:
            document = text_of(document)
        except ValueError as error:
            raise ConstraintError(f"the schema is not text: {error}") from None
    return document.removeprefix("\ufeff") if isinstance(document, str) else json_text(document)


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


def json_text(schema: Any) -> str:
    """A `Decimal` keeps its value."""
    try:
        try:
            return _encoder.encode(schema)
        except _Exact:
            return _dump_exactly(schema)
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"the schema cannot be written as JSON: {error}") from None
