"""`beams`: looks for the likeliest valid text by the model's own probabilities.

A beam decodes greedily, drafts included, and notes the runners-up of its last few tokens. One becomes
a beam of its own only if it is nearly as likely as the text that the beam has by now: at once where the
choice was close, or a few tokens later where the mask has overruled the model. So a text that the model is
sure of costs what a greedy run does.

Drafts move beams on at different speeds, so two beams are compared at the length that both have reached.
A score only ever falls, so a beam that is below a finished text is dropped without loss.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from ..backend.base import CompiledGrammar
from ..constraints import Constraint
from ..errors import GenerationError
from .drafts import BLANKS
from .job import Job
from .options import Options
from .probabilities import likeliest
from .result import Logprob, Result
from .row import Row, Search
from .runtimes.base import Logits, Runtime

_CLOSE = math.log(3)  # a runner-up is tried if it is no further than this below its beam
_HOPELESS = math.log(1000)  # a beam is dropped if it is further than this below another
_MEMORY = 6  # for how many tokens a runner-up is remembered


@dataclass(frozen=True)
class _RunnerUp:
    score: float
    place: int
    """How many tokens come before it."""
    token: int
    logprob: Logprob | None


class BeamSearch(Search):
    """It has the interface of a `Job`, but gives its text only at the end."""

    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        constraint: Constraint | None = None,
        compiled: CompiledGrammar | None = None,
    ) -> None:
        super().__init__()
        self.prompt = prompt
        self.width = options.beams
        self._arguments = runtime, prompt, options, constraint, compiled
        self._beams = [_Beam(*self._arguments, self)]
        self.rows = list(self._beams)
        self._best: _Beam | None = None
        self._error: Exception | None = None

    @property
    def logprobs(self) -> list[Logprob]:
        return self._best.logprobs if self.is_done and self._best else []

    def take_text(self) -> str:
        return self._best.take_text() if self.is_done and self._best else ""

    def result(self) -> Result:
        if self._best is None or self.rows:
            raise self._error or GenerationError("the generation was not run to its end")
        return self._best.result()

    def advance(self) -> list[Row]:
        for beam in self._beams:
            self._error = self._error or beam.error
            if beam.finish_reason and (self._best is None or beam.rank > self._best.rank):
                self._best = beam
        floor = self._best.score if self._best and self._best.rank[0] else -math.inf
        running = [beam for beam in self._beams if not beam.is_done and beam.score > floor]
        lags = {beam: max(beam.lag_behind(other) for other in self._beams) for beam in self._beams}
        candidates: list[tuple[float, _Beam, _RunnerUp | None]] = [(lags[it], it, None) for it in running]
        for beam in self._beams:
            candidates += [
                (lags[beam] + beam.score - other.score, beam, other)
                for other in beam.take_runners_up()
                if other.score > floor
            ]
        candidates.sort(key=lambda candidate: candidate[0])
        kept: list[_Beam] = []
        for lag, beam, other in candidates:
            if len(kept) < self.width and (lag < _HOPELESS or not (kept or self._best)):
                kept += filter(None, [self._branch(beam, other) if other else beam])
        new = [beam for beam in kept if beam not in self._beams]
        for beam in self._beams:
            if beam not in kept:
                beam.cancel()
        self._beams = kept
        self.rows = list(kept)
        return list(new)

    def _branch(self, parent: _Beam, other: _RunnerUp) -> _Beam | None:
        """The new beam, unless it has ended already or `close_by_limit` has no room for it."""
        beam = _Beam(*self._arguments, self)
        try:
            if not beam.follow(parent, other):
                return None
        except Exception as error:
            self._error = self._error or error
            return None
        if beam.finish_reason and (self._best is None or beam.rank > self._best.rank):
            self._best = beam
        return None if beam.is_done else beam


class _Beam(Job):
    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        constraint: Constraint | None,
        compiled: CompiledGrammar | None,
        search: BeamSearch,
    ) -> None:
        super().__init__(
            runtime, prompt, replace(options, beams=1, temperature=0), constraint, compiled, search
        )
        self._width = search.width
        self._runners_up: list[_RunnerUp] = []
        # Before the first token and after each: the score, and the length of the text without its blanks.
        self._scores = [0.0]
        self._lengths = [0]

    @property
    def score(self) -> float:
        return self._scores[-1]

    @property
    def rank(self) -> tuple[bool, float]:
        """A whole text beats one that was cut off."""
        return self.finish_reason == "stop" or self._options.close_by_limit, self.score

    def lag_behind(self, other: _Beam) -> float:
        length = min(self._lengths[-1], other._lengths[-1])
        mine, theirs = (beam._scores[bisect_left(beam._lengths, length)] for beam in (self, other))
        return 0.0 if other.error else theirs - mine

    def take_runners_up(self) -> list[_RunnerUp]:
        """Those that are worth a try now."""
        due = [other for other in self._runners_up if other.score > self._score_after(other) - _CLOSE]
        recent = (other for other in self._runners_up if other.place + _MEMORY > len(self.tokens))
        self._runners_up = [other for other in recent if other not in due]
        return due

    def follow(self, parent: _Beam, other: _RunnerUp) -> bool:
        if not self._repeat(parent, other.place, other.token, other.logprob):
            return False
        self._scores, self._lengths = parent._scores[: other.place + 1], parent._lengths[: other.place + 1]
        self._score(other.token, other.score)
        return True

    def _score_after(self, other: _RunnerUp) -> float:
        return self._scores[min(other.place + _MEMORY, len(self.tokens))]

    def _choose(self, logits: Logits, own: Logits) -> int:
        scores = self._runtime.arrays.log_softmax(logits)
        mask = self._guide.allowed()
        if mask is not None:
            allowed = np.unpackbits(mask.view(np.uint8), bitorder="little")[: len(scores)]
            ids = np.flatnonzero(allowed)
        else:
            ids = np.arange(len(scores))
        token = super()._choose(logits, own)
        for other in ids[likeliest(scores[ids], self._width)].tolist():
            score = self.score + float(scores[other])
            if other != token:
                self._runners_up.append(_RunnerUp(score, len(self.tokens), other, self._logprob(own, other)))
        self._score(token, self.score + float(scores[token]))
        return token

    def _score(self, token: int, score: float) -> None:
        self._scores.append(score)
        visible = self._runtime.vocabulary.tokens[token].translate(None, BLANKS)
        self._lengths.append(self._lengths[-1] + len(visible))
