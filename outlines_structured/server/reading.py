"""Reads the tokens of a job as reasoning, content and calls, while they are being written."""

from __future__ import annotations

from dataclasses import dataclass

from ..chat import Delta, Tools
from ..constraints import Constraint
from ..generation.model import Generation
from ..generation.options import Options
from ..generation.result import Logprob, Result
from ..generation.runtimes.base import Runtime
from ..generation.transcript import Transcript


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

    def __init__(
        self, job: Generation, runtime: Runtime, options: Options, constraint: Constraint | None
    ) -> None:
        self.job = job
        self._transcript = Transcript(runtime, options, constraint)
        self._marker = options.start_after or ""
        self._ends = runtime.vocabulary.eos_token_ids
        self._parser = constraint.parser() if isinstance(constraint, Tools) else None
        self._tokens_read = self._logprobs_sent = self._reasoning_sent = self._reasoning_tokens = 0

    def update(self, index: int, *, done: bool) -> Update | None:
        """What is new, if anything. Raises what went wrong in a job that is done."""
        result = self.job.result() if done else None
        deltas = [delta for token in self.job.tokens[self._tokens_read :] for delta in self._read(token)]
        if result:
            deltas += self._deltas(final=True)
            deltas += self._parser.close(cut=result.finish_reason == "length") if self._parser else []
        elif not deltas:
            return None
        logprobs = self.job.logprobs[self._logprobs_sent :]
        self._logprobs_sent += len(logprobs)
        logprobs = [token for token in logprobs if token.token_id not in self._ends]
        return Update(index, deltas, logprobs, self._reasoning_tokens, result)

    def _read(self, token: int) -> list[Delta]:
        self._tokens_read += 1
        if token in self._ends:
            return []
        was_in_answer = self._transcript.in_answer
        self._transcript.write(self._transcript.answer_bytes(token))
        deltas = self._deltas(final=False)
        if not was_in_answer or any(delta.kind == "reasoning" for delta in deltas):
            self._reasoning_tokens = self._tokens_read
        return deltas

    def _deltas(self, *, final: bool) -> list[Delta]:
        deltas = self._before_marker(final=final)
        if text := self._transcript.take(final=final):
            deltas += self._parser.feed(text) if self._parser else [Delta("content", text)]
        return deltas

    def _before_marker(self, *, final: bool) -> list[Delta]:
        """New reasoning, less an end that may yet turn out to be the marker."""
        if not self._marker:
            return []
        text = (self._transcript.reasoning or "")[self._reasoning_sent :]
        if self._transcript.in_answer or final:
            self._marker = ""
        else:
            text = text[: next(at for at in range(len(text) + 1) if self._marker.startswith(text[at:]))]
        self._reasoning_sent += len(text)
        return [Delta("reasoning", text)] if text else []
