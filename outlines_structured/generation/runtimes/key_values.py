"""The cache of a model that keeps a key and a value for each token, on either runtime.

Each layer has two buffers, `[rows, heads, columns, head_size]`, with room to spare. A pass writes the same
new columns of every row. `held` says which columns of a row hold its tokens, in order; the attention mask
hides the others. So dropping tokens copies nothing and leaves a gap, and a row that leaves costs the copy of
at most one other into its place.

Gaps are closed once they make the cache a quarter wider than its longest row, and before a pass that would
reach past `gap_limit` columns, for a model that tells the distance between tokens from their columns.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Arrays
from .base import Cache, Logits

States: TypeAlias = dict[int, Array]
"""Some tokens of one row: `[heads, tokens, head_size]` for each buffer."""

_SPARE_COLUMNS = 64


class KeyValueCache(Cache):
    def __init__(self, arrays: Arrays, rows: int, gap_limit: float) -> None:
        self.held: NDArray[np.bool_] = np.zeros((rows, 0), bool)
        self.buffers: dict[int, Array] = {}
        """Layer `i` has its keys under `2 * i`, and its values next."""
        self._arrays = arrays
        self._gap_limit = gap_limit

    @abstractmethod
    def _forward(self, rows: Sequence[Sequence[int]], wanted: int, held: NDArray[np.bool_]) -> Logits:
        """One pass, in which each layer calls `append`. `held` has the new columns already."""

    @abstractmethod
    def _writing(self) -> AbstractContextManager[object]:
        """Surrounds each change of the buffers outside a pass."""

    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        width, longest = self.held.shape[1], int(self.held.sum(1).max())
        if width > longest + max(_SPARE_COLUMNS, longest // 4):
            self._align(longest)
        elif width + len(rows[0]) > self._gap_limit:
            self._align(width)
        held = np.pad(self.held, ((0, 0), (0, len(rows[0]))), constant_values=True)
        logits = self._forward(rows, wanted, held)
        self.held = held
        return logits

    def append(self, slot: int, new: Array) -> Array:
        """Write a pass's keys or values, and return all that the buffer has."""
        rows, width = self.held.shape
        end = width + new.shape[2]
        buffer = self._reserve(slot, new, rows, end)
        buffer[:rows, :, width:end] = new
        return buffer[:rows, :, :end]

    def drop(self, counts: Sequence[int]) -> None:
        from_the_end = self.held[:, ::-1].cumsum(1)[:, ::-1]
        self._hold(self.held & (from_the_end > np.array(counts)[:, None]))

    def extend(self, other: Self) -> None:
        first = len(self.held)
        self.held = np.pad(self.held, ((0, len(other.held)), (0, 0)))
        self.restore({first + row: [other.read(row)] for row in range(len(other.held))})

    def keep(self, rows: Sequence[int]) -> None:
        moved = {row: [self.read(source)] for row, source in enumerate(rows) if row != source}
        self._hold(self.held[list(rows)])
        self.restore(moved)

    def read(self, row: int, start: int = 0, end: int | None = None) -> States:
        """A copy of a row's tokens from `start` to `end`."""
        columns = np.flatnonzero(self.held[row])[start:end]
        return {
            slot: self._arrays.take(buffer[row], self._arrays.from_numpy(columns, buffer), 1)
            for slot, buffer in self.buffers.items()
        }

    def export(self, row: int, start: int, end: int) -> States:
        """`read`, for states that outlive this cache."""
        return self.read(row, start, end)

    @property
    def token_bytes(self) -> int:
        return sum(it.shape[1] * it.shape[3] * it.itemsize for it in self.buffers.values())

    def restore(self, rows: dict[int, list[States]]) -> None:
        """Replace each of these rows by the tokens of its parts, so that it ends in the last column."""
        if not rows:
            return
        longest = max(sum(map(_length, parts)) for parts in rows.values())
        self.held = np.pad(self.held, ((0, 0), (0, max(0, longest - self.held.shape[1]))))
        with self._writing():
            for row, parts in rows.items():
                self._write(row, parts, self.held.shape[1])

    def _write(self, row: int, parts: list[States], end: int) -> None:
        self.held[row] = False
        for part in reversed(parts):
            start = end - _length(part)
            for slot, states in part.items():
                self._reserve(slot, states, *self.held.shape)[row, :, start:end] = states
            self.held[row, start:end] = True
            end = start
        if end:  # a mask does not hide a NaN that an earlier row left there
            for buffer in self.buffers.values():
                buffer[row, :, :end] = 0

    def _align(self, width: int) -> None:
        """Close the gaps, so that every row ends at `width`."""
        with self._writing():
            for row, length in enumerate(self.held.sum(1).tolist()):
                if not self.held[row, width - length : width].all():
                    self._write(row, [self.read(row)], width)
        self.held = self.held[:, :width]

    def _hold(self, held: NDArray[np.bool_]) -> None:
        used = np.flatnonzero(held.any(0))
        self.held = held[:, : used[-1] + 1 if len(used) else 0]

    def _reserve(self, slot: int, like: Array, rows: int, columns: int) -> Array:
        old = self.buffers.get(slot)
        if old is None or old.shape[0] < rows or old.shape[2] < columns:
            shape = (rows, like.shape[-3], columns + max(_SPARE_COLUMNS, columns // 8), like.shape[-1])
            self.buffers[slot] = self._arrays.zeros(shape, like)
            if old is not None:
                rows, columns = min(rows, old.shape[0]), min(columns, old.shape[2])
                self.buffers[slot][:rows, :, :columns] = old[:rows, :, :columns]
        return self.buffers[slot]


def _length(states: States) -> int:
    return int(next(iter(states.values())).shape[1])
