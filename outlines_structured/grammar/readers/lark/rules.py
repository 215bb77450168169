"""Builds the `ir` rules that the start rule needs, with templates applied and repetition kept as it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, TypeAlias

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import check_finishing
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

from .definitions import Definition, Namespace
from .syntax import NUMBER, Expression, is_terminal

_Argument: TypeAlias = ir.Node | Definition | int
"""What a parameter stands for: a symbol, another template, or the number of a parametric rule."""

_RULE_COST = 5 * NODE_COST
_QUICK_PASSES = 8


class Symbols(Protocol):
    """What a dialect makes of all that is no rule."""

    def named(self, definition: Definition) -> ir.Node:
        """Of a terminal."""

    def written(self, expression: Expression, scope: Namespace) -> ir.Node:
        """Of a literal, or of anything else that stands in a rule without a name."""

    def with_options(self, definition: Definition) -> ir.Node | None:
        """Of a rule whose options make it a terminal; None if they do not."""


class RuleBuilder:
    def __init__(self, scope: Namespace, symbols: Symbols, meter: Meter) -> None:
        self._scope = scope
        self._symbols = symbols
        self._meter = meter
        self._terminals: dict[Definition, ir.Node] = {}
        self._spelled: dict[Namespace, dict[str, ir.Node]] = {}
        """The names and literals that have been met outside templates."""
        self._rules: dict[tuple[Definition, tuple[_Argument, ...]], ir.Rule] = {}
        self._pending: list[tuple[ir.Rule, Definition, tuple[_Argument, ...]]] = []

    def build(self, start_name: str, *, checks_unused: bool) -> tuple[ir.Rule, list[str]]:
        """The start rule, and notes on the rules that can never finish."""
        start = self._rule(self._start(start_name), ())
        for rule, definition, arguments in self._pending:
            if definition.options and (terminal := self._symbols.with_options(definition)):
                rule.body = terminal
                continue
            bound = dict(zip(definition.parameters, arguments, strict=True)) if arguments else {}
            rule.body = ir.NOTHING
            for body, scope in reversed(definition.bodies):
                node = self._node(body, scope, bound, {} if bound else self._spelled.setdefault(scope, {}))
                rule.body = node if rule.body is ir.NOTHING else ir.Alt([node, rule.body])
        if checks_unused:
            self._check_unused()
        stuck = [] if self._all_finish() else check_finishing(start, self._error_at)
        # It is no slip if a parametric rule leads nowhere for some numbers.
        return start, [] if any(NUMBER in it.parameters for _, it, _ in self._pending) else stuck

    def _start(self, name: str) -> Definition:
        definition = self._scope.definitions.get(name)
        if definition is None or is_terminal(definition.name) or definition.parameters:
            raise ConstraintError(f"the grammar has no rule {name!r}; define it, or name another start rule")
        return definition

    def _all_finish(self) -> bool:
        """A quick proof for the usual grammar, in which a rule rests on those that were found after it."""
        open_rules = dict.fromkeys([rule for rule, _, _ in reversed(self._pending)])

        def finishes(node: object) -> bool:
            if type(node) is ir.Seq:
                return all(map(finishes, node.items))
            if type(node) is ir.Alt:
                return any(map(finishes, node.items))
            if type(node) is ir.Repeat:
                return not node.min or finishes(node.item)
            return node not in open_rules

        for _ in range(_QUICK_PASSES):
            for rule in list(open_rules):
                if finishes(rule.body):
                    del open_rules[rule]
        return not open_rules

    def _error_at(self, rule: ir.Rule, cause: str) -> ConstraintError:
        return next(definition for built, definition, _ in self._pending if built is rule).error(cause)

    def _check_unused(self) -> None:
        """An undefined name is most likely a slip, even where the start rule does not lead."""
        used = {definition for _, definition, _ in self._pending} | self._terminals.keys()
        for definition in self._scope.definitions.values():
            if definition.scope is not self._scope or definition in used:
                continue
            if not definition.bodies:
                self._symbols.named(definition)
            bound = dict.fromkeys(definition.parameters, ir.EMPTY)
            for body, scope in definition.bodies:
                for expression in (expressions := [body]):
                    expressions += expression.items
                    if expression.kind == "name":
                        self._lookup(expression, scope, bound)

    def _rule(self, definition: Definition, arguments: tuple[_Argument, ...]) -> ir.Rule:
        rule = self._rules.get((definition, arguments))
        if rule is None:
            self._meter.charge(_RULE_COST)
            if not definition.bodies:
                raise definition.declared_error()
            rule = ir.Rule(definition.scope.full_name(definition.name), ir.NOTHING)
            self._rules[definition, arguments] = rule
            self._pending.append((rule, definition, arguments))
        return rule

    def _lookup(self, name: Expression, scope: Namespace, bound: Mapping[str, _Argument]) -> _Argument:
        found = bound.get(name.text) or self._scope.definitions.get(scope.full_name(name.text))
        if found is None:
            raise scope.undefined(name)
        return found

    def _node(
        self,
        expression: Expression,
        scope: Namespace,
        bound: Mapping[str, _Argument],
        known: dict[str, ir.Node],
    ) -> ir.Node:
        kind = expression.kind
        if kind in ("sequence", "choice", "repeat", "alias"):
            if bound:  # parsing paid for what is built only once
                self._meter.charge(NODE_COST * (1 + len(expression.items)))
            nodes = [
                known.get(item.text) or self._node(item, scope, bound, known) for item in expression.items
            ]
            if kind == "repeat":
                return repeat(nodes[0], *expression.counts)
            return nodes[0] if len(nodes) == 1 else seq(nodes) if kind == "sequence" else alt(nodes)
        if kind == "%if":
            holds = self._number(expression, scope, bound)
            return self._node(expression.items[0], scope, bound, known) if holds else ir.NOTHING
        value = self._value(expression, scope, bound)
        assert not isinstance(value, int)
        if isinstance(value, Definition):
            raise scope.source.error(expression.at, f"the template {value.name} needs arguments")
        if kind in ("name", "literal"):
            known[expression.text] = value
        return value

    def _value(self, expression: Expression, scope: Namespace, bound: Mapping[str, _Argument]) -> _Argument:
        if expression.kind == "template":
            return self._applied(expression, scope, bound)
        if expression.kind == "::":
            rule = self._lookup(expression.items[0], scope, bound)
            if not isinstance(rule, Definition) or NUMBER not in rule.parameters:
                raise scope.source.error(expression.at, "only a rule that is defined with ::_ takes a number")
            return self._rule(rule, (self._number(expression, scope, bound),))
        if expression.kind != "name":
            return self._symbols.written(expression, scope)
        found = self._lookup(expression, scope, bound)
        if not isinstance(found, Definition) or found.parameters:
            return found
        if not is_terminal(found.name):
            return self._rule(found, ())
        if found not in self._terminals:
            self._terminals[found] = self._symbols.named(found)
        return self._terminals[found]

    def _number(self, expression: Expression, scope: Namespace, bound: Mapping[str, _Argument]) -> int:
        self._meter.charge(len(expression.text))
        number = bound.get(NUMBER, 0 if expression.text[2].isdecimal() else None)
        if not isinstance(number, int):
            raise scope.source.error(
                expression.at, "this needs the number of a rule that is defined with ::_"
            )
        return expression.function(number)

    def _applied(self, usage: Expression, scope: Namespace, bound: Mapping[str, _Argument]) -> ir.Rule:
        name, *values = usage.items
        template = self._lookup(name, scope, bound)
        if not isinstance(template, Definition) or len({*template.parameters} - {NUMBER}) != len(values):
            cause = f"{name.text} is not a template with {len(values)} parameters"
            raise scope.source.error(usage.at, cause)
        self._meter.charge(4 * _RULE_COST)
        return self._rule(template, tuple([self._value(value, scope, bound) for value in values]))
