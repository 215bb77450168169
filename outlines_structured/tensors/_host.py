"""Masks logits in host memory with the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..interface.matcher import Bitmask
from . import _kernel

MINUS_INFINITY = {"float16": 0xFC00, "bfloat16": 0xFF80, "float32": 0xFF80 << 16, "float64": 0xFFF0 << 48}


def mask_on_host(
    logits: NDArray[Any],
    bitmask: Bitmask,
    minus_infinity: int,
    threads: int,
    *,
    in_place: bool,
    openmp: bool = False,
) -> NDArray[Any]:
    """`logits` may be a view as another type of the same size, since numpy has no bfloat16."""
    if logits.strides[1] == logits.itemsize and logits.flags.aligned:
        source, out = logits, logits if in_place else np.empty(logits.shape, logits.dtype)
    else:
        source = out = np.array(logits, order="C")
    _kernel.apply(source, bitmask, out, minus_infinity, threads, openmp)
    if in_place and out is not logits:
        logits[...] = out
    return out


def is_broadcast(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether several elements are one place in memory, and so cannot be masked in place."""
    return any(size > 1 and stride == 0 for size, stride in zip(shape, strides, strict=True))
