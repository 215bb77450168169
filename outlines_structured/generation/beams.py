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

The search has a clock of its own: at each tick every beam *shows* it one more token. Drafts let a beam write
ahead of that, and a batch may hold one back, but the search waits for the slowest and judges only what has
been shown. So neither can change the answer.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..chat import Delta
from ..chat.turn import Turn
from ..errors import GenerationError
from ..interface import CompiledGrammar
from ..json_scanner import BLANKS, JsonScanner
from .guides import allowed_ids
from .job import Advice, Job, Split
from .options import Options
from .probabilities import likeliest
from .result import Logprob, Result
from .row import Row, Search
from .runtimes.base import Logits, Runtime

_CLOSE = math.log(2)  # a runner-up is tried if it is no further than this below its beam
_BEHIND = math.log(4)  # a beam is dropped if it is further than this below another
_MEMORY = 8  # for how many tokens a runner-up is remembered
_WHOLE = (True, -math.inf)  # the lowest rank of a whole text


class _Progress(NamedTuple):
    """How far a text has come. Later places compare greater."""

    commas: int = 0
    length: int = 0
    """Of the text since the last comma, without its blanks."""

    def after(self, data: bytes, commas: int) -> _Progress:
        """`commas` counts those of the JSON so far, outside its strings."""
        data = data.translate(None, BLANKS)
        if commas > self.commas:
            return _Progress(commas, len(data.rpartition(b",")[2]))
        return _Progress(self.commas, self.length + len(data))


@dataclass(frozen=True)
class _RunnerUp:
    score: float
    index: int
    """How many tokens come before it."""
    token: int
    logprob: Logprob | None
    overrulings: int
    """How many values had been overruled by then."""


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
        self.notes, self.turn = self._beams[0].notes, self._beams[0].turn
        self._best: _Beam | None = None
        self._error: Exception | None = None

    @property
    def tokens(self) -> list[int]:
        return self._best.tokens if self.is_done and self._best else []

    @property
    def logprobs(self) -> list[Logprob]:
        return self._best.logprobs if self.is_done and self._best else []

    @property
    def sentence(self) -> bytes | None:
        return self._best.sentence if self.is_done and self._best else None

    def take_advice(self, advice: Advice) -> None:
        self._beams[0].take_advice(advice)

    def take_text(self) -> str:
        return self._best.take_text() if self.is_done and self._best else ""

    def take_deltas(self) -> list[Delta]:
        return self._best.take_deltas() if self.is_done and self._best else []

    @property
    def reasoning_tokens(self) -> int:
        return self._best.reasoning_tokens if self.is_done and self._best else 0

    def result(self, split: Split | None = None) -> Result:
        if self._best is None or self._beams:
            raise self._error or GenerationError("the generation was not run to its end")
        return self._best.result(split)

    def advance(self) -> list[Row]:
        while self._beams and all(beam.can_show for beam in self._beams):
            self._tick()
        known, self.rows = self.rows, [beam for beam in self._beams if not beam.is_done]
        return [row for row in self.rows if row not in known]

    def _tick(self) -> None:
        for beam in self._beams:
            beam.show_token()
            self._note_end(beam)
        contenders = [beam for beam in self._beams if not (beam.has_ended and beam.rank < _WHOLE)]
        lags = {beam: max(map(beam.lag_behind, contenders), default=0) for beam in self._beams}
        running = sorted((beam for beam in self._beams if not beam.has_ended), key=lags.__getitem__)
        kept = [beam for beam in running if lags[beam] < _BEHIND and beam.score > self._floor]
        if not kept and not self._best:
            kept = running[:1]
        due = [(beam, *pair) for beam in self._beams for pair in beam.due_runners_up()]
        new: list[_Beam] = []
        for parent, other, trial in sorted(due, key=lambda it: it[0].score_at(it[2]) - it[1].score):
            lag = max((beam.score_at(trial) for beam in contenders if beam.place >= trial), default=-math.inf)
            if len(kept) + len(new) < self.width and other.score > max(self._floor, lag - _CLOSE):
                parent.runners_up = [it for it in parent.runners_up if it is not other]
                new += self._branch(parent, other, trial)
        for beam in self._beams:
            if beam not in kept:
                beam.cancel()
        self._beams = kept + new

    @property
    def _floor(self) -> float:
        return self._best.score if self._best and self._best.rank >= _WHOLE else -math.inf

    def _note_end(self, beam: _Beam) -> None:
        """An error comes out only if no beam gets to an end."""
        if not beam.has_ended:
            return
        self._error = self._error or beam.error
        if beam.finish_reason and not beam.error and (self._best is None or beam.rank > self._best.rank):
            self._best = beam

    def _branch(self, parent: _Beam, other: _RunnerUp, trial: _Progress) -> list[_Beam]:
        """The new beam, unless it has ended already or `close_by_limit` has no room for it."""
        beam = _Beam(*self._arguments, self)
        beam.advice = parent.advice
        try:
            beam.follow(parent, other, trial)
        except Exception as error:
            beam.fail(error)
        self._note_end(beam)
        return [] if beam.has_ended else [beam]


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
        self.runners_up: list[_RunnerUp] = []
        self._trial = _Progress()  # how far it may go before it is judged
        self._scores, self._places = [0.0], [_Progress()]  # before the first token, and after each
        self._shown = 0

    @property
    def can_show(self) -> bool:
        return self.is_done or self._shown < len(self.tokens)

    @property
    def has_ended(self) -> bool:
        """As far as it has shown. A failure takes a tick of its own, as the token would have."""
        return self.is_done and self._shown >= len(self.tokens) + (self.error is not None)

    def show_token(self) -> None:
        self._shown += 1

    @property
    def _last(self) -> int:
        return min(self._shown, len(self._scores) - 1)

    @property
    def score(self) -> float:
        return self._scores[self._last]

    @property
    def place(self) -> _Progress:
        return self._places[self._last]

    @property
    def rank(self) -> tuple[bool, float]:
        """Of a beam that has ended. A whole text beats one that was cut off."""
        is_closed = self.finish_reason is not None and self.options.close_by_limit
        return is_closed or self.finish_reason == "stop", self.score

    def score_at(self, place: _Progress) -> float:
        """If it has not come that far, the best that it can still do."""
        return self._scores[min(bisect_left(self._places, place), self._last)]

    def lag_behind(self, other: _Beam) -> float:
        place = max(self.place, self._trial)
        place = min(place, other.place)
        return other.score_at(place) - self.score_at(place) if place >= self._trial else 0.0

    def due_runners_up(self) -> list[tuple[_RunnerUp, _Progress]]:
        """Those that are worth a try now, each with the place where it has to do better. Forgets old ones."""
        due, recent = [], []
        for other in self.runners_up:
            next_member = bisect_left(self._places, (self._places[other.index].commas + 1,))
            end = min(other.index + _MEMORY, next_member, self._last)
            if other.index < self._last and other.score > self._scores[end] - _CLOSE:
                due.append((other, self._places[end]))
            if end == self._last:
                recent.append(other)
        self.runners_up = recent
        return due

    def follow(self, parent: _Beam, other: _RunnerUp, trial: _Progress) -> None:
        self._scores, self._places = parent._scores[: other.index + 1], parent._places[: other.index + 1]
        self._scores.append(other.score)
        self._trial, self._shown = trial, other.index + 1
        self._overrulings = dict(islice(parent._overrulings.items(), other.overrulings))
        if not self._repeat(parent, other.index, other.token, other.logprob):
            self._places.append(self._places[-1])
            self.cancel()

    def _choose(self, logits: Logits, own: Logits) -> int:
        scores, mask = self.runtime.arrays.log_softmax(logits), self.guide.allowed()
        ids = np.arange(len(scores)) if mask is None else allowed_ids(mask, len(scores))
        token, before = super()._choose(logits, own), self._scores[-1]
        for other in ids[likeliest(scores[ids], self._width)].tolist():
            if other != token and not self._is_layout(token, other):
                score, logprob = before + float(scores[other]), self.logprob(own, other)
                self.runners_up.append(
                    _RunnerUp(score, len(self.tokens), other, logprob, len(self._overrulings))
                )
        self._scores.append(before + float(scores[token]))
        return token

    def _write(self, token: int, logprob: Logprob | None, skip: int = 0) -> None:
        super()._write(token, logprob, skip)
        if len(self._places) == len(self.tokens):  # those that it repeats have their places
            commas = scanner.commas if (scanner := self._scanner) else 0
            self._places.append(self._places[-1].after(self.vocabulary.tokens[token], commas))

    @property
    def _scanner(self) -> JsonScanner | None:
        """That of an answer in JSON."""
        cursor = self.cursor
        place = cursor.place_of_answer() if cursor.place.part == "frame" else cursor.place
        return place.scanner if self.options.enforce and self.turn.tools is None else None

    def _is_layout(self, token: int, other: int) -> bool:
        """Whether the two differ only in the JSON's spacing, in the split of a key, or in going on or not.

        That last choice stays greedy: by its probability, a text that leaves out members would always win.
        """
        if (scanner := self._scanner) is None:
            return False
        one, two = (self.vocabulary.tokens[it].translate(None, BLANKS) for it in (token, other))
        if scanner.in_key:
            return one.startswith(two) or two.startswith(one)
        if not scanner.in_string and one[:1] == two[:1] == b"{":
            return True
        stays_in_string = scanner.in_string and any(_stays_in_string(scanner, data) for data in (one, two))
        return one.rstrip(b",]}") == two.rstrip(b",]}") and not stays_in_string


def _stays_in_string(scanner: JsonScanner, data: bytes) -> bool:
    (ahead := scanner.copy()).feed(data)
    return ahead.in_string
