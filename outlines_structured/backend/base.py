"""What a backend supplies: `compile`, and a matcher that follows one sequence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..constraints import Constraint, JsonSchema, Regex
from ..limits import Limits
from ..vocabulary import Vocabulary

if TYPE_CHECKING:
    from ..processor.processor import LogitsProcessor

Bitmask: TypeAlias = NDArray[np.int32]
"""Shape `[rows, ceil(vocab_size / 32)]`. Token `t` is bit `t & 31` of word `t >> 5`; 1 allows."""

# Reaches the built-in matchers that somebody else's backend wraps, so that no space is dropped twice.
_wants_literal = ContextVar("wants_literal", default=False)


class Matcher(ABC):
    """The place of one sequence in a compiled grammar. Use it from one thread at a time."""

    @abstractmethod
    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        """Overwrite a row with the tokens that may come next. Raises `MatcherError` if there are none."""

    @abstractmethod
    def accept_token(self, token_id: int) -> bool:
        """Move past a token. Returns False, and stays put, when it is not allowed."""

    @abstractmethod
    def rollback(self, count: int) -> None:
        """Undo the last `count` accepted tokens, end-of-sequence tokens included."""

    @abstractmethod
    def fork(self) -> Matcher:
        """An independent matcher with the same history."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the empty text."""

    @property
    @abstractmethod
    def is_complete(self) -> bool:
        """Whether the text so far is a whole sentence."""

    @property
    @abstractmethod
    def is_terminated(self) -> bool:
        """Whether an end-of-sequence token was accepted."""

    def forced_tokens(self) -> list[int]:
        """The tokens that the grammar dictates next. A backend that cannot tell returns none."""
        return []

    @staticmethod
    def _step_batch(
        matchers: Sequence[Any], token_ids: Sequence[int], bitmask: Bitmask, rows: Sequence[int]
    ) -> list[bool]:
        """For matchers of one class: accept each token (-1 for none), then fill each row.

        Returns whether each token was accepted; the row of a refused one is left as it was.
        """
        accepted = []
        for matcher, token_id, row in zip(matchers, token_ids, rows, strict=True):
            accepted.append(token_id < 0 or matcher.accept_token(token_id))
            if accepted[-1]:
                matcher.fill_bitmask(bitmask, row)
        return accepted


class CompiledGrammar(ABC):
    """A constraint compiled for one vocabulary. Share it freely between threads and requests."""

    notes: tuple[str, ...] = ()
    """Where the compiled language differs from the constraint, and what was only an annotation."""

    @abstractmethod
    def matcher(self) -> Matcher:
        """A new matcher at the empty text."""

    def _literal_matcher(self) -> Matcher:
        """A matcher for a continuation, in which the first token's space is text like any other."""
        before = _wants_literal.set(True)
        try:
            return self.matcher()
        finally:
            _wants_literal.reset(before)

    def _text_matcher(self, vocabulary: Vocabulary) -> Matcher:
        """A matcher for a new text, which reads the first token as the tokenizer's decoder does."""
        if not vocabulary._first_texts or _wants_literal.get():
            return self._literal_matcher()
        from .first_token import FirstTokenMatcher

        return FirstTokenMatcher(self, vocabulary)


class BaseBackend(ABC):
    """A constraint engine set up for one vocabulary. A subclass supplies only `compile`."""

    def __init__(self, vocabulary: Vocabulary, *, limits: Limits | None = None) -> None:
        self.vocabulary = vocabulary
        self.limits = limits or Limits()

    @abstractmethod
    def compile(self, constraint: Constraint) -> CompiledGrammar:
        """Raises `ConstraintError` for a constraint that this backend cannot enforce."""

    def get_logits_processor(
        self, constraint: Constraint | Sequence[Constraint | None], *, start_after: str | None = None
    ) -> LogitsProcessor:
        """A processor for one constraint, or for one for each prompt of a batch (None for a free one).

        With `start_after`, the text is free up to that marker.
        """
        from ..processor.processor import LogitsProcessor
        from .start_after import StartAfter

        def compile_one(one: Constraint) -> CompiledGrammar:
            compiled = self.compile(one)
            return compiled if start_after is None else StartAfter(compiled, self.vocabulary, start_after)

        if isinstance(constraint, str) or not isinstance(constraint, Sequence):
            return LogitsProcessor(compile_one(constraint), self.vocabulary)
        distinct = {id(one): one for one in constraint if one is not None}
        compiled = {key: compile_one(one) for key, one in distinct.items()}
        return LogitsProcessor([compiled.get(id(one)) for one in constraint], self.vocabulary)

    def get_json_schema_logits_processor(
        self, json_schema: Any, *, start_after: str | None = None
    ) -> LogitsProcessor:
        """A processor for a schema given as JSON text, a dict or a Python type."""
        return self.get_logits_processor(JsonSchema(json_schema), start_after=start_after)

    def get_regex_logits_processor(self, regex: str, *, start_after: str | None = None) -> LogitsProcessor:
        """A processor for a regex in Python's syntax."""
        return self.get_logits_processor(Regex(regex), start_after=start_after)

    def get_cfg_logits_processor(self, grammar: str, *, start_after: str | None = None) -> LogitsProcessor:
        """A processor for a Lark or GBNF grammar; the text shows which."""
        from ..constraints.dialect import grammar_constraint

        return self.get_logits_processor(grammar_constraint(grammar), start_after=start_after)
