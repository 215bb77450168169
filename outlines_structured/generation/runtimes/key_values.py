"""The keys and values of the attention layers that have one window size, for several rows.

Each layer has two buffers, `[rows, heads, columns, head_size]`, with room to spare. A pass writes the same
new columns of every row. `held` says which columns of a row hold its tokens, in order; the attention mask
hides the others. So dropping tokens copies nothing and leaves a gap, and a row that leaves costs the copy of
at most one other into its place. `compact` closes the gaps, and gives back what is no longer used.

Invariant: a hidden column holds finite numbers, since a mask does not hide a NaN that another row left.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .arrays import Array, Arrays, States

_FEWEST_SPARE = 16
_MOST_SPARE = 256


class KeyValues:
    def __init__(self, arrays: Arrays, expected: int) -> None:
        """The first buffers get room for `expected` columns."""
        self.held: NDArray[np.bool_] = np.zeros((0, 0), bool)
        self.buffers: States = {}
        self._arrays = arrays
        self._expected = expected

    @property
    def width(self) -> int:
        return int(self.held.shape[1])

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.asarray(np.count_nonzero(self.held, axis=1))

    @property
    def token_bytes(self) -> int:
        return sum(it.shape[1] * it.shape[3] * it.itemsize for it in self.buffers.values())

    def append(self, slot: int, new: Array, first: int = 0) -> Array:
        """Write a pass's keys or values, and return the buffer's columns from `first` on."""
        rows, width = self.held.shape
        end = width + new.shape[2]
        buffer = self._reserve(slot, new, rows, end)
        buffer[:rows, :, width:end] = new
        return buffer[:rows, :, first:end]

    def with_columns(self, count: int) -> NDArray[np.bool_]:
        """`held`, as it will be after a pass."""
        return np.concatenate([self.held, np.ones((len(self.held), count), bool)], axis=1)

    def drop(self, counts: Sequence[int]) -> None:
        from_the_end = self.held[:, ::-1].cumsum(1)[:, ::-1]
        self._hold(self.held & (from_the_end > np.array(counts)[:, None]))

    def keep(self, rows: Sequence[int]) -> None:
        moves = np.array([(row, source) for row, source in enumerate(rows) if row != source])
        for slot, old in self.buffers.items() if len(moves) else ():
            targets, sources = (self._arrays.from_numpy(it.copy(), old) for it in moves.T)
            moved = self._arrays.take(old, sources, 0)
            self._reserve(slot, old, len(rows), self.width)[targets, :, : self.width] = moved[
                :, :, : self.width
            ]
        self._hold(self.held[list(rows)])

    def read(self, row: int, start: int, end: int) -> States:
        """A copy of a row's tokens from `start` to `end`: `[heads, tokens, head_size]` for each buffer."""
        columns = np.flatnonzero(self.held[row])[start:end]
        arrays = self._arrays
        return {  # on MLX, `buffer[row]` would copy the whole row
            slot: arrays.take(buffer[row : row + 1], arrays.from_numpy(columns, buffer), 2).squeeze(0)
            for slot, buffer in self.buffers.items()
        }

    def add(self, rows: Sequence[tuple[int, Sequence[States]]]) -> None:
        """Add rows that end in the last column. Each takes the given count of last tokens from its parts."""
        first, width = len(self.held), max(self.width, *(count for count, _ in rows))
        if width > self.width:
            shift = ((0, 0), (width - self.width, 0))
            self._gather(np.pad(np.indices(self.held.shape)[1], shift), np.pad(self.held, shift), len(rows))
        self.held = np.pad(self.held, ((0, len(rows)), (0, 0)))
        for row, (count, parts) in enumerate(rows, first):
            self.held[row, width - count :] = True
            end = width
            for part in filter(None, reversed(parts)):
                start = max(width - count, end - token_count(part))
                for slot, states in part.items() if start < end else ():
                    self._reserve(slot, states, *self.held.shape)[row, :, start:end] = states[
                        :, start - end :
                    ]
                end = start
        for slot, old in self.buffers.items():
            buffer = self._reserve(slot, old, *self.held.shape)
            for row, (count, _) in enumerate(rows, first):
                if count < width:
                    buffer[row, :, : width - count] = 0

    def is_wasteful(self, most: int | None) -> bool:
        """Whether it is time to `compact`, given that no row needs more than its last `most` tokens."""
        needed = min(int(self.lengths.max()), most or self.width)
        rows = next((len(buffer) for buffer in self.buffers.values()), 0)
        return self.width > needed + _spare(needed) or rows >= 2 * len(self.held)

    def compact(self, most: int | None = None) -> None:
        """Let every row end in the last column, with no gaps and with its last `most` tokens at most."""
        lengths = np.minimum(self.lengths, most or self.width)
        width = int(lengths.max())
        held = np.arange(width) >= width - lengths[:, None]
        if self.is_wasteful(most) or not np.array_equal(held, self.held):
            columns = np.argsort(self.held, axis=1, kind="stable")[:, self.width - width :]
            self._gather(columns, held, 0)

    def _gather(self, columns: NDArray[np.int64], held: NDArray[np.bool_], more_rows: int) -> None:
        """Move to new buffers, in which each row has these of its old columns."""
        rows, width = held.shape
        for slot, old in self.buffers.items():
            indices = (self._arrays.from_numpy(it, old) for it in (np.arange(rows)[:, None], columns.copy()))
            new = self._new_buffer(old, rows + more_rows, width)
            new[:rows, :, :width] = old[next(indices), :, next(indices)].swapaxes(1, 2)
            self.buffers[slot] = new
        self.held = held

    def _hold(self, held: NDArray[np.bool_]) -> None:
        used = np.flatnonzero(held.any(0))
        self.held = held[:, : used[-1] + 1 if len(used) else 0]

    def _reserve(self, slot: int, like: Array, rows: int, columns: int) -> Array:
        old = self.buffers.get(slot)
        if old is None:
            self.buffers[slot] = self._new_buffer(like, rows, max(columns, self._expected))
        elif old.shape[0] < rows or old.shape[2] < columns:
            self.buffers[slot] = self._new_buffer(like, rows, columns)
            rows, columns = min(rows, old.shape[0]), min(self.width, old.shape[2])
            self.buffers[slot][:rows, :, :columns] = old[:rows, :, :columns]
        return self.buffers[slot]

    def _new_buffer(self, like: Array, rows: int, columns: int) -> Array:
        return self._arrays.zeros((rows, like.shape[-3], columns + _spare(columns), like.shape[-1]), like)


def token_count(states: States) -> int:
    return int(next(iter(states.values())).shape[1])


def _spare(columns: int) -> int:
    return min(max(_FEWEST_SPARE, columns // 8), _MOST_SPARE)
