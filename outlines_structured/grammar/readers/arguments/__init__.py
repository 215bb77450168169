"""Reads `Arguments`, by respelling the grammar of their schema.

The schema reader gives a grammar of compact JSON, in which every keyword is already enforced. `compact` tells
its nodes apart, `notations` rewrites its values as JSON, Python or bare JSON, and `members` rewrites its
objects as the arguments of a style. chat/arguments.py goes the other way.
"""

from __future__ import annotations

from collections.abc import Sequence

from outlines_structured.constraints.arguments import Arguments
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, between_terminals, finishable

from ..reading import Reading
from .compact import compact_schema
from .members import ArgumentWriter
from .spelling import Spelling


def read_arguments(constraint: Arguments, reading: Reading) -> ir.Grammar:
    grammar = reading.grammar(compact_schema(constraint.schema))
    spelling = Spelling(constraint, reading)
    start = ir.Rule("arguments", ir.Seq([ArgumentWriter(spelling).whole(grammar.start)]), ir.Scope.NONE)
    spelling.finish()
    if spelling.is_narrowed and start not in finishable(start, lambda _: True, _needed):
        raise ConstraintError("no arguments that fit the schema can be written in this style")
    return ir.Grammar(start, notes=[*grammar.notes, *spelling.notes])


def _needed(node: Part) -> Sequence[Part]:
    """What must be written for a node to be. What was lost has become `NOTHING`."""
    if isinstance(node, ir.Members):
        members = (*node.named, *node.others)
        return [part for member in members if member.required for part in (member.key, member.value)]
    if isinstance(node, ir.Terminal) and node.pattern is ir.NOTHING:
        return [ir.NOTHING]
    return between_terminals(node)
