"""Builds the `ir` rules that the start rule needs, with templates applied and repetition kept as it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from lark import Token

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import check_finishing
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

from .compose import Composer, counts, declared_error, first_token
from .definitions import Definition, Scope
from .syntax import Syntax
from .terminals import Terminals

_Argument: TypeAlias = ir.Node | Definition
"""What a parameter of a template stands for: a symbol, or another template."""

_RULE_COST = 20 * NODE_COST


class RuleBuilder:
    def __init__(self, scope: Scope, greedy: bool, meter: Meter) -> None:
        self._scope = scope
        self._greedy = greedy
        self._meter = meter
        self._composer = Composer(meter)
        self._terminals = Terminals(meter)
        self._symbols: dict[Definition | str, ir.Node] = {}
        self._rules: dict[tuple[Definition, tuple[_Argument, ...]], ir.Rule] = {}
        self._pending: list[tuple[ir.Rule, Definition, tuple[_Argument, ...]]] = []

    def grammar(self, start_name: str, ignored: list[Syntax]) -> ir.Grammar:
        start = self._rule(self._start(start_name), ())
        for rule, definition, arguments in self._pending:
            bound = dict(zip(definition.parameters, arguments, strict=True))
            rule.body = alt([self._node(body, scope, bound) for body, scope in definition.bodies])
        ignore = [self._ignored(body) for body in ignored]
        self._check_unused()
        stuck = check_finishing(start, self._error_at)
        return ir.Grammar(start, list(dict.fromkeys(ignore)), self._terminals.notes + stuck)

    def _start(self, name: str) -> Definition:
        definition = self._scope.definitions.get(name)
        if definition is None or definition.is_terminal or definition.parameters:
            raise ConstraintError(f"the grammar has no rule {name!r}; define it, or name another start rule")
        return definition

    def _error_at(self, rule: ir.Rule, cause: str) -> ConstraintError:
        definition = next(definition for built, definition, _ in self._pending if built is rule)
        return definition.scope.source.error(definition.name, cause)

    def _check_unused(self) -> None:
        """An undefined name is most likely a slip, even where the start rule does not lead."""
        used = {definition for _, definition, _ in self._pending} | self._symbols.keys()
        for definition in self._scope.definitions.values():
            if definition.scope is not self._scope or definition in used:
                continue
            if not definition.bodies:
                raise declared_error(definition)
            bound = dict.fromkeys(definition.parameters, ir.EMPTY)
            for body, scope in definition.bodies:
                for value in body.find_data("value"):
                    symbol = value.children[0]
                    if symbol.data not in ("literal", "range"):
                        self._lookup(next(symbol.scan_values(bool)), scope, bound)

    def _rule(self, definition: Definition, arguments: tuple[_Argument, ...]) -> ir.Rule:
        if (definition, arguments) not in self._rules:
            self._meter.charge(_RULE_COST)
            if not definition.bodies:
                raise declared_error(definition)
            rule = ir.Rule(definition.scope.full_name(definition.name), ir.NOTHING)
            self._rules[definition, arguments] = rule
            self._pending.append((rule, definition, arguments))
        return self._rules[definition, arguments]

    def _lookup(self, name: Token, scope: Scope, bound: Mapping[str, _Argument]) -> _Argument:
        found = bound.get(name) or self._scope.definitions.get(scope.full_name(name))
        if found is None:
            kind = "rule" if name.type == "RULE" else "terminal"
            raise scope.source.error(name, f"the {kind} {str(name)!r} is used but not defined")
        return found

    def _node(self, tree: Syntax, scope: Scope, bound: Mapping[str, _Argument]) -> ir.Node:
        self._meter.charge()
        match tree.data:
            case "expansions":
                return alt([self._node(child, scope, bound) for child in tree.children])
            case "expansion":
                return seq([self._node(child, scope, bound) for child in tree.children])
            case "alias":
                return self._node(tree.children[0], scope, bound)
            case "maybe":
                return repeat(self._node(tree.children[0], scope, bound), 0, 1)
            case "expr":
                return repeat(self._node(tree.children[0], scope, bound), *counts(tree, scope))
        value = self._value(tree.children[0], scope, bound)
        if isinstance(value, Definition):
            raise scope.source.error(first_token(tree), f"the template {value.name} needs arguments")
        return value

    def _value(self, tree: Syntax, scope: Scope, bound: Mapping[str, _Argument]) -> _Argument:
        if tree.data == "template_usage":
            return self._applied(tree, scope, bound)
        if tree.data in ("literal", "range"):
            spelling = "..".join(tree.children)
            if spelling not in self._symbols:
                regex = self._composer.pattern(tree, scope).to_regexp()
                self._symbols[spelling] = self._symbol(regex, spelling, scope, tree.children[0])
            return self._symbols[spelling]
        found = self._lookup(tree.children[0], scope, bound)
        if not isinstance(found, Definition) or found.parameters:
            return found
        if not found.is_terminal:
            return self._rule(found, ())
        if found not in self._symbols:
            regex = self._composer.definition(found).to_regexp()
            self._symbols[found] = self._symbol(regex, str(tree.children[0]), found.scope, found.name)
        return self._symbols[found]

    def _applied(self, usage: Syntax, scope: Scope, bound: Mapping[str, _Argument]) -> ir.Rule:
        head, *values = usage.children
        name = head.children[0]
        template = self._lookup(name, scope, bound)
        if not isinstance(template, Definition) or len(template.parameters) != len(values):
            raise scope.source.error(name, f"{name} is not a template with {len(values)} parameters")
        return self._rule(template, tuple([self._value(value.children[0], scope, bound) for value in values]))

    def _symbol(self, regex: str, name: str, scope: Scope, place: Token) -> ir.Node:
        terminal, may_be_empty = self._terminals.make(regex, name, self._greedy, scope.source, place)
        if not may_be_empty:
            return terminal
        self._terminals.notes.append(f"{name} can be empty, which lark refuses; here it is optional")
        return repeat(terminal, 0, 1)

    def _ignored(self, body: Syntax) -> ir.Terminal:
        regex = self._composer.pattern(body, self._scope).to_regexp()
        place = first_token(body)
        return self._terminals.make(regex, str(place), True, self._scope.source, place)[0]
