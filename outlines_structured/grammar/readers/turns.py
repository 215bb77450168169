"""Reads constraints/turns.py."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import groupby

from ...constraints.notes import prefixed
from ...constraints.turns import GAP, WORD, Prose, Spaced, ToolInput
from ...errors import ConstraintError
from .. import ir, json_whitespace
from ..build import seq
from .loose_escapes import with_loose_escapes
from .reading import Reading

_WHITESPACE = ir.Repeat(ir.Chars(((9, 13), (32, 32))))
_WORD = ir.Repeat(ir.Chars(((45, 58), (65, 90), (95, 95), (97, 122), (0xAA, ir.MAX_CHAR))), 1)
_WILDCARDS = {GAP: _WHITESPACE, WORD: _WORD}


def read_spaced(spaced: Spaced, reading: Reading) -> ir.Grammar:
    """What stands between two special tokens is one terminal."""
    name = repr(spaced.text.replace(GAP, ""))[: ir.LONGEST_NAME]
    nodes = [
        json_whitespace.GAP if it == GAP else reading.markers.literal(it)
        for it in re.split(f"({GAP})", spaced.text)
        if it
    ]
    body: list[ir.Node] = []
    for is_text, run in groupby(nodes, lambda node: node is json_whitespace.GAP or isinstance(node, ir.Text)):
        items = list(run)
        body += [ir.Terminal(seq(items), name=name)] if is_text else items
    return ir.Grammar(ir.Rule(name, ir.Seq(body), ir.Scope.NONE))


def read_prose(prose: Prose, reading: Reading) -> ir.Grammar:
    text = reading.markers.free_text((*prose.stops, *prose.excludes), max_tokens=prose.max_tokens)
    reading.meter.charge(sum(map(len, prose.stops)) * len(prose.stops) + sum(map(len, prose.false_starts)))
    # With such an ending, one stop would begin in the text and end in the stop that follows it.
    endings = {
        stop[:cut]
        for stop in prose.stops
        for cut in range(1, len(stop))
        if any(after.startswith(stop[cut:]) for after in prose.stops)
    }
    banned = [ir.Seq([ir.ANYTHING, ir.Text(ending)]) for ending in sorted(endings)]
    for start in prose.false_starts:
        pieces = (_WILDCARDS.get(it) or ir.Text(it) for it in re.split(f"([{GAP}{WORD}])", start) if it)
        banned.append(ir.Seq([_WHITESPACE, *pieces, ir.ANYTHING]))
    if banned and isinstance(text, ir.Terminal):
        text = replace(text, pattern=ir.And([text.pattern, ir.Not(ir.Alt(banned))]))
    return ir.Grammar(ir.Rule("free text", ir.Seq([text]), ir.Scope.NONE))


def read_tool_input(tool: ToolInput, reading: Reading) -> ir.Grammar:
    try:
        node, notes = reading.part(tool.arguments)
    except ConstraintError as error:
        raise error.inside(f"the tool {tool.name!r}") from None
    node = with_loose_escapes(node, reading.meter) if tool.loose_escapes else node
    rule = ir.Rule(tool.name[: ir.LONGEST_NAME], ir.Seq([node]), ir.Scope.NONE)
    rule.converted = []
    return ir.Grammar(rule, notes=prefixed(f"the tool {tool.name!r}: ", notes))
