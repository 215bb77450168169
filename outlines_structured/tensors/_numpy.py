"""numpy arrays, masked by the host kernel."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..interface.matcher import Bitmask
from . import TensorAdapter, not_floating
from ._host import MINUS_INFINITY, is_broadcast, mask_on_host

_MINUS_INFINITY = {np.dtype(name): bits for name, bits in MINUS_INFINITY.items() if name != "bfloat16"}

# Masking is bound by memory, which a few threads saturate.
_THREADS = min(4, os.cpu_count() or 1)


class NumpyAdapter(TensorAdapter):
    def to_numpy(self, token_ids: NDArray[Any]) -> NDArray[Any]:
        return token_ids

    def apply_bitmask(self, logits: NDArray[Any], bitmask: Bitmask) -> NDArray[Any]:
        return _mask(logits, bitmask, in_place=False)

    def mask_in_place(self, logits: NDArray[Any], bitmask: Bitmask) -> bool:
        if not logits.flags.writeable or is_broadcast(logits.shape, logits.strides):
            return False
        _mask(np.atleast_2d(logits), bitmask, in_place=True)
        return True


def _mask(logits: NDArray[Any], bitmask: Bitmask, *, in_place: bool) -> NDArray[Any]:
    if logits.dtype not in _MINUS_INFINITY:
        raise not_floating(logits.dtype)
    return mask_on_host(logits, bitmask, _MINUS_INFINITY[logits.dtype], _THREADS, in_place=in_place)
