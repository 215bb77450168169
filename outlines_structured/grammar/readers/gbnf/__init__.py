"""Reads GBNF and xgrammar's EBNF: `parser` makes rules over characters, and `lift` gives them terminals."""

from __future__ import annotations

from outlines_structured.errors import error_in_text
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import check_finishing

from ..reading import Reading
from .lift import lift_terminals
from .parser import Parser


def read_gbnf(text: str, reading: Reading) -> ir.Grammar:
    meter = reading.meter
    parser = Parser(text, meter, reading.markers)
    root = parser.parse()
    stuck = check_finishing(root, lambda rule, cause: error_in_text(text, parser.defined[rule], cause))
    return ir.Grammar(lift_terminals(root, meter), notes=[*parser.notes, *stuck])
