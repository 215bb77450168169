"""Rewrites a plain grammar as a person would write it. The language stays the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from .. import ir
from ..analysis.graph import Part, children, reachable, through_rules
from ..build import alt, repeat, seq
from .plain.nodes import Tokens, rewrite, with_children

_SMALLEST_NAMED = 6
"""A shared part with this many nodes gets a rule of its own."""
_MOST_RANGES_INLINED = 8
_SIMPLE_COUNTS = {(0, 1), (0, None), (1, None)}


def tidy(start: ir.Rule) -> ir.Rule:
    tidied = rewrite(start, _Tidier(start).visit)
    if isinstance(tidied.body, ir.Terminal):
        tidied.body = tidied.body.pattern
    return tidied


class _Tidier:
    def __init__(self, start: ir.Rule) -> None:
        self._uses = Counter(part for node in reachable(start) for part in through_rules(node))
        self._interned: dict[Hashable, ir.Node] = {}

    def visit(self, node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.Terminal):
            return self._terminal(node.name, parts[0])
        result = self._simplified(node, parts)
        if self._uses[node] > 1 and _is_large(result):
            return self._intern(ir.Terminal(result, name=_name_for(result)))
        return result

    def _terminal(self, name: str, pattern: ir.Node) -> ir.Node:
        is_keyword = name.endswith('"i') and not isinstance(pattern, ir.Text)
        if not (name.lstrip("_")[:1].isalpha() or is_keyword):  # a literal reads best in place
            return pattern
        return self._intern(
            ir.Terminal(
                pattern.pattern if isinstance(pattern, ir.Terminal) else pattern, name=name.removesuffix('"i')
            )
        )

    def _simplified(self, node: Part, parts: list[ir.Node]) -> ir.Node:
        match node:
            case ir.Text(""):
                return ir.EMPTY
            case ir.Chars([(first, last)]) if first == last:
                return self._intern(ir.Text(chr(first)))
            case ir.Seq():
                return self._sequence(_flattened(parts, ir.Seq))
            case ir.Alt():
                options = dict.fromkeys(_flattened(parts, ir.Alt))
                some = self._intern(alt(option for option in options if option is not ir.EMPTY))
                return self._repeated(some, 0, 1) if ir.EMPTY in options else some
            case ir.Repeat(_, least, most):
                return self._repeated(parts[0], least, most)
        return self._intern(with_children(node, parts))

    def _repeated(self, item: ir.Node, least: int, most: int | None) -> ir.Node:
        if isinstance(item, ir.Repeat) and {(least, most), (item.min, item.max)} <= _SIMPLE_COUNTS:
            return self._intern(repeat(item.item, least * item.min, most and item.max))
        return self._intern(repeat(item, least, most))

    def _sequence(self, items: list[ir.Node]) -> ir.Node:
        row: list[ir.Node] = []
        for item in items:
            if isinstance(item, ir.Repeat) and (turn := _flattened([item.item], ir.Seq)) == row[-len(turn) :]:
                row[-len(turn) :] = [self._repeated(item.item, item.min + 1, item.max and item.max + 1)]
            elif isinstance(item, ir.Text) and row and isinstance(row[-1], ir.Text):
                row[-1] = self._intern(ir.Text(row[-1].text + item.text))
            else:
                row.append(item)
        return self._intern(seq(row))

    def _intern(self, node: ir.Node) -> ir.Node:
        """Makes equal nodes identical, given that their parts are."""
        details: Hashable = None
        match node:
            case ir.Rule():
                return node
            case ir.Text(text) | ir.Terminal(name=text):
                details = text
            case Tokens(ranges, name):
                details = tuple(ranges), name
            case ir.Chars(ranges):
                details = tuple(ranges)
            case ir.Repeat(_, least, most):
                details = least, most
        return self._interned.setdefault((type(node).__name__, details, *children(node)), node)


def _flattened(nodes: Iterable[ir.Node], kind: type[ir.Seq | ir.Alt]) -> list[ir.Node]:
    return [item for node in nodes for item in (node.items if isinstance(node, kind) else [node])]


def _is_large(node: ir.Node) -> bool:
    if isinstance(node, ir.Chars):
        return len(node.ranges) > _MOST_RANGES_INLINED
    nodes: list[Part] = [node]
    for part in nodes:
        if len(nodes) >= _SMALLEST_NAMED:
            return True
        nodes += () if isinstance(part, ir.Terminal) else children(part)
    return False


def _name_for(node: ir.Node) -> str:
    """Looks only at the first few nodes, as a name need not be exact."""
    nodes: list[Part] = [node]
    for part in nodes:
        if isinstance(part, ir.Chars) and any(last > ord(" ") for _, last in part.ranges):
            return "char" if isinstance(node, ir.Chars) or part in children(node) else "part"
        if isinstance(part, ir.Rule) or (isinstance(part, ir.Text) and part.text.strip()) or len(nodes) > 50:
            return "part"
        nodes += children(part)
    return "ws"
