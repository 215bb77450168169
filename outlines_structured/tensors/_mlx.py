"""MLX arrays. The packed mask is expanded by MLX, and the logits are never evaluated."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from ..backend.matcher import Bitmask
from . import TensorAdapter, not_floating


class MlxAdapter(TensorAdapter):
    def to_numpy(self, token_ids: mx.array) -> NDArray[Any]:
        return np.asarray(token_ids)

    def apply_bitmask(self, logits: mx.array, bitmask: Bitmask) -> mx.array:
        if not mx.issubdtype(logits.dtype, mx.floating):
            raise not_floating(logits.dtype)
        rows, width = logits.shape
        bits = mx.array(bitmask.view(np.uint8))[:, :, None] >> mx.arange(8, dtype=mx.uint8) & 1
        allowed = bits.reshape(rows, -1)[:, :width].astype(mx.bool_)
        masked = mx.where(allowed, logits, -np.inf)
        stuck = mx.all(masked <= mx.finfo(logits.dtype).min, axis=1, keepdims=True)
        return mx.where(stuck & allowed, 0, masked)

    def _overwrite(self, logits: mx.array, bitmask: Bitmask) -> bool:
        logits[:] = self._masked_copy(logits, bitmask)
        return True
