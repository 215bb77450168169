"""torch tensors: the host kernel on the CPU, and torch's own operations on any other device."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..backend import Bitmask
from . import TensorAdapter, _kernel, not_floating

_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class TorchAdapter(TensorAdapter):
    def to_numpy(self, token_ids: torch.Tensor) -> NDArray[Any]:
        return token_ids.numpy(force=True)

    def apply_bitmask(self, logits: torch.Tensor, bitmask: Bitmask) -> torch.Tensor:
        integer, minus_infinity = _as_integer(logits.dtype)
        if not logits.is_cpu or logits.requires_grad:
            return _mask_on_device(logits, bitmask)
        if logits.stride(1) != 1:
            logits = logits.contiguous()
        out = torch.empty(logits.shape, dtype=logits.dtype, device="cpu")
        source, target = logits.view(integer).numpy(), out.view(integer).numpy()
        _kernel.apply(source, bitmask, target, minus_infinity, torch.get_num_threads())
        return out


@cache
def _as_integer(dtype: torch.dtype) -> tuple[torch.dtype, int]:
    """The integer type of the same size, and minus infinity in it."""
    if not dtype.is_floating_point or dtype.itemsize not in _INTEGERS:
        raise not_floating(dtype)
    integer = _INTEGERS[dtype.itemsize]
    return integer, int(torch.tensor(-torch.inf, dtype=dtype, device="cpu").view(integer))


def _mask_on_device(logits: torch.Tensor, bitmask: Bitmask) -> torch.Tensor:
    """Only the packed mask travels, and nothing waits for the logits."""
    packed = torch.from_numpy(bitmask.view(np.uint8)).to(logits.device)
    shifts = torch.arange(8, dtype=torch.uint8, device=logits.device)
    allowed = (packed[:, :, None] >> shifts & 1).flatten(1)[:, : logits.shape[1]].bool()
    masked = torch.where(allowed, logits, -torch.inf)
    stuck = masked.amax(dim=1, keepdim=True) <= torch.finfo(logits.dtype).min
    return masked.masked_fill(stuck & allowed, 0)
