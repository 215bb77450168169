"""Takes the context out of a part whose assertions see only its own text.

`readers/parts.py` has written the part's ignored text after each terminal. That is undone here, because
`without_context` can part two terminals only if it knows which text is ignored.
"""

from __future__ import annotations

from dataclasses import replace

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, above_terminals, reachable

from .context import without_context
from .nodes import Combine, is_own_part, rewrite, with_children, within_scope

_UNESCAPED = {ir.Encoding.ESCAPED: ir.Encoding.PLAIN, ir.Encoding.ESCAPED_IN_CONTEXT: ir.Encoding.IN_CONTEXT}


def part_without_context(part: ir.Rule, solver: ir.Solver) -> ir.Grammar:
    start = replace(part, scope=ir.Scope.INHERITED)
    nodes = reachable(start, within_scope)
    skip = _ignored_text(start, nodes)

    def bare(node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.Terminal):
            return replace(node, encoding=_UNESCAPED.get(node.encoding, node.encoding))
        return ir.EMPTY if node is skip else with_children(node, parts)

    def escaped(node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.Terminal):
            return replace(node, encoding=ir.Encoding.ESCAPED)
        return with_children(node, parts)

    ignore = [node for node in reachable(skip, within_scope) if isinstance(node, ir.Terminal)]
    grammar = without_context(ir.Grammar(_rewrite_scope(start, bare), ignore), solver)
    if any(isinstance(node, ir.Terminal) and node.encoding in _UNESCAPED for node in nodes):
        return replace(grammar, start=_rewrite_scope(grammar.start, escaped))
    return grammar


def _ignored_text(start: ir.Rule, nodes: list[Part]) -> ir.Node:
    """The loop of terminals that opens the rule and follows each of its symbols. Without one, `NOTHING`."""
    match start.body:
        case ir.Seq([ir.Repeat(item, 0, None) as skip, _]):
            options = item.items if isinstance(item, ir.Alt) else [item]
            users = (
                node
                for node in nodes
                if node not in (skip, item) and any(map(_is_symbol, within_scope(node)))
            )
            if all(
                isinstance(one, ir.Terminal) and one.encoding != ir.Encoding.TOKEN for one in options
            ) and all(isinstance(user, ir.Seq) and list(user.items[1:]) == [skip] for user in users):
                return skip
    return ir.NOTHING


def _is_symbol(node: Part) -> bool:
    return isinstance(node, ir.Text | ir.Terminal) or is_own_part(node)


def _rewrite_scope(start: ir.Rule, combine: Combine) -> ir.Rule:
    parts = [
        node for node in reachable(start, within_scope) if isinstance(node, ir.Rule) and is_own_part(node)
    ]
    return rewrite(start, combine, above_terminals, kept=parts)
