"""Changes the strings in the grammar of a tool's arguments.

A free JSON string may hold a backslash that begins no escape, as in `\\d`. Models write code that way. A mask
that refuses the `d` has already allowed the backslash, and so changes the code. The parser of replies doubles
such a backslash, which gives the JSON that the model meant.

In a call that stands in open reasoning, no string may hold the marker that ends the reasoning.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from ...constraints.turns import ToolInput
from .. import ir
from ..analysis.graph import Part, reachable
from ..build import seq
from ..escapes import CONTROLS, JSON_CHAR, chars_but, hex_digits
from ..meter import Meter
from .false_starts import pattern_of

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


def with_tool_strings(start: ir.Node, tool: ToolInput, meter: Meter) -> ir.Node:
    """A copy. A stray backslash is a character of its own, so a string whose length counts gets none."""
    rules: dict[ir.Rule, ir.Rule] = {}
    pending: list[ir.Rule] = []

    @cache
    def copy(node: ir.Node) -> Any:
        meter.charge()
        match node:
            case ir.Terminal(
                ir.Repeat(ir.ANY_CHAR, 0 | 1 as least, None), ir.Encoding.JSON_STRING, distinct=False
            ) if tool.loose_escapes:
                return _without(_STRINGS[least], tool.excludes)
            case ir.Terminal():
                return _without(node, tool.excludes)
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
        key, value = one.key if isinstance(one.key, ir.Text) else copy(one.key), copy(one.value)
        return one if key is one.key and value is one.value else replace(one, key=key, value=value)

    whole: ir.Node = copy(start)
    while pending:
        rule = pending.pop()
        if isinstance(body := rule.body, ir.Members):
            rule.body = replace(body, named=[*map(member, body.named)], others=[*map(member, body.others)])
        else:
            rule.body = copy(body)
    return whole


def _without(terminal: ir.Terminal, excludes: tuple[str, ...]) -> ir.Terminal:
    firsts = [ord(text[0]) for text in excludes]
    is_string = terminal in _STRINGS or terminal.encoding is ir.Encoding.JSON_STRING
    if not (excludes and (is_string or any(_has_one_of(it, firsts) for it in reachable(terminal.pattern)))):
        return terminal
    # An object's other keys are `And([keys, Not(names)])`, for which the engine has a fast path.
    own, *others = terminal.pattern.items if isinstance(terminal.pattern, ir.And) else [terminal.pattern]
    own = ir.And([own, _holding_none(excludes)])
    return replace(terminal, pattern=ir.And([own, *others]) if others else own)


@lru_cache(maxsize=32)
def _holding_none(excludes: tuple[str, ...]) -> ir.Node:
    return ir.Not(ir.Seq([ir.ANYTHING, ir.Alt([seq(pattern_of(it)[1:]) for it in excludes]), ir.ANYTHING]))


def _has_one_of(node: Part, codes: list[int]) -> bool:
    if isinstance(node, ir.Chars):
        return any(first <= code <= last for first, last in node.ranges for code in codes)
    return isinstance(node, ir.Not)
