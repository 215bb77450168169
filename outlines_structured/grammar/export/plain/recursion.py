"""Removes from a plain grammar what llama.cpp cannot follow: left recursion, and loops over the empty text.

llama.cpp expands the leftmost symbol until it finds a character. Both faults can hide behind symbols
that match the empty text, so the work is done on *nonempty* forms: the texts of a node but for the empty
one, written so that whatever can come first stands first. There Arden's rule turns left recursion into
loops.
"""

from __future__ import annotations

from collections.abc import Sequence

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import (
    Part,
    body_of,
    children,
    components,
    finishable,
    reachable,
)
from outlines_structured.grammar.analysis.linear import End
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import Meter

from .nodes import fold, rewrite, with_children
from .prune import prune


def without_left_recursion(start: ir.Rule, meter: Meter) -> ir.Rule:
    return _Rewriter(rewrite(start, with_children), meter).run()


class _Rewriter:
    """Changes the bodies of the rules that it is given, never their languages."""

    def __init__(self, start: ir.Rule, meter: Meter) -> None:
        self._start = start
        self._meter = meter
        self._rules = [node for node in reachable(start) if isinstance(node, ir.Rule)]
        empty = finishable(start, lambda leaf: isinstance(leaf, ir.Text) and not leaf.text)
        self._nullable: dict[Part, bool] = dict.fromkeys(empty, True)
        self._nonempty_rules = {
            rule: ir.Rule(f"some-{rule.name}", ir.NOTHING) if rule in empty else rule for rule in self._rules
        }
        self._nonempty_forms: dict[Part, ir.Node] = {}

    def run(self) -> ir.Rule:
        groups = [
            group
            for group in components(self._rules, self._leftmost_rules)
            if len(group) > 1 or group[0] in self._leftmost_rules(group[0])
        ]
        recursive = {rule for group in groups for rule in group}
        for rule, nonempty in self._nonempty_rules.items():
            if nonempty is not rule or rule in recursive:
                nonempty.body = self._nonempty(body_of(rule))
            if nonempty is not rule and rule in recursive:
                rule.body = repeat(nonempty, 0, 1)
        for group in groups:
            nonempty_forms = [self._nonempty_rules[rule] for rule in group]
            for nonempty, body in End(left=True, meter=self._meter).solve(nonempty_forms).items():
                nonempty.body = body
        done: dict[Part, ir.Node] = {}
        for rule in dict.fromkeys([*self._rules, *self._nonempty_rules.values()]):
            rule.body = fold(rule.body, self._with_nonempty_loop, done=done)
        start = prune(self._start)
        assert start is not None
        return start

    def _may_be_empty(self, node: Part) -> bool:
        return fold(node, _nullable, done=self._nullable)

    def _leading(self, node: Part) -> Sequence[Part]:
        """The parts of a node that can come first."""
        if isinstance(node, ir.Seq):
            for count, item in enumerate(node.items, 1):
                if not self._may_be_empty(item):
                    return node.items[:count]
        return children(node)

    def _leftmost_rules(self, rule: ir.Rule) -> list[ir.Rule]:
        return [node for node in reachable(rule.body, self._leading) if isinstance(node, ir.Rule)]

    def _nonempty(self, node: ir.Node) -> ir.Node:
        return fold(node, self._make_nonempty, self._leading, self._nonempty_forms)

    def _make_nonempty(self, node: Part, nonempty_forms: list[ir.Node]) -> ir.Node:
        self._meter.charge()
        match node:
            case ir.Rule():
                return self._nonempty_rules.get(node, node)
            case ir.Text(""):
                return ir.NOTHING
            case ir.Terminal() if not self._may_be_empty(node):
                return node
            case ir.Seq(items):
                self._meter.charge(len(nonempty_forms) * len(items))
                return alt(
                    seq([nonempty, *items[count:]]) for count, nonempty in enumerate(nonempty_forms, 1)
                )
            case ir.Repeat(item, least, most):
                least = 0 if self._may_be_empty(item) else max(least - 1, 0)
                return seq([nonempty_forms[0], repeat(item, least, most and most - 1)])
        return with_children(node, nonempty_forms)

    def _with_nonempty_loop(self, node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.Repeat) and node.max != 1 and self._may_be_empty(parts[0]):
            return repeat(self._nonempty(parts[0]), 0, node.max)
        unchanged = all(new is old for new, old in zip(parts, children(node), strict=True))
        return node if unchanged and not isinstance(node, ir.Members) else with_children(node, parts)


def _nullable(node: Part, parts: list[bool]) -> bool:
    match node:
        case ir.Text(text):
            return not text
        case ir.Seq():
            return all(parts)
        case ir.Repeat(_, 0):
            return True
    return any(parts)
