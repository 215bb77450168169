"""How the texts of each node begin and end, in a grammar without `Members`.

The sets err on the large side: assertions are taken to hold. A part with its own scope looks like the end of
the text.
"""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, above_terminals, components, used_rules
from outlines_structured.grammar.meter import Meter

from .nodes import fold, is_own_part


class Border(NamedTuple):
    first: CharSet = ()
    last: frozenset[ir.Terminal] = frozenset()
    """The `IN_CONTEXT` terminals that can come last."""
    may_be_empty: bool = False


class Borders:
    def __init__(self, start: ir.Rule, meter: Meter) -> None:
        self._meter = meter
        self._known: dict[Part, Border] = {}
        for group in components([] if is_own_part(start) else [start], _rules_in_scope):
            found = dict.fromkeys(group, Border())
            while any(self._known.get(rule) != border for rule, border in found.items()):
                self._known.update(found.items())
                found = {rule: fold(rule.body, self._combine, above_terminals) for rule in group}

    def of(self, node: ir.Node) -> Border:
        return fold(node, self._combine, above_terminals, self._known)

    def _combine(self, node: Part, parts: list[Border]) -> Border:
        self._meter.charge()
        match node:
            case ir.Text(text):
                return Border(charset.of(text[:1]), may_be_empty=not text)
            case ir.Chars(ranges):
                return Border(charset.normalize(ranges))
            case ir.Rule():
                return Border() if is_own_part(node) else self._known[node]
            case ir.Terminal(pattern, ir.Encoding.IN_CONTEXT):
                return Border(self.of(pattern).first, frozenset([node]))
            case ir.Terminal(pattern):
                return self.of(pattern)
            case ir.Ahead() | ir.Behind():
                return Border(may_be_empty=True)
            case ir.Repeat(_, least):
                return parts[0] if least else parts[0]._replace(may_be_empty=True)
            case ir.Alt():
                return _joined(parts, parts, any(part.may_be_empty for part in parts))
            case ir.Seq():
                nonempty = [index for index, part in enumerate(parts) if not part.may_be_empty]
                if not nonempty:
                    return _joined(parts, parts, True)
                return _joined(parts[: nonempty[0] + 1], parts[nonempty[-1] :], False)
        return Border(charset.complement(()), may_be_empty=True)


def _rules_in_scope(rule: ir.Rule) -> list[ir.Rule]:
    return [used for used in used_rules(rule) if not is_own_part(used)]


def _joined(leading: list[Border], trailing: list[Border], may_be_empty: bool) -> Border:
    first = charset.normalize(chain.from_iterable({part.first for part in leading}))
    return Border(first, frozenset(chain.from_iterable(part.last for part in trailing)), may_be_empty)
