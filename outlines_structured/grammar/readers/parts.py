"""Makes a whole grammar into a node that keeps its meaning inside another grammar.

A `Grammar` has two things that reach across all of its terminals: what it ignores, and what its assertions
see. The first is written out after every terminal. The second becomes the `Scope` of the resulting rule.
"""

from __future__ import annotations

from dataclasses import replace

from ...errors import ConstraintError
from .. import ir
from ..analysis.graph import body_of
from ..build import alt, repeat, seq
from ..meter import Meter

_ESCAPED = {ir.Encoding.PLAIN: ir.Encoding.ESCAPED, ir.Encoding.IN_CONTEXT: ir.Encoding.ESCAPED_IN_CONTEXT}
_QUOTE = ir.Text('"')


def json_part(grammar: ir.Grammar) -> ir.Rule:
    """For what the schema reader gives, which needs no rewriting."""
    return ir.Rule(grammar.start.name, ir.Seq([grammar.start]), ir.Scope.NONE)


def text_part(grammar: ir.Grammar, meter: Meter) -> ir.Rule:
    """For any other grammar. A rule in it that is a part already is left as it is, like a terminal."""
    return _Rewriter(grammar, meter, escaped=False).part()


def json_string_part(grammar: ir.Grammar, meter: Meter) -> ir.Rule:
    """The JSON strings, with their quotes, whose value is a sentence of the grammar."""
    inside = _Rewriter(grammar, meter, escaped=True).part()
    return ir.Rule(inside.name, ir.Seq([_QUOTE, inside, _QUOTE]), ir.Scope.NONE)


class _Rewriter:
    def __init__(self, grammar: ir.Grammar, meter: Meter, *, escaped: bool) -> None:
        self._start = grammar.start
        self._meter = meter
        self._escaped = escaped
        self._scope = ir.Scope.NONE
        self._copies: dict[ir.Node, ir.Node] = {}
        self._unwritten: list[ir.Rule] = []
        self._skip = repeat(alt(map(self._terminal, grammar.ignore)), 0, None)

    def part(self) -> ir.Rule:
        body = ir.Seq([self._skip, self._copy(self._start)])
        while self._unwritten:
            rule = self._unwritten.pop()
            rule.body = self._copy(body_of(rule))
        return ir.Rule(self._start.name, body, self._scope)

    def _copy(self, node: ir.Node) -> ir.Node:
        if node not in self._copies:
            self._meter.charge()
            self._copies[node] = self._rewrite(node)
        return self._copies[node]

    def _rewrite(self, node: ir.Node) -> ir.Node:
        match node:
            case ir.Text(""):
                return ir.EMPTY
            case ir.Text() | ir.Terminal():
                return seq([self._terminal(node), self._skip])
            case ir.Seq(items):
                return seq(map(self._copy, items))
            case ir.Alt(items):
                return alt(map(self._copy, items))
            case ir.Repeat(item, least, most):
                return repeat(self._copy(item), least, most)
        assert isinstance(node, ir.Rule)
        if node.scope == ir.Scope.INHERITED:
            self._unwritten.append(replace(node))
            return self._unwritten[-1]
        if self._escaped:
            raise ConstraintError("a grammar inside a JSON string cannot hold a schema or another grammar")
        return seq([node, self._skip])

    def _terminal(self, node: ir.Text | ir.Terminal) -> ir.Node:
        if isinstance(node, ir.Text):
            return ir.Terminal(node, ir.Encoding.ESCAPED) if self._escaped else node
        if node.encoding == ir.Encoding.IN_CONTEXT:
            self._scope = ir.Scope.OWN
        if self._escaped and node.encoding not in _ESCAPED:
            raise ConstraintError(f"the token {node.name} cannot stand inside a JSON string")
        if node.encoding == ir.Encoding.TOKEN:
            return node
        return replace(
            node, encoding=_ESCAPED[node.encoding] if self._escaped else node.encoding, runs_on=True
        )
