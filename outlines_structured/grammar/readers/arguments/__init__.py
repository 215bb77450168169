"""Reads `Arguments`, by respelling the grammar of their schema.

The schema reader gives a grammar of compact JSON, in which every keyword is already enforced. `compact` tells
its nodes apart, `notations` rewrites its values as JSON, Python or bare JSON, and `members` rewrites its
objects as the arguments of a style. `parsing` goes the other way: it respells a text as compact JSON.
"""

from __future__ import annotations

from outlines_structured.constraints.arguments import Arguments
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir

from ..json_schema.writing.pruning import productive_rules
from ..reading import Reading
from .compact import compact_schema
from .members import ArgumentWriter
from .spelling import Spelling


def read_arguments(constraint: Arguments, reading: Reading) -> ir.Grammar:
    grammar = reading.grammar(compact_schema(constraint.schema))
    spelling = Spelling(constraint, reading)
    start = ir.Rule("arguments", ir.Seq([ArgumentWriter(spelling).whole(grammar.start)]), ir.Scope.NONE)
    spelling.finish()
    if spelling.is_narrowed and start not in productive_rules(start, {}, reading.solver):
        raise ConstraintError("no arguments that fit the schema can be written in this style")
    return ir.Grammar(start, notes=[*grammar.notes, *spelling.notes])
