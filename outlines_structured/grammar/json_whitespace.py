"""The whitespace that may stand between the tokens of JSON. Readers write it, and the export narrows it."""

from . import ir

_BLANK = ir.Chars(((9, 9), (32, 32)))
_LINE_BREAK = ir.Alt((ir.Text("\n"), ir.Text("\r\n")))
GAP = ir.Seq(
    (
        ir.Repeat(_BLANK, 0, 8),
        ir.Repeat(ir.Seq((ir.Repeat(_LINE_BREAK, 1, 2), ir.Repeat(_BLANK, 0, 80))), 0, 1),
    )
)
