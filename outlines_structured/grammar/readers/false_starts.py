"""Takes from a grammar the texts that begin in a certain way, also where that beginning spans its terminals.

A false start is a row of steps, with a loop of whitespace or of a word between some of them. A *state* is how
many steps the text has matched, or `_SAFE` once it has gone another way. Each node is split by the state in
which its texts end. Only nodes that can come before the text is safe are copied.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import TypeAlias, cast

from ...constraints.turns import GAP, WORD
from .. import ir
from ..analysis.graph import through_rules
from ..build import alt, repeat, seq

_WHITESPACE = ir.Repeat(ir.Chars(((9, 13), (32, 32))))
_LETTER = ir.Chars(((45, 58), (65, 90), (95, 95), (97, 122), (0xAA, ir.MAX_CHAR)))
_LETTERS = ir.Repeat(_LETTER)
_SAFE = -1
_SHORT_LOOPS: dict[ir.Node, ir.Node] = {
    _WHITESPACE: replace(_WHITESPACE, max=4),
    _LETTERS: replace(_LETTERS, max=16),
}
"""For finding out how a terminal can begin. Without a bound, `.{1,3000}` would be tried at every length."""
_Ways: TypeAlias = dict[int, ir.Node]
"""For each state, the texts that lead to it."""


def pattern_of(start: str) -> list[ir.Node]:
    """Loops and steps in turn, beginning and ending with a loop, which may be `EMPTY`."""
    nodes: list[ir.Node] = [_WHITESPACE]
    for char in start:
        if char == GAP:
            nodes[-1] = _WHITESPACE
        else:
            nodes += (_LETTER, _LETTERS) if char == WORD else (ir.Text(char), ir.EMPTY)
    return nodes


def without_start(node: ir.Node, start: str, solver: ir.Solver) -> ir.Node:
    """`node` stands in the body of a rule. It is returned as it is if none of its texts begins so."""
    splitter = _Splitter(pattern_of(start), solver)
    ways = splitter.split(node, 0)
    if not splitter.has_cut:
        return node
    while isinstance(node, ir.Rule | ir.Seq) and len(parts := through_rules(node)) == 1:
        node = cast(ir.Node, parts[0])
    if isinstance(node, ir.Terminal) and node.encoding is ir.Encoding.PLAIN:  # a regex stays one terminal
        return replace(
            node, pattern=ir.And([node.pattern, ir.Not(ir.Seq([*pattern_of(start), ir.ANYTHING]))])
        )
    return alt(ways.values())


class _Splitter:
    def __init__(self, pattern: list[ir.Node], solver: ir.Solver) -> None:
        self.has_cut = False
        self._pattern, self._solver = pattern, solver
        self._known: dict[tuple[ir.Node, int], _Ways] = {}
        self._repeat = cache(repeat)  # so that what is left of a repeat is found in `_known`

    def split(self, node: ir.Node, state: int) -> _Ways:
        if state == _SAFE:
            return {_SAFE: node}
        if (node, state) not in self._known:
            self._solver.meter.charge()
            self._known[node, state] = self._split(node, state)
        return self._known[node, state]

    def _split(self, node: ir.Node, state: int) -> _Ways:
        states = range(state, len(self._pattern) // 2)
        match node:
            case ir.Text():
                return self._split(ir.Terminal(node), state)
            case ir.Terminal(pattern, ir.Encoding.PLAIN | ir.Encoding.IN_CONTEXT):
                ends = [
                    end for end in states if self._overlap(pattern, self._pattern[2 * state : 2 * end + 1])
                ]
                parts: _Ways = {end: seq(self._pattern[2 * state : 2 * end + 1]) for end in ends}
                banned = [*self._pattern[2 * state :], ir.ANYTHING]
                is_cut = self._overlap(pattern, banned)
                self.has_cut |= is_cut
                if not (is_cut or parts):
                    return {_SAFE: node}
                parts[_SAFE] = ir.Not(ir.Alt([ir.Seq(banned), *parts.values()]))
                # A terminal with a budget must be able to end soon, so it cannot be held to several steps.
                kept = (end for end in parts if not node.max_tokens or end <= state + 1)
                return {end: replace(node, pattern=ir.And([pattern, parts[end]])) for end in kept}
            case ir.Alt(items):
                return _merged(way for item in items for way in self.split(item, state).items())
            case ir.Seq(items):
                ways: _Ways = {state: ir.EMPTY}
                for at, item in enumerate(items):
                    if ways.keys() <= {_SAFE}:
                        return self._then(ways, seq(items[at:]))
                    ways = self._then(ways, item)
                return ways
            case ir.Repeat(item, least, most):
                if most == 0:
                    return {state: ir.EMPTY}
                first = dict(self.split(item, state))
                stay = first.pop(state, ir.NOTHING)
                # A round that stays is blank or empty. Under a maximum, none may come before the others.
                lead = repeat(stay, 0, None) if most is None else ir.EMPTY
                rest = self._repeat(item, max(least - 1, 0), most and most - 1)
                ways = {end: seq([lead, way]) for end, way in self._then(first, rest).items()}
                return _merged([(state, repeat(stay, least, most)), *ways.items()])
            case ir.Rule(name, body, scope) if not isinstance(body, ir.Members):
                # Left recursion finds these. The engine drops those that stay without a text.
                rules = {end: ir.Rule(name, ir.NOTHING, scope) for end in (*states, _SAFE)}
                self._known[node, state] = dict(rules)
                for end, way in (ways := self.split(body, state)).items():
                    rules[end].body = way
                return {end: rules[end] for end in ways}
        return {_SAFE: node}  # a token or JSON

    def _then(self, ways: _Ways, node: ir.Node) -> _Ways:
        return _merged(
            (end, seq([lead, way]))
            for state, lead in ways.items()
            for end, way in self.split(node, state).items()
        )

    def _overlap(self, pattern: ir.Node, row: list[ir.Node]) -> bool:
        short = [_SHORT_LOOPS.get(it, it) for it in row]
        return not self._solver.is_empty(ir.And([pattern, ir.Seq(short)]))


def _merged(ways: Iterable[tuple[int, ir.Node]]) -> _Ways:
    grouped = defaultdict(list)
    for state, node in ways:
        if node is not ir.NOTHING:
            grouped[state].append(node)
    return {state: alt(nodes) for state, nodes in grouped.items()}
