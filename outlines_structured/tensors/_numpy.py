"""numpy arrays, masked by the host kernel."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backend import Bitmask
from . import TensorAdapter, _kernel, not_floating

# Masking is bound by memory, which a few threads saturate.
_THREADS = min(4, os.cpu_count() or 1)


class NumpyAdapter(TensorAdapter):
    def to_numpy(self, token_ids: NDArray[Any]) -> NDArray[Any]:
        return token_ids

    def apply_bitmask(self, logits: NDArray[Any], bitmask: Bitmask) -> NDArray[Any]:
        integer, minus_infinity = _as_integer(logits.dtype)
        if logits.strides[1] == logits.itemsize and logits.flags.aligned:
            out = np.empty(logits.shape, logits.dtype)
        else:
            out = logits = np.array(logits, order="C")
        _kernel.apply(logits.view(integer), bitmask, out.view(integer), minus_infinity, _THREADS)
        return out


@cache
def _as_integer(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """The integer type of the same size, and minus infinity in it."""
    if dtype.name not in ("float16", "bfloat16", "float32", "float64") or not dtype.isnative:
        raise not_floating(dtype)
    integer = np.dtype(f"i{dtype.itemsize}")
    return integer, int(np.array(-np.inf, dtype).view(integer))
