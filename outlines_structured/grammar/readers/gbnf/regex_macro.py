"""Reads xgrammar's `Regex("...")`, which it prints for the patterns of a schema."""

from __future__ import annotations

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import Meter

from ..regex.ecma import parse_ecma
from ..regex.edges import for_fullmatch
from ..regex.lower import Lowering

_ESCAPED_IN_JSON = charset.normalize(((0, 0x1F), *charset.of('"\\')))


def read_regex_macro(pattern: str, json_string: bool, meter: Meter) -> ir.Node:
    """A full match in ECMA-262, where `.` takes line breaks too. `json_string` bars what JSON escapes."""
    node = Lowering(meter).every_match(for_fullmatch(parse_ecma(pattern, meter, flags="s")))
    return _without(node, _ESCAPED_IN_JSON if json_string else (), meter)


def _without(node: ir.Node, barred: CharSet, meter: Meter) -> ir.Node:
    meter.charge()
    match node:
        case ir.Text(text):
            return ir.NOTHING if charset.overlap(charset.of(text), barred) else node
        case ir.Chars(ranges):
            return ir.Chars(charset.subtract(charset.normalize(ranges), barred))
        case ir.Seq(items):
            return seq([_without(item, barred, meter) for item in items])
        case ir.Alt(items):
            return alt([_without(item, barred, meter) for item in items])
        case ir.Repeat(item, least, most):
            return repeat(_without(item, barred, meter), least, most)
    raise ConstraintError("look-around and inner anchors are not supported, and xgrammar ignores them")
