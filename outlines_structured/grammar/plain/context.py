"""Removes what only a lexer can do: ignored terminals, and assertions that look across terminals."""

from __future__ import annotations

from ...limits import Limits
from .. import ir
from ..build import alt, repeat, seq
from .nodes import InexpressibleError, Part, above_terminals, reachable, rewrite, with_children


def without_context(grammar: ir.Grammar, solver: ir.Solver, limits: Limits) -> ir.Grammar:
    """A grammar with no `ignore` and no `IN_CONTEXT` terminal, and no sentence that `grammar` lacks."""
    nodes = reachable(grammar.start)
    if not grammar.ignore and not any(map(_in_context, nodes)):
        return grammar

    def alone(terminal: ir.Terminal) -> ir.Terminal:
        if not _in_context(terminal):
            return terminal
        if any(isinstance(node, ir.Ahead | ir.Behind) for node in reachable(terminal)):
            raise InexpressibleError(f"what terminal {terminal.name} matches depends on the text around it")
        pattern = terminal.pattern
        if solver.matches(pattern, ""):
            pattern = ir.And([pattern, ir.Not(ir.EMPTY)])
        return ir.Terminal(pattern, name=terminal.name)

    gap = repeat(alt(map(alone, grammar.ignore)), 0, None)

    def weave(node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.Terminal):
            return seq([alone(node), gap])
        return seq([node, gap]) if isinstance(node, ir.Text) else with_children(node, parts)

    start = rewrite(grammar.start, weave, above_terminals)
    return ir.Grammar(ir.Rule("root", seq([gap, start])), notes=grammar.notes)


def _in_context(node: Part) -> bool:
    return isinstance(node, ir.Terminal) and node.spelling is ir.Spelling.IN_CONTEXT
