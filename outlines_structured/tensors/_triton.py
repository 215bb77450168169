"""Masks CUDA logits in one launch of one Triton kernel. The host waits for nothing.

Each program masks a block of a row. Like the host kernel, it sees logits as integers of their size.

Whether a row has any logit left is known only once all its blocks are done. So each row of the mask travels
with one more word, a tally that starts at zero. Every program adds itself to it, and whether it kept a logit;
the last one to do so repairs the row if none did.
"""

from __future__ import annotations

import torch
import triton  # type: ignore[import-untyped, import-not-found, unused-ignore]
import triton.language as tl  # type: ignore[import-untyped, import-not-found, unused-ignore]

from ..interface.matcher import Bitmask
from ._host import MINUS_INFINITY

BLOCK = 4096
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_SIGNED_MINUS_INFINITY = {
    getattr(torch, name): bits - (1 << bits.bit_length()) for name, bits in MINUS_INFINITY.items()
}


def mask_with_triton(logits: torch.Tensor, bitmask: Bitmask, *, in_place: bool) -> torch.Tensor:
    """The 2-D logits may have any strides. The caller may change the bitmask as soon as this returns."""
    out = logits if in_place else logits.new_empty(logits.shape)
    if logits.numel():
        launch(logits, upload(bitmask, logits), out)
    return out


def upload(bitmask: Bitmask, logits: torch.Tensor) -> torch.Tensor:
    """The words that cover the logits and then the tally, on their device. Good for one launch."""
    rows, words = len(logits), triton.cdiv(logits.shape[1], 32)
    # torch keeps pinned blocks for reuse, and hands one out again only once the copies from it have finished.
    staged = torch.empty((rows, words + 1), dtype=torch.int32, device="cpu", pin_memory=logits.is_cuda)
    array = staged.numpy()
    array[:, :words] = bitmask[:, :words].reshape(rows, words)  # which refuses a bitmask that is too small
    array[:, words] = 0
    return staged.to(logits.device, non_blocking=True)


def launch(logits: torch.Tensor, uploaded: torch.Tensor, out: torch.Tensor) -> None:
    rows, width = logits.shape
    integers = _INTEGERS[logits.element_size()]
    mask_blocks[rows, triton.cdiv(width, BLOCK)](
        logits.view(integers),
        uploaded,
        out.view(integers),
        width,
        *logits.stride(),
        *out.stride(),
        FILL=_SIGNED_MINUS_INFINITY[logits.dtype],
        IN_PLACE=out is logits,
        BLOCK=BLOCK,
    )


@triton.jit  # type: ignore[untyped-decorator]
def mask_blocks(
    logits: tl.tensor,
    bitmask: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    row_stride: tl.tensor,
    stride: tl.tensor,
    out_row_stride: tl.tensor,
    out_stride: tl.tensor,
    FILL: tl.constexpr,
    IN_PLACE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, words = tl.program_id(0).to(tl.int64), (width + 31) // 32
    logits += row * row_stride
    bitmask += row * (words + 1)
    out += row * out_row_stride

    tokens = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside, allowed = tokens < width, _allowed(bitmask, tokens, width)
    values = tl.load(logits + tokens.to(tl.int64) * stride, mask=inside, other=FILL)
    values = tl.where(allowed, values, FILL).to(values.dtype)
    tl.store(out + tokens.to(tl.int64) * out_stride, values, mask=inside & ~allowed if IN_PLACE else inside)

    # One below minus infinity is the lowest finite number.
    kept = tl.max(((values != FILL) & (values != FILL - 1)).to(tl.int32), axis=0)
    tl.debug_barrier()  # all of this block's stores come before its count
    others = tl.atomic_add(bitmask + words, 1 + (kept << 16), sem="acq_rel")
    if others + (kept << 16) == tl.num_programs(1) - 1:
        start = 0
        while start < width:
            repaired = start + tl.arange(0, BLOCK)
            tl.store(out + repaired.to(tl.int64) * out_stride, 0, mask=_allowed(bitmask, repaired, width))
            start += BLOCK


@triton.jit  # type: ignore[untyped-decorator]
def _allowed(bitmask: tl.tensor, tokens: tl.tensor, width: tl.tensor) -> tl.tensor:
    words = tl.load(bitmask + (tokens >> 5), mask=tokens < width, other=0)
    return (words >> (tokens & 31) & 1) != 0
