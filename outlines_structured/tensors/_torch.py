"""torch tensors: the host kernel on the CPU, Triton's on CUDA, and torch's own operations elsewhere."""

from __future__ import annotations

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..interface.matcher import Bitmask
from . import TensorAdapter, not_floating
from ._host import MINUS_INFINITY, is_broadcast, mask_on_host

_MINUS_INFINITY = {getattr(torch, name): bits for name, bits in MINUS_INFINITY.items()}


class TorchAdapter(TensorAdapter):
    def __init__(self) -> None:
        self._has_triton = find_spec("triton") is not None

    def to_numpy(self, token_ids: torch.Tensor) -> NDArray[Any]:
        return token_ids.numpy(force=True)

    def apply_bitmask(self, logits: torch.Tensor, bitmask: Bitmask) -> torch.Tensor:
        if logits.dtype not in _MINUS_INFINITY:
            raise not_floating(logits.dtype)
        if logits.requires_grad:
            return _mask_with_operations(logits, bitmask)
        if not logits.is_cpu:
            fused = self._mask_with_triton(logits, bitmask, in_place=False)
            return _mask_with_operations(logits, bitmask) if fused is None else fused
        out = torch.from_numpy(_mask_on_host(logits, bitmask, in_place=False))
        return out.view(logits.dtype) if logits.dtype is torch.bfloat16 else out

    def mask_in_place(self, logits: torch.Tensor, bitmask: Bitmask) -> bool:
        if logits.dtype not in _MINUS_INFINITY:
            raise not_floating(logits.dtype)
        if logits.requires_grad or is_broadcast(logits.shape, logits.stride()):
            return False
        if logits.is_cpu:
            _mask_on_host(logits, bitmask, in_place=True)
            return True
        with torch.inference_mode(logits.is_inference()):
            rows = logits if logits.ndim == 2 else logits[None]
            if self._mask_with_triton(rows, bitmask, in_place=True) is None:
                rows.copy_(_mask_with_operations(rows, bitmask))
        return True

    def _mask_with_triton(
        self, logits: torch.Tensor, bitmask: Bitmask, *, in_place: bool
    ) -> torch.Tensor | None:
        """None, with the logits as they were, where Triton cannot do it."""
        if not (self._has_triton and logits.is_cuda):
            return None
        try:
            from ._triton import mask_with_triton

            with torch.cuda.device(logits.device):
                return mask_with_triton(logits, bitmask, in_place=in_place)
        except torch.OutOfMemoryError:
            raise
        except (
            Exception
        ) as error:  # Triton needs a C compiler and a recent GPU, and has no one error for that
            self._has_triton = False
            warnings.warn(f"masking with torch's operations, since Triton failed: {error!r}", stacklevel=2)
            return None


def _mask_on_host(logits: torch.Tensor, bitmask: Bitmask, *, in_place: bool) -> NDArray[Any]:
    array = (logits.view(torch.int16) if logits.dtype is torch.bfloat16 else logits).numpy()
    rows = array if array.ndim == 2 else array[None]
    return mask_on_host(
        rows, bitmask, _MINUS_INFINITY[logits.dtype], torch.get_num_threads(), in_place=in_place, openmp=True
    )


def _mask_with_operations(logits: torch.Tensor, bitmask: Bitmask) -> torch.Tensor:
    """Only the packed mask travels, and nothing waits for the logits."""
    packed = torch.from_numpy(bitmask.view(np.uint8)).to(logits.device)
    shifts = torch.arange(8, dtype=torch.uint8, device=logits.device)
    allowed = (packed[:, :, None] >> shifts & 1).flatten(1)[:, : logits.shape[1]].bool()
    masked = torch.where(allowed, logits, -torch.inf)
    stuck = masked.amax(dim=1, keepdim=True) <= torch.finfo(logits.dtype).min
    return masked.masked_fill(stuck & allowed, 0)
