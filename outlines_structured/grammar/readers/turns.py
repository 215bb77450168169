"""Reads constraints/turns.py."""

from __future__ import annotations

from dataclasses import replace

from ...constraints.notes import prefixed
from ...constraints.turns import Prose, ToolInput
from ...errors import ConstraintError
from .. import ir
from .reading import Reading

_WHITESPACE = ir.Repeat(ir.Chars(((9, 13), (32, 32))))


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
    banned += [ir.Seq([_WHITESPACE, ir.Text(start), ir.ANYTHING]) for start in prose.false_starts]
    if banned and isinstance(text, ir.Terminal):
        text = replace(text, pattern=ir.And([text.pattern, ir.Not(ir.Alt(banned))]))
    return ir.Grammar(ir.Rule("free text", ir.Seq([text]), ir.Scope.NONE))


def read_tool_input(tool: ToolInput, reading: Reading) -> ir.Grammar:
    try:
        node, notes = reading.part(tool.arguments)
    except ConstraintError as error:
        raise error.inside(f"the tool {tool.name!r}") from None
    rule = ir.Rule(tool.name[: ir.LONGEST_NAME], ir.Seq([node]), ir.Scope.NONE)
    return ir.Grammar(rule, notes=prefixed(f"the tool {tool.name!r}: ", notes))
