"""Removes what only a lexer can do: ignored terminals, and assertions that look across terminals.

Ignored text becomes a *gap* before each terminal and at the end. The hard part is a guarded terminal,
such as a name that must not stop before a letter. Bodies are copied from left to right, along with the
guarded terminals that can have come just before. Where one of those could run into the next terminal,
the gap between them is made obligatory; a rule is copied once for each set that matters to it.

Where no gap can part the two, the guarded terminal keeps only the matches that are safe before that
neighbour. So its pattern is settled last, when all its direct neighbours are known.
"""

from __future__ import annotations

from functools import cache
from typing import TypeAlias

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import body_of, reachable
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import Meter, stack_as_limit

from .borders import Borders
from .nodes import InexpressibleError, is_own_part, refuse_token_budget, within_scope
from .stand_ins import StandIns

_Before: TypeAlias = frozenset[ir.Terminal]


def without_context(grammar: ir.Grammar, solver: ir.Solver) -> ir.Grammar:
    """A grammar with no `ignore` and no `IN_CONTEXT` terminal, and no sentence that `grammar` lacks.

    Parts with a scope of their own are left as they are.
    """
    nodes = reachable(grammar.start, within_scope)
    guarded = [
        node for node in nodes if isinstance(node, ir.Terminal) and node.encoding is ir.Encoding.IN_CONTEXT
    ]
    if not grammar.ignore and not guarded:
        return grammar
    if guarded and any(isinstance(node, ir.Rule) and node.scope is ir.Scope.OWN for node in nodes):
        raise InexpressibleError(f"the terminal {guarded[0].name} can look into a grammar within its own")
    for node in nodes:
        if isinstance(node, ir.Terminal):
            refuse_token_budget(node)
    with stack_as_limit():
        return _Weaver(grammar, guarded, solver, solver.meter).weave()


class _Weaver:
    def __init__(
        self, grammar: ir.Grammar, guarded: list[ir.Terminal], solver: ir.Solver, meter: Meter
    ) -> None:
        self._grammar = grammar
        self._meter = meter
        self._notes = list(grammar.notes)
        self._borders = Borders(grammar.start, meter)
        self._guarded = {terminal: StandIns(terminal, solver, meter) for terminal in guarded}
        self._settled = {terminal: ir.Seq(()) for terminal in guarded}  # filled in at the end
        self._neighbours: dict[ir.Terminal, CharSet] = dict.fromkeys(guarded, ())
        """The first characters of the terminals that it runs into and cannot be parted from."""
        ignored = repeat(alt(terminal.pattern for terminal in grammar.ignore), 1, None)
        self._ignored = StandIns(ir.Terminal(ignored, ir.Encoding.IN_CONTEXT, "ignored"), solver, meter)
        self._gap_first = self._borders.of(ignored).first
        self._gaps: dict[ir.Terminal, None] = {}
        self._pending: list[tuple[ir.Rule, _Before, ir.Rule]] = []
        self._copy_once = cache(self._make_copy)

    def weave(self) -> ir.Grammar:
        start = self._copy(self._grammar.start, frozenset())
        for rule, before, copy in self._pending:
            copy.body = self._copy(body_of(rule), before)
        root = ir.Rule("root", seq([start, repeat(self._gap(()), 0, 1)]))
        for terminal, pattern in self._settled.items():
            pattern.items = [self._settle(terminal)]
        return ir.Grammar(root, notes=list(dict.fromkeys(self._notes)))

    def _gap(self, following: CharSet) -> ir.Node:
        """The ignored text, not empty, that is safe before these characters."""
        gap = self._ignored.before(following)
        if not self._ignored.is_exact(gap, following):
            self._notes.append("some ignored text is left out, where it could run into the next terminal")
        self._gaps[gap] = None
        return ir.NOTHING if gap.pattern is ir.NOTHING else gap

    def _copy(self, node: ir.Node, before: _Before) -> ir.Node:
        self._meter.charge()
        first = self._borders.of(node).first
        return self._copy_once(node, frozenset(one for one in before if self._guarded[one].runs_into(first)))

    def _make_copy(self, node: ir.Node, before: _Before) -> ir.Node:
        if is_own_part(node) or (isinstance(node, ir.Terminal) and node.encoding is ir.Encoding.TOKEN):
            return self._after_gap(node, self._borders.of(node).first, before)
        match node:
            case ir.Rule(name):
                self._pending.append(
                    (node, before, ir.Rule(f"spaced-{name}" if before else name, ir.NOTHING))
                )
                return self._pending[-1][2]
            case ir.Alt(items):
                return alt([self._copy(item, before) for item in items])
            case ir.Seq(items):
                parts = []
                for item in items:
                    parts.append(self._copy(item, before))
                    before = self._after(item, before)
                return seq(parts)
            case ir.Repeat(item, least, most):
                first_turn = self._copy(item, before)
                later_turn = first_turn if most == 1 else self._copy(item, self._after(item, before))
                if later_turn is first_turn:
                    return repeat(first_turn, least, most)
                others = repeat(later_turn, max(least - 1, 0), most and most - 1)
                return repeat(seq([first_turn, others]), min(least, 1), 1)
        assert isinstance(node, ir.Text | ir.Terminal), node
        return self._terminal(node, before)

    def _after(self, node: ir.Node, before: _Before) -> _Before:
        border = self._borders.of(node)
        return border.last | before if border.may_be_empty else border.last

    def _terminal(self, terminal: ir.Text | ir.Terminal, before: _Before) -> ir.Node:
        first = self._borders.of(terminal).first
        if isinstance(terminal, ir.Text):
            return self._after_gap(terminal, first, before)
        pattern = self._settled.get(terminal, terminal.pattern)
        clear = charset.subtract(first, self._gap_first)
        if clear in (first, ()) or not self._ignored.runs_into(first):
            return self._after_gap(ir.Terminal(pattern, name=terminal.name), first, before)
        # Only the matches that begin like ignored text need to do without some of it.
        ways = []
        for opening in (clear, charset.subtract(first, clear)):
            some = ir.And([pattern, seq([ir.Chars(opening), ir.ANYTHING])])
            ways.append(self._after_gap(ir.Terminal(some, name=terminal.name), opening, before))
        return alt(ways)

    def _after_gap(self, symbol: ir.Node, first: CharSet, before: _Before) -> ir.Node:
        gap = self._gap(first)
        parted = [
            terminal
            for terminal in before
            if gap is not ir.NOTHING and not self._guarded[terminal].runs_into(self._gap_first)
        ]
        for terminal in before.difference(parted):
            self._neighbours[terminal] = charset.normalize(self._neighbours[terminal] + first)
        for name in sorted(terminal.name for terminal in parted):
            self._notes.append(f"ignored text is obligatory wherever {name} could run into the next terminal")
        return seq([gap if parted else repeat(gap, 0, 1), symbol])

    def _settle(self, terminal: ir.Terminal) -> ir.Node:
        stand_ins, following = self._guarded[terminal], self._neighbours[terminal]
        # A terminal that swallows any gap is in effect followed by whatever comes after that.
        if not all(stand_ins.swallows(gap.pattern, following) for gap in self._gaps):
            following = charset.normalize(following + self._gap_first)
        stand_in = stand_ins.before(following)
        if stand_in.pattern is ir.NOTHING:
            raise InexpressibleError(
                f"the terminal {terminal.name} can run into what follows it, "
                "and no ignored text can part them; try lexer='complete'"
            )
        if not stand_ins.is_exact(stand_in, ()):
            self._notes.append(f"{terminal.name} keeps only the matches that nothing after it could spoil")
        return stand_in.pattern
