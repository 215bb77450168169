"""Tells keywords from names, as the lexer in front of Lark's indenter does.

That lexer takes `iffy` for a name, never for `if` and `fy`. It takes `if` for the keyword wherever the parser
expects both. Here a place in a rule counts as such if it is one on any way to that rule.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace

from outlines_structured.characters.unicode import shorthand
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import body_of, reachable

from ..reading import Reading
from .product import FirstSets, is_rule, parts_of


def reserve_keywords(start: ir.Rule, untouched: Container[ir.Node], reading: Reading) -> None:
    """Changes the bodies of the rules."""
    meter = reading.meter
    nodes = reachable(start, parts_of)
    terminals = [node for node in nodes if isinstance(node, ir.Terminal) and node not in untouched]
    words = {t: t.pattern.text for t in terminals if isinstance(t.pattern, ir.Text)}
    words = {terminal: word for terminal, word in words.items() if word.isidentifier()}
    names = [terminal for terminal in terminals if not isinstance(terminal.pattern, ir.Text)]
    meter.charge(len(words) * len(names) * 20)
    clashes = {
        name: {keyword for keyword, word in words.items() if reading.solver.matches(name.pattern, word)}
        for name in names
    }
    origins: dict[ir.Terminal, ir.Terminal] = {}

    def for_one_place(terminal: ir.Terminal) -> ir.Terminal:
        place = terminal if terminal in untouched else replace(terminal)
        origins[place] = terminal
        return place

    rules = list(filter(is_rule, nodes))
    for rule in rules:
        rule.body = _with_terminals(body_of(rule), for_one_place)
    first = FirstSets(start, meter)
    expected = {first.of(start), *(after for node, after in first.follows().items() if node in first.bits)}
    places: dict[ir.Terminal, int] = {}
    for place, terminal in origins.items():
        places[terminal] = places.get(terminal, 0) | first.bits[place]

    word_end = ir.Ahead(ir.Not(ir.Seq([ir.Chars(shorthand("w", False)), ir.ANYTHING])))
    whole_words = {
        keyword: ir.Terminal(ir.Seq([keyword.pattern, word_end]), ir.Encoding.IN_CONTEXT, keyword.name)
        for name, keywords in clashes.items()
        for keyword in keywords
        if reading.solver.matches(name.pattern, words[keyword] + "a")
    }
    narrowed: dict[tuple[ir.Terminal, tuple[str, ...]], ir.Terminal] = {}

    def reserved(place: ir.Terminal) -> ir.Terminal:
        terminal = origins[place]
        if not clashes.get(terminal):
            return whole_words.get(terminal, terminal)
        meter.charge(2 * len(expected) + 4 * len(clashes[terminal]))
        beside = 0
        for leaves in expected:
            beside |= leaves if leaves & first.bits[place] else 0
        barred = tuple(sorted(words[keyword] for keyword in clashes[terminal] if places[keyword] & beside))
        pattern = ir.And([terminal.pattern, ir.Not(ir.Alt(list(map(ir.Text, barred))))])
        return (
            narrowed.setdefault((terminal, barred), replace(terminal, pattern=pattern))
            if barred
            else terminal
        )

    for rule in rules:
        rule.body = _with_terminals(body_of(rule), reserved)


def _with_terminals(node: ir.Node, change: Callable[[ir.Terminal], ir.Terminal]) -> ir.Node:
    if isinstance(node, ir.Seq | ir.Alt) and node.items:
        return type(node)([_with_terminals(item, change) for item in node.items])
    if isinstance(node, ir.Repeat):
        return ir.Repeat(_with_terminals(node.item, change), node.min, node.max)
    return change(node) if isinstance(node, ir.Terminal) else node
