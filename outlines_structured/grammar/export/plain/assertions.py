"""Rewrites a pattern whose assertions see the text around it, so that they need only its own.

All that is known of the text to come is that it is empty or begins with one of some characters. The
result matches only where the pattern *surely* would, whatever that text is. Under a negation this
needs the opposite bound: where a pattern *possibly* matches, inside the terminal or running out of it.
"""

from __future__ import annotations

from collections.abc import Sequence

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, children, has_assertion, reachable
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import Meter

from .nodes import InexpressibleError, fold, with_children


def without_assertions(pattern: ir.Node) -> ir.Node:
    """`pattern` as if each assertion held."""

    def strip(node: Part, parts: list[ir.Node]) -> ir.Node:
        if isinstance(node, ir.And | ir.Not):
            return node
        return ir.EMPTY if isinstance(node, ir.Ahead | ir.Behind) else with_children(node, parts)

    return fold(pattern, strip, _regular_parts)


def _regular_parts(node: Part) -> Sequence[Part]:
    return children(node) if isinstance(node, ir.Seq | ir.Alt | ir.Repeat) else ()


def surely_before(terminal: ir.Terminal, following: CharSet, meter: Meter) -> ir.Node:
    for node in reachable(terminal.pattern, _regular_parts):
        if isinstance(node, ir.And | ir.Not) and has_assertion(node):
            raise InexpressibleError(
                f"the terminal {terminal.name} depends too intricately on what follows it"
            )
    _check_look_behinds(terminal.pattern, 0, terminal.name, meter)
    return _Bounds(following, meter).within(terminal.pattern, True)


class _Bounds:
    def __init__(self, following: CharSet, meter: Meter) -> None:
        self._following = following
        self._meter = meter
        self._within: dict[tuple[ir.Node, bool], ir.Node] = {}
        self._running_out: dict[ir.Node, ir.Node] = {}

    def within(self, node: ir.Node, surely: bool) -> ir.Node:
        """The matches of `node` that end inside the terminal: the sure ones, or the possible ones."""
        if (node, surely) not in self._within:
            self._meter.charge()
            result = node
            if isinstance(node, ir.Ahead):
                result = self._look_ahead(node.item, surely)
            elif isinstance(node, ir.Seq | ir.Alt | ir.Repeat) and node is not ir.ANYTHING:
                result = with_children(node, [self.within(part, surely) for part in _parts(node)])
            self._within[node, surely] = result
        return self._within[node, surely]

    def _look_ahead(self, test: ir.Node, surely: bool) -> ir.Node:
        if isinstance(test, ir.Not):
            return ir.Ahead(ir.Not(self._whole_rest(test.item, not surely)))
        return ir.Ahead(self._whole_rest(test, surely))

    def _whole_rest(self, test: ir.Node, surely: bool) -> ir.Node:
        """What may remain of the terminal, for `test` to match all the remaining text."""
        if not surely:
            return alt([self.within(test, False), self._runs_out(test)])
        return self.within(_open_ended(test) if self._following else test, True)

    def _runs_out(self, node: ir.Node) -> ir.Node:
        """The beginnings of a match that possibly goes on into the text to come."""
        if node not in self._running_out:
            self._meter.charge()
            self._running_out[node] = self._find_running_out(node)
        return self._running_out[node]

    def _find_running_out(self, node: ir.Node) -> ir.Node:
        match node:
            case ir.Text(text):
                self._meter.charge(len(text) ** 2)
                cuts = [
                    n for n, char in enumerate(text) if charset.overlap(charset.of(char), self._following)
                ]
                return alt(ir.Text(text[:cut]) for cut in cuts)
            case ir.Chars(ranges):
                return ir.EMPTY if charset.overlap(charset.normalize(ranges), self._following) else ir.NOTHING
            case ir.Alt(items):
                return alt(list(map(self._runs_out, items)))
            case ir.Repeat(item, _, most):
                turns = repeat(self.within(item, False), 0, most and most - 1)
                return seq([turns, self._runs_out(item)])
            case ir.Seq(items):
                result: ir.Node = ir.NOTHING
                for item in reversed(items):
                    result = alt([self._runs_out(item), seq([self.within(item, False), result])])
                return result
            case ir.And() | ir.Not() if self._following:
                return ir.ANYTHING
        return ir.NOTHING


def _parts(node: ir.Seq | ir.Alt | ir.Repeat) -> list[ir.Node]:
    return [node.item] if isinstance(node, ir.Repeat) else list(node.items)


def _open_ended(test: ir.Node) -> ir.Node:
    """The paths of `test` that end in `ANYTHING`, which more text cannot spoil."""
    match test:
        case ir.Seq([*others, last]):
            return seq([*others, _open_ended(last)])
        case ir.Alt(items):
            return alt(map(_open_ended, items))
        case ir.Repeat(item, 0, 1):
            return _open_ended(item)
    return test if test is ir.ANYTHING else ir.NOTHING


def _check_look_behinds(node: ir.Node, before: int, name: str, meter: Meter) -> int:
    """Refuses one that may see outside the terminal. Takes and returns the least length matched so far."""
    meter.charge()
    match node:
        case ir.Text(text):
            return before + len(text)
        case ir.Chars():
            return before + 1
        case ir.Seq(items):
            for item in items:
                before = _check_look_behinds(item, before, name, meter)
        case ir.Alt(items):
            return min([_check_look_behinds(item, before, name, meter) for item in items], default=before)
        case ir.Repeat(item, least):
            return before + least * (_check_look_behinds(item, before, name, meter) - before)
        case ir.Ahead(item) | ir.Not(item):
            _check_look_behinds(item, before, name, meter)
        case ir.Behind(item):
            match item.item if isinstance(item, ir.Not) else item:
                case ir.Seq([ir.ANYTHING, fixed]) if not has_assertion(fixed):
                    if _check_look_behinds(fixed, 0, name, meter) <= before:
                        return before
            raise InexpressibleError(f"the terminal {name} looks at the text before it")
    return before
