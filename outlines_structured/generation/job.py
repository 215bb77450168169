"""One prompt on its way through the decoding loop."""

from __future__ import annotations

from functools import lru_cache

from ..backend.base import CompiledGrammar
from ..backend.start_after import StartAfter
from ..constraints import Constraint
from ..errors import GenerationError, MatcherError
from ..vocabulary import Vocabulary
from .closing import Closer
from .drafts import ByteMatcher
from .guides import Enforcer, Follower, Guide
from .options import Options, RequestError
from .result import FinishReason, Result, Stats
from .runtimes.base import Logits, Runtime
from .transcript import Transcript

_LONGEST_DRAFT = 32
_ASSUMED_CONTEXT = 1 << 15  # for a model that names none, such as a recurrent one

_start_after = lru_cache(maxsize=4)(StartAfter)  # making one reads the whole vocabulary


class Job:
    """An error in one of its steps ends the job, and comes out of `result`; the loop never sees it."""

    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        constraint: Constraint | None = None,
        compiled: CompiledGrammar | None = None,
    ) -> None:
        self.prompt = prompt
        self._runtime = runtime
        self._constraint = constraint
        self._history = list(runtime.decoder_start or prompt)
        self.unread = list(self._history)
        """The tokens that the cache does not hold yet."""

        wanted = options.max_tokens or _ASSUMED_CONTEXT
        self._context_length = runtime.context_length or len(self._history) + wanted
        self._max_tokens = min(options.max_tokens or self.context_room, self.context_room)
        is_new_text = bool(runtime.decoder_start) or (options.chat and runtime.has_chat_template)
        self._guide = _make_guide(runtime.vocabulary, options, compiled, self._max_tokens, is_new_text)
        self._sample = runtime.sampler(options)
        self._transcript = Transcript(runtime.vocabulary, options, is_new_text=is_new_text)
        self._drafts = options.drafts and runtime.can_drop

        self._tokens = self._forward_passes = self._drafted = self._accepted = 0
        self._outcome: FinishReason | Exception | None = None
        self._cancelled = False

    @property
    def is_done(self) -> bool:
        return self._outcome is not None or self._cancelled

    @property
    def context_room(self) -> int:
        return self._context_length - len(self._history)

    def cancel(self) -> None:
        self._cancelled = True

    def fail(self, error: Exception) -> None:
        self._outcome = self._outcome or error

    def forget_cache(self) -> None:
        self.unread = list(self._history)

    def read_ahead(self, count: int) -> list[int]:
        """The next part of a long prompt, for a forward pass whose logits are of no use."""
        self._forward_passes += 1
        part, self.unread = self.unread[:count], self.unread[count:]
        return part

    def draft(self) -> list[int]:
        if not self._drafts or not self._transcript.in_answer:
            return []
        try:
            draft = self._guide.draft(self._history)
        except MatcherError:  # looking ahead ran into a limit, which the text itself may never meet
            self._drafts = False
            return []
        return draft[: min(_LONGEST_DRAFT, self._max_tokens - self._tokens - 1)]

    def verify(self, draft: list[int], logits: Logits) -> int:
        """Choose tokens for as long as they equal the draft, and one more. Returns how many were equal.

        `logits[i]` follows the first `i` tokens of the draft. Every token is drawn just as it would be
        without a draft, so drafts change neither the distribution nor what a seed gives.
        """
        self._forward_passes += 1
        self._drafted += len(draft)
        equal = 0
        try:
            while True:
                token = self._next_token(logits[equal])
                if equal == len(draft) or token != draft[equal]:
                    break
                equal += 1
                if self.is_done:
                    break
            self.unread = [token]
        except Exception as error:
            self.fail(error)
        self._accepted += equal
        return equal

    def take_text(self) -> str:
        """What the answer has gained since the last call."""
        return self._transcript.take(final=self.is_done)

    def result(self) -> Result:
        if isinstance(self._outcome, Exception):
            raise self._outcome
        if self._outcome is None:
            raise GenerationError("the generation was not run to its end")
        text = self._transcript.text
        return Result(
            text,
            "length" if self._guide.closed_early else self._outcome,
            Stats(len(self.prompt), self._tokens, self._forward_passes, self._drafted, self._accepted),
            self._transcript.reasoning,
            self._guide.sentence(text, cut_off=self._outcome == "length"),
            self._constraint,
        )

    def _next_token(self, logits: Logits) -> int:
        vocabulary = self._runtime.vocabulary
        self._tokens += 1
        token = self._guide.choose(
            logits[: vocabulary.vocab_size], self._sample, self._max_tokens - self._tokens
        )
        self._history.append(token)
        if token in vocabulary.eos_token_ids:
            self._outcome = "stop"
            return token
        data = self._transcript.answer_bytes(token)
        self._transcript.write(data)
        self._guide.read(data)
        if self._guide.is_over or self._transcript.hit_stop:
            self._outcome = "stop"
        elif self._tokens == self._max_tokens:
            self._outcome = "length"
        return token


def _make_guide(
    vocabulary: Vocabulary, options: Options, compiled: CompiledGrammar | None, room: int, is_new_text: bool
) -> Guide:
    if compiled is None or not options.enforce:
        if options.close_by_limit:
            raise RequestError("close_by_limit needs a constraint that is enforced", "close_by_limit")
        walker = compiled and compiled._literal_matcher()
        return Follower(walker, vocabulary) if isinstance(walker, ByteMatcher) else Guide()
    if options.stop_texts:
        raise RequestError(
            "stop would cut off a text that has to fit a constraint; give only one of them", "stop"
        )
    marker = options.start_after or ""
    whole = _start_after(compiled, vocabulary, marker) if marker else compiled
    matcher = whole._text_matcher(vocabulary) if is_new_text else whole._literal_matcher()
    if not options.close_by_limit:
        return Enforcer(matcher, vocabulary)
    start = compiled._literal_matcher()
    if not isinstance(start, ByteMatcher):
        raise RequestError("close_by_limit needs the native backend", "close_by_limit")
    return Closer(matcher, start, vocabulary, marker, room)
