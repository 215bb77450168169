"""The characters of a JSON string as they are written between its quotes."""

from __future__ import annotations

import json
from collections.abc import Iterable

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq

from .nodes import clip, scalar_ranges

_UNESCAPED = ((0x20, 0x21), (0x23, 0x5B), (0x5D, ir.MAX_CHAR))
_SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
_EVERY_CHAR = scalar_ranges(ir.ANY_CHAR.ranges)


def _one_of(chars: Iterable[str]) -> ir.Node:
    ranges = scalar_ranges((ord(char), ord(char)) for char in chars)
    return ir.Chars(ranges) if ranges else ir.NOTHING


def _hex(digits: str = "0123456789abcdef") -> ir.Node:
    return _one_of(digits + digits.upper())


_ANY_CODE = seq(
    [
        alt(
            [
                seq([_hex("0123456789abcef"), _hex()]),
                seq([_hex("d"), _hex("01234567")]),
                seq([_hex("d"), _hex("89ab"), repeat(_hex(), 2, 2), ir.Text("\\u"), _hex("d"), _hex("cdef")]),
            ]
        ),
        repeat(_hex(), 2, 2),
    ]
)
"""What may follow `\\u`: a character, or a whole surrogate pair."""


def escape_text(text: str) -> ir.Node:
    return ir.Text(json.dumps(text, ensure_ascii=False)[1:-1])


def escape_chars(ranges: Iterable[tuple[int, int]]) -> ir.Node:
    """Any character takes every legal escape; a smaller set takes the ones that `json.dumps` writes."""
    ranges = scalar_ranges(ranges)
    raw = [piece for low, high in _UNESCAPED for piece in clip(ranges, low, high)]
    ascii_chars = [chr(code) for first, last in clip(ranges, 0, 0x7F) for code in range(first, last + 1)]
    if ranges == _EVERY_CHAR:
        short, code = _one_of(_SHORT_ESCAPES.values()), _ANY_CODE
    else:
        short = _one_of(_SHORT_ESCAPES[char] for char in ascii_chars if char in _SHORT_ESCAPES.keys() - "/")
        codes = [f"{ord(char):02x}" for char in ascii_chars if char < " " and char not in _SHORT_ESCAPES]
        code = alt(seq([ir.Text(f"00{high}"), _one_of(c[1] for c in codes if c[0] == high)]) for high in "01")
    escape = seq([ir.Text("\\"), alt([short, seq([ir.Text("u"), code])])])
    return alt([ir.Chars(raw) if raw else ir.NOTHING, escape])
