"""The first token of a text, for the tokenizers whose decoder drops the space before the first word.

There `▁no` reads `no` at the start of a text and ` no` anywhere else, so a text that does begin with a space
takes two. Grammars and engines know nothing of this: a *literal* matcher reads every token as it stands in
`Vocabulary.tokens`. `FirstTokenMatcher` gives one the first token as the decoder reads it, and then only
passes calls on. So one compiled grammar serves both a new text and a continuation, where the space is real.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import MatcherError
from ..vocabulary import Vocabulary
from .base import Bitmask, CompiledGrammar, Matcher


class FirstTokenMatcher(Matcher):
    def __init__(self, grammar: CompiledGrammar, vocabulary: Vocabulary) -> None:
        self.inner = grammar._literal_matcher()
        self._grammar = grammar
        self._vocabulary = vocabulary
        self._tokens = 0

    @property
    def has_started(self) -> bool:
        return self._tokens > 0

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        if self._tokens:
            return self.inner.fill_bitmask(bitmask, row)
        with suppress(MatcherError):  # all that fits may be tokens with a space
            self.inner.fill_bitmask(bitmask, row)  # for its checks of the arguments
        known = vars(self._grammar)
        if "_first_mask" not in known:
            known["_first_mask"] = self._work_out_mask()
        np.asarray(bitmask)[row, : len(known["_first_mask"])] = known["_first_mask"]

    def accept_token(self, token_id: int) -> bool:
        text = None if self._tokens else self._vocabulary._first_texts.get(operator.index(token_id))
        accepted = self.inner.accept_token(token_id) if text is None else self._read(text)
        self._tokens += accepted
        return accepted

    def rollback(self, count: int) -> None:
        count = operator.index(count)
        if not 0 <= count <= self._tokens:
            raise ValueError(f"cannot roll back {count} tokens; {self._tokens} were accepted")
        if count == self._tokens:  # the first token may have been any number of steps
            self.inner.reset()
        else:
            self.inner.rollback(count)
        self._tokens -= count

    def fork(self) -> FirstTokenMatcher:
        fork = copy.copy(self)
        fork.inner = self.inner.fork()
        return fork

    def reset(self) -> None:
        self.rollback(self._tokens)

    @property
    def is_complete(self) -> bool:
        return self.inner.is_complete

    @property
    def is_terminated(self) -> bool:
        return self.inner.is_terminated

    def forced_tokens(self) -> list[int]:
        forced = self.inner.forced_tokens()
        if self._tokens or not forced:
            return forced
        vocabulary = self._vocabulary
        text = b"".join(vocabulary.tokens[id_] for id_ in forced)
        forced = vocabulary._forced_tokens((), b" " + text, lambda data: self._fits(data[1:]))
        # Some decoders take more than the one space out of the first token, or leave a byte token's in.
        is_as_meant = forced and vocabulary._first_texts.get(forced[0]) == vocabulary.tokens[forced[0]][1:]
        return forced if is_as_meant else []

    @staticmethod
    def _step_batch(
        matchers: Sequence[Any], token_ids: Sequence[int], bitmask: Bitmask, rows: Sequence[int]
    ) -> list[bool]:
        inners = [matcher.inner for matcher in matchers if matcher._tokens]
        if len(inners) < len(matchers) or len(set(map(type, inners))) != 1:
            return Matcher._step_batch(matchers, token_ids, bitmask, rows)
        accepted: list[bool] = inners[0]._step_batch(inners, token_ids, bitmask, rows)
        for matcher, token_id, moved in zip(matchers, token_ids, accepted, strict=True):
            matcher._tokens += moved and token_id >= 0
        return accepted

    def _read(self, text: bytes) -> bool:
        """From the empty text, which the matcher stays at if `text` does not fit."""
        if accept_bytes := getattr(self.inner, "_accept_bytes", None):
            return bool(accept_bytes(text) == len(text))
        ids = self._vocabulary._text_encoder.longest_matches(text)
        is_whole = sum(len(self._vocabulary.tokens[id_]) for id_ in ids) == len(text)
        if is_whole and all(map(self.inner.accept_token, ids)):
            return True
        self.inner.reset()
        return False

    def _fits(self, text: bytes) -> bool:
        fits = self._read(text)
        if fits:
            self.inner.reset()
        return fits

    def _work_out_mask(self) -> Bitmask:
        """The literal mask settles most tokens: it says whether the head of their text fits."""
        literal = np.zeros((1, (self._vocabulary.vocab_size + 31) // 32), np.int32)
        with suppress(MatcherError):
            self.inner.fill_bitmask(literal, 0)
        allowed = np.unpackbits(literal.view(np.uint8), bitorder="little").view(bool)
        ids, heads, is_whole = _heads(self._vocabulary)
        allowed[ids] = (heads < 0) | allowed[heads]
        for id_ in ids[allowed[ids] & ~is_whole].tolist():
            allowed[id_] = self._fits(self._vocabulary._first_texts[id_])
        if not allowed.any():
            raise MatcherError("no token of the vocabulary can begin the text")
        return np.packbits(allowed, bitorder="little").view(np.int32)


@lru_cache(maxsize=4)
def _heads(vocabulary: Vocabulary) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The tokens that read otherwise as the first. For each, the longest token that begins that text (-1
    for none), and whether it is the whole text."""
    texts, splitter = vocabulary._first_texts, vocabulary._text_encoder
    heads = [splitter.longest_match(text) for text in texts.values()]
    is_whole = [
        head >= 0 and vocabulary.tokens[head] == text
        for head, text in zip(heads, texts.values(), strict=True)
    ]
    return np.array(list(texts)), np.array(heads), np.array(is_whole)
