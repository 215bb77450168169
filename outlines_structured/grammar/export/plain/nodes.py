"""Building and walking IR nodes without recursion, since their depth is the user's choice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Children, Part, children
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.charset import normalize

T = TypeVar("T")


class InexpressibleError(ConstraintError):
    """The constraint is sound, and the target notation cannot say it."""


class CycleError(Exception):
    """`fold` met a node inside itself."""


def scalar_ranges(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same characters as sorted ranges that neither touch nor hold a surrogate."""
    merged = normalize(ranges)
    return clip(merged, 0, 0xD7FF) + clip(merged, 0xE000, ir.MAX_CHAR)


def clip(ranges: Iterable[tuple[int, int]], low: int, high: int) -> list[tuple[int, int]]:
    return [(max(first, low), min(last, high)) for first, last in ranges if first <= high and last >= low]


def with_children(node: Part, parts: Sequence[ir.Node]) -> ir.Node:
    """A node of a plain grammar with its parts replaced, and simplified."""
    match node:
        case ir.Seq():
            return seq(parts)
        case ir.Alt():
            return alt(parts)
        case ir.Repeat():
            return repeat(parts[0], node.min, node.max)
        case ir.Terminal():
            return ir.Terminal(parts[0], name=node.name)
    assert isinstance(node, ir.Text | ir.Chars | ir.Rule), node
    return node


def fold(
    root: Part,
    combine: Callable[[Part, list[T]], T],
    parts_of: Children = children,
    done: dict[Part, T] | None = None,
) -> T:
    """`combine(node, the results for its parts)`, bottom up, once for each node that is not in `done`."""
    done = {} if done is None else done
    entered: set[Part] = set()
    stack: list[tuple[Part, Sequence[Part] | None]] = [(root, None)]
    while stack:
        node, parts = stack.pop()
        if parts is not None:
            done[node] = combine(node, [done[part] for part in parts])
        elif node not in done:
            if node in entered:
                raise CycleError
            entered.add(node)
            parts = parts_of(node)
            stack.append((node, parts))
            stack.extend((part, None) for part in reversed(parts))
    return done[root]


def rewrite(
    start: ir.Rule, combine: Callable[[Part, list[ir.Node]], ir.Node], parts_of: Children = children
) -> ir.Rule:
    """A copy of the rules under `start`, with each body folded. `combine` never sees a rule."""
    pending: list[tuple[ir.Rule, ir.Rule]] = []
    done: dict[Part, ir.Node] = {}

    def visit(node: Part, parts: list[ir.Node]) -> ir.Node:
        if not isinstance(node, ir.Rule):
            return combine(node, parts)
        pending.append((node, ir.Rule(node.name, ir.NOTHING)))
        return pending[-1][1]

    fold(start, visit, parts_of, done)
    for rule, copy in pending:
        copy.body = fold(rule.body, visit, parts_of, done)
    return pending[0][1]
