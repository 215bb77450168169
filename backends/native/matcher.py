"""The native matcher: C++ but for what needs the tokenizer."""

from __future__ import annotations

from outlines_structured.interface import ByteMatcher
from outlines_structured.vocabulary import Vocabulary

from . import _engine

_TOKENS_OF_CONTEXT = 8


@ByteMatcher.register
class NativeMatcher(_engine.Matcher):
    __slots__ = ("_vocabulary",)

    def __init__(self, origin: _engine.CompiledGrammar | _engine.Matcher, vocabulary: Vocabulary) -> None:
        super().__init__(origin)
        self._vocabulary = vocabulary

    def fork(self) -> NativeMatcher:
        return NativeMatcher(self, self._vocabulary)

    def forced_tokens(self) -> list[int]:
        forced = self.forced_bytes()
        if not forced:
            return []
        history = self.last_tokens(_TOKENS_OF_CONTEXT)
        return self._vocabulary.forced_tokens(history, forced, self.can_continue)
