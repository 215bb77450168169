"""Lets a model choose between a call and a constrained answer, when it would rather write prose.

After a tool's result a model wants to begin "The weather ...". The mask leaves it `{` and the opener of a
call, both next to impossible, and the opener often wins: the agent then calls the same tool for ever. But a
model that wants prose wants to answer. So until a call or the content has begun, a favourite token of text
that the grammar refuses counts for the answer.
"""

from __future__ import annotations

import numpy as np

from ..chat.turn import Turn
from ..constraints import Constraint
from ..interface import Bitmask, CompiledGrammar
from ..tensors import adapter_for
from .job import Job
from .options import Options
from .runtimes.base import Logits, Runtime


def open_answer(turn: Turn, options: Options) -> Constraint | None:
    """The constraint on the answer, if the model is left to choose between that and a call."""
    is_open = turn.allowed and not turn.required and options.enforce and options.beams == 1
    return turn.answer if is_open else None


class CallOrAnswer(Job):
    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        turn: Turn,
        compiled: CompiledGrammar | None,
        answer: CompiledGrammar,
    ) -> None:
        super().__init__(runtime, prompt, options, turn, compiled)
        self._answer = answer.continuation_matcher()
        self._is_answering = False
        self._mask = np.zeros((1, (runtime.vocabulary.vocab_size + 31) // 32), np.int32)

    def _choose(self, logits: Logits, own: Logits) -> int:
        allowed = self._guide.allowed()
        if allowed is not None and (self._is_answering or self._wants_prose(int(logits.argmax()), allowed)):
            self._answer.fill_bitmask(self._mask)
            self._is_answering = bool((allowed & self._mask).any())
            if self._is_answering:
                logits = adapter_for(logits).apply_bitmask(logits[None], allowed & self._mask)[0]
        token = super()._choose(logits, own)
        self._is_answering = self._is_answering and self._answer.accept_token(token)
        return token

    def _wants_prose(self, favourite: int, allowed: Bitmask) -> bool:
        if self._reader.part != "frame" or not self._runtime.vocabulary.tokens[favourite]:
            return False
        if not int(allowed[0, favourite >> 5]) >> (favourite & 31) & 1:
            return True
        ahead = self._reader.copy()
        ahead.read(favourite)
        return ahead.part in ("prose", "answer")
