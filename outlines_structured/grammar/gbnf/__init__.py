"""Reads GBNF and xgrammar's EBNF: `parser` makes rules over characters, and `lift` gives them terminals."""

from __future__ import annotations

from ...errors import error_in_text
from .. import ir
from ..budget import Budget
from ..graph import check_finishing
from .lift import lift_terminals
from .parser import Parser


def read_gbnf(text: str, budget: Budget) -> ir.Grammar:
    parser = Parser(text, budget)
    root = parser.parse()
    stuck = check_finishing(root, lambda rule, cause: error_in_text(text, parser.defined[rule], cause))
    return ir.Grammar(lift_terminals(root, budget), notes=[*parser.notes, *stuck])
