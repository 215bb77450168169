"""Masks logits in host memory with the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backend.base import Bitmask
from . import _kernel

MINUS_INFINITY = {"float16": 0xFC00, "bfloat16": 0xFF80, "float32": 0xFF80 << 16, "float64": 0xFFF0 << 48}


def mask_on_host(logits: NDArray[Any], bitmask: Bitmask, minus_infinity: int, threads: int) -> NDArray[Any]:
    """`logits` may be a view as another type of the same size, since numpy has no bfloat16."""
    if logits.strides[1] == logits.itemsize and logits.flags.aligned:
        out = np.empty(logits.shape, logits.dtype)
    else:
        out = logits = np.array(logits, order="C")
    _kernel.apply(logits, bitmask, out, minus_infinity, threads)
    return out
