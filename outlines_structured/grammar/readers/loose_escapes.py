"""Lets the free strings of a JSON grammar hold a backslash that begins no escape, as in `\\d`.

Models write code that way. A mask that refuses the `d` has already allowed the backslash, and so changes the
code. The parser of replies doubles such a backslash, which gives the JSON that the model meant.
"""

from __future__ import annotations

from dataclasses import replace

from .. import ir
from ..escapes import CONTROLS, JSON_CHAR, chars_but, hex_digits
from ..meter import Meter

_NO_DIGIT = chars_but(CONTROLS + '"\\0123456789abcdefABCDEF')
_AFTER_U = ir.Seq([ir.Text("u"), ir.Repeat(hex_digits(1), 0, 3), _NO_DIGIT])
_STRAY = ir.Seq([ir.Text("\\"), ir.Alt([chars_but(CONTROLS + '"\\/bfnrtu'), _AFTER_U])])
_STRINGS = [
    ir.Terminal(
        ir.Seq([ir.Text('"'), ir.Repeat(ir.Alt([JSON_CHAR, _STRAY]), least), ir.Text('"')]), name="a string"
    )
    for least in (0, 1)
]
"""By their least length."""


def with_loose_escapes(start: ir.Node, meter: Meter) -> ir.Node:
    """A copy. A stray backslash is a character of its own, so a string whose length counts stays as it is."""
    rules: dict[ir.Rule, ir.Rule] = {}
    pending: list[ir.Rule] = []

    def copy(node: ir.Node) -> ir.Node:
        meter.charge()
        match node:
            case ir.Terminal(
                ir.Repeat(ir.ANY_CHAR, 0 | 1 as least, None), ir.Encoding.JSON_STRING, distinct=False
            ):
                return _STRINGS[least]
            case ir.Seq(items) | ir.Alt(items):
                return type(node)([copy(item) for item in items])
            case ir.Repeat(item, least, most):
                return ir.Repeat(copy(item), least, most)
            case ir.Rule():
                if node not in rules:
                    rules[node] = ir.Rule(node.name, node.body, node.scope)
                    pending.append(rules[node])
                return rules[node]
        return node

    def member(one: ir.Member) -> ir.Member:
        value = copy(one.value)
        assert isinstance(value, ir.Text | ir.Terminal | ir.Rule)
        return one if value is one.value else replace(one, value=value)

    start = copy(start)
    while pending:
        rule = pending.pop()
        if isinstance(body := rule.body, ir.Members):
            rule.body = replace(body, named=[*map(member, body.named)], others=[*map(member, body.others)])
        else:
            rule.body = copy(body)
    return start
