"""`beams`: looks for the likeliest valid text by the model's own probabilities.

A beam decodes greedily, drafts included, and notes the runners-up of its last few tokens. One becomes a beam
of its own only if it is nearly as likely as the text that the beam has by now: at once where the choice was
close, or a few tokens later where the mask has overruled the model. So a text that the model is sure of costs
what a greedy run does.

Say the model writes "3", for "3 March", where a date is due. The runner-up "2" is at -6. The mask then forces
"000-", which takes the beam to -15, so "2" is tried. It has until that fifth byte to show that it is better.

Beams move at different speeds, so two are compared at a place that both have reached, and one that has fallen
behind there is dropped. In JSON, places are counted anew after each comma, and no runner-up outlives one: a
key that the model would not have chosen is very unlikely, and says nothing about the value before it.
A score only ever falls, so a beam that is below a finished text is dropped without loss.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..chat import Delta
from ..chat.turn import Turn
from ..constraints import JsonObject, JsonSchema
from ..errors import GenerationError
from ..interface import CompiledGrammar
from .drafts import BLANKS
from .job import Job
from .options import Options
from .probabilities import likeliest
from .result import Logprob, Result
from .row import Row, Search
from .runtimes.base import Logits, Runtime

_CLOSE = math.log(2)  # a runner-up is tried if it is no further than this below its beam
_BEHIND = math.log(4)  # a beam is dropped if it is further than this below another
_MEMORY = 8  # for how many tokens a runner-up is remembered
_WHOLE = (True, -math.inf)  # the lowest rank of a whole text


class _Place(NamedTuple):
    """How far a text has come. Later places compare greater."""

    commas: int = 0
    length: int = 0
    """Of the text since the last comma, without its blanks."""
    # The rest is for JSON only.
    brackets: bytes = b""
    in_key: bool = False
    in_string: bool = False
    escaped: bool = False

    def after(self, data: bytes, *, is_json: bool) -> _Place:
        commas, length, brackets, in_key, in_string, escaped = self
        for byte in data.translate(None, BLANKS):
            length += 1
            if in_string:
                in_string = escaped or byte not in b'"'
                escaped = not escaped and byte in b"\\"
            elif is_json:
                in_string = byte in b'"'
                if byte in b"{[]}":
                    brackets = brackets + bytes([byte]) if byte in b"{[" else brackets[:-1]
                elif byte in b",":
                    commas, length = commas + 1, 0
                if not in_string:
                    in_key = byte in b"{," and brackets.endswith(b"{")
        return _Place(commas, length, brackets, in_key, in_string, escaped)


@dataclass(frozen=True)
class _RunnerUp:
    score: float
    index: int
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
        turn: Turn | None = None,
        compiled: CompiledGrammar | None = None,
    ) -> None:
        super().__init__()
        self.prompt = prompt
        self.width = options.beams
        self._arguments = runtime, prompt, options, turn, compiled
        self._beams = [_Beam(*self._arguments, self)]
        self.rows = list(self._beams)
        self._best: _Beam | None = None
        self._error: Exception | None = None

    @property
    def tokens(self) -> list[int]:
        return self._best.tokens if self.is_done and self._best else []

    @property
    def logprobs(self) -> list[Logprob]:
        return self._best.logprobs if self.is_done and self._best else []

    def take_text(self) -> str:
        return self._best.take_text() if self.is_done and self._best else ""

    def take_deltas(self) -> list[Delta]:
        return self._best.take_deltas() if self.is_done and self._best else []

    @property
    def reasoning_tokens(self) -> int:
        return self._best.reasoning_tokens if self.is_done and self._best else 0

    def result(self) -> Result:
        if self._best is None or self.rows:
            raise self._error or GenerationError("the generation was not run to its end")
        return self._best.result()

    def advance(self) -> list[Row]:
        for beam in self._beams:
            self._note_end(beam)
        rivals = [beam for beam in self._beams if not (beam.is_done and beam.rank < _WHOLE)]
        lags = {beam: max(map(beam.lag_behind, rivals), default=0) for beam in self._beams}
        running = sorted((beam for beam in self._beams if not beam.is_done), key=lags.__getitem__)
        kept = [beam for beam in running if lags[beam] < _BEHIND and beam.score > self._floor]
        if not kept and not self._best:
            kept = running[:1]
        due = [(beam, *pair) for beam in self._beams for pair in beam.due_runners_up()]
        new: list[_Beam] = []
        for parent, other, trial in sorted(due, key=lambda it: it[0].score_at(it[2]) - it[1].score):
            lag = max((beam.score_at(trial) for beam in rivals if beam.place >= trial), default=-math.inf)
            if len(kept) + len(new) < self.width and other.score > max(self._floor, lag - _CLOSE):
                parent.runners_up = [it for it in parent.runners_up if it is not other]
                new += self._branch(parent, other, trial)
        for beam in self._beams:
            if beam not in kept:
                beam.cancel()
        self._beams = kept + new
        self.rows = list(self._beams)
        return list(new)

    @property
    def _floor(self) -> float:
        return self._best.score if self._best and self._best.rank >= _WHOLE else -math.inf

    def _note_end(self, beam: _Beam) -> None:
        """An error comes out only if no beam gets to an end."""
        self._error = self._error or beam.error
        if beam.finish_reason and (self._best is None or beam.rank > self._best.rank):
            self._best = beam

    def _branch(self, parent: _Beam, other: _RunnerUp, trial: _Place) -> list[_Beam]:
        """The new beam, unless it has ended already or `close_by_limit` has no room for it."""
        beam = _Beam(*self._arguments, self)
        try:
            beam.follow(parent, other, trial)
        except Exception as error:
            beam.fail(error)
        self._note_end(beam)
        return [] if beam.is_done else [beam]


class _Beam(Job):
    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        turn: Turn | None,
        compiled: CompiledGrammar | None,
        search: BeamSearch,
    ) -> None:
        super().__init__(runtime, prompt, replace(options, beams=1, temperature=0), turn, compiled, search)
        self._width = search.width
        is_json = self._turn.tools is None and isinstance(self._turn.answer, JsonSchema | JsonObject)
        self._is_json = is_json and options.enforce
        self.runners_up: list[_RunnerUp] = []
        self._trial = _Place()  # how far it may go before it is judged
        self._scores, self._places = [0.0], [_Place()]  # before the first token, and after each

    @property
    def score(self) -> float:
        return self._scores[-1]

    @property
    def place(self) -> _Place:
        return self._places[-1]

    @property
    def rank(self) -> tuple[bool, float]:
        """A whole text beats one that was cut off."""
        is_closed = self.finish_reason is not None and self._options.close_by_limit
        return is_closed or self.finish_reason == "stop", self.score

    def score_at(self, place: _Place) -> float:
        """If it has not come that far, the best that it can still do."""
        return self._scores[min(bisect_left(self._places, place[:2]), len(self.tokens))]

    def lag_behind(self, other: _Beam) -> float:
        place = max(self.place, self._trial)
        place = min(place, other.place)
        return other.score_at(place) - self.score_at(place) if place >= self._trial else 0.0

    def due_runners_up(self) -> list[tuple[_RunnerUp, _Place]]:
        """Those that are worth a try now, each with the place where it has to do better. Forgets old ones."""
        due, recent = [], []
        for other in self.runners_up:
            next_member = bisect_left(self._places, (self._places[other.index].commas + 1,))
            end = min(other.index + _MEMORY, next_member, len(self.tokens))
            if other.score > self._scores[end] - _CLOSE:
                due.append((other, self._places[end]))
            if end == len(self.tokens):
                recent.append(other)
        self.runners_up = recent
        return due

    def follow(self, parent: _Beam, other: _RunnerUp, trial: _Place) -> None:
        self._scores, self._places = parent._scores[: other.index + 1], parent._places[: other.index + 1]
        self._trial = trial
        if not self._repeat(parent, other.index, other.token, other.logprob):
            self.cancel()
        self._note(other.token, other.score)

    def _choose(self, logits: Logits, own: Logits) -> int:
        scores = self._runtime.arrays.log_softmax(logits)
        mask = self._guide.allowed()
        if mask is None:
            ids = np.arange(len(scores))
        else:
            ids = np.flatnonzero(np.unpackbits(mask.view(np.uint8), count=len(scores), bitorder="little"))
        token = super()._choose(logits, own)
        for other in ids[likeliest(scores[ids], self._width)].tolist():
            if other != token and not self._is_layout(token, other):
                score = self.score + float(scores[other])
                self.runners_up.append(_RunnerUp(score, len(self.tokens), other, self._logprob(own, other)))
        self._note(token, self.score + float(scores[token]))
        return token

    def _is_layout(self, token: int, other: int) -> bool:
        """Whether the two differ only in the JSON's spacing, in the split of a key, or in going on or not.

        That last choice stays greedy: by its probability, a text that leaves out members would always win.
        """
        if not (self._is_json and self._reader.part in ("frame", "answer")):
            return False
        one, two = (self._runtime.vocabulary.tokens[it].translate(None, BLANKS) for it in (token, other))
        if self.place.in_key:
            return one.startswith(two) or two.startswith(one)
        if not self.place.in_string and one[:1] == two[:1] == b"{":
            return True
        in_string = any(self.place.after(data, is_json=True).in_string for data in (one, two))
        return one.rstrip(b",]}") == two.rstrip(b",]}") and not (in_string and self.place.in_string)

    def _note(self, token: int, score: float) -> None:
        self._scores.append(score)
        is_json = self._is_json and self._reader.part in ("frame", "answer")
        self._places.append(self.place.after(self._runtime.vocabulary.tokens[token], is_json=is_json))
