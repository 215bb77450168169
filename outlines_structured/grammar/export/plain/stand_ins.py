"""Plain stand-ins for an `IN_CONTEXT` terminal, each right before certain characters."""

from __future__ import annotations

from functools import cache

from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import reachable
from outlines_structured.grammar.build import seq
from outlines_structured.grammar.meter import Meter

from .assertions import surely_before, without_assertions
from .automata import as_expression, label_edges
from .nodes import InexpressibleError

_MOST_STATES = 2000
_LONGEST_EXPRESSION = 5000
_QUESTION_COST = 1000


class StandIns:
    """The stand-ins hold no assertion, so they mean the same next to other patterns."""

    def __init__(self, terminal: ir.Terminal, solver: ir.Solver, meter: Meter) -> None:
        self._terminal = terminal
        self._solver = solver
        self._meter = meter
        self._stand_ins: list[ir.Terminal] = []
        self.before = cache(self._before)
        self.runs_into = cache(self._runs_into)

    def _before(self, following: CharSet) -> ir.Terminal:
        """The matches that hold before any of these characters, and at the end of the text."""
        pattern = surely_before(self._terminal, following, self._meter)
        if self._solver.matches(pattern, ""):
            pattern = ir.And([pattern, ir.Not(ir.EMPTY)])
        for known in self._stand_ins:
            if self._within(pattern, known.pattern) and self._within(known.pattern, pattern):
                return known
        plain = without_assertions(self._terminal.pattern)
        if not self._within(plain, pattern):
            plain = self._as_expression(pattern)
        self._stand_ins.append(ir.Terminal(plain, name=self._terminal.name))
        return self._stand_ins[-1]

    def _runs_into(self, following: CharSet) -> bool:
        """Whether one of these characters could spoil a match that holds at the end of the text."""
        return not self._within(
            self.before(()).pattern, surely_before(self._terminal, following, self._meter)
        )

    def swallows(self, pattern: ir.Node, following: CharSet) -> bool:
        """Whether a match and then `pattern` always make one longer match."""
        match = self.before(following).pattern
        return self._within(seq([match, pattern]), match)

    def is_exact(self, stand_in: ir.Terminal, following: CharSet) -> bool:
        """Whether it has every match that can hold before one of these characters; for none, at the end."""
        pattern = self._terminal.pattern
        tests = [node.item for node in reachable(pattern) if isinstance(node, ir.Ahead)]
        nested = (node for test in tests for node in reachable(test) if isinstance(node, ir.Ahead))
        if any(nested) or not all(isinstance(test, ir.Not) for test in tests):
            return False
        # Under simple negative look-ahead more text can only spoil a match, so one character will do.
        next_char = ir.Chars(following) if following else ir.EMPTY
        return self._within(seq([pattern, next_char]), seq([ir.Repeat(stand_in.pattern, 0, 1), next_char]))

    def _as_expression(self, pattern: ir.Node) -> ir.Node:
        automaton = self._solver.automaton(pattern, _MOST_STATES)
        if automaton is not None:
            states = label_edges(automaton, ir.Chars)
            if expression := as_expression(states, _LONGEST_EXPRESSION) if states else ir.NOTHING:
                return expression
        raise InexpressibleError(
            f"the terminal {self._terminal.name} is too intricate without its look-ahead"
        )

    def _within(self, inner: ir.Node, outer: ir.Node) -> bool:
        self._meter.charge(_QUESTION_COST)
        return self._solver.is_empty(ir.And([inner, ir.Not(outer)]))
