"""Finds the parts of a grammar that one plain pattern can stand for."""

from __future__ import annotations

from .. import ir
from ..build import alt, repeat, seq


class _NotPlain(Exception):
    pass


def as_plain_pattern(node: ir.Node, most_nodes: int) -> ir.Node | None:
    """A pattern without logic or assertions for the texts of a node, in a grammar that ignores nothing.

    None if the node has other parts, or is written out in over `most_nodes`, as a recursive one would be.
    """
    left = most_nodes

    def pattern(part: ir.Node | ir.Members) -> ir.Node:
        nonlocal left
        if (left := left - 1) < 0:
            raise _NotPlain
        match part:
            case ir.Text() | ir.Chars():
                return part
            case ir.Seq(items):
                return seq([pattern(item) for item in items])
            case ir.Alt(items):
                return alt([pattern(item) for item in items])
            case ir.Repeat(item, least, most):
                return repeat(pattern(item), least, most)
            case ir.Rule(body=body):
                return pattern(body)
            case ir.Terminal(encoding=ir.Encoding.PLAIN, distinct=False, max_tokens=None):
                return pattern(part.pattern)
        raise _NotPlain

    try:
        return pattern(node)
    except _NotPlain:
        return None
