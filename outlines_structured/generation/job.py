"""One prompt on its way through the decoding loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..chat import Delta
from ..chat.reader import ReplyReader
from ..chat.turn import Turn
from ..constraints import Constraint, JsonObject, JsonSchema
from ..errors import GenerationError, MatcherError, RequestError
from ..interface import ByteMatcher, CompiledGrammar, Matcher
from ..interface.marker import Marker
from ..interface.start_after import after_reasoning
from ..interface.text import accept_text
from ..interface.values import has_parts, parse
from ..vocabulary import Vocabulary
from ..vocabulary.decoding import spelled, text_of
from .closing import Closer
from .conflicts import Conflict, Conflicts
from .cursor import Cursor
from .guides import Budget, Enforcer, Follower, Guide, allowed_ids
from .options import Options
from .probabilities import TOP_FOR_CONFIDENCE, confidences, logprob_of
from .result import FinishReason, Logprob, Overruled, Result, Stats, result_with
from .row import Row, Search
from .runtimes.base import Logits, Runtime
from .sampling import Penalties, with_offsets

_LONGEST_DRAFT = 32
_SPARE_CONTEXT = 512  # for what repair shows a model that names no context length

Split: TypeAlias = Callable[[Constraint, bytes], Any]
"""Gives the value of a sentence of a constraint that is made of parts."""
Advice: TypeAlias = Callable[[bytes], Mapping[int, float]]
"""Gives bonuses on the logits of some tokens, for the answer so far. They count as the model's own."""


class _Overruling(NamedTuple):
    conflict: Conflict
    wanted: str
    allowed: float


class Job(Row):
    """A row that writes an answer. An error in one of its steps comes out of `result`."""

    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        turn: Turn | None = None,
        compiled: CompiledGrammar | None = None,
        search: Search | None = None,
    ) -> None:
        """It follows one beam; `make_job` takes any options."""
        assert options.beams == 1
        super().__init__(runtime, prompt, options.max_tokens and options.max_tokens + _SPARE_CONTEXT, search)
        if options.generation_config:
            options = options.with_settings(runtime.generation_settings())
        if max(options.biases, default=0) >= runtime.vocabulary.vocab_size:
            raise RequestError("logit_bias has a token id that the model does not know", "logit_bias")
        self.runtime, self.vocabulary = runtime, runtime.vocabulary
        self.options = options
        self.turn = turn = turn or Turn()
        self.max_tokens = min(options.max_tokens or self.context_room, self.context_room)
        self._is_new_text = is_new_text = turn.begun is None and (
            bool(runtime.decoder_start) or (options.chat and runtime.prompter.has_template)
        )
        self.guide = _make_guide(runtime.vocabulary, options, turn, compiled, self.max_tokens, is_new_text)
        self.guide.read((turn.begun or "").encode())
        self._reader = ReplyReader(
            runtime.vocabulary,
            turn,
            stops=options.stop_texts,
            is_new_text=is_new_text,
            enforced=isinstance(self.guide, Enforcer),
        )
        self.cursor = Cursor(self._reader)
        if turn.budget is not None and turn.end_of_reasoning and not isinstance(self.guide, Enforcer):
            marker = self.vocabulary.derived(Marker, turn.end_of_reasoning)
            self.guide.budget = Budget(marker, turn.budget, self._reader)
        self.conflicts = Conflicts(self.cursor, runtime.vocabulary)
        self.notes_logprobs = options.logprobs is not None or options.confidence
        self.notes = compiled.notes if compiled and options.enforce else ()
        self.sample = runtime.sampler(options)
        self._drafts = options.drafts and runtime.can_drop

        self.penalties = Penalties(runtime.arrays, options, self.history)

        self.tokens: list[int] = []
        self.finish_reason: FinishReason | None = None
        self._pieces: list[bytes] = []  # what each token adds to the answer
        self._logprobs: list[Logprob] = []
        self._released = 0  # how many tokens `_reader` has read
        self._has_gone_back = False  # whether the history was rewritten since the last logits
        self._scored: tuple[Logits, Logits, int] | None = None  # own logits, those with penalties, their best
        self._overrulings: dict[int, _Overruling] = {}  # by the offset of the value
        self.advice: Advice | None = None

    @property
    def logprobs(self) -> list[Logprob]:
        """With the option of that name, one for each token that has been given out."""
        top, released = self.options.logprobs, self._logprobs[: self._released]
        if top is None or not self.options.confidence:
            return released
        return [replace(token, top=token.top[:top]) for token in released]

    def draft(self) -> list[int]:
        if not self._drafts or self.cursor.place.part == "reasoning":
            return []
        try:
            draft = self.guide.draft(self.history)
        except MatcherError:  # looking ahead ran into a limit, which the text itself may never meet
            self._drafts = False
            return []
        return draft[: min(_LONGEST_DRAFT, self.max_tokens - len(self.tokens) - 1)]

    def prepare(self) -> None:
        try:
            self.guide.allowed()
        except Exception as error:
            self.fail(error)

    def verify(self, draft: list[int], logits: Logits) -> int:
        """Choose tokens for as long as they equal the draft, and one more. Returns how many were equal.

        Every token is drawn just as it would be without a draft, so drafts change neither the distribution
        nor what a seed gives.
        """
        equal = 0
        try:
            while not self.is_done:
                length, self._has_gone_back = len(self.history), False
                self._advance(self._advised(logits[equal][: self.vocabulary.vocab_size]))
                if self._has_gone_back or equal == len(draft) or self.history[length:] != [draft[equal]]:
                    break
                equal += 1
        except Exception as error:
            self.fail(error)
        self.work.drafted += len(draft)
        self.work.accepted += equal
        return equal

    def take_advice(self, advice: Advice) -> None:
        self.advice = advice

    def take_text(self) -> str:
        """What the answer has gained since the last call."""
        return self._reader.take_text()

    def take_deltas(self) -> list[Delta]:
        """What the reply has gained since the last call."""
        return self._reader.take_deltas()

    @property
    def reasoning_tokens(self) -> int:
        return self._reader.reasoning_tokens

    @property
    def sentence(self) -> bytes | None:
        """What of the finished answer fits the constraint, with special tokens as references."""
        data = (self.turn.begun or "").encode() + self._reader.data
        return self.guide.sentence(data, cut_off=self.finish_reason == "length")

    def result(self, split: Split | None = None) -> Result:
        """Without `split`, the value of a constraint that is made of parts is its text."""
        if self.finish_reason is None or self.error:
            raise self.error or GenerationError("the generation was not run to its end")
        reader, turn, fitting = self._reader, self.turn, self.sentence
        sentence = None if fitting is None else text_of(self.vocabulary, fitting)

        def value() -> Any:
            if fitting is None or sentence is None:
                return None
            if turn.tools is not None:
                return reader.reply
            if turn.answer is None:
                return sentence
            return (
                split(turn.answer, fitting)
                if split and has_parts(turn.answer)
                else parse(turn.answer, sentence)
            )

        return result_with(
            value,
            text=reader.text,
            finish_reason="length" if self.guide.closed_early else self.finish_reason,
            stats=Stats(len(self.prompt), len(self.tokens), **vars(self.work)),
            reasoning=reader.reasoning,
            overruled=[
                Overruled(conflict.pointer, wanted, conflict.got(self.cursor.text), allowed)
                for _, (conflict, wanted, allowed) in sorted(self._overrulings.items())
            ],
            notes=self.notes,
            logprobs=None if self.options.logprobs is None else self.logprobs,
            confidence=self._confidence(sentence) if self.options.confidence else None,
            stop_text=reader.stop_text,
        )

    def write_choice(self, own: Logits, *, notes: bool = True) -> None:
        """Add the token that plain masked decoding takes. `notes` says whether to note an overruled value."""
        favourite = self.refused_favourite(own) if notes else None
        conflict = None if favourite is None else self.conflict(own, favourite)
        if conflict and not (
            conflict.is_doubtful or conflict.start in self._overrulings or conflict.is_structural
        ):
            self.note_overruled(conflict, self.allowed_share(own), conflict.words())
        token = self._choose(self._score(own)[0], own)
        self._write(token, self.logprob(own, token))
        self._check_end()

    def refused_favourite(self, own: Logits) -> int | None:
        """The likeliest token after biases and penalties, if the mask forbids it."""
        if not isinstance(self.guide, Enforcer):
            return None
        favourite = self._score(own)[1]
        return None if self.guide.allows(favourite) else favourite

    def conflict(self, own: Logits, favourite: int) -> Conflict | None:
        assert isinstance(self.guide, Enforcer)
        if self.cursor.place.part not in ("frame", "reasoning") or self.turn.answer is None:
            return self.conflicts.find(self.guide, favourite)
        ahead = self.cursor.reader.copy()
        ahead.read(self.guide.likeliest(self._score(own)[0]))
        is_due = ahead.part == "answer" and ahead.content_size == len(ahead.last_bytes) > 0
        return self.conflicts.find(self.guide, favourite, self.cursor.place_of_answer()) if is_due else None

    def allowed_share(self, own: Logits) -> float:
        """The probability that the mask leaves."""
        if (mask := self.guide.allowed()) is None:
            return 1.0
        scores = self.runtime.arrays.log_softmax(own)
        return min(1.0, float(np.exp(scores[allowed_ids(mask, len(scores))]).sum()))

    def note_overruled(self, conflict: Conflict, allowed: float, wanted: str) -> None:
        """The first note of a value stays."""
        latest = next(reversed(self._overrulings.values()), None)
        if latest is None or latest.conflict.pointer != conflict.pointer:  # whitespace may have moved it
            note = _Overruling(replace(conflict, slot=None), wanted, allowed)
            self._overrulings.setdefault(conflict.start, note)

    def logprob(self, own: Logits, token: int) -> Logprob | None:
        if not self.notes_logprobs:
            return None
        top = max(self.options.logprobs or 0, TOP_FOR_CONFIDENCE if self.options.confidence else 0)
        return logprob_of(self.vocabulary, self.runtime.arrays.log_softmax(own), token, top)

    def enforce_answer(self, answer: CompiledGrammar) -> Enforcer:
        """From here on hold the text to the grammar of the answer alone, in place of that of the turn."""
        is_new_text = self._is_new_text and not self.tokens
        matcher = answer.text_matcher(self.vocabulary) if is_new_text else answer.continuation_matcher()
        self.guide = _enforcer(matcher, self.vocabulary, self.options, self.max_tokens - len(self.tokens))
        return self.guide

    def _confidence(self, sentence: str | None) -> dict[str, float]:
        fits = self.options.enforce or sentence is not None
        is_json = fits and self.turn.tools is None and isinstance(self.turn.answer, JsonSchema | JsonObject)
        return confidences(self._logprobs, self._pieces, sentence, is_json=is_json)

    @property
    def is_answer_in_view(self) -> bool:
        """Whether the next logits are for the next token of the answer."""
        return True

    def _advised(self, own: Logits) -> Logits:
        place = self.cursor.place
        if self.advice is None or not self.is_answer_in_view or (place.part != "answer" and self.tokens):
            return own
        if self.turn.tools is not None or place.part == "reasoning":
            return own
        bonuses = self.advice(bytes(self.cursor.text[place.start :]))
        return with_offsets(self.runtime.arrays, self.runtime.arrays.floats(own), bonuses)

    def _advance(self, own: Logits) -> None:
        """Go on from the model's own logits, those before biases and penalties."""
        self.write_choice(own)
        self._released = len(self.tokens)
        self._finish_if_over()

    def _score(self, own: Logits) -> tuple[Logits, int]:
        if self._scored is None or self._scored[0] is not own:
            logits = self.penalties.apply(own)
            self._scored = own, logits, int(logits.argmax()) if isinstance(self.guide, Enforcer) else -1
        return self._scored[1:]

    def _choose(self, logits: Logits, own: Logits) -> int:
        favourite, room = self._score(own)[1], self.max_tokens - len(self.tokens) - 1
        is_greedy = isinstance(self.guide, Enforcer) and not self.options.sampling_temperature
        if is_greedy and self.refused_favourite(own) is None and self.guide.follow([favourite], room):
            return favourite
        return self.guide.choose(logits, self.sample, room)

    def _repeat(self, other: Job, count: int, token: int, logprob: Logprob | None) -> bool:
        """Start with `count` tokens of another job, and then `token`. False if that cannot be taken."""
        if not self.guide.follow([*other.tokens[:count], token], self.max_tokens - count - 1):
            return False
        for at in range(count):
            self._write(other.tokens[at], logprob and other._logprobs[at])
        self._write(token, logprob)
        self._released = len(self.tokens)
        self._check_end()
        self._finish_if_over()
        return True

    def _write(self, token: int, logprob: Logprob | None, skip: int = 0) -> None:
        """The guide has taken the token. Its first `skip` bytes belong to the prompt."""
        self.history.append(token)
        self.tokens.append(token)
        self.penalties.note(token)
        self._scored = None
        data = self.cursor.read(token, skip)
        self.guide.read(data)
        if self.guide.budget:
            self.guide.budget.read(token, self.cursor.reader)
        if logprob:
            self._logprobs.append(logprob)
            self._pieces.append(spelled(self.vocabulary, data))

    def _check_end(self) -> None:
        has_ended = self.tokens[-1] in self.vocabulary.eos_token_ids
        if has_ended or self.guide.is_over or self.cursor.reader.stop_text:
            self.finish_reason = "stop"
        elif len(self.tokens) == self.max_tokens:
            self.finish_reason = "length"

    def _finish_if_over(self) -> None:
        if self.finish_reason:
            is_cut = self.finish_reason == "length" and not self.options.close_by_limit
            self._reader.close(cut=is_cut or bool(self._reader.stop_text))
            self._scored = None
            self.cancel()


def _make_guide(
    vocabulary: Vocabulary,
    options: Options,
    turn: Turn,
    compiled: CompiledGrammar | None,
    room: int,
    is_new_text: bool,
) -> Guide:
    if compiled is None or not options.enforce:
        if options.close_by_limit:
            raise RequestError("close_by_limit needs a constraint that is enforced", "close_by_limit")
        walker = compiled and compiled.continuation_matcher()
        return Follower(walker, vocabulary) if isinstance(walker, ByteMatcher) else Guide()
    if options.stop_texts and turn.answer is not None:
        raise RequestError(
            "stop would cut off a text that has to fit a constraint; give only one of them", "stop"
        )
    _, marker, budget = turn.output()
    whole = after_reasoning(compiled, vocabulary, marker, budget) if marker else compiled
    matcher = whole.text_matcher(vocabulary) if is_new_text else whole.continuation_matcher()
    if turn.begun and not accept_text(matcher, vocabulary, turn.begun.encode()):
        raise RequestError("the begun answer does not begin a text that fits the constraint", "messages")
    return _enforcer(matcher, vocabulary, options, room)


def _enforcer(matcher: Matcher, vocabulary: Vocabulary, options: Options, room: int) -> Enforcer:
    return Closer(matcher, vocabulary, room) if options.close_by_limit else Enforcer(matcher, vocabulary)
