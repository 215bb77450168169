"""The library's own regexes, each read once in a process. The caller's limits do not apply to them.

The engine converts every node of a grammar at every compile, so equal nodes are made one.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import Meter
from outlines_structured.limits import Limits

from ..regex import read_python_regex

_FIRST_STAND_IN = 0xF1000
_fragments: dict[tuple[tuple[int, int], ...], str] = {}
_nodes: dict[object, ir.Node] = {}


@cache
def fragment(regex: str) -> str:
    """A stand-in for a regex without assertions, to write into others. It is read once for all its uses."""
    first = _FIRST_STAND_IN + 2 * len(_fragments)  # a class of two private characters
    _fragments[(first, first + 1),] = regex
    return f"[{chr(first)}-{chr(first + 1)}]"


@cache
def constant_pattern(regex: str) -> ir.Node:
    return _shared(read_python_regex(regex, Meter(Limits())))


def _shared(node: ir.Node) -> ir.Node:
    key: object
    match node:
        case _ if node in (ir.EMPTY, ir.NOTHING, ir.ANY_CHAR, ir.ANYTHING):
            return node
        case ir.Text(text):
            key = text
        case ir.Chars(ranges):
            key = tuple(ranges)
            if key in _fragments:
                return constant_pattern(_fragments[tuple(ranges)])
            assert _fragments.keys().isdisjoint(zip(ranges)), "a stand-in was merged into a class"
        case ir.Seq() | ir.Alt():
            node = type(node)(tuple(map(_shared, node.items)))
            key = type(node), *node.items
        case ir.Repeat(item, least, most):
            node = ir.Repeat(_shared(item), least, most)
            key = node.item, least, most
        case ir.Not() | ir.Ahead() | ir.Behind():
            return replace(node, item=_shared(node.item))
        case _:
            return node
    return _nodes.setdefault(key, node)
