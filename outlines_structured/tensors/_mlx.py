"""MLX arrays. One compiled function applies the packed mask, and the logits are never evaluated."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from ..interface.matcher import Bitmask
from . import TensorAdapter, not_floating


class MlxAdapter(TensorAdapter):
    def to_numpy(self, token_ids: mx.array) -> NDArray[Any]:
        return np.asarray(token_ids)

    def apply_bitmask(self, logits: mx.array, bitmask: Bitmask) -> mx.array:
        if not mx.issubdtype(logits.dtype, mx.floating):
            raise not_floating(logits.dtype)
        # An argument, since a constant would be printed into the kernel's source, and rounded.
        lowest = mx.array(mx.finfo(logits.dtype).min, logits.dtype)
        return _mask(logits, mx.array(bitmask.view(np.uint8)), lowest)

    def mask_in_place(self, logits: mx.array, bitmask: Bitmask) -> bool:
        logits[:] = self.masked_copy(logits, bitmask)
        return True


@mx.compile
def _mask(logits: mx.array, packed: mx.array, lowest: mx.array) -> mx.array:
    bits = packed[:, :, None] >> mx.arange(8, dtype=mx.uint8) & 1
    allowed = bits.astype(mx.bool_).flatten(1)[:, : logits.shape[1]]
    stuck = mx.all(~allowed | (logits <= lowest), axis=1, keepdims=True)
    return mx.where(allowed, mx.where(stuck, 0, logits), -np.inf)
