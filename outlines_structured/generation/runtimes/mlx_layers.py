"""A `RowCache` as an MLX model sees it during one pass.

mlx-lm and mlx-vlm each have their own cache classes, with the same names.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import mlx.core as mx

from .arrays import Array, States
from .row_cache import Layout, RowCache

_SLOTS_OF_A_LAYER = 64


def find_layout(layers: Sequence[Any]) -> Layout | None:
    """`layers` are the library's own caches. None if any holds more than keys, values and states."""
    windows: dict[int, int] = {}
    is_recurrent = False
    for number, layer in enumerate(layers):
        recurrent = [part for part in _parts(layer) if _is_recurrent(part)]
        others = [part for part in _parts(layer) if not _is_recurrent(part)]
        if len(recurrent) > 1 or len(others) > 1 or not all(map(_is_attention, others)):
            return None
        is_recurrent |= bool(recurrent)
        if others and hasattr(others[0], "max_size"):
            windows[number] = others[0].max_size
    return Layout(windows, is_recurrent)


def _parts(layer: Any) -> Sequence[Any]:
    return layer.caches if type(layer).__name__ == "CacheList" else [layer]


def _is_recurrent(part: Any) -> bool:
    return type(part).__name__ == "ArraysCache"


def _is_attention(part: Any) -> bool:
    return type(part).__name__ == "KVCache" or (type(part).__name__ == "RotatingKVCache" and not part.keep)


class PassCache:
    def __init__(
        self, cache: RowCache, templates: Sequence[Any], states: States, mutual: Array = None
    ) -> None:
        """`templates` are the layers of the library's own cache.

        `mutual` says which tokens of the pass see each other in both directions, if any do.
        """
        lengths = cache.lengths
        offset = lengths[0] if len(lengths) == 1 else mx.array(lengths)
        firsts = {window: _first_visible(cache, window) for window in cache.by_window}
        self._recurrent: dict[int, Any] = {}
        self.layers = []
        for number, template in enumerate(templates):
            parts = [
                self._load(number * _SLOTS_OF_A_LAYER, part, states)
                if _is_recurrent(part)
                else _Attention(cache, number, offset, firsts[cache.layout.windows.get(number)], mutual)
                for part in _parts(template)
            ]
            self.layers.append(parts[0] if _parts(template)[0] is template else type(template)(*parts))

    def recurrent_states(self) -> States:
        return {
            slot: array
            for first, part in self._recurrent.items()
            for slot, array in enumerate(part.cache, first)
            if array is not None
        }

    def _load(self, first: int, template: Any, states: States) -> Any:
        part = self._recurrent[first] = type(template)(len(template.cache))
        for index in range(len(template.cache)):
            if first + index in states:
                part[index] = mx.array(states[first + index])  # `+=` would change the snapshot's own object
        return part


def _first_visible(cache: RowCache, window: int | None) -> int:
    """The first column that any row's next token can see."""
    if window is None:
        return 0
    held = cache.by_window[window].held
    return int((held[:, ::-1].cumsum(1) >= window).all(0).sum())


class _Attention:
    def __init__(self, cache: RowCache, number: int, offset: int | Array, first: int, mutual: Array) -> None:
        self._key_values = cache.key_values(number)
        self._slots = (2 * number, 2 * number + 1)
        self._window = cache.layout.windows.get(number)
        self._first = first
        self._mutual = mutual
        self.offset = offset
        self.keys: Array = None
        self.values: Array = None

    def update_and_fetch(self, keys: Array, values: Array) -> tuple[Array, Array]:
        self.keys = self._key_values.append(self._slots[0], keys, self._first)
        self.values = self._key_values.append(self._slots[1], values, self._first)
        self.offset = self.offset + keys.shape[2]
        return self.keys, self.values

    def keys_and_values(self) -> tuple[Array, Array]:
        return self.keys, self.values

    @property
    def state(self) -> tuple[Array, Array]:
        return self.keys, self.values

    def make_mask(self, N: int, return_array: bool = False, window_size: int | None = None) -> Any:
        if window_size and self._window and window_size > self._window:
            # What such a model sees depends on how the library's loop cuts the text into passes.
            raise NotImplementedError("the mask is wider than the cache's window")
        window = window_size or self._window
        columns = self._key_values.with_columns(N)[:, self._first :]
        is_plain = columns.all() and (window is None or columns.shape[1] <= window) and self._mutual is None
        if is_plain and (N == 1 or not return_array):
            return None if N == 1 else "causal"
        held = mx.array(cast(Any, columns))[:, None, None]
        positions = held.astype(mx.int32).cumsum(-1)
        distances = positions[..., -N:].swapaxes(-1, -2) - positions
        mask = held & (distances >= 0)
        if window:
            mask &= distances < window
        if self._mutual is not None:
            mask |= self._mutual[:, None] & mx.pad(self._mutual, (columns.shape[1] - N, 0))
        return mask
