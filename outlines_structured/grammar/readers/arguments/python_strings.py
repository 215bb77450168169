"""The spellings of a string in Python's notation."""

from __future__ import annotations

from outlines_structured.grammar import ir
from outlines_structured.grammar.escapes import BASIC_PLANE, CONTROLS, Escapes, chars, chars_but, hex_digits
from outlines_structured.grammar.meter import Meter

from .compact import is_any_text

_AFTER_BACKSLASH = ir.Alt(
    [
        chars("\\'\"nrtbf"),
        ir.Seq([ir.Text("x"), hex_digits(2)]),
        ir.Seq([ir.Text("u"), BASIC_PLANE]),
        ir.Seq([ir.Text("U00"), ir.Alt([hex_digits("0", "123456789abcdef", 4), hex_digits("1", "0", 4)])]),
    ]
)
_INVISIBLE = "".join(
    map(
        chr,
        (*range(0x7F, 0xA1), 0xAD, *range(0x2000, 0x2010), *range(0x2028, 0x2030), 0x2060, 0x3000, 0xFEFF),
    )
)
"""What ordinary text holds of the characters that `repr` escapes, and that Python also takes as they are."""


class PythonStrings:
    """What stands between two of one quote."""

    def __init__(self, quote: str, meter: Meter, *, is_loose: bool) -> None:
        self.quote = ir.Text(quote)
        blanks = "\t\n" if is_loose else "\t"
        table = {char: [repr(char)[1:-1]] for char in CONTROLS + _INVISIBLE + "\\"} | {quote: ["\\" + quote]}
        self.canonical = Escapes(table, meter, quote)
        """One spelling for each string."""
        other = "'" if quote == '"' else '"'
        usual = (
            table
            | {char: [char, *table[char]] for char in blanks + _INVISIBLE}
            | {other: [other, "\\" + other]}
        )
        self._usual, self._unquoted = Escapes(usual, meter, quote), Escapes(usual, meter)
        plain = chars_but(CONTROLS.replace(blanks, "") + quote + "\\")
        self._any_char = ir.Alt([plain, ir.Seq([ir.Text("\\"), _AFTER_BACKSLASH])])
        # Python keeps the backslash of an unknown escape. That is two characters, so no length may count it.
        unknown = ir.Seq([ir.Text("\\"), chars_but(CONTROLS + "xuUN")])
        self._any_piece = ir.Alt([self._any_char, unknown]) if is_loose else self._any_char

    def spell(self, pattern: ir.Node) -> ir.Node:
        if isinstance(pattern, ir.Repeat) and is_any_text(pattern):
            is_counted = pattern.min > 1 or pattern.max is not None
            return ir.Repeat(self._any_char if is_counted else self._any_piece, pattern.min, pattern.max)
        return self._usual.spell(pattern)

    def spell_terminal(self, pattern: ir.Node) -> ir.Node:
        """For a terminal of a grammar in the string, whose assertions do not see the quotes."""
        return self._unquoted.spell(pattern)
