"""Lets a model choose between a call and a constrained answer, when it would rather write prose.

After a tool's result a model wants to begin "The weather ...". The mask leaves it `{` and the opener of a
call, both next to impossible, and the opener often wins: the agent then calls the same tool for ever. But a
model that wants prose wants to answer. So until a call or the content has begun, a favourite token of text
that the grammar refuses counts for the answer.
"""

from __future__ import annotations

import numpy as np

from ..chat import ReplyParser, Tools
from ..constraints import Constraint
from ..interface import CompiledGrammar
from ..tensors import adapter_for
from .job import Job
from .options import Options
from .result import Logprob
from .runtimes.base import Logits, Runtime


def open_answer(constraint: Constraint | None, options: Options) -> Constraint | None:
    """The constraint on the answer, if the model is left to choose between that and a call."""
    if not (isinstance(constraint, Tools) and options.enforce and options.beams == 1):
        return None
    return constraint.answer if constraint.choice == "auto" and constraint.allowed else None


class CallOrAnswer(Job):
    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        turn: Tools,
        compiled: CompiledGrammar | None,
        answer: CompiledGrammar,
    ) -> None:
        super().__init__(runtime, prompt, options, turn, compiled)
        self._parser: ReplyParser | None = turn.parser()  # None once the turn is decided
        self._answer_starts = np.zeros((1, (runtime.vocabulary.vocab_size + 31) // 32), np.int32)
        answer.continuation_matcher().fill_bitmask(self._answer_starts)

    def _choose(self, logits: Logits, own: Logits) -> int:
        allowed = self._guide.allowed() if self._parser and self._transcript.in_answer else None
        if allowed is not None:
            favourite, starts = int(logits.argmax()), allowed & self._answer_starts
            is_refused = not int(allowed[0, favourite >> 5]) >> (favourite & 31) & 1
            if is_refused and self._runtime.vocabulary.tokens[favourite] and starts.any():
                logits = adapter_for(logits).apply_bitmask(logits[None], starts)[0]
        return super()._choose(logits, own)

    def _write(self, token: int, logprob: Logprob | None) -> None:
        known = len(self._transcript.text)
        super()._write(token, logprob)
        deltas = self._parser.feed(self._transcript.text[known:]) if self._parser else []
        if any(delta.kind != "reasoning" and delta.text.strip() for delta in deltas):
            self._parser = None
