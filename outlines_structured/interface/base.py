"""What a backend supplies is `compile`. Its processors, and the cache behind them, come from here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import wraps
from inspect import isfunction
from typing import Any

from ..constraints import Constraint, Regex
from ..constraints.dialect import grammar_constraint
from ..constraints.foreign import as_constraint
from ..constraints.notes import warn_of
from ..lazy import lazy
from ..limits import Limits
from ..processor import LogitsProcessor
from ..vocabulary import Vocabulary
from .cache import CompileCache
from .compiled import CompiledGrammar
from .matcher import Bitmask, Matcher
from .start_after import StartAfter, check_reasoning, compose

__all__ = ["BaseBackend", "Bitmask", "CompiledGrammar", "Matcher"]


class BaseBackend(ABC):
    """A constraint engine set up for one vocabulary. A subclass supplies only `compile`."""

    _composes = False
    """Whether it takes constraints that are made of free text and special tokens."""

    def __init__(self, vocabulary: Vocabulary, *, limits: Limits | None = None) -> None:
        self.vocabulary = vocabulary
        self.limits = limits or Limits()

    def __init_subclass__(cls, **options: Any) -> None:
        """A backend is given only our own constraints, whatever its caller wrote."""
        super().__init_subclass__(**options)
        own = vars(cls).get("compile")
        if not isfunction(own):
            return

        @wraps(own)
        def compile_(self: BaseBackend, constraint: Any, *args: Any, **keywords: Any) -> Any:
            return own(self, as_constraint(constraint), *args, **keywords)

        cls.compile = compile_  # type: ignore[method-assign]

    @abstractmethod
    def compile(self, constraint: Constraint) -> CompiledGrammar:
        """Raises `ConstraintError` for a constraint that this backend cannot enforce."""

    def get_logits_processor(
        self,
        constraint: Constraint | Sequence[Constraint | None],
        *,
        start_after: str | None = None,
        max_reasoning_tokens: int | None = None,
    ) -> LogitsProcessor:
        """A processor for one constraint, or for one for each prompt of a batch (None for a free one).

        With `start_after`, the text is free up to that marker, for at most `max_reasoning_tokens` tokens.
        """
        if isinstance(constraint, str) or not isinstance(constraint, Sequence):
            whole = self.compile_output(constraint, start_after, max_reasoning_tokens)
            warn_of(whole.notes)
            return LogitsProcessor(whole, self.vocabulary)
        distinct = {id(one): one for one in constraint if one is not None}
        compiled = {
            key: self.compile_output(one, start_after, max_reasoning_tokens) for key, one in distinct.items()
        }
        warn_of(note for one in compiled.values() for note in one.notes)
        return LogitsProcessor([compiled.get(id(one)) for one in constraint], self.vocabulary)

    def get_json_schema_logits_processor(
        self, json_schema: Any, *, start_after: str | None = None, max_reasoning_tokens: int | None = None
    ) -> LogitsProcessor:
        """A processor for a schema given as JSON text, a dict or a Python type."""
        return self._processor_for(as_constraint(json_schema), start_after, max_reasoning_tokens)

    def get_regex_logits_processor(
        self, regex: str, *, start_after: str | None = None, max_reasoning_tokens: int | None = None
    ) -> LogitsProcessor:
        """A processor for a regex in Python's syntax."""
        return self._processor_for(as_constraint(regex, Regex), start_after, max_reasoning_tokens)

    def get_cfg_logits_processor(
        self, grammar: str, *, start_after: str | None = None, max_reasoning_tokens: int | None = None
    ) -> LogitsProcessor:
        """A processor for a Lark or GBNF grammar; the text shows which."""
        return self._processor_for(
            as_constraint(grammar, grammar_constraint), start_after, max_reasoning_tokens
        )

    def _processor_for(
        self, constraint: Constraint, marker: str | None, budget: int | None
    ) -> LogitsProcessor:
        if budget is None:  # a subclass's `get_logits_processor` need not know of budgets
            return self.get_logits_processor(constraint, start_after=marker)
        return self.get_logits_processor(constraint, start_after=marker, max_reasoning_tokens=budget)

    def compile_output(
        self, constraint: Constraint, start_after: str | None = None, max_reasoning_tokens: int | None = None
    ) -> CompiledGrammar:
        """The grammar of a whole output: any reasoning with its marker, and then the constraint. Cached."""
        check_reasoning(start_after, max_reasoning_tokens)
        constraint = as_constraint(constraint)

        def build() -> CompiledGrammar:
            if start_after is None:
                return self.compile(constraint)
            if self._composes and max_reasoning_tokens is None:
                composed = compose(self.compile, constraint, self.vocabulary, start_after)
                if composed is not None:
                    return composed
            answer = self.compile_output(constraint)
            return StartAfter(answer, self.vocabulary, start_after, max_reasoning_tokens)

        return self._recent_grammars.get_or_build(
            constraint, build, variant=(start_after, max_reasoning_tokens)
        )

    @lazy
    def _recent_grammars(self) -> CompileCache[CompiledGrammar]:
        """Made on first use, since a subclass need not call `__init__`."""
        return CompileCache(getattr(self, "limits", Limits()))
