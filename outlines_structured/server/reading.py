"""What a job has gained since it was last asked."""

from __future__ import annotations

from dataclasses import dataclass

from ..chat import Delta
from ..generation.model import Generation
from ..generation.result import Logprob, Result
from ..generation.runtimes.base import Runtime


@dataclass(frozen=True)
class Update:
    """More of one choice. The last one has the result."""

    index: int
    deltas: list[Delta]
    logprobs: list[Logprob]
    """If they are asked for, those of the new tokens. One that ends the sequence is left out."""
    reasoning_tokens: int
    """So far."""
    result: Result | None


class Reading:
    """Use it from the decoding thread only."""

    def __init__(self, job: Generation, runtime: Runtime) -> None:
        self.job = job
        self._ends = runtime.vocabulary.eos_token_ids
        self._logprobs_sent = 0

    def update(self, index: int, *, done: bool) -> Update | None:
        """What is new, if anything. Raises what went wrong in a job that is done."""
        result = self.job.result() if done else None
        deltas = self.job.take_deltas()
        if not (deltas or result):
            return None
        logprobs = self.job.logprobs[self._logprobs_sent :]
        self._logprobs_sent += len(logprobs)
        logprobs = [token for token in logprobs if token.token_id not in self._ends]
        return Update(index, deltas, logprobs, self.job.reasoning_tokens, result)
