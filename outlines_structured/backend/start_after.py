"""A grammar that leaves the text free up to a marker, such as `</think>`, and constrains the rest.

Before the marker the state is the *overlap*: the longest end of the text that begins the marker. A special
token counts as its name there, so the marker may be a special token, ordinary text, or a mix. A token may
run past the end of the marker if the grammar takes the rest of it. The sequence cannot end before the marker.
"""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import ConstraintError, MatcherError
from ..vocabulary import Vocabulary
from .base import Bitmask, CompiledGrammar, Matcher


class StartAfter(CompiledGrammar):
    def __init__(self, grammar: CompiledGrammar, vocabulary: Vocabulary, marker: str) -> None:
        if not isinstance(marker, str) or not marker:
            raise ConstraintError(f"start_after must be a non-empty string, not {marker!r}")
        self.notes = grammar.notes
        self._grammar = grammar
        self._vocabulary = vocabulary
        self._marker = marker.encode(errors="surrogatepass")
        self._spellings = list(vocabulary.tokens)
        for name, id_ in vocabulary._special_ids.items():
            if id_ < vocabulary.vocab_size and id_ not in vocabulary.eos_token_ids:
                self._spellings[id_] = name.encode()
        for byte in set(self._marker):
            if not any(byte in spelling for spelling in self._spellings):
                raise ConstraintError(f"no token has the byte {bytes([byte])!r} of start_after={marker!r}")
        self._may_finish = [id_ for id_, text in enumerate(self._spellings) if self._marker[-1] in text]
        self._free = np.zeros((vocabulary.vocab_size + 31) // 32 * 32, bool)
        self._free[: vocabulary.vocab_size] = list(map(bool, self._spellings))
        self._masks: dict[bytes, NDArray[np.int32]] = {}

    def matcher(self) -> StartAfterMatcher:
        return StartAfterMatcher(self)

    def _text_matcher(self, vocabulary: Vocabulary) -> Matcher:
        return self.matcher()  # the first token is free

    def _mask(self, overlap: bytes) -> NDArray[np.int32]:
        if overlap not in self._masks:
            allowed = self._free.copy()
            for id_ in self._may_finish:
                rest = (overlap + self._spellings[id_]).partition(self._marker)[2]
                allowed[id_] = not rest or self._enter(rest) is not None
            self._masks[overlap] = np.packbits(allowed, bitorder="little").view(np.int32)
        return self._masks[overlap]

    def _enter(self, text: bytes) -> Matcher | None:
        """A matcher of the grammar that has read `text`, if it can."""
        matcher = self._grammar._literal_matcher()
        ids = self._vocabulary._encode(text) if text else []
        whole = sum(len(self._vocabulary.tokens[id_]) for id_ in ids) == len(text)
        return matcher if whole and all(map(matcher.accept_token, ids)) else None

    def _overlap(self, text: bytes) -> bytes:
        text = text[-len(self._marker) :]
        while not self._marker.startswith(text):
            text = text[1:]
        return text


class _Place(NamedTuple):
    """A place before the marker. Forks share the chain."""

    overlap: bytes = b""
    tokens: int = 0
    previous: _Place | None = None


class StartAfterMatcher(Matcher):
    inner: Matcher | None
    """The matcher of the grammar itself, once the marker has been passed."""

    def __init__(self, grammar: StartAfter) -> None:
        self._grammar = grammar
        self.reset()

    @property
    def has_started(self) -> bool:
        return self.inner is not None

    def reset(self) -> None:
        self.inner = None
        self._place = _Place()
        self._tokens = 0

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        if self.inner is None:
            bitmask[row] = self._grammar._mask(self._place.overlap)
        else:
            self.inner.fill_bitmask(bitmask, row)

    def accept_token(self, token_id: int) -> bool:
        accepted = self._accept_free(token_id) if self.inner is None else self.inner.accept_token(token_id)
        self._tokens += accepted
        return accepted

    def _accept_free(self, token_id: int) -> bool:
        spellings = self._grammar._spellings
        if not 0 <= token_id < len(spellings) or not spellings[token_id]:
            return False
        text = self._place.overlap + spellings[token_id]
        _, marker, rest = text.partition(self._grammar._marker)
        if marker:
            self.inner = self._grammar._enter(rest)
            return self.has_started
        self._place = _Place(self._grammar._overlap(text), self._place.tokens + 1, self._place)
        return True

    def rollback(self, count: int) -> None:
        if not 0 <= count <= self._tokens:
            raise MatcherError(f"cannot roll back {count} tokens; {self._tokens} were accepted")
        self._tokens -= count
        if self.inner is not None and self._tokens > self._place.tokens:
            self.inner.rollback(count)
            return
        self.inner = None
        while self._place.previous is not None and self._place.tokens > self._tokens:
            self._place = self._place.previous

    def fork(self) -> StartAfterMatcher:
        fork = copy.copy(self)
        fork.inner = None if self.inner is None else self.inner.fork()
        return fork

    @property
    def is_complete(self) -> bool:
        return self.inner is not None and self.inner.is_complete

    @property
    def is_terminated(self) -> bool:
        return self.inner is not None and self.inner.is_terminated

    def forced_tokens(self) -> list[int]:
        return [] if self.inner is None else self.inner.forced_tokens()
