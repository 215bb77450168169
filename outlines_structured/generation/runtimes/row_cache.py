"""Our own cache, in which rows join, leave, branch and go back, on either runtime.

It has a `KeyValues` for the layers that see the whole text, one for each size of sliding window, and the
`RecurrentStates` if the model has any. Attention layer `i` has its keys in slot `2 * i`, and its values next.

The first `KeyValues` holds every token, even if no layer uses it; the others forget what has left their
window. All get the same changes and are compacted together, so counted from the right their columns agree.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlines_structured.errors import GenerationError

from .arrays import Arrays, States
from .cache import Cache, Logits
from .image_tokens import images_in
from .key_values import KeyValues, token_count
from .recurrent import RecurrentStates

_MOST_UNSETTLED = 256  # how many tokens a sliding window keeps beyond its size, for a row that may go back


@dataclass(frozen=True)
class Layout:
    """What a model's layers keep."""

    windows: Mapping[int, int]
    """The size of the sliding window, for each attention layer that has one."""
    is_recurrent: bool = False
    gap_limit: float = math.inf
    """No pass with gaps may reach past this column: the model tells distances from columns."""


@dataclass(frozen=True)
class Prefix:
    """What a row needs in order to go on after some tokens."""

    tokens: Sequence[int] = ()
    parts: Sequence[States] = ()
    """Their keys and values, in order. A layer with a sliding window may lack the first ones."""
    recurrent: States = field(default_factory=dict)


class RowCache(Cache):
    def __init__(self, arrays: Arrays, layout: Layout, prefixes: Sequence[Prefix], expected: int) -> None:
        """It has a row for each prefix, and room for texts of the `expected` length."""
        self.layout = layout
        self.whole = KeyValues(arrays, expected)
        self.by_window = {None: self.whole} | {size: KeyValues(arrays, 0) for size in layout.windows.values()}
        self._recurrent = RecurrentStates(arrays) if layout.is_recurrent else None
        self._arrays = arrays
        # For each row, where its images start and how they shift the positions after them.
        self._shifts = [[(at, it.shift) for at, it in images_in(prefix.tokens)] for prefix in prefixes]
        self._add_key_values(prefixes)
        if self._recurrent:
            for prefix in prefixes:
                self._recurrent.add(len(prefix.tokens), prefix.recurrent)

    @abstractmethod
    def _forward(self, rows: Sequence[Sequence[int]], wanted: int, states: States) -> tuple[Logits, States]:
        """One pass, in which each attention layer calls `append`. Takes and gives the recurrent states."""

    @property
    def lengths(self) -> list[int]:
        return list(self.whole.lengths.tolist())

    @property
    def token_bytes(self) -> int:
        """Of the keys and values of one token."""
        return sum(it.token_bytes for it in self.by_window.values())

    def key_values(self, layer: int) -> KeyValues:
        return self.by_window[self.layout.windows.get(layer)]

    def positions(self, rows: Sequence[Sequence[int]]) -> NDArray[np.int64]:
        """Of the tokens of a pass: `[rows, tokens]`, or `[3, 1, tokens]` with an image on a grid."""
        starts = self.whole.lengths + [sum(shift for _, shift in shifts) for shifts in self._shifts]
        positions: NDArray[np.int64] = starts[:, None] + np.arange(len(rows[0]))
        for at, image in images_in(rows[0]):
            if image.positions is not None:
                positions = np.stack([positions] * 3)
                positions[:, 0, at : at + image.length] = positions[0, 0, at] + image.positions
                positions[:, 0, at + image.length :] += image.shift
        return positions

    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        count, held = len(rows[0]), self.whole.held
        images = images_in(rows[0])
        if len(images) > 1:
            raise GenerationError("a prompt past this model's short context can have one image at most")
        if self.whole.width + count > self.layout.gap_limit and held.size and not _is_compact(held):
            self._compact(dict.fromkeys(self.by_window))
        logits, states = self._forward(
            rows, wanted, self._recurrent.side_by_side() if self._recurrent else {}
        )
        for at, image in images:
            self._shifts[0] = [*self._shifts[0], (self.lengths[0] + at, image.shift)]
        for key_values in self.by_window.values():
            key_values.held = key_values.with_columns(count)
        if self._recurrent:
            self._recurrent.advance(count, states)
        return logits

    def reach(self, row: int, length: int) -> int:
        if self._recurrent:
            length = self._recurrent.reach(row, length)
        for window in filter(None, self.by_window):
            forgotten = self._forgotten(window, row)
            if forgotten and length - forgotten < window:
                return 0
        return length

    def drop(self, counts: Sequence[int]) -> None:
        for key_values in self.by_window.values():
            key_values.drop(counts)
        self._shifts = [
            [it for it in row if it[0] < end] for row, end in zip(self._shifts, self.lengths, strict=True)
        ]
        if self._recurrent:
            self._recurrent.drop(counts)

    def settle(self, lengths: Sequence[int]) -> None:
        if self._recurrent:
            self._recurrent.settle(lengths)
        unsettled = min(max(0, int((self.whole.lengths - lengths).max())), _MOST_UNSETTLED)
        needed = {window: window and window + unsettled for window in self.by_window}
        if any(self.by_window[window].is_wasteful(most) for window, most in needed.items()):
            self._compact(needed)

    def extend(self, other: Self) -> None:
        """Take over the rows of another cache."""
        self._add_key_values(
            [Prefix(range(length), [other._read(row, 0, length)]) for row, length in enumerate(other.lengths)]
        )
        self._shifts += other._shifts
        if self._recurrent and other._recurrent:
            self._recurrent.extend(other._recurrent)

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows, in this order; one may come twice."""
        with self._writing():
            for key_values in self.by_window.values():
                key_values.keep(rows)
        self._shifts = [self._shifts[row] for row in rows]
        if self._recurrent:
            self._recurrent.keep(rows)

    def prefix(self, row: int, tokens: Sequence[int]) -> Prefix:
        """A copy of a row's first tokens, of a length that it can `reach`."""
        return Prefix(tokens, [self._read(row, 0, len(tokens))], self.recurrent_states(row, len(tokens)))

    def export(self, row: int, start: int, end: int) -> States | None:
        """A copy of the keys and values of some tokens, unless a sliding window has forgotten any of them."""
        if any(self._forgotten(window, row) > start for window in self.by_window):
            return None
        states = self._read(row, start, end)
        self._arrays.start(states)  # a lazy copy would keep the whole buffer alive
        return states

    def recurrent_states(self, row: int, length: int) -> States:
        return self._recurrent.read(row, length) if self._recurrent else {}

    def _read(self, row: int, start: int, end: int) -> States:
        states: States = {}
        for window, key_values in self.by_window.items():
            forgotten = self._forgotten(window, row)
            states |= key_values.read(row, max(0, start - forgotten), end - forgotten)
        return states

    def _forgotten(self, window: int | None, row: int) -> int:
        return int(self.whole.held[row].sum() - self.by_window[window].held[row].sum())

    def _add_key_values(self, prefixes: Sequence[Prefix]) -> None:
        def share(prefix: Prefix, window: int | None) -> tuple[int, list[States]]:
            parts = [
                {slot: it for slot, it in part.items() if self.layout.windows.get(slot // 2) == window}
                for part in prefix.parts
            ]
            if window is None or not any(parts):
                return len(prefix.tokens), parts
            return min(sum(map(token_count, parts)), window + _MOST_UNSETTLED), parts

        with self._writing():
            for window, key_values in self.by_window.items():
                key_values.add([share(prefix, window) for prefix in prefixes])

    def _compact(self, needed: Mapping[int | None, int | None]) -> None:
        with self._writing():
            for window, most in needed.items():
                self.by_window[window].compact(most)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._arrays.writing():
            yield
        self._arrays.start([it.buffers for it in self.by_window.values()])


def _is_compact(held: NDArray[np.bool_]) -> bool:
    return bool(held[:, :1].any() and held[:, -1:].all() and (held[:, 1:] >= held[:, :-1]).all())
