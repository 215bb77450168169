"""Turns recursion at one end of a rule into a loop, by Arden's rule: `r = a r | b` means `r = a* b`."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from typing import TypeAlias

from .. import ir
from ..build import alt, repeat, seq
from ..meter import NODE_COST, Meter
from .graph import body_of

Sum: TypeAlias = dict[ir.Rule | None, ir.Node]
"""Alternatives, sorted by the rule at their end (None for no such rule) and without that rule."""


@dataclass(frozen=True)
class End:
    """The left or the right end of bodies."""

    left: bool
    meter: Meter

    def join(self, inner: ir.Node, outer: ir.Node) -> ir.Node:
        """The two in a row, with `outer` at this end."""
        return seq([outer, inner] if self.left else [inner, outer])

    def factor(self, node: ir.Node, rules: Container[ir.Rule]) -> Sum:
        """Pulls out each of `rules` that is written at this end of `node`."""
        self.meter.charge()
        result: Sum = {}
        match node:
            case ir.Rule() if node in rules:
                result = {node: ir.EMPTY}
            case ir.Seq([_, *_] as items):
                outer, inner = (items[0], seq(items[1:])) if self.left else (items[-1], seq(items[:-1]))
                result = {rule: self.join(inner, part) for rule, part in self.factor(outer, rules).items()}
            case ir.Alt(items):
                result = _add([self.factor(item, rules) for item in items])
            case ir.Repeat(item, least, 1):
                result = _add([self.factor(item, rules), {} if least else {None: ir.EMPTY}])
        return result if any(result) else {None: node}

    def solve(self, rules: list[ir.Rule]) -> dict[ir.Rule, ir.Node]:
        """Bodies with the same languages, which have none of `rules` written at this end."""
        sums = {rule: self.factor(body_of(rule), rules) for rule in rules}
        for rule in rules:
            loop = repeat(sums[rule].pop(rule, ir.NOTHING), 0, None)
            solved = sums[rule] = {key: self.join(loop, part) for key, part in sums[rule].items()}
            for other in rules:
                if rule in sums[other]:
                    self.meter.charge(len(solved) * 2 * NODE_COST)
                    inner = sums[other].pop(rule)
                    expanded = {key: self.join(inner, part) for key, part in solved.items()}
                    sums[other] = _add([sums[other], expanded])
        return {rule: sums[rule].get(None, ir.NOTHING) for rule in rules}


def _add(sums: list[Sum]) -> Sum:
    parts: dict[ir.Rule | None, list[ir.Node]] = {}
    for one in sums:
        for rule, part in one.items():
            parts.setdefault(rule, []).append(part)
    return {rule: alt(nodes) for rule, nodes in parts.items()}
