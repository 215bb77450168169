"""Reads Lark grammars: `syntax` parses, `definitions` links, and `rules` builds the `ir` over `terminals`."""

from __future__ import annotations

from outlines_structured.constraints import Lark
from outlines_structured.grammar import ir

from ..reading import Reading
from .definitions import Loader
from .rules import RuleBuilder


def read_lark(constraint: Lark, reading: Reading) -> ir.Grammar:
    meter = reading.meter
    loader = Loader(constraint.import_paths, meter)
    scope = loader.load(constraint.text)
    return RuleBuilder(scope, constraint.lexer == "greedy", meter).grammar(constraint.start, loader.ignored)
