"""Runs a finite machine along the terminals of a grammar, by copying rules. The result is a grammar again.

A *state* is handed from each terminal to the next one. A *context* is handed down from a rule to its parts.
`paths(node, state, context)` splits the texts of a node by the state in which they end, and a rule gets one
copy for each state, context and final state that occur. A rule may be used before all its final states are
known, so its users are worked out again whenever it gains one.

A *leaf* is a terminal or a part, which is a rule with a scope of its own. A set of leaves is a bit mask.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeGuard

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, body_of, reachable, through_rules
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

Paths: TypeAlias = dict[int, ir.Node]
"""The texts that end in each state."""
_Key: TypeAlias = tuple[ir.Rule, int, int]

NULLABLE = 1
"""The bit of a first set for the empty text."""
_DEEPEST_CALL = 12


def is_rule(node: Part) -> TypeGuard[ir.Rule]:
    return type(node) is ir.Rule and node.scope == ir.Scope.INHERITED


def parts_of(node: Part) -> Sequence[Part]:
    return through_rules(node) if is_rule(node) or type(node) in (ir.Seq, ir.Alt, ir.Repeat) else ()


def then(first: int, after: int) -> int:
    """The first set of two things in a row."""
    return first ^ NULLABLE | after if first & NULLABLE else first


class FirstSets:
    """The leaves with which each node can begin."""

    def __init__(self, start: ir.Rule, meter: Meter) -> None:
        self._meter = meter
        self.nodes = reachable(start, parts_of)
        self.rules = [node for node in self.nodes if is_rule(node)]
        leaves = [
            node for node in self.nodes if isinstance(node, ir.Terminal | ir.Rule) and not is_rule(node)
        ]
        meter.charge(len(leaves) ** 2 // 64)
        self.bits: dict[ir.Node, int] = {leaf: 2 << number for number, leaf in enumerate(leaves)}
        of_rules: dict[ir.Node, int] = dict.fromkeys(self.rules, 0)
        earlier = None
        while of_rules != earlier:
            meter.charge(len(self.nodes) * NODE_COST // 2)
            earlier, self._sets = dict(of_rules), of_rules | self.bits
            for rule in reversed(self.rules):
                of_rules[rule] = self._sets[rule] = self.of(body_of(rule))

    def of(self, node: ir.Node) -> int:
        if node not in self._sets:
            first = 0
            if isinstance(node, ir.Seq):
                first = NULLABLE
                for item in node.items:
                    first = then(first, self.of(item)) if first & NULLABLE else first
            elif isinstance(node, ir.Alt):
                for item in node.items:
                    first |= self.of(item)
            elif isinstance(node, ir.Repeat):
                first = self.of(node.item) | (0 if node.min else NULLABLE)
            self._sets[node] = first
        return self._sets[node]

    def follows(self, at_the_end: int = 0) -> dict[ir.Node, int]:
        """For each node, all that can come after it anywhere. `at_the_end` stands for the end of the text."""
        follows: dict[ir.Node, int] = {}
        pending: list[tuple[ir.Node, int]] = [(self.rules[0], at_the_end)]
        while pending:
            node, after = pending.pop()
            self._meter.charge(NODE_COST // 2)
            if node in follows and not after & ~follows[node]:
                continue
            after = follows[node] = after | follows.get(node, 0)
            if is_rule(node):
                pending.append((body_of(node), after))
            elif isinstance(node, ir.Alt):
                pending += [(item, after) for item in node.items]
            elif isinstance(node, ir.Repeat):
                again = 0 if node.max == 1 else self.of(node.item) & ~NULLABLE
                pending.append((node.item, after | again))
            elif isinstance(node, ir.Seq):
                for item in reversed(node.items):
                    pending.append((item, after))
                    after = then(self.of(item), after)
        return follows


class Product(ABC):
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.copies: dict[_Key, dict[int, ir.Rule]] = {}
        self._users: dict[_Key, dict[_Key, None]] = {}
        self._stale: dict[_Key, None] = {}
        self._calls: list[_Key] = []

    @abstractmethod
    def leaf(self, leaf: ir.Node, state: int, context: int) -> Paths: ...

    def before(self, node: ir.Node, context: int) -> int:
        """The context of what comes right before a node that has this context."""
        return context

    def run(self, body: ir.Node, name: str, state: int, context: int) -> Paths:
        key = ir.Rule(name, body), state, context
        self.copies[key], self._users[key], self._stale[key] = {}, {}, None
        while self._stale:
            self._write(self._stale.popitem()[0])
        return dict(self.copies[key])

    def _write(self, key: _Key) -> None:
        rule, state, context = key
        self._calls.append(key)
        paths = self.paths(body_of(rule), state, context)
        self._calls.pop()
        for end, body in paths.items():
            if end not in self.copies[key]:
                self.copies[key][end] = ir.Rule(rule.name, body)
                self._stale |= self._users[key]
            self.copies[key][end].body = body

    def rule(self, rule: ir.Rule, state: int, context: int) -> Paths:
        key = rule, state, context
        if key not in self.copies:
            self.copies[key], self._users[key] = {}, {}
            if len(self._calls) < _DEEPEST_CALL:
                self._write(key)
            else:
                self._stale[key] = None
        self._users[key][self._calls[-1]] = None
        return dict(self.copies[key])

    def paths(self, node: ir.Node, state: int, context: int) -> Paths:
        self.meter.charge()
        if is_rule(node):
            return self.rule(node, state, context)
        if isinstance(node, ir.Seq):
            return self.sequence(node.items, state, context)
        if isinstance(node, ir.Alt):
            return union([self.paths(item, state, context) for item in node.items])
        if isinstance(node, ir.Repeat):
            return self._repeat(node, state, context)
        return self.leaf(node, state, context)

    def sequence(self, items: Sequence[ir.Node], state: int, context: int) -> Paths:
        contexts = [context]
        for item in reversed(items[1:]):
            contexts.append(self.before(item, contexts[-1]))
        paths: Paths = {state: ir.EMPTY}
        for item in items:
            paths = self.extend(paths, item, contexts.pop())
        return paths

    def extend(self, paths: Paths, item: ir.Node, context: int) -> Paths:
        return union([_after(done, self.paths(item, state, context)) for state, done in paths.items()])

    def _repeat(self, loop: ir.Repeat, state: int, context: int) -> Paths:
        """The required turns, the optional ones and the last possible one differ in what can follow them."""
        item, least, most = loop.item, loop.min, loop.max
        if most == 1:
            return union([self.paths(item, state, context), {} if least else {state: ir.EMPTY}])
        required = max(least - 1, 0)
        begun = self._turns({state: ir.EMPTY}, item, required, required, self.before(item, context))
        inside = self.before(ir.Repeat(item), context)
        least, most = least - required, None if most is None else most - required
        if most is None or inside == context:
            return self._turns(begun, item, least, most, inside)
        full = self.extend(self._turns(begun, item, most - 1, most - 1, inside), item, context)
        return union([full, self._turns(begun, item, least, most - 1, inside) if most > least else {}])

    def _turns(self, paths: Paths, item: ir.Node, least: int, most: int | None, context: int) -> Paths:
        if most == 0:
            return paths
        turn: dict[int, Paths] = {}
        for state in (states := list(paths)):
            if state not in turn:
                turn[state] = self.paths(item, state, context)
                states += turn[state]
        if all(list(ends) == [state] for state, ends in turn.items()):
            return {s: seq([done, repeat(turn[s][s], least, most)]) for s, done in paths.items()}
        if most is not None:
            counted = self._product(self._power(turn, least), self._at_most(turn, most - least))
            return _through(paths, counted)
        paths = _through(paths, self._power(turn, least))
        ends = [end for state in paths for end in turn[state]]
        for state in ends:
            ends += turn[state].keys() - ends
        loops = {state: ir.Rule("a loop", ir.NOTHING) for state in ends}
        some = union([paths, dict(loops)])
        for state, body in _through(some, turn).items():
            loops[state].body = body
        return some

    def _product(self, first: dict[int, Paths], second: dict[int, Paths]) -> dict[int, Paths]:
        self.meter.charge(len(first) * sum(map(len, second.values())) * NODE_COST)
        return {
            state: {end: ir.Rule("a loop", node) for end, node in _through(paths, second).items()}
            for state, paths in first.items()
        }

    def _power(self, turn: dict[int, Paths], count: int) -> dict[int, Paths]:
        if count < 2:
            return turn if count else {state: {state: ir.EMPTY} for state in turn}
        even = self._power(self._product(turn, turn), count // 2)
        return self._product(even, turn) if count % 2 else even

    def _at_most(self, turn: dict[int, Paths], count: int) -> dict[int, Paths]:
        """Each number of turns has one parse."""
        if count == 0:
            return self._power(turn, 0)
        if count % 2:
            pairs = self._at_most(self._product(turn, turn), count // 2)
            return self._product(pairs, _or_none(turn))
        return _or_none(self._product(turn, self._at_most(turn, count - 1)))


def union(options: Iterable[Paths]) -> Paths:
    nodes: dict[int, list[ir.Node]] = {}
    for paths in options:
        for state, node in paths.items():
            nodes.setdefault(state, []).append(node)
    return {state: alt(found) for state, found in nodes.items()}


def _after(done: ir.Node, paths: Paths) -> Paths:
    if type(done) is ir.Alt and len(paths) > 1:  # or a row of choices would double at each
        done = ir.Rule("a choice", done)
    items = done.items if type(done) is ir.Seq and len(done.items) % 32 else [done]
    return {state: seq([*items, node]) for state, node in paths.items()}


def _through(paths: Paths, turn: dict[int, Paths]) -> Paths:
    return union([_after(done, turn[state]) for state, done in paths.items()])


def _or_none(turn: dict[int, Paths]) -> dict[int, Paths]:
    return {state: union([paths, {state: ir.EMPTY}]) for state, paths in turn.items()}
