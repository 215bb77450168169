r"""Narrows the strings of a `%json` to llguidance's spellings: `\uXXXX` only for a control, and no `\/`.

Keys, the items of `uniqueItems` and patterns with assertions keep every spelling, since the engine compares
or tests those by their decoded value.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import between_terminals, has_assertion, reachable
from outlines_structured.grammar.build import alt, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

_SHORT = dict(zip(b'"\\\b\f\n\r\t', '"\\bfnrt', strict=True))
_CONTROLS = (*range(0x20), 0x7F)
_ESCAPED = charset.of(map(chr, (*_SHORT, *_CONTROLS)))
_QUOTE = ir.Text('"')


def with_few_escapes(part: ir.Node, meter: Meter) -> ir.Node:
    nodes = reachable(part, between_terminals)
    meter.charge(len(nodes) * 2 * NODE_COST)
    rules: dict[ir.Node, ir.Rule] = {node: replace(node) for node in nodes if isinstance(node, ir.Rule)}

    @cache
    def spelled(node: ir.Node) -> ir.Node:
        meter.charge()
        match node:
            case ir.Text(text) if charset.overlap(charset.of(text), _ESCAPED):
                return seq([_spellings(charset.of(char)) for char in text])
            case ir.Chars(ranges):
                return _spellings(charset.normalize(ranges))
            case ir.Seq(items) | ir.Alt(items) | ir.And(items):
                return replace(node, items=list(map(spelled, items)))
            case ir.Repeat(item):
                return replace(node, item=spelled(item))
            case ir.Not(item):
                return ir.And([spelled(ir.ANYTHING), ir.Not(spelled(item))])
        return node

    @cache
    def copy(node: ir.Node) -> ir.Node:
        match node:
            case ir.Terminal(pattern, ir.Encoding.JSON_STRING, name, False) if not has_assertion(pattern):
                return ir.Terminal(ir.Seq([_QUOTE, spelled(pattern), _QUOTE]), name=name)
            case ir.Seq(items) | ir.Alt(items):
                return replace(node, items=list(map(copy, items)))
            case ir.Repeat(item):
                return replace(node, item=copy(item))
        return rules.get(node, node)

    def member(old: ir.Member) -> ir.Member:
        value = copy(old.value)
        assert isinstance(value, ir.Text | ir.Terminal | ir.Rule)
        return replace(old, value=value)

    for rule in rules.values():
        if isinstance(body := rule.body, ir.Members):
            rule.body = replace(body, named=[*map(member, body.named)], others=[*map(member, body.others)])
        else:
            rule.body = copy(body)
    return copy(part)


@lru_cache(maxsize=256)
def _spellings(chars: CharSet) -> ir.Node:
    codes = [code for code in sorted({*_SHORT, *_CONTROLS}) if charset.overlap(chars, ((code, code),))]
    escapes: list[ir.Node] = [ir.Chars(charset.of(_SHORT[code] for code in codes if code in _SHORT))]
    for high in sorted({code >> 4 for code in codes if code in _CONTROLS}):
        digits = "".join(f"{code & 15:x}" for code in codes if code >> 4 == high)
        escapes.append(ir.Seq([ir.Text(f"u00{high}"), ir.Chars(charset.of(digits + digits.upper()))]))
    plain = ir.Chars(charset.subtract(chars, _ESCAPED))
    return ir.Alt([plain, ir.Seq([ir.Text("\\"), alt(escapes)])]) if codes else plain
