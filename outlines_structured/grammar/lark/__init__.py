"""Reads Lark grammars: `syntax` parses, `definitions` links, and `rules` builds the `ir` over `terminals`."""

from __future__ import annotations

from ...constraints import Lark
from .. import ir
from ..budget import Budget
from .definitions import Loader
from .rules import RuleBuilder


def read_lark(constraint: Lark, budget: Budget) -> ir.Grammar:
    loader = Loader(constraint.import_paths, budget)
    scope = loader.load(constraint.text)
    return RuleBuilder(scope, constraint.lexer == "greedy", budget).grammar(constraint.start, loader.ignored)
