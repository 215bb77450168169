"""What the decoding loop needs from any cache."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

from .arrays import Array

Logits: TypeAlias = Array


class Cache(ABC):
    """What a model remembers of one or more sequences, a row for each.

    A step pads short rows on the right, and the `drop` that follows takes that padding away together with
    the rejected drafts.
    """

    @property
    @abstractmethod
    def lengths(self) -> list[int]:
        """How many tokens each row has read."""

    @abstractmethod
    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        """One forward pass over rows of equal length. Returns `[rows, wanted, vocab_size]`, the last ones.

        With `wanted` at 0 it returns nothing of use. It does not wait for an asynchronous device.
        """

    def reach(self, row: int, length: int) -> int:
        """The greatest length, up to this one, to which a row can go back. At 0 it has to start again."""
        return length if length == self.lengths[row] else 0

    def drop(self, counts: Sequence[int]) -> None:
        """Forget the last tokens of each row, back to a length that it can `reach`."""
        raise NotImplementedError

    def settle(self, lengths: Sequence[int]) -> None:  # noqa: B027
        """The rows are unlikely to go back before these lengths, so what only that would need can go."""
