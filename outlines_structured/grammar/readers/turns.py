"""Reads constraints/turns.py."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import groupby

from ...constraints.notes import prefixed
from ...constraints.turns import GAP, Answer, Prose, Spaced, ToolInput
from ...errors import ConstraintError
from .. import ir, json_whitespace
from ..build import seq
from .false_starts import pattern_of, without_start
from .reading import Reading
from .tool_strings import with_tool_strings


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
    banned += (ir.Seq([*pattern_of(start), ir.ANYTHING]) for start in prose.false_starts)
    if banned and isinstance(text, ir.Terminal):
        text = replace(text, pattern=ir.And([text.pattern, ir.Not(ir.Alt(banned))]))
    return ir.Grammar(ir.Rule("free text", ir.Seq([text]), ir.Scope.NONE))


def read_answer(answer: Answer, reading: Reading) -> ir.Grammar:
    node, notes = reading.part(answer.part)
    for start in answer.false_starts:
        node = without_start(node, start, reading.solver)
    return ir.Grammar(ir.Rule("the answer", ir.Seq([node]), ir.Scope.NONE), notes=notes)


def read_tool_input(tool: ToolInput, reading: Reading) -> ir.Grammar:
    if (
        tool.excludes and reading.is_export
    ):  # there a string with a length would be written out state by state
        node, notes = reading.part(replace(tool, excludes=()))
        return ir.Grammar(ir.Rule(tool.name[: ir.LONGEST_NAME], ir.Seq([node]), ir.Scope.NONE), notes=notes)
    try:
        node, notes = reading.part(tool.arguments)
    except ConstraintError as error:
        raise error.inside(f"the tool {tool.name!r}") from None
    node = with_tool_strings(node, tool, reading.meter) if tool.loose_escapes or tool.excludes else node
    rule = ir.Rule(tool.name[: ir.LONGEST_NAME], ir.Seq([node]), ir.Scope.NONE)
    rule.converted = []
    return ir.Grammar(rule, notes=prefixed(f"the tool {tool.name!r}: ", notes))
