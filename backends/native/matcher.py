"""The native matcher: C++ but for what needs the tokenizer."""

from __future__ import annotations

from outlines_structured.interface import ByteMatcher
from outlines_structured.vocabulary import Vocabulary

from . import _engine

_TOKENS_OF_CONTEXT = 8


@ByteMatcher.register
class NativeMatcher(_engine.Matcher):
    """Whoever makes one sets its `vocabulary`. An `__init__` in Python would slow every start."""

    __slots__ = ("vocabulary",)
    vocabulary: Vocabulary

    def fork(self) -> NativeMatcher:
        fork = NativeMatcher(self)
        fork.vocabulary = self.vocabulary
        return fork

    def forced_tokens(self) -> list[int]:
        forced = self.forced_bytes()
        if not forced:
            return []
        history = self.last_tokens(_TOKENS_OF_CONTEXT)
        return self.vocabulary.forced_tokens(history, forced, self.can_continue)
