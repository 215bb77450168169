"""Reads a constraint and hands it to the engine."""

from __future__ import annotations

from typing import cast

from outlines_structured.backend import BaseBackend, CompiledGrammar, Matcher
from outlines_structured.constraints import Constraint
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.read import read_constraint
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from . import _engine
from .matcher import NativeMatcher


def solver(limits: Limits) -> ir.Solver:
    """A solver for the readers, with the budget of one compile."""
    return _engine.Solver(limits.compile_work)


class NativeGrammar(CompiledGrammar):
    def __init__(self, compiled, vocabulary, notes):
        self._compiled, self._vocabulary, self.notes = compiled, vocabulary, notes

    def matcher(self) -> Matcher:
        return cast(Matcher, NativeMatcher(self._compiled, self._vocabulary))


class NativeBackend(BaseBackend):
    def __init__(self, vocabulary: Vocabulary, *, limits: Limits | None = None, cache_dir=None) -> None:
        super().__init__(vocabulary, limits=limits)
        v, l = vocabulary, self.limits
        self._engine = _engine.Engine(v.tokens, v.eos_token_ids, v.vocab_size, l.compile_work, l.step_work, l.cache_bytes)

    def compile(self, constraint: Constraint) -> NativeGrammar:
        grammar = read_constraint(constraint, solver(self.limits), self.limits)
        compiled = self._engine.compile(grammar)
        if compiled is None:
            raise ConstraintError("no text fits this constraint")
        return NativeGrammar(compiled, self.vocabulary, tuple(grammar.notes))
