"""The default backend."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from os import PathLike
from typing import Any

from outlines_structured.backend.base import BaseBackend, CompiledGrammar
from outlines_structured.constraints import Constraint, JsonSchema
from outlines_structured.errors import ConstraintError, LimitError, MissingExtraError
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from .native import NativeBackend


class AutoBackend(BaseBackend):
    """The native backend, whose options it takes. Another steps in only to enforce what native refuses."""

    def __init__(self, vocabulary: Vocabulary, *, limits: Limits | None = None, **options: Any) -> None:
        super().__init__(vocabulary, limits=limits)
        self._native = NativeBackend(vocabulary, limits=limits, **options)

    def compile(self, constraint: Constraint) -> CompiledGrammar:
        try:
            return self._native.compile(constraint)
        except LimitError:
            raise  # limits protect the caller, whichever engine runs
        except ConstraintError as refusal:
            compiled = self._compile_elsewhere(constraint)
            if compiled is None:
                raise
            compiled.notes = (
                *compiled.notes,
                f"another backend runs this, since native refused it: {refusal}",
            )
            return compiled

    def load(self, path: str | PathLike[str]) -> CompiledGrammar:
        """A grammar that the native backend saved."""
        return self._native.load(path)

    def _compile_elsewhere(self, constraint: Constraint) -> CompiledGrammar | None:
        from ._wrapper import read_plain

        if isinstance(constraint, JsonSchema) and not constraint.strict:
            return None  # the others would run it unchecked
        try:
            # Most refusals hold for every backend. Find that out before spending seconds to import one.
            read_plain(constraint, self.vocabulary, self.limits)
        except ConstraintError:
            return None
        for backend in self._others:
            with suppress(ConstraintError):
                return backend.compile(constraint)
        return None

    @cached_property
    def _others(self) -> list[BaseBackend]:
        from .regex import RegexBackend
        from .xgrammar import XGrammarBackend

        installed: list[BaseBackend] = []
        for backend in (XGrammarBackend, RegexBackend):
            with suppress(MissingExtraError):
                installed.append(backend(self.vocabulary, limits=self.limits))
        return installed
