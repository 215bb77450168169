"""Refuses JSON that would be costly to parse, without parsing it.

`json.loads` keeps the interpreter lock until it is done, and three bytes of `[],` become a list of sixty.
Long strings are cheap, so the limits are on what lies between the strings.
"""

from __future__ import annotations

from ..json_scanner import outside_strings
from .errors import ApiError

_MOST_VALUES = 1 << 18
_MOST_CONTAINERS = 1 << 16
_MOST_BARE_BYTES = 2 << 20  # converting a number takes time in the square of its digits


def check_json_size(data: bytes, what: str, param: str | None = None) -> None:
    """`data` is UTF-8. Where it is not JSON, the count is right up to the fault, where a parser stops."""
    if len(data) <= _MOST_CONTAINERS:
        return
    bare = outside_strings(data)
    if bare.count(b"[") + bare.count(b"{") > _MOST_CONTAINERS:
        raise ApiError(f"{what} has over {_MOST_CONTAINERS} arrays and objects", param)
    if bare.count(b",") + bare.count(b":") > _MOST_VALUES:
        raise ApiError(f"{what} has over {_MOST_VALUES} keys and values", param)
    if len(bare) > _MOST_BARE_BYTES:
        raise ApiError(f"{what} has over {_MOST_BARE_BYTES} bytes outside its strings", param)
