"""The states of recurrent and convolution layers, for several rows.

Such a state sums up a whole text, so no token can be taken out of it. A row can only return to a snapshot,
which is its state after an earlier pass, and read on from there.

Invariant: a pass makes new arrays and changes no old ones. So a snapshot is a reference, and rows that join,
leave, branch or go back copy nothing until the next pass puts their states side by side.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import Arrays, States

_SPACING = 32  # of the snapshots in a stretch of text that may yet be rewritten


@dataclass(frozen=True)
class _Snapshot:
    length: int
    batch: States
    """Arrays whose first axis is the rows of one pass."""
    row: int = 0


class RecurrentStates:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._rows: list[list[_Snapshot]] = []  # oldest first; the last is where the row stands

    def add(self, length: int, states: States) -> None:
        """A new row, from what `read` gave. Rows that have read nothing cannot share a pass with others."""
        self._rows.append([_Snapshot(length, states)])

    def extend(self, other: RecurrentStates) -> None:
        self._rows += other._rows

    def keep(self, rows: Sequence[int]) -> None:
        self._rows = [list(self._rows[row]) for row in rows]

    def side_by_side(self) -> States:
        """The states for the next pass."""
        runs: list[tuple[States, int, int]] = []
        for *_, last in self._rows:
            if runs and runs[-1][0] is last.batch and runs[-1][2] == last.row:
                runs[-1] = last.batch, runs[-1][1], last.row + 1
            else:
                runs.append((last.batch, last.row, last.row + 1))
        if len(runs) == 1:
            batch, start, end = runs[0]
            return {slot: it if len(it) == end - start else it[start:end] for slot, it in batch.items()}
        return {
            slot: self._arrays.concatenate([batch[slot][start:end] for batch, start, end in runs])
            for slot in runs[0][0]
        }

    def advance(self, count: int, batch: States) -> None:
        """Take the states that a pass over `count` tokens has left."""
        for row, snapshots in enumerate(self._rows):
            snapshots.append(_Snapshot(snapshots[-1].length + count, batch, row))

    def reach(self, row: int, length: int) -> int:
        return max((it.length for it in self._rows[row] if it.length <= length), default=0)

    def drop(self, counts: Sequence[int]) -> None:
        for snapshots, count in zip(self._rows, counts, strict=True):
            length = snapshots[-1].length - count
            while snapshots[-1].length > length:
                snapshots.pop()
            assert snapshots[-1].length == length

    def read(self, row: int, length: int) -> States:
        """A copy of a snapshot."""
        return self._copy(next(it for it in self._rows[row] if it.length == length)).batch

    def settle(self, lengths: Sequence[int]) -> None:
        """Of each row's earlier snapshots, keep the last that is settled and two recent ones."""
        for row, settled in enumerate(lengths):
            *earlier, last = self._rows[row]
            kept = []
            if settled < last.length:
                spaced = {it.length // _SPACING: it for it in reversed(earlier) if it.length > settled}
                kept = [it for it in earlier if 0 < it.length <= settled][-1:] + [*spaced.values()][1::-1]
            self._rows[row] = [self._copy(it) if _is_shared(it) else it for it in kept] + [last]

    def _copy(self, snapshot: _Snapshot) -> _Snapshot:
        arrays, row = self._arrays, np.array([snapshot.row])
        states = {slot: arrays.take(it, arrays.from_numpy(row, it), 0) for slot, it in snapshot.batch.items()}
        arrays.start(states)
        return _Snapshot(snapshot.length, states)


def _is_shared(snapshot: _Snapshot) -> bool:
    """Whether it keeps the states of other rows alive."""
    return any(len(array) > 1 for array in snapshot.batch.values())
