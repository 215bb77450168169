"""Gives a GBNF grammar terminals, without changing its language.

GBNF has no lexer, and a parser that moves one character at a time is slow. So each largest regular
stretch of a body becomes one terminal, with the regular rules that it names inlined. The engine tries
every split between such terminals, so no sentence is lost.

Recursion at one end of a rule is a loop in disguise, and is rewritten as one. A loop over a mixture
of regular `a` and other `b` becomes `a* (b a*)*`, so that a run of characters stays one terminal and
has only one parse. Inlining can double a pattern at each level, so it stops at a size and a depth.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import body_of, components, used_rules
from outlines_structured.grammar.analysis.linear import End
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

_LARGEST_INLINED = 5000
_DEEPEST_INLINED = 60
_LARGEST_SOLVED_GROUP = 8
_DEEPEST_MIXTURE = 4
"""Through how many rules a loop looks for regular alternatives."""


@dataclass(slots=True, frozen=True)
class _Regular:
    """A node as a pattern, and how large that is as a tree."""

    pattern: ir.Node
    size: int = 1
    depth: int = 0


class Lifter:
    def __init__(
        self, lazy: set[ir.Rule], error_at: Callable[[ir.Rule, str], ConstraintError], meter: Meter
    ) -> None:
        self._lazy = lazy
        self._error_at = error_at
        self._meter = meter
        self._ends = End(left=False, meter=meter), End(left=True, meter=meter)
        self._regular: dict[ir.Node, _Regular | None] = {}
        self._mixtures: dict[ir.Rule, tuple[list[ir.Node], list[ir.Node]]] = {}
        self._symbols: dict[ir.Node, ir.Node] = {}
        self._pending: list[tuple[ir.Rule, ir.Rule]] = []

    def lift(self, root: ir.Rule) -> ir.Rule:
        for group in components([root], used_rules):
            self._classify(group)
            for rule in self._lazy.intersection(group):
                self._make_lazy(rule, is_alone=len(group) == 1)
        start = self._body(root, root.name)
        for source, lifted in self._pending:
            lifted.body = self._body(self._with_loop(source), source.name)
        return start if isinstance(start, ir.Rule) else ir.Rule(root.name, start)

    def _classify(self, group: list[ir.Rule]) -> None:
        """Finds the patterns of mutually recursive rules, given those of the rules that they use."""
        if len(group) > _LARGEST_SOLVED_GROUP:
            return
        if len(group) > 1 or group[0] in used_rules(group[0]):
            solutions = (end.solve(group) for end in self._ends)
            bodies = next((found for found in solutions if all(map(self._as_regular, found.values()))), {})
        else:
            bodies = {group[0]: body_of(group[0])}
        for rule, body in bodies.items():
            regular = self._as_regular(body)
            if regular and regular.size <= _LARGEST_INLINED and regular.depth <= _DEEPEST_INLINED:
                self._regular[rule] = regular

    def _make_lazy(self, rule: ir.Rule, *, is_alone: bool) -> None:
        """Keeps the texts that do not begin with another one."""
        regular = self._regular.get(rule) or self._as_regular(body_of(rule))
        if regular is None or not is_alone:
            raise self._error_at(
                rule, f"the lazy rule {rule.name!r} must be regular: no nesting and no tokens"
            )
        longer = ir.Seq([regular.pattern, ir.Repeat(ir.ANY_CHAR, 1)])
        self._regular[rule] = _Regular(
            ir.And([regular.pattern, ir.Not(longer)]), 2 * regular.size, regular.depth + 3
        )

    def _as_regular(self, node: ir.Node) -> _Regular | None:
        if isinstance(node, ir.Rule) or node in self._regular:
            return self._regular.get(node)
        self._meter.charge()
        result = None if isinstance(node, ir.Terminal) else _Regular(node)  # a terminal here is a token
        if isinstance(node, ir.Seq | ir.Alt | ir.Repeat):
            children = [node.item] if isinstance(node, ir.Repeat) else node.items
            parts = list(filter(None, map(self._as_regular, children)))
            result = _combine(node, parts) if len(parts) == len(children) else None
        self._regular[node] = result
        return result

    def _with_loop(self, rule: ir.Rule) -> ir.Node:
        """The body of a rule that is not regular, as a loop if it takes characters one call at a time."""
        right, left = self._ends
        turn = right.factor(body_of(rule), [rule]).get(rule)
        # A rule that recurses at both ends is ambiguous, and as a loop it would be more so.
        if turn and rule not in left.factor(turn, [rule]) and self._mixture(turn, 0)[0]:
            return right.solve([rule])[rule]
        return body_of(rule)

    def _body(self, node: ir.Node, name: str) -> ir.Node:
        """`node` over terminals. They take their `name` from the rule that they stand in."""
        if node not in self._symbols:
            self._meter.charge()
            name = (node.name if isinstance(node, ir.Rule) else name)[: ir.LONGEST_NAME]
            self._symbols[node] = self._lift(node, name)
        return self._symbols[node]

    def _lift(self, node: ir.Node, name: str) -> ir.Node:
        if regular := self._as_regular(node):
            pattern = regular.pattern
            is_bare = isinstance(pattern, ir.Text) or pattern in (ir.EMPTY, ir.NOTHING)
            return pattern if is_bare else ir.Terminal(pattern, name=name)
        match node:
            case ir.Terminal():
                return node
            case ir.Rule():
                self._pending.append((node, ir.Rule(name, ir.NOTHING)))
                return self._pending[-1][1]
            case ir.Seq(items):
                parts: list[ir.Node] = []
                for is_regular, run in groupby(items, lambda item: bool(self._as_regular(item))):
                    for item in [seq(run)] if is_regular else run:
                        parts.append(self._body(item, name))
                return seq(parts)
            case ir.Alt(items):
                together = alt(item for item in items if self._as_regular(item))
                others = [item for item in items if not self._as_regular(item)]
                return alt([self._body(item, name) for item in (together, *others)])
        assert isinstance(node, ir.Repeat)
        return self._loop(node, name)

    def _loop(self, loop: ir.Repeat, name: str) -> ir.Node:
        regular, others = self._mixture(loop.item, 0) if loop.max is None else ([], [])
        if not regular:
            return repeat(self._body(loop.item, name), loop.min, loop.max)
        run = self._body(repeat(alt(regular), 0, None), name)
        required = repeat(self._body(loop.item, name), loop.min, loop.min) if loop.min else ir.EMPTY
        return seq([required, run, repeat(seq([self._body(alt(others), name), run]), 0, None)])

    def _mixture(self, node: ir.Node, depth: int) -> tuple[list[ir.Node], list[ir.Node]]:
        """The alternatives of `node`: the regular ones and the others."""
        if self._as_regular(node):
            return [node], []
        if isinstance(node, ir.Alt):
            self._meter.charge(len(node.items) * NODE_COST)
            parts = [self._mixture(item, depth) for item in node.items]
            return [one for part in parts for one in part[0]], [one for part in parts for one in part[1]]
        if not isinstance(node, ir.Rule) or depth == _DEEPEST_MIXTURE:
            return [], [node]
        if node not in self._mixtures:
            self._mixtures[node] = [], [node]
            regular, others = self._mixture(body_of(node), depth + 1)
            if regular and others:
                self._mixtures[node] = [alt(regular)], [ir.Rule(node.name, alt(others))]
        return self._mixtures[node]


def _combine(node: ir.Seq | ir.Alt | ir.Repeat, parts: list[_Regular]) -> _Regular:
    patterns = [part.pattern for part in parts]
    if isinstance(node, ir.Repeat):
        pattern = repeat(patterns[0], node.min, node.max)
    else:
        pattern = seq(patterns) if isinstance(node, ir.Seq) else alt(patterns)
    depth = max((part.depth for part in parts), default=0)
    return _Regular(pattern, 1 + sum(part.size for part in parts), 1 + depth)
