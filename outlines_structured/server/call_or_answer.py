"""Lets a model choose between a call and a constrained answer, when it would rather write prose.

After a tool's result a model wants to begin "The weather ...". The mask leaves it `{` and the opener of a
call, both next to impossible, and the opener often wins: the agent then calls the same tool for ever. But a
model that wants prose wants to answer. So until the turn is decided, a favourite token that the grammar
refuses counts for the answer.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..backend.base import CompiledGrammar
from ..constraints import Constraint
from ..generation.job import Job
from ..generation.options import Options
from ..generation.runtimes.base import Logits, Runtime
from ..tensors import adapter_for


class CallOrAnswer(Job):
    is_decided: Callable[[], bool]
    """Whether a call or the content has begun. Set it before the first step."""

    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        turn: Constraint | None,
        compiled: CompiledGrammar | None,
        answer: CompiledGrammar,
    ) -> None:
        super().__init__(runtime, prompt, options, turn, compiled)
        self._answer_starts = np.zeros((1, (runtime.vocabulary.vocab_size + 31) // 32), np.int32)
        answer._literal_matcher().fill_bitmask(self._answer_starts)

    def _choose(self, logits: Logits, own: Logits) -> int:
        allowed = None if self.is_decided() else self._guide.allowed()
        if allowed is not None:
            favourite, starts = int(logits.argmax()), allowed & self._answer_starts
            if not int(allowed[0, favourite >> 5]) >> (favourite & 31) & 1 and starts.any():
                logits = adapter_for(logits).apply_bitmask(logits[None], starts)[0]
        return super()._choose(logits, own)
