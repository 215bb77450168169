"""From a pattern of strings to the pattern of their spellings, where some characters are escaped.

No spelling of a character begins another, so a spelled text has one reading. That is why the substitution can
go through intersections, negations and assertions.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from outlines_structured.characters import charset
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt
from outlines_structured.grammar.meter import Meter

from .compact import is_any_text


def chars(characters: str) -> ir.Chars:
    return ir.Chars(charset.of(characters))


def chars_but(characters: str) -> ir.Chars:
    return ir.Chars(charset.complement(charset.of(characters)))


CONTROLS = "".join(map(chr, range(32)))
_HEX = chars("0123456789abcdefABCDEF")


def _hex(*parts: str | int) -> ir.Node:
    """A str is one of its characters, and an int is so many digits."""
    return ir.Seq([chars(part) if isinstance(part, str) else ir.Repeat(_HEX, part, part) for part in parts])


_BASIC_PLANE = ir.Seq([ir.Text("\\u"), ir.Alt([_hex("0123456789abcefABCEF", 3), _hex("dD", "01234567", 2)])])
_PAIR = ir.Seq([ir.Text("\\u"), _hex("dD", "89abAB", 2), ir.Text("\\u"), _hex("dD", "cdefCDEF", 2)])
JSON_CHAR = ir.Alt([chars_but(CONTROLS + '"\\'), _hex("\\", '"\\/bfnrt'), _BASIC_PLANE, _PAIR])
_PYTHON_BY_NUMBER = ir.Alt(
    [
        _hex("\\", "x", 2),
        _BASIC_PLANE,
        ir.Seq([ir.Text("\\U00"), ir.Alt([_hex("0", "123456789abcdefABCDEF", 4), _hex("1", "0", 4)])]),
    ]
)
_INVISIBLE = "".join(
    map(
        chr,
        (*range(0x7F, 0xA1), 0xAD, *range(0x2000, 0x2010), *range(0x2028, 0x2030), 0x2060, 0x3000, 0xFEFF),
    )
)
"""What ordinary text holds of the characters that `repr` escapes, and that Python also takes as they are."""


class Escapes:
    """`table` has all the spellings of each character that does not just stand for itself.

    The result is for a terminal that has it between two `quote`s, which its assertions pass over.
    """

    def __init__(self, table: Mapping[str, Sequence[str]], meter: Meter, quote: str = "") -> None:
        self._table = table
        self._quote = ir.Text(quote)
        self._escaped = charset.of(table)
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
                ranges = charset.normalize(ranges)
                plain = charset.subtract(ranges, self._escaped)
                hits = charset.subtract(ranges, plain)
                texts = [self._table[chr(code)] for first, last in hits for code in range(first, last + 1)]
                return alt([ir.Chars(plain), *(ir.Text(text) for group in texts for text in group)])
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


class PythonStrings:
    """What stands between two of one quote."""

    def __init__(self, quote: str, meter: Meter) -> None:
        self.quote = ir.Text(quote)
        table = {char: [repr(char)[1:-1]] for char in CONTROLS + _INVISIBLE + "\\"} | {quote: ["\\" + quote]}
        self.canonical = Escapes(table, meter, quote)
        """One spelling for each string."""
        other = "'" if quote == '"' else '"'
        usual = (
            table
            | {char: [char, *table[char]] for char in "\t" + _INVISIBLE}
            | {other: [other, "\\" + other]}
        )
        self._usual, self._unquoted = Escapes(usual, meter, quote), Escapes(usual, meter)
        plain = chars_but(CONTROLS.replace("\t", "") + quote + "\\")
        self._any_char = ir.Alt([plain, _hex("\\", "\\'\"nrtbf"), _PYTHON_BY_NUMBER])

    def spell(self, pattern: ir.Node) -> ir.Node:
        if isinstance(pattern, ir.Repeat) and is_any_text(pattern):
            return ir.Repeat(self._any_char, pattern.min, pattern.max)
        return self._usual.spell(pattern)

    def spell_terminal(self, pattern: ir.Node) -> ir.Node:
        """For a terminal of a grammar in the string, whose assertions do not see the quotes."""
        return self._unquoted.spell(pattern)
