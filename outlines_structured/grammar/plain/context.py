"""Removes what only a lexer can do: ignored terminals, and assertions that look across terminals.

Ignored text becomes a *gap* before each terminal and at the end. A guarded terminal (a name that must
not stop before a letter) keeps the matches that are right whatever can follow at that place. That is
usually all of them. Where it is not, the others are allowed only with a blank after them.

Invariant: the variants of a terminal hold no assertion, so they mean the same next to other patterns.
"""

from __future__ import annotations

from functools import cache

from ...limits import Limits
from .. import charset, ir
from ..budget import Budget
from ..build import alt, repeat, seq
from ..charset import CharSet
from ..graph import Part, between_terminals, has_assertion, reachable
from .automata import as_expression, label_edges
from .follow import Neighbours, union
from .guards import surely_before, without_assertions
from .nodes import InexpressibleError

_BLANKS = " \t\n"
_MOST_STATES = 2000
_LONGEST_EXPRESSION = 5000


def without_context(grammar: ir.Grammar, solver: ir.Solver, limits: Limits) -> ir.Grammar:
    """A grammar with no `ignore` and no `IN_CONTEXT` terminal, and no sentence that `grammar` lacks."""
    if not grammar.ignore and not any(map(_in_context, reachable(grammar.start))):
        return grammar
    return _Weaver(grammar, solver, Budget(limits)).weave()


def _in_context(node: Part) -> bool:
    return isinstance(node, ir.Terminal) and node.spelling is ir.Spelling.IN_CONTEXT


class _Weaver:
    def __init__(self, grammar: ir.Grammar, solver: ir.Solver, budget: Budget) -> None:
        self._grammar = grammar
        self._solver = solver
        self._budget = budget
        self._neighbours = Neighbours(grammar.start, budget)
        self._notes: list[str] = []
        self._variants: dict[ir.Terminal, list[ir.Terminal]] = {}
        self._before = cache(self._find_before)
        self._replace = cache(self._find_replacement)
        ignored = repeat(alt(terminal.pattern for terminal in grammar.ignore), 0, None)
        self._gap = ir.Terminal(ignored, ir.Spelling.IN_CONTEXT, "ignored")
        self._gap_first = self._neighbours.first(ignored)
        nodes = reachable(grammar.start, between_terminals)
        symbols = [node for node in nodes if isinstance(node, ir.Text | ir.Terminal)]
        firsts = dict.fromkeys([(), *map(self._neighbours.first, symbols)])
        self._gaps = {first: self._narrowed(self._gap, first) for first in firsts}
        self._blanks = charset.of(filter(self._opens_every_gap, _BLANKS))

    def weave(self) -> ir.Grammar:
        start = self._neighbours.replace_terminals(self._replace)
        root = ir.Rule("root", seq([start, self._gap_before(())]))
        return ir.Grammar(root, notes=[*self._grammar.notes, *dict.fromkeys(self._notes)])

    def _gap_before(self, first: CharSet) -> ir.Node:
        return self._gaps[first] if self._grammar.ignore else ir.EMPTY

    def _opens_every_gap(self, blank: str) -> bool:
        return all(
            self._within(seq([ir.Text(blank), gap.pattern]), gap.pattern) for gap in set(self._gaps.values())
        )

    def _find_replacement(self, symbol: ir.Text | ir.Terminal, after: CharSet) -> ir.Node:
        gap = self._gap_before(self._neighbours.first(symbol))
        if isinstance(symbol, ir.Terminal) and _in_context(symbol):
            return seq([gap, self._unguarded(symbol, after)])
        if isinstance(symbol, ir.Terminal) and isinstance(symbol.pattern, ir.Text):
            return seq([gap, symbol.pattern])
        return seq([gap, symbol])

    def _unguarded(self, terminal: ir.Terminal, after: CharSet) -> ir.Node:
        anywhere = self._before(terminal, union(after, self._gap_first))
        if self._keeps_all(terminal, anywhere, union(after, self._gap_first)):
            return anywhere
        # A terminal that swallows any gap after it is in effect followed by the next terminal.
        directly = self._before(terminal, after)
        if self._within(
            seq([directly.pattern, alt(gap.pattern for gap in self._gaps.values())]), directly.pattern
        ):
            anywhere = directly
            if self._keeps_all(terminal, directly, after):
                return directly
        ways: list[ir.Node] = [] if anywhere.pattern is ir.NOTHING else [anywhere]
        spaced = self._before(terminal, self._blanks)
        if self._blanks and not self._within(spaced.pattern, anywhere.pattern):
            ways.append(seq([spaced, ir.Chars(self._blanks)]))
            self._notes.append(
                f"{terminal.name} needs a blank after it wherever it could run into what follows"
            )
        elif ways:
            self._notes.append(f"{terminal.name} has only the matches that nothing after it could lengthen")
        else:
            raise InexpressibleError(
                f"the terminal {terminal.name} can run into what follows it, "
                "and no ignored blank can part them; try lexer='complete'"
            )
        return alt(ways)

    def _narrowed(self, terminal: ir.Terminal, after: CharSet) -> ir.Terminal:
        variant = self._before(terminal, after)
        if not self._keeps_all(terminal, variant, after):
            self._notes.append("some ignored text is left out, where it could run into the next terminal")
        return variant

    def _find_before(self, terminal: ir.Terminal, after: CharSet) -> ir.Terminal:
        """The sure matches before one of these characters or the end, as a plain terminal."""
        pattern = surely_before(terminal, after, self._budget)
        if terminal is not self._gap and self._solver.matches(pattern, ""):
            pattern = ir.And([pattern, ir.Not(ir.EMPTY)])
        variants = self._variants.setdefault(terminal, [])
        for variant in variants:
            if self._within(pattern, variant.pattern) and self._within(variant.pattern, pattern):
                return variant
        as_written = without_assertions(terminal.pattern)
        if terminal is self._gap or not self._within(as_written, pattern):
            as_written = self._as_expression(pattern, terminal.name)
        variants.append(ir.Terminal(as_written, name=terminal.name))
        return variants[-1]

    def _as_expression(self, pattern: ir.Node, name: str) -> ir.Node:
        automaton = self._solver.automaton(pattern, _MOST_STATES)
        if automaton is not None:
            states = label_edges(automaton, ir.Chars)
            if expression := as_expression(states, _LONGEST_EXPRESSION) if states else ir.NOTHING:
                return expression
        raise InexpressibleError(f"the terminal {name} is too intricate without its look-ahead")

    def _keeps_all(self, terminal: ir.Terminal, variant: ir.Terminal, after: CharSet) -> bool:
        """Whether `variant` loses nothing. Under negative look-ahead, more text can only spoil a match."""
        if not has_assertion(terminal.pattern):
            return True
        if any(
            isinstance(node, ir.Ahead) and not isinstance(node.item, ir.Not)
            for node in reachable(terminal.pattern)
        ):
            return False
        # A gap is followed by just the terminal that it is made for; a terminal may also end the text.
        ends: list[ir.Node] = [ir.Chars(after)]
        if terminal is not self._gap or not after:
            ends.append(ir.EMPTY)
        return all(self._within(seq([terminal.pattern, end]), seq([variant.pattern, end])) for end in ends)

    def _within(self, inner: ir.Node, outer: ir.Node) -> bool:
        self._budget.spend(1000)
        return self._solver.is_empty(ir.And([inner, ir.Not(outer)]))
