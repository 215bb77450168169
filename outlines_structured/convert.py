"""Converts a constraint into the notation of another engine."""

from __future__ import annotations

from typing import Any

from .constraints import Constraint, JsonSchema
from .constraints.foreign import as_constraint
from .constraints.notes import warn_of
from .interface import native
from .limits import Limits
from .vocabulary import Vocabulary


def to_gbnf(constraint: Any, *, limits: Limits | None = None) -> str:
    """A GBNF grammar for llama.cpp that allows no text that the constraint forbids.

    What GBNF cannot say is narrowed, with a `# note:` comment at the top, or refused with a
    `ConstraintError`. For a `JsonSchema` with `strict=False`, additional keys may repeat.
    """
    text, notes = gbnf_with_notes(as_constraint(constraint), limits or Limits())
    warn_of(notes)
    return text


def gbnf_with_notes(
    constraint: Constraint, limits: Limits, vocabulary: Vocabulary | None = None
) -> tuple[str, list[str]]:
    from .grammar.export.gbnf import write_gbnf
    from .grammar.readers.constraint import read_constraint

    solver = native.solver(limits)
    keys_may_repeat = isinstance(constraint, JsonSchema) and not constraint.strict
    return write_gbnf(
        read_constraint(constraint, solver, vocabulary, is_export=True),
        solver,
        keys_may_repeat=keys_may_repeat,
    )
