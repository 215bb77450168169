"""Finds the parts of a grammar that one plain pattern can stand for."""

from __future__ import annotations

from .. import ir
from ..build import alt, repeat, seq
from .graph import Part, through_rules

_PLAIN_KINDS = (ir.Text, ir.Chars, ir.Seq, ir.Alt, ir.Repeat, ir.Rule)


def is_plain(node: ir.Node, most_nodes: int) -> bool:
    """Whether a node has no logic, assertion, token or JSON string in it, and written out is so small.

    A recursive one never is. It goes breadth first, since what rules a node out is seldom deep.
    """
    parts: list[Part] = [node]
    for part in parts:
        if isinstance(part, ir.Terminal):
            if part.encoding is not ir.Encoding.PLAIN or part.distinct or part.max_tokens:
                return False
        elif not isinstance(part, _PLAIN_KINDS):
            return False
        parts += through_rules(part)
        if len(parts) > most_nodes:
            return False
    return True


def as_pattern(node: Part) -> ir.Node:
    """For a node that `is_plain`, in a grammar that ignores nothing."""
    match node:
        case ir.Text() | ir.Chars():
            return node
        case ir.Alt(items):
            return alt([as_pattern(item) for item in items])
        case ir.Repeat(item, least, most):
            return repeat(as_pattern(item), least, most)
    return seq([as_pattern(part) for part in through_rules(node)])
