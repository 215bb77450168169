"""The checks on arguments and the rules for ending, on which the engines differ from us and each other."""

from __future__ import annotations

import operator
from abc import abstractmethod
from copy import copy
from typing import Self

import numpy as np

from outlines_structured.errors import MatcherError
from outlines_structured.interface.matcher import Bitmask, Matcher, as_bitmask
from outlines_structured.vocabulary import Vocabulary


class WrapperMatcher(Matcher):
    """The engine is shown ordinary tokens alone."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._history: list[int] = []
        self._ends = 0
        """How many end-of-sequence tokens follow `_history`."""

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        size = self._vocabulary.vocab_size
        bitmask = as_bitmask(bitmask)
        if bitmask.shape[1] != (size + 31) // 32 or not bitmask.flags.c_contiguous:
            raise ValueError(f"the bitmask must be contiguous, and of shape [rows, {(size + 31) // 32}]")
        if not 0 <= operator.index(row) < len(bitmask):
            raise IndexError(f"row {row} is outside a bitmask of {len(bitmask)} rows")
        words = bitmask[row].view(np.uint32)
        if self._ends:
            words[:] = 0
        else:
            self._fill(bitmask, row)
            words[-1] &= 0xFFFF_FFFF >> (-size % 32)
        if self.is_complete:
            for token_id in self._vocabulary.eos_token_ids:
                words[token_id >> 5] |= 1 << (token_id & 31)
        elif not words.any():
            raise MatcherError("no token of the vocabulary can continue the text")

    def accept_token(self, token_id: int) -> bool:
        token_id = operator.index(token_id)
        if not 0 <= token_id < self._vocabulary.vocab_size:
            raise IndexError(f"token id {token_id} is outside a vocabulary of {self._vocabulary.vocab_size}")
        if token_id in self._vocabulary.eos_token_ids and self.is_complete:
            self._ends += 1
        elif not self._ends and self._vocabulary.tokens[token_id] and self._advance(token_id):
            self._history.append(token_id)
        else:
            return False
        return True

    def rollback(self, count: int) -> None:
        accepted = len(self._history) + self._ends
        if not 0 <= operator.index(count) <= accepted:
            raise ValueError(f"cannot roll back {count} tokens; {accepted} were accepted")
        if count > self._ends:
            self._retreat(count - self._ends)
            del self._history[self._ends - count :]
        self._ends = max(self._ends - count, 0)

    def fork(self) -> Self:
        twin = copy(self)
        twin.unshare()
        return twin

    def unshare(self) -> None:
        """Gives a shallow copy its own state."""
        self._history = self._history.copy()

    def reset(self) -> None:
        self.rollback(len(self._history) + self._ends)

    @property
    def is_terminated(self) -> bool:
        return self._ends > 0

    @abstractmethod
    def _fill(self, bitmask: Bitmask, row: int) -> None:
        """Overwrite a row with the ordinary tokens that may come next."""

    @abstractmethod
    def _advance(self, token_id: int) -> bool: ...

    @abstractmethod
    def _retreat(self, count: int) -> None: ...
