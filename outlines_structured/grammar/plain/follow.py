"""Which characters can begin a symbol, and which can come next, in a grammar without `Members`.

The sets err on the large side: assertions are taken to hold.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from .. import charset, ir
from ..budget import Budget
from ..build import alt, repeat, seq
from ..charset import CharSet
from ..graph import Part, above_terminals, body_of, components, used_rules
from .nodes import fold

Opening = tuple[CharSet, bool]
"""The first characters, and whether the text may be empty."""

Replace = Callable[[ir.Text | ir.Terminal, CharSet], ir.Node]


@lru_cache(maxsize=4096)
def union(left: CharSet, right: CharSet) -> CharSet:
    return charset.normalize(left + right)


class Neighbours:
    def __init__(self, start: ir.Rule, budget: Budget) -> None:
        self._start = start
        self._budget = budget
        self._openings: dict[Part, Opening] = {}
        groups = components([start], used_rules)
        self._rules = [rule for group in reversed(groups) for rule in group]
        self._rule_openings: dict[ir.Rule, Opening] = dict.fromkeys(self._rules, ((), False))
        self._after: dict[ir.Rule, CharSet] = dict.fromkeys(self._rules, ())
        for group in groups:
            self._settle_openings(group)
        before = None
        while before != self._after:
            before = dict(self._after)
            for rule in self._rules:
                self._visit(body_of(rule), self._after[rule], lambda symbol, _: symbol, {})

    def first(self, node: ir.Node) -> CharSet:
        return self._opening(node)[0]

    def replace_terminals(self, replace: Replace) -> ir.Rule:
        """A copy of the rules, with `replace(terminal, what can follow it there)` for each terminal."""
        copies = {rule: ir.Rule(rule.name, ir.NOTHING) for rule in self._rules}
        for rule, copy in copies.items():
            copy.body = self._visit(body_of(rule), self._after[rule], replace, copies)
        return copies[self._start]

    def _settle_openings(self, group: list[ir.Rule]) -> None:
        changed = True
        while changed:
            found = {rule: fold(body_of(rule), self._combine, above_terminals) for rule in group}
            changed = any(self._rule_openings[rule] != opening for rule, opening in found.items())
            self._rule_openings.update(found)

    def _opening(self, node: ir.Node) -> Opening:
        return fold(node, self._combine, above_terminals, self._openings)

    def _combine(self, node: Part, parts: list[Opening]) -> Opening:
        self._budget.spend()
        chars: CharSet = ()
        match node:
            case ir.Text(text):
                return charset.of(text[:1]), not text
            case ir.Chars(ranges):
                return charset.normalize(ranges), False
            case ir.Rule():
                return self._rule_openings[node]
            case ir.Terminal(pattern, spelling):
                chars, may_be_empty = self._opening(pattern)
                return chars, may_be_empty and spelling is not ir.Spelling.IN_CONTEXT
            case ir.Ahead() | ir.Behind():
                return (), True
            case ir.Repeat(_, least):
                return parts[0][0], parts[0][1] or not least
            case ir.Alt():
                for first, _ in parts:
                    chars = union(chars, first)
                return chars, any(may_be_empty for _, may_be_empty in parts)
            case ir.Seq():
                for first, may_be_empty in parts:
                    chars = union(chars, first)
                    if not may_be_empty:
                        return chars, False
                return chars, True
        return charset.complement(()), True

    def _visit(
        self, node: ir.Node, after: CharSet, replace: Replace, copies: dict[ir.Rule, ir.Rule]
    ) -> ir.Node:
        self._budget.spend()
        match node:
            case ir.Rule():
                self._after[node] = union(self._after[node], after)
                return copies.get(node, node)
            case ir.Alt(items):
                return alt([self._visit(item, after, replace, copies) for item in items])
            case ir.Repeat(item, least, most):
                after = after if most == 1 else union(after, self.first(item))
                return repeat(self._visit(item, after, replace, copies), least, most)
            case ir.Seq(items):
                parts = []
                for item in reversed(items):
                    parts.append(self._visit(item, after, replace, copies))
                    first, may_be_empty = self._opening(item)
                    after = union(first, after) if may_be_empty else first
                return seq(reversed(parts))
        assert isinstance(node, ir.Text | ir.Terminal), node
        return replace(node, after)
