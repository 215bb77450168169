"""What `compile` returns."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ..vocabulary import Vocabulary
from .first_token import FirstTokenMatcher
from .matcher import Matcher


class CompiledGrammar(ABC):
    """A constraint compiled for one vocabulary. Share it freely between threads and requests."""

    notes: tuple[str, ...] = ()
    """Where the compiled language differs from the constraint, and what was only an annotation."""

    @abstractmethod
    def matcher(self) -> Matcher:
        """A new matcher at the empty text."""

    def continuation_matcher(self) -> Matcher:
        """A new matcher for a text that is decoded after its prompt, so that a first space is real.

        It reads every token as it stands in `Vocabulary.tokens`.
        """
        return self.matcher()

    def text_matcher(self, vocabulary: Vocabulary) -> Matcher:
        """A matcher for a new text, which reads the first token as the tokenizer's decoder does."""
        if not vocabulary.first_texts:
            return self.continuation_matcher()
        return FirstTokenMatcher(
            self.continuation_matcher(), vocabulary, vars(self).setdefault("_first_mask", [])
        )

    def fixed_bytes(self) -> int | None:
        """The memory that it holds beyond what its constraint's length suggests. None if it cannot tell."""
        return None
