"""What a backend supplies is `compile`. Its processors, and the cache behind them, come from here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..constraints import Constraint, Regex
from ..constraints.dialect import grammar_constraint
from ..constraints.foreign import as_constraint
from ..constraints.notes import warn_of
from ..limits import Limits
from ..processor import LogitsProcessor
from ..vocabulary import Vocabulary
from .cache import CompileCache
from .compiled import CompiledGrammar
from .start_after import StartAfter, check_reasoning


class BaseBackend(ABC):
    """A constraint engine set up for one vocabulary. A subclass supplies only `compile`."""

    def __init__(self, vocabulary: Vocabulary, *, limits: Limits | None = None) -> None:
        self.vocabulary = vocabulary
        self.limits = limits or Limits()
        self._recent_grammars: CompileCache[CompiledGrammar] = CompileCache(self.limits)

    @abstractmethod
    def compile(self, constraint: Constraint) -> CompiledGrammar:
        """Raises `ConstraintError` for a constraint that this backend cannot enforce.

        The built-in backends also take whatever stands for a constraint, such as a class or a function.
        """

    def get_logits_processor(
        self,
        constraint: Any,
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
        return self.get_logits_processor(
            as_constraint(json_schema), start_after=start_after, max_reasoning_tokens=max_reasoning_tokens
        )

    def get_regex_logits_processor(
        self, regex: str, *, start_after: str | None = None, max_reasoning_tokens: int | None = None
    ) -> LogitsProcessor:
        """A processor for a regex in Python's syntax."""
        return self.get_logits_processor(
            as_constraint(regex, Regex), start_after=start_after, max_reasoning_tokens=max_reasoning_tokens
        )

    def get_cfg_logits_processor(
        self, grammar: str, *, start_after: str | None = None, max_reasoning_tokens: int | None = None
    ) -> LogitsProcessor:
        """A processor for a Lark or GBNF grammar; the text shows which."""
        return self.get_logits_processor(
            as_constraint(grammar, grammar_constraint),
            start_after=start_after,
            max_reasoning_tokens=max_reasoning_tokens,
        )

    def compile_output(
        self, constraint: Any, start_after: str | None = None, max_reasoning_tokens: int | None = None
    ) -> CompiledGrammar:
        """The grammar of a whole output: any reasoning with its marker, and then the constraint. Cached."""
        check_reasoning(start_after, max_reasoning_tokens)
        constraint = as_constraint(constraint)

        def build() -> CompiledGrammar:
            if start_after is None:
                return self.compile(constraint)
            answer = self.compile_output(constraint)
            return StartAfter(answer, self.vocabulary, start_after, max_reasoning_tokens)

        return self._recent_grammars.get_or_build(
            constraint, build, variant=(start_after, max_reasoning_tokens)
        )
