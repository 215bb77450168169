"""What a grammar does for one generation: nothing, enforce itself, or only offer drafts."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from ..chat.reader import ReplyReader
from ..errors import GenerationError, MatcherError
from ..interface import Bitmask, ByteMatcher, Matcher
from ..interface.first_token import FirstTokenMatcher
from ..interface.lead_in import LeadInMatcher
from ..interface.marker import Marker, Progress
from ..interface.matcher import allow_only
from ..interface.start_after import StartAfterMatcher
from ..interface.text import can_continue
from ..json_scanner import BLANKS
from ..tensors import adapter_for
from ..vocabulary import Vocabulary
from ..vocabulary.encoding import REFERENCE_START
from .drafts import Style, accept, guess
from .runtimes.base import Logits
from .sampling import Sampler

_FENCED = re.compile(rb"```[^`\n]*\n(.*?)```", re.DOTALL)


class Budget:
    """Holds reasoning that no grammar bounds to the rule of its marker."""

    def __init__(self, marker: Marker, max_tokens: int, reader: ReplyReader) -> None:
        self._marker, self._max_tokens = marker, max_tokens
        self._progress: Progress | bytes | None = Progress(max_tokens) if reader.part == "reasoning" else None

    def read(self, token: int, reader: ReplyReader) -> None:
        """`reader` has read the token."""
        if reader.part != "reasoning":
            self._progress = None
        elif self._progress is None:  # it may have taken a first word to tell that reasoning has begun
            self._progress = Progress(self._max_tokens - bool(reader.reasoning))
        elif isinstance(self._progress, Progress):
            self._progress = self._marker.after(self._progress, token)

    def allowed(self) -> Bitmask | None:
        if not isinstance(self._progress, Progress) or self._progress.tokens_left > 0:
            return None
        mask = np.empty((1, (self._marker.vocabulary.vocab_size + 31) // 32), np.int32)
        allow_only(mask[0], self._marker.closing_tokens(self._progress)[:1])
        return mask


class Guide:
    """Leaves the model free. For each token `choose` is called, and then `read`."""

    is_over = False
    """Only the end of the sequence can come next, so the model need not be asked."""
    closed_early = False
    budget: Budget | None = None

    def choose(self, logits: Logits, sample: Sampler, room: int) -> int:
        """The next token. After it, there is room for `room` more."""
        return sample(self._masked(logits))

    def follow(self, tokens: list[int], room: int) -> bool:
        """In place of `choose`, take these tokens. False, and nothing changes, if they cannot be taken."""
        return True

    def takes(self, data: bytes) -> bool:
        """Whether the text can go on with these bytes."""
        return True

    def allowed(self) -> Bitmask | None:
        """The tokens that may come next; None if all may."""
        return self.budget.allowed() if self.budget else None

    def read(self, data: bytes) -> None:
        """Take note of the bytes that the chosen token adds to the answer."""

    def draft(self, history: list[int]) -> list[int]:
        return []

    def sentence(self, text: bytes, *, cut_off: bool) -> bytes | None:
        """What of the finished text is known to fit the constraint."""
        return None

    def _masked(self, logits: Logits) -> Logits:
        mask = self.allowed()
        return logits if mask is None else adapter_for(logits).apply_bitmask(logits[None], mask)[0]


class Enforcer(Guide):
    def __init__(self, matcher: Matcher, vocabulary: Vocabulary) -> None:
        self._matcher = matcher
        self._vocabulary = vocabulary
        self._style = Style()
        self._mask: Bitmask | None = None  # of the matcher's present place, once it is needed
        self._taken = 0

    def choose(self, logits: Logits, sample: Sampler, room: int) -> int:
        token = self._pick(logits, sample, room)
        if not self._matcher.accept_token(token):
            raise GenerationError(f"token {token} does not fit the grammar; are the model's logits NaN?")
        self._note_move(1)
        return token

    def follow(self, tokens: list[int], room: int) -> bool:
        for count, token in enumerate(tokens):
            if not self._matcher.accept_token(token):
                self._matcher.rollback(count)
                return False
        self._note_move(len(tokens))
        return True

    def could_follow(self, back: int, tokens: list[int], room: int) -> bool:
        """Whether `follow` would take the tokens, after going `back` by so many."""
        matcher = self._fork_before(back) if back else self._matcher
        return matcher is not None and matcher.validate_tokens(tokens) == len(tokens)

    def go_back(self, count: int, text: bytes) -> None:
        """Undo the last tokens. `text` is the answer that stays."""
        self._matcher.rollback(count)
        self._style = Style()
        self._style.read(text)
        self._note_move(-count)

    def matcher_before(self, back: int) -> Matcher | None:
        """A matcher of the constraint itself, as it stood so many tokens ago. None if it had not begun."""
        matcher = self._fork_before(back)
        return matcher and grammar_matcher(matcher)

    def takes(self, data: bytes) -> bool:
        matcher = grammar_matcher(self._matcher)
        try:
            return matcher is None or can_continue(matcher, self._vocabulary, data)
        except MatcherError:  # a limit, which the text itself may never meet
            return False

    def allows(self, token: int) -> bool:
        return bool(int(self.allowed()[0, token >> 5]) >> (token & 31) & 1)

    def avoid(self, *tokens: int) -> None:
        """Forbid tokens for the next choice, unless there are no others."""
        others = self.allowed().copy()
        forbid(others, *tokens)
        self._mask = others if others.any() else self._mask

    def prefer(self, *tokens: int) -> None:
        """Forbid all other tokens for the next choice, unless none of these is allowed."""
        others = self.allowed().copy()
        forbid(others, *tokens)
        preferred = self.allowed() & ~others
        self._mask = preferred if preferred.any() else self._mask

    def likeliest(self, logits: Logits) -> int:
        return int(self._masked(logits).argmax())

    @property
    def is_dictated(self) -> bool:
        """Whether the grammar leaves no choice of the next byte."""
        matcher = grammar_matcher(self._matcher)
        return isinstance(matcher, ByteMatcher) and bool(matcher.forced_bytes())

    def _fork_before(self, back: int) -> Matcher | None:
        if back > self._taken:
            return None
        matcher = self._matcher.fork()
        matcher.rollback(back)
        return matcher

    def _note_move(self, count: int) -> None:
        self._mask, self.is_over = None, False
        self._taken += count
        if self._matcher.is_complete:
            others = self.allowed().copy()
            forbid(others, *self._vocabulary.eos_token_ids)
            self.is_over = not others.any()

    def read(self, data: bytes) -> None:
        self._style.read(data)

    def draft(self, history: list[int]) -> list[int]:
        matcher = grammar_matcher(self._matcher)
        if not isinstance(matcher, ByteMatcher):
            return self._matcher.forced_tokens()
        text = guess(matcher, self._vocabulary, self._style)
        if text and drops_next_space(self._matcher):
            text = b" " + text
        return self._vocabulary.encode(text, history)

    def sentence(self, text: bytes, *, cut_off: bool) -> bytes | None:
        return None if cut_off else text

    def _pick(self, logits: Logits, sample: Sampler, room: int) -> int:
        return sample(self._masked(logits))

    def allowed(self) -> Bitmask:
        if self._mask is None:
            self._mask = np.zeros((1, (self._vocabulary.vocab_size + 31) // 32), np.int32)
            self._matcher.fill_bitmask(self._mask)
        return self._mask


class Follower(Guide):
    """Walks the grammar along a free text for its drafts, and starts anew wherever the text strays."""

    def __init__(self, matcher: ByteMatcher, vocabulary: Vocabulary) -> None:
        self._start = matcher
        self._vocabulary = vocabulary
        self._matcher: ByteMatcher | None = matcher.fork()  # None after it ran into a limit
        self._style = Style()
        self._in_prose = False

    def read(self, data: bytes) -> None:
        """A token is one step where it can be: each step earns the matcher `mean_step_work`."""
        try:
            if self._step(data):
                return
            for piece in [data] if data.startswith(REFERENCE_START) else [bytes([it]) for it in data]:
                if not self._step(piece) and self._matcher:
                    self._matcher, self._style, self._in_prose = self._start.fork(), Style(), True
                    self._step(piece)
        except MatcherError:
            self._matcher = None

    def _step(self, data: bytes) -> bool:
        if self._matcher is None or not accept(self._matcher, self._vocabulary, data):
            return False
        self._style.read(data)
        self._in_prose = self._in_prose and not data.strip(BLANKS)
        return True

    def draft(self, history: list[int]) -> list[int]:
        if self._matcher is None or self._in_prose:
            return []
        return self._vocabulary.encode(guess(self._matcher, self._vocabulary, self._style), history)

    def sentence(self, text: bytes, *, cut_off: bool) -> bytes | None:
        """The whole text, or else a block of code in it, if that is a sentence."""
        if self._matcher is None:
            return None
        candidates = [] if cut_off else [text, text.strip()]
        candidates += [part for block in _FENCED.findall(text) for part in (block, block.strip())]
        return next((it for it in candidates if self._is_sentence(it)), None)

    def _is_sentence(self, text: bytes) -> bool:
        matcher, ends = self._start.fork(), self._vocabulary.eos_token_ids
        try:
            is_taken = accept(matcher, self._vocabulary, text)
            return is_taken and (matcher.is_complete or any(map(matcher.accept_token, ends)))
        except MatcherError:
            return False


def grammar_matcher(matcher: Matcher) -> Matcher | None:
    """The matcher of the constraint itself; None while the model is still reasoning."""
    if isinstance(matcher, StartAfterMatcher) and not matcher.lead_in:
        return None
    return matcher.inner if isinstance(matcher, LeadInMatcher) else matcher


def drops_next_space(matcher: Matcher) -> bool:
    return isinstance(matcher, FirstTokenMatcher) and not matcher.lead_in


def allowed_ids(mask: Bitmask, vocab_size: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), count=vocab_size, bitorder="little"))


def forbid(mask: Bitmask, *tokens: int) -> None:
    ids = np.array(tokens, np.uint32)
    np.bitwise_and.at(mask.view(np.uint32)[0], ids >> 5, ~(np.uint32(1) << (ids & 31)))
