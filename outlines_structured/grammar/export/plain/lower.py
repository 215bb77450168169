"""Rewrites the IR with only what every grammar engine has, never adding a sentence.

In a *plain* grammar nothing is ignored, and bodies hold only `Text`, `Chars`, `Seq`, `Alt`, `Repeat`,
`Rule`, `Tokens` and plain `Terminal`s, whose patterns hold only the first five. Every node has a sentence.
The one thing lost is that the additional keys of an object may repeat.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from json.encoder import encode_basestring

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import (
    Part,
    above_terminals,
    children,
    reachable,
    through_rules,
)
from outlines_structured.grammar.build import alt, seq
from outlines_structured.grammar.escapes import JSON_CHAR, JSON_DUMPS, spell_chars
from outlines_structured.grammar.json_whitespace import GAP
from outlines_structured.grammar.meter import NODE_COST, Meter

from .automata import Automaton, as_expression, as_rules, label_edges
from .context import without_context
from .members import expand_members, rules_for_free_keys
from .nodes import (
    CycleError,
    InexpressibleError,
    Tokens,
    fold,
    refuse_token_budget,
    rewrite,
    scalar_ranges,
    with_children,
)
from .prune import prune
from .scopes import part_without_context

_QUOTE = ir.Text('"')
_NEEDS_AUTOMATON = (ir.And, ir.Not, ir.Ahead, ir.Behind, ir.Multiple)
_SHORT_LENGTH = 63
_WORK_PER_STATE = 1000
_SHORT_EXPRESSION, _LONG_EXPRESSION = 200, 20_000
_ORDER_RULES_PER_OBJECT, _ORDER_RULES = 256, 4096
"""What may be spent on letting keys come in other orders than the schema's."""


def to_plain(grammar: ir.Grammar, solver: ir.Solver, *, for_regex: bool = False) -> ir.Grammar:
    """Raises `InexpressibleError` for what cannot be said. `for_regex` adds no recursion, and drops some."""
    _check_size(grammar.start, solver.meter)
    grammar = without_context(grammar, solver)
    lowering = _Lowering(solver, for_regex)
    start = prune(rewrite(grammar.start, lowering.lower, above_terminals, body_of=lowering.body_of))
    if start is None and lowering.notes:
        raise InexpressibleError(
            f"no text is left after narrowing ({'; '.join(dict.fromkeys(lowering.notes))})"
        )
    if start is None:
        raise ConstraintError("no text fits the constraint")
    return ir.Grammar(start, notes=tuple(dict.fromkeys([*grammar.notes, *lowering.notes])))


def _check_size(start: ir.Rule, meter: Meter) -> None:
    """Pays in advance for the many passes that visit each node once."""
    for node in reachable(start):
        meter.charge(5 * NODE_COST)
        match node:
            case ir.Text(text):
                meter.charge(2 * len(text))
            case ir.Chars(ranges):
                meter.charge(10 * len(ranges))
            case ir.Members(named):
                meter.charge(15 * NODE_COST * len(named))


class _Lowering:
    def __init__(self, solver: ir.Solver, for_regex: bool) -> None:
        self.notes: list[str] = []
        self._solver = solver
        self._for_regex = for_regex
        self._states_left = solver.meter.limits.compile_work // _WORK_PER_STATE
        self._order_rules_left = 0 if for_regex else _ORDER_RULES
        self._spell_chars = cache(_escaped_chars)
        self._spelled: dict[Part, ir.Node] = {}
        self._finite: dict[Part, None] = {}

    def body_of(self, rule: ir.Rule) -> Part:
        if rule.scope is not ir.Scope.OWN:
            return rule.body
        part = part_without_context(rule, self._solver)
        self.notes += part.notes
        return part.start

    def lower(self, node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.Members):
            return self._members(node, dict(zip(children(node), parts, strict=True)))
        if any(isinstance(part, ir.Terminal) and part.distinct for part in above_terminals(node)):
            raise InexpressibleError("uniqueItems needs a memory of the earlier items")
        return self._terminal(node) if isinstance(node, ir.Terminal) else with_children(node, parts)

    def _members(self, members: ir.Members, plain: dict[Part, ir.Node]) -> ir.Node:
        if self._for_regex and members.named:
            for member in members.others:
                if not member.required and self._nests_freely(member.value):
                    plain[member.key] = ir.NOTHING
                    self.notes.append(
                        "additionalProperties: objects take only the keys that the schema names"
                    )
        rules = rules_for_free_keys(members)
        if rules is None or rules > min(self._order_rules_left, _ORDER_RULES_PER_OBJECT):
            return expand_members(members, plain, self.notes, keep_order=True)
        self._order_rules_left -= rules
        return expand_members(members, plain, self.notes, keep_order=False)

    def _nests_freely(self, node: ir.Node) -> bool:
        try:
            fold(node, lambda _node, _parts: None, through_rules, self._finite)
        except CycleError:
            return True
        return False

    def _terminal(self, terminal: ir.Terminal) -> ir.Node:
        name = terminal.name or "the pattern"
        refuse_token_budget(terminal)
        if isinstance(terminal.pattern, ir.TokenIds):
            return Tokens(terminal.pattern.ranges, name)
        quoted = terminal.encoding in (ir.Encoding.JSON_STRING, ir.Encoding.ESCAPED)
        quote = _QUOTE if terminal.encoding is ir.Encoding.JSON_STRING else ir.EMPTY
        simple, rules = [], []
        for choice in terminal.pattern.items if isinstance(terminal.pattern, ir.Alt) else [terminal.pattern]:
            if not any(isinstance(node, _NEEDS_AUTOMATON) for node in reachable(choice)):
                simple.append(
                    fold(choice, self._spell, done=self._spelled) if quoted else self._tighten(choice)
                )
                continue
            states = label_edges(self._automaton(choice, name), self._spell_chars if quoted else ir.Chars)
            max_size = _LONG_EXPRESSION if self._for_regex else _SHORT_EXPRESSION
            expression = as_expression(states, max_size) if states else ir.NOTHING
            if expression is not None:
                simple.append(expression)
            elif self._for_regex:
                raise InexpressibleError(f"the expression for {name} would be too long")
            else:
                rules.append(seq([quote, as_rules(states, terminal.name, quote)]))
        pattern = seq([quote, alt(simple), quote])
        return alt([ir.Terminal(pattern, name=terminal.name) if simple else ir.NOTHING, *rules])

    def _automaton(self, pattern: ir.Node, name: str) -> Automaton:
        automaton = self._solver.automaton(pattern, self._states_left)
        if automaton is None and _has_long_bound(pattern):
            # A bound on the length multiplies the states of the pattern beside it.
            short = ir.And([pattern, ir.Repeat(ir.ANY_CHAR, 0, _SHORT_LENGTH)])
            automaton = self._solver.automaton(short, self._states_left) or None
            self.notes.append(f"{name}: narrowed to at most {_SHORT_LENGTH} characters")
        if automaton is None:
            raise InexpressibleError(f"the automaton for {name} has too many states")
        self._states_left -= len(automaton)
        return automaton

    def _tighten(self, pattern: ir.Node) -> ir.Node:
        if not self._for_regex or GAP not in reachable(pattern):
            return pattern
        self.notes.append("whitespace: at most one space comes between JSON tokens")
        done: dict[Part, ir.Node] = {GAP: ir.Repeat(ir.Text(" "), 0, 1)}
        return fold(pattern, with_children, done=done)

    def _spell(self, node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.Chars):
            return self._spell_chars(tuple(node.ranges))
        return (
            ir.Text(encode_basestring(node.text)[1:-1])
            if isinstance(node, ir.Text)
            else with_children(node, parts)
        )


def _has_long_bound(pattern: ir.Node) -> bool:
    parts = pattern.items if isinstance(pattern, ir.And) else ()
    return any(isinstance(part, ir.Repeat) and (part.max or 0) > _SHORT_LENGTH for part in parts)


def _escaped_chars(ranges: Iterable[tuple[int, int]]) -> ir.Node:
    """Any character takes every legal escape; a smaller set takes the ones that `json.dumps` writes."""
    is_any = scalar_ranges(ranges) == scalar_ranges(ir.ANY_CHAR.ranges)
    return JSON_CHAR if is_any else spell_chars(ranges, JSON_DUMPS)
