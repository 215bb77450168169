"""Reads xgrammar's `Regex("...")`, which it prints for the patterns of a schema."""

from __future__ import annotations

from ...errors import ConstraintError
from .. import charset, ir
from ..budget import Budget
from ..build import alt, repeat, seq
from ..charset import CharSet
from ..regex.ecma import parse_ecma
from ..regex.edges import for_fullmatch
from ..regex.lower import Lowering

_ESCAPED_IN_JSON = charset.normalize(((0, 0x1F), *charset.of('"\\')))


def read_regex_macro(pattern: str, json_string: bool, budget: Budget) -> ir.Node:
    """A full match in ECMA-262, where `.` takes line breaks too. `json_string` bars what JSON escapes."""
    node = Lowering(budget).every_match(for_fullmatch(parse_ecma(pattern, budget, flags="s")))
    return _without(node, _ESCAPED_IN_JSON if json_string else (), budget)


def _without(node: ir.Node, barred: CharSet, budget: Budget) -> ir.Node:
    budget.spend()
    match node:
        case ir.Text(text):
            return ir.NOTHING if charset.overlap(charset.of(text), barred) else node
        case ir.Chars(ranges):
            return ir.Chars(charset.subtract(charset.normalize(ranges), barred))
        case ir.Seq(items):
            return seq([_without(item, barred, budget) for item in items])
        case ir.Alt(items):
            return alt([_without(item, barred, budget) for item in items])
        case ir.Repeat(item, least, most):
            return repeat(_without(item, barred, budget), least, most)
    raise ConstraintError("look-around and inner anchors are not supported, and xgrammar ignores them")
