"""Reads GBNF and xgrammar's EBNF: `parser` makes rules over characters, and `lift` gives them terminals."""

from __future__ import annotations

from outlines_structured.errors import ConstraintError, error_in_text
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import check_finishing

from ..reading import Reading
from .lift import Lifter
from .parser import Parser


def read_gbnf(text: str, reading: Reading) -> ir.Grammar:
    parser = Parser(text, reading.meter, reading.markers)
    root = parser.parse()

    def error_at(rule: ir.Rule, cause: str) -> ConstraintError:
        return error_in_text(text, parser.defined[rule], cause)

    stuck = check_finishing(root, error_at)
    return ir.Grammar(Lifter(parser.lazy, error_at, reading.meter).lift(root), notes=[*parser.notes, *stuck])
