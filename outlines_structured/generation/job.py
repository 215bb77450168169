"""One prompt on its way through the decoding loop."""

from __future__ import annotations

from dataclasses import replace

from ..chat import Delta
from ..chat.reader import ReplyReader
from ..chat.turn import Turn
from ..constraints import JsonObject, JsonSchema
from ..errors import GenerationError, MatcherError
from ..interface import ByteMatcher, CompiledGrammar
from ..interface.start_after import after_reasoning
from ..interface.text import accept_text
from ..interface.values import has_parts
from ..vocabulary import Vocabulary
from ..vocabulary.decoding import spelled, text_of
from .closing import Closer, marker_tokens
from .guides import Enforcer, Follower, Guide
from .options import Options, RequestError
from .probabilities import RIVALS, confidences, logprob_of
from .result import FinishReason, Logprob, Result, Stats
from .row import Row, Search
from .runtimes.base import Logits, Runtime
from .sampling import Penalties

_LONGEST_DRAFT = 32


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
        super().__init__(runtime, prompt, options.max_tokens, search)
        if options.generation_config:
            options = options.with_settings(runtime.generation_settings())
        if max(options.biases, default=0) >= runtime.vocabulary.vocab_size:
            raise RequestError("logit_bias has a token id that the model does not know", "logit_bias")
        self._runtime = runtime
        self._options = options
        self._turn = turn = turn or Turn()
        self._max_tokens = min(options.max_tokens or self.context_room, self.context_room)
        is_new_text = turn.begun is None and (
            bool(runtime.decoder_start) or (options.chat and runtime.prompter.has_template)
        )
        self._guide = _make_guide(runtime.vocabulary, options, turn, compiled, self._max_tokens, is_new_text)
        self._guide.read((turn.begun or "").encode())
        self._reader = ReplyReader(
            runtime.vocabulary,
            turn,
            stops=options.stop_texts,
            is_new_text=is_new_text,
            enforced=isinstance(self._guide, Enforcer),
        )
        self._closing: list[int] = []  # what is left to write of the end of the reasoning
        self._sample = runtime.sampler(options)
        self._drafts = options.drafts and runtime.can_drop

        self._penalties = Penalties(runtime.arrays, options, self.history)

        self.tokens: list[int] = []
        self.finish_reason: FinishReason | None = None
        self._pieces: list[bytes] = []  # what each token adds to the answer
        self._logprobs: list[Logprob] = []

    @property
    def logprobs(self) -> list[Logprob]:
        """With the option of that name, one for each token so far."""
        top = self._options.logprobs
        if top is None or not self._options.confidence:
            return self._logprobs
        return [replace(token, top=token.top[:top]) for token in self._logprobs]

    def draft(self) -> list[int]:
        if not self._drafts or self._reader.part == "reasoning":
            return []
        try:
            draft = self._guide.draft(self.history)
        except MatcherError:  # looking ahead ran into a limit, which the text itself may never meet
            self._drafts = False
            return []
        return draft[: min(_LONGEST_DRAFT, self._max_tokens - len(self.tokens) - 1)]

    def prepare(self) -> None:
        try:
            self._guide.allowed()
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
                token = self._next_token(logits[equal])
                if equal == len(draft) or token != draft[equal]:
                    break
                equal += 1
        except Exception as error:
            self.fail(error)
        self.work.drafted += len(draft)
        self.work.accepted += equal
        return equal

    def take_text(self) -> str:
        """What the answer has gained since the last call."""
        return self._reader.take_text()

    def take_deltas(self) -> list[Delta]:
        """What the reply has gained since the last call."""
        return self._reader.take_deltas()

    @property
    def reasoning_tokens(self) -> int:
        return self._reader.reasoning_tokens

    def result(self) -> Result:
        if self.finish_reason is None:
            raise self.error or GenerationError("the generation was not run to its end")
        reader, turn = self._reader, self._turn
        data = (turn.begun or "").encode() + reader.data
        fitting = self._guide.sentence(data, cut_off=self.finish_reason == "length")
        sentence = None if fitting is None else text_of(self._runtime.vocabulary, fitting)
        is_reply = turn.tools is not None
        return Result(
            reader.text,
            "length" if self._guide.closed_early else self.finish_reason,
            Stats(len(self.prompt), len(self.tokens), **vars(self.work)),
            reader.reasoning,
            sentence,
            turn.answer,
            None if self._options.logprobs is None else self.logprobs,
            self._confidence(sentence) if self._options.confidence else None,
            fitting if has_parts(turn.answer) and not is_reply else None,
            (reader.reply,) if is_reply and fitting is not None else None,
            stop_text=reader.stop_text,
        )

    def _confidence(self, sentence: str | None) -> dict[str, float]:
        fits = self._options.enforce or sentence is not None
        is_json = fits and self._turn.tools is None and isinstance(self._turn.answer, JsonSchema | JsonObject)
        return confidences(self._logprobs, self._pieces, sentence, is_json=is_json)

    def _next_token(self, logits: Logits) -> int:
        own = logits[: self._runtime.vocabulary.vocab_size]
        token = self._choose(self._penalties.apply(own), own)
        self._write(token, self._logprob(own, token))
        self._check_end()
        return token

    def _choose(self, logits: Logits, own: Logits) -> int:
        """`own` are the model's logits, before biases and penalties."""
        budget = None if isinstance(self._guide, Enforcer) else self._turn.budget  # a mask keeps to it itself
        is_spent = budget is not None and len(self.tokens) >= budget
        if is_spent and self._reader.part == "reasoning" and not self._closing:
            self._closing = marker_tokens(self._turn.end_of_reasoning, self._runtime.vocabulary)
        if self._closing:
            return self._closing.pop(0)
        return self._guide.choose(logits, self._sample, self._max_tokens - len(self.tokens) - 1)

    def _logprob(self, own: Logits, token: int) -> Logprob | None:
        options = self._options
        if options.logprobs is None and not options.confidence:
            return None
        top = max(options.logprobs or 0, RIVALS if options.confidence else 0)
        return logprob_of(self._runtime.vocabulary, self._runtime.arrays.log_softmax(own), token, top)

    def _repeat(self, other: Job, count: int, token: int, logprob: Logprob | None) -> bool:
        """Start with `count` tokens of another job, and then `token`. False if that cannot be taken."""
        if not self._guide.follow([*other.tokens[:count], token], self._max_tokens - count - 1):
            return False
        for at in range(count):
            self._write(other.tokens[at], logprob and other._logprobs[at])
        self._write(token, logprob)
        self._check_end()
        return True

    def _write(self, token: int, logprob: Logprob | None) -> None:
        self.history.append(token)
        self.tokens.append(token)
        self._penalties.note(token)
        data = self._reader.read(token)
        self._guide.read(data)
        if logprob:
            self._logprobs.append(logprob)
            self._pieces.append(spelled(self._runtime.vocabulary, data))

    def _check_end(self) -> None:
        has_ended = self.tokens[-1] in self._runtime.vocabulary.eos_token_ids
        if has_ended or self._guide.is_over or self._reader.stop_text:
            self.finish_reason = "stop"
        elif len(self.tokens) == self._max_tokens:
            self.finish_reason = "length"
        if self.finish_reason:
            is_cut = self.finish_reason == "length" and not self._options.close_by_limit
            self._reader.close(cut=is_cut or bool(self._reader.stop_text))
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
    return Closer(matcher, vocabulary, room) if options.close_by_limit else Enforcer(matcher, vocabulary)
