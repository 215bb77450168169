"""Masking CUDA logits in place, beside xgrammar's Triton kernel. Needs a GPU.

A *step* starts from a bitmask in host memory and ends when the GPU is done, so it includes the copy, which
is pinned for both. The *kernel* is timed by itself with CUDA events. A ratio is xgrammar's time over ours.
"""

from collections.abc import Callable
from statistics import median
from time import perf_counter_ns

import numpy as np
import torch

import outlines_structured as ost

from .report import Row, new_parser, publish


def step_time(step: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    began = perf_counter_ns()
    step()
    torch.cuda.synchronize()
    return (perf_counter_ns() - began) / 1000


def kernel_time(launch: Callable[[], object]) -> float:
    began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(2_000_000)  # so that the launch is queued before the GPU reaches the first event
    began.record()
    launch()
    ended.record()
    ended.synchronize()
    return began.elapsed_time(ended) * 1000


def measure(rows: int, width: int, dtype: str, share: float, repeats: int) -> Row:
    from xgrammar.kernels.apply_token_bitmask_inplace_triton import apply_token_bitmask_inplace_triton as peer

    from outlines_structured.tensors import _triton

    allowed = np.random.default_rng(0).random((rows, width + -width % 32)) < share
    bitmask = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
    pinned = torch.from_numpy(bitmask).pin_memory()
    ours = torch.randn((rows, width), device="cuda", dtype=getattr(torch, dtype))
    theirs = ours.clone()

    def once() -> tuple[float, ...]:
        uploaded, moved = _triton.upload(bitmask, ours), pinned.cuda()
        return (
            step_time(lambda: ost.apply_bitmask(ours, bitmask)),
            step_time(lambda: peer(theirs, pinned.cuda(non_blocking=True))),
            kernel_time(lambda: _triton.launch(ours, uploaded, ours)),
            kernel_time(lambda: peer(theirs, moved)),
        )

    once()  # compiles
    if not torch.equal(ours, theirs):
        raise SystemExit("the two kernels disagree")
    step, peer_step, kernel, peer_kernel = map(median, zip(*(once() for _ in range(repeats)), strict=True))
    return {
        "rows": rows,
        "type": dtype,
        "allowed": f"{share:.0%}",
        "step (µs)": step,
        "step ratio": peer_step / step,
        "kernel (µs)": kernel,
        "kernel ratio": peer_kernel / kernel,
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 32, 256])
    parser.add_argument("--width", type=int, default=128_256)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a CUDA GPU")
    table = [
        measure(rows, args.width, dtype, share, 20 if args.quick else 200)
        for rows in args.rows
        for dtype in ("float32", "bfloat16")
        for share in (0.01, 0.95)
    ]
    publish(args.output, "cuda", {f"{args.width:,} logits a row, on {torch.cuda.get_device_name()}": table})


if __name__ == "__main__":
    main()
