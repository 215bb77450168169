"""JSON in which a number keeps the digits that it was written with, and which never has `NaN` in it."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, Self

from ..extras import import_extra

_LONGEST_INTEGER = 1000  # Python refuses to convert some thousands of digits


class Number(float):
    """A float that remembers how it was written."""

    digits: str

    def __new__(cls, digits: str | float) -> Self:
        number = super().__new__(cls, digits)
        number.digits = str(digits)
        return number

    def __repr__(self) -> str:
        return self.digits


class Written(str):
    """JSON text, which `dumps` puts in as it is."""

    __slots__ = ()


def _integer(digits: str) -> int | Number:
    return Number(digits) if digits == "-0" or len(digits) > _LONGEST_INTEGER else int(digits)


loads = json.JSONDecoder(parse_float=Number, parse_int=_integer).decode
_encode = json.JSONEncoder(ensure_ascii=False).encode


def dumps(value: Any) -> str:
    """Of what `as_data` or `loads` gave. JSON lacks NaN and infinity, so they become null and a string."""
    if isinstance(value, Written | Number):
        return str(value)
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_encode(str(key))}: {dumps(it)}' for key, it in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(dumps, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return "null" if math.isnan(value) else f'"{_encode(value)}"'
    return _encode(value)


def as_data(value: Any) -> Any:
    """Instances, dates and the like as Pydantic writes them, bytes in Base64, and a `Decimal` as a number."""
    if value is None or type(value) in (str, int, bool) or isinstance(value, float):
        return value
    if isinstance(value, Decimal):
        return Number(str(value)) if value.is_finite() else float(value)
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: as_data(it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_data, value))
    convert = import_extra("pydantic_core", "pydantic").to_jsonable_python
    return convert(value, by_alias=True, bytes_mode="base64", serialize_unknown=True)


def with_digits_of(text: str, value: Any) -> Any:
    """The value as data. If it is just what the text parses to, its numbers get the text's digits."""
    with suppress(ValueError):
        if (exact := loads(text)) == value:
            return exact
    return as_data(value)
