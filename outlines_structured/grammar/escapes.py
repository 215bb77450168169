"""From a pattern of strings to the pattern of their spellings, where some characters are escaped.

No spelling of a character begins another, so a spelled text has one reading. That is why the substitution can
go through intersections, negations and assertions.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from ..characters import charset
from . import ir
from .build import alt
from .meter import Meter

Table: TypeAlias = Mapping[str, Sequence[str]]
"""All the spellings of each character that does not just stand for itself."""

CONTROLS = "".join(map(chr, range(32)))


def chars(characters: Iterable[str]) -> ir.Chars:
    return ir.Chars(charset.of(characters))


def chars_but(characters: Iterable[str]) -> ir.Chars:
    return ir.Chars(charset.subtract(charset.complement(charset.of(characters)), charset.SURROGATES))


def hex_digits(*places: str | int) -> ir.Node:
    """A str is one of its digits, in either case, and an int is so many digits."""
    digit = chars("0123456789abcdefABCDEF")
    return ir.Seq(
        [chars(it + it.upper()) if isinstance(it, str) else ir.Repeat(digit, it, it) for it in places]
    )


BASIC_PLANE = ir.Alt([hex_digits("0123456789abcef", 3), hex_digits("d", "01234567", 2)])
"""The four digits of a code point that is no surrogate."""
_PAIR = ir.Seq([hex_digits("d", "89ab", 2), ir.Text("\\u"), hex_digits("d", "cdef", 2)])
_AFTER_BACKSLASH = ir.Alt([chars('"\\/bfnrt'), ir.Seq([ir.Text("u"), ir.Alt([BASIC_PLANE, _PAIR])])])
JSON_CHAR = ir.Alt([chars_but(CONTROLS + '"\\'), ir.Seq([ir.Text("\\"), _AFTER_BACKSLASH])])
"""Any character of a JSON string, in any legal spelling."""
JSON_DUMPS: Table = {char: [json.dumps(char)[1:-1]] for char in CONTROLS + '"\\'}
"""The one spelling that `json.dumps` gives each character with `ensure_ascii=False`."""


def spell_chars(ranges: Iterable[tuple[int, int]], table: Table) -> ir.Node:
    """Spellings that differ only in their last character share the rest."""
    wanted = charset.subtract(charset.normalize(ranges), charset.SURROGATES)
    plain = charset.subtract(wanted, charset.of(table))
    endings: dict[str, str] = {}
    for first, last in charset.subtract(wanted, plain):
        for text in (text for code in range(first, last + 1) for text in table[chr(code)]):
            endings[text[:-1]] = endings.get(text[:-1], "") + text[-1]
    escapes = [
        ir.Seq([ir.Text(head), chars(ends)]) if head else chars(ends) for head, ends in endings.items()
    ]
    return alt([ir.Chars(plain) if plain else ir.NOTHING, *escapes])


class Escapes:
    """The result is for a terminal that has it between two `quote`s, which its assertions pass over."""

    def __init__(self, table: Table, meter: Meter, quote: str = "") -> None:
        self._table = table
        self._quote = ir.Text(quote)
        self._meter = meter
        self._spelled: dict[ir.Node, ir.Node] = {}

    def spell(self, pattern: ir.Node) -> ir.Node:
        if not self._table:
            return pattern
        if pattern not in self._spelled:
            self._meter.charge()
            self._spelled[pattern] = self._spell(pattern)
        return self._spelled[pattern]

    def _spell(self, pattern: ir.Node) -> ir.Node:
        match pattern:
            case ir.Text(text):
                self._meter.charge(len(text))
                if self._table.keys().isdisjoint(text):
                    return pattern
                return ir.Seq([alt(map(ir.Text, self._table.get(char, char))) for char in text])
            case ir.Chars(ranges):
                self._meter.charge(len(ranges) + 4 * len(self._table))
                return spell_chars(ranges, self._table)
            case ir.Seq(items) | ir.Alt(items) | ir.And(items):
                return type(pattern)([self.spell(item) for item in items])
            case ir.Repeat(item, least, most):
                return ir.Repeat(self.spell(item), least, most)
            case ir.Not(item):
                return ir.And([self.spell(ir.ANYTHING), ir.Not(self.spell(item))])
            case ir.Ahead(item):
                return ir.Ahead(ir.Seq([self.spell(item), self._quote]))
            case ir.Behind(item):
                return ir.Behind(ir.Seq([self._quote, self.spell(item)]))
        return pattern
