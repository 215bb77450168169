"""Reads Lark grammars: `syntax` parses, `definitions` links, and `rules` builds the `ir` over `terminals`."""

from __future__ import annotations

from outlines_structured.constraints import Lark
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import Meter

from .definitions import Loader
from .rules import RuleBuilder


def read_lark(constraint: Lark, meter: Meter) -> ir.Grammar:
    loader = Loader(constraint.import_paths, meter)
    scope = loader.load(constraint.text)
    return RuleBuilder(scope, constraint.lexer == "greedy", meter).grammar(constraint.start, loader.ignored)
