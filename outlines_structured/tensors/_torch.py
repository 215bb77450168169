"""torch tensors: the host kernel on the CPU, and torch's own operations on any other device."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..backend.base import Bitmask
from . import TensorAdapter, not_floating
from ._host import MINUS_INFINITY, mask_on_host

_MINUS_INFINITY = {getattr(torch, name): bits for name, bits in MINUS_INFINITY.items()}


class TorchAdapter(TensorAdapter):
    def to_numpy(self, token_ids: torch.Tensor) -> NDArray[Any]:
        return token_ids.numpy(force=True)

    def apply_bitmask(self, logits: torch.Tensor, bitmask: Bitmask) -> torch.Tensor:
        dtype = logits.dtype
        if dtype not in _MINUS_INFINITY:
            raise not_floating(dtype)
        if not logits.is_cpu or logits.requires_grad:
            return _mask_on_device(logits, bitmask)
        is_bfloat = dtype is torch.bfloat16
        array = (logits.view(torch.int16) if is_bfloat else logits).numpy()
        out = torch.from_numpy(mask_on_host(array, bitmask, _MINUS_INFINITY[dtype], torch.get_num_threads()))
        return out.view(dtype) if is_bfloat else out


def _mask_on_device(logits: torch.Tensor, bitmask: Bitmask) -> torch.Tensor:
    """Only the packed mask travels, and nothing waits for the logits."""
    packed = torch.from_numpy(bitmask.view(np.uint8)).to(logits.device)
    shifts = torch.arange(8, dtype=torch.uint8, device=logits.device)
    allowed = (packed[:, :, None] >> shifts & 1).flatten(1)[:, : logits.shape[1]].bool()
    masked = torch.where(allowed, logits, -torch.inf)
    stuck = masked.amax(dim=1, keepdim=True) <= torch.finfo(logits.dtype).min
    return masked.masked_fill(stuck & allowed, 0)
