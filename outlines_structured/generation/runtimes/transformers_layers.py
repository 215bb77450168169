"""A `RowCache` as a transformers model sees it during one pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from transformers.cache_utils import DynamicCache, DynamicLayer, LinearAttentionLayer

from .arrays import Array, States
from .row_cache import Layout, RowCache

# The library's layers that hold a key and a value for each token, a recurrent state, both, or nothing.
_KNOWN_LAYERS = {
    *("DynamicLayer", "DynamicSlidingWindowLayer", "LinearAttentionLayer", "DummyLayer"),
    *("LinearAttentionAndFullAttentionLayer", "LinearAttentionAndSlidingWindowAttentionLayer"),
}
_SLOTS_OF_A_LAYER = 64  # the even ones are for convolutions, and the odd ones for recurrences


def find_layout(layers: Sequence[Any], config: Any) -> Layout | None:
    """`layers` are those of the library's own cache. None if any holds more, as compressed ones do."""
    if not {type(layer).__name__ for layer in layers} <= _KNOWN_LAYERS:
        return None
    windows = {
        number: it.sliding_window for number, it in enumerate(layers) if getattr(it, "is_sliding", False)
    }
    # Rotary positions come from `position_ids`, but windows and ALiBi count the columns of the cache.
    is_rotary = getattr(config, "rope_parameters", None) and not getattr(config, "alibi", False)
    gap_limit = min(windows.values(), default=math.inf) if is_rotary else 0
    return Layout(windows, any(isinstance(layer, LinearAttentionLayer) for layer in layers), gap_limit)


class PassCache(DynamicCache):
    def __init__(self, cache: RowCache, templates: Sequence[Any], states: States) -> None:
        """`templates` are the layers of the library's own cache. A model may turn out to have more."""
        super().__init__()
        self._width = cache.whole.width
        count = max(len(templates), (max(cache.whole.buffers, default=0) + 1) // 2)
        layers = (
            _make_layer(cache, number, template, states)
            for number, template in enumerate(itertools.chain(templates, itertools.repeat(DynamicLayer())))  # type: ignore[no-untyped-call]
        )
        self.layers = list(itertools.islice(layers, count))
        self.layer_class_to_replicate: Any = layers.__next__

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._width

    def scan_singly(self, count: int) -> None:
        """Asked for the state after each token, a layer has to go from one to the next."""
        self.activate_past_recording(recurrent_states_to_keep=count)  # type: ignore[no-untyped-call]

    def recurrent_states(self) -> States:
        return {
            slot: it for layer in self.layers if isinstance(layer, _Recurrent) for slot, it in layer.states()
        }


def _make_layer(cache: RowCache, number: int, template: Any, states: States) -> Any:
    if not isinstance(template, LinearAttentionLayer):
        return _Attention(cache, number) if isinstance(template, DynamicLayer) else template
    layer = _Hybrid(cache, number) if isinstance(template, DynamicLayer) else _Recurrent()
    layer.load(number, template.number_of_states, states)
    return layer


class _Attention(DynamicLayer):
    """Its base class would copy all keys and values to add a token."""

    def __init__(self, cache: RowCache, number: int) -> None:
        DynamicLayer.__init__(self)  # type: ignore[no-untyped-call]
        self._key_values = key_values = cache.key_values(number)
        self._slots = (2 * number, 2 * number + 1)
        window = cache.layout.windows.get(number)
        self.is_sliding = window is not None
        self._width = cache.whole.width
        self._visible = min(self._width, key_values.width, self._width if window is None else window - 1)
        self._first = key_values.width - self._visible
        if self._slots[0] in key_values.buffers:
            rows, width = key_values.held.shape
            self._show(*(key_values.buffers[slot][:rows, :, self._first : width] for slot in self._slots))

    def update(
        self, key_states: Array, value_states: Array, *args: Any, **kwargs: Any
    ) -> tuple[Array, Array]:
        new = zip(self._slots, (key_states, value_states), strict=True)
        self._show(*(self._key_values.append(slot, states, self._first) for slot, states in new))
        return self.keys, self.values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._visible + query_length, self._width - self._visible

    def _show(self, keys: Array, values: Array) -> None:
        self.keys, self.values, self.is_initialized = keys, values, True
        self.dtype, self.device = keys.dtype, keys.device


class _Recurrent(LinearAttentionLayer):
    def load(self, number: int, count: int, states: States) -> None:
        """Take copies of the layer's states, which the model changes in place."""
        LinearAttentionLayer.__init__(self, number_of_states=count)
        self._first_slot = number * _SLOTS_OF_A_LAYER
        for index in range(count):
            slot = self._first_slot + 2 * index
            if slot in states:
                self.conv_states[index] = last = states[slot].clone()
                self.conv_kernel_size[index] = last.shape[-1]
                self.is_conv_states_initialized[index] = self.has_previous_state[index] = True
                self.dtype, self.device = last.dtype, last.device
            if slot + 1 in states:
                self.recurrent_states[index] = states[slot + 1].clone()
                self.is_recurrent_states_initialized[index] = self.has_previous_state[index] = True

    def states(self) -> list[tuple[int, Array]]:
        found = []
        for index in range(self.number_of_states):
            slot, size = self._first_slot + 2 * index, self.conv_kernel_size[index]
            if size and (tokens := self.conv_states[index]) is not None:
                found.append((slot, tokens[..., -size:].contiguous()))
            if (state := self.recurrent_states[index]) is not None:
                found.append((slot + 1, state))
        return found


class _Hybrid(_Attention, _Recurrent):  # type: ignore[misc, no-untyped-call]
    def lazy_initialization(self, *args: Any, **kwargs: Any) -> None:
        LinearAttentionLayer.lazy_initialization(self, *args, **kwargs)
