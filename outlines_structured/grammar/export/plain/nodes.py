"""Building and walking IR nodes without recursion, since their depth is the user's choice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from outlines_structured.characters.charset import normalize
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Children, Part, between_terminals, children
from outlines_structured.grammar.build import alt, repeat, seq

T = TypeVar("T")
Combine: TypeAlias = Callable[[Part, list[ir.Node]], ir.Node]


@dataclass(slots=True, eq=False)
class Tokens(ir.TokenIds):
    """A `TOKEN` terminal as a leaf of a plain grammar. Without ranges, only its name is known."""

    name: str


class InexpressibleError(ConstraintError):
    """The constraint is sound, and the target notation cannot say it."""


class CycleError(Exception):
    """`fold` met a node inside itself."""


def refuse_token_budget(terminal: ir.Terminal) -> None:
    if terminal.max_tokens is not None:
        raise InexpressibleError(
            f"the max_tokens of {terminal.name or 'a terminal'} needs a count of the tokens"
        )


def is_own_part(node: Part) -> bool:
    """Whether it is a rule that the assertions around it cannot see into."""
    return isinstance(node, ir.Rule) and node.scope != ir.Scope.INHERITED


def within_scope(node: Part) -> Sequence[Part]:
    return () if is_own_part(node) else between_terminals(node)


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
    assert isinstance(node, ir.Text | ir.Chars | ir.Rule | Tokens), node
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
    start: ir.Rule,
    combine: Combine,
    parts_of: Children = children,
    *,
    kept: Iterable[ir.Rule] = (),
    body_of: Callable[[ir.Rule], Part] = lambda rule: rule.body,
) -> ir.Rule:
    """A copy of the rules under `start` but those `kept`, each body folded. `combine` never sees a rule."""
    pending: list[tuple[ir.Rule, ir.Rule]] = []
    done: dict[Part, ir.Node] = {rule: rule for rule in kept}

    def visit(node: Part, parts: list[ir.Node]) -> ir.Node:
        if not isinstance(node, ir.Rule):
            return combine(node, parts)
        pending.append((node, ir.Rule(node.name, ir.NOTHING)))
        return pending[-1][1]

    fold(start, visit, parts_of, done)
    for rule, copy in pending:
        copy.body = fold(body_of(rule), visit, parts_of, done)
    return pending[0][1]
