"""The Triton kernel against a plain definition of masking: on a GPU if there is one, and in the interpreter.

Triton chooses its interpreter when it is imported, so one test runs this file again in another process.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import outlines_structured as ost
from outlines_structured.tensors._torch import TorchAdapter

triton = pytest.importorskip("triton")

from outlines_structured.tensors import _triton  # noqa: E402

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
WIDTH = 2 * _triton.BLOCK + 45

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
runs_kernel = pytest.mark.skipif(not (INTERPRETED or torch.cuda.is_available()), reason="needs a CUDA GPU")


def pack(allowed, spare_words=0):
    padded = np.pad(allowed, ((0, 0), (0, -allowed.shape[1] % 32 + 32 * spare_words)), constant_values=True)
    return np.packbits(padded, axis=1, bitorder="little").view(np.int32)


def test_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "test_kernel"]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


@runs_kernel
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("part", [np.s_[:, :], np.s_[::2, 3:], np.s_[:, ::2], np.s_[:1, :1], np.s_[:0], "T"])
def test_kernel_matches_its_definition(part, dtype, in_place):
    rng = np.random.default_rng(0)
    whole = torch.tensor(rng.integers(-99, 99, (3, WIDTH))).to(DEVICE, dtype)
    if part == "T":
        whole, part = whole.T.contiguous().T, np.s_[:, :]
    allowed = (rng.random(whole.shape) < [[0.5], [0.001], [1]])[part]
    before, expected = whole.clone(), whole.clone()
    expected[part][torch.tensor(~allowed)] = -torch.inf
    masked = _triton.mask_with_triton(whole[part], pack(allowed, spare_words=2), in_place=in_place)
    assert masked.dtype == dtype and torch.equal(masked, expected[part])
    assert torch.equal(whole, expected if in_place else before)


@runs_kernel
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_kernel_repairs_only_rows_with_nothing_left_in_any_block(dtype, in_place):
    lowest, inf, tokens = torch.finfo(dtype).min, np.inf, [1, _triton.BLOCK, WIDTH - 1]
    given = [[-inf, lowest, -inf], [7, -inf, -inf], [-inf, lowest, 7], [-inf, np.nan, -inf]]
    logits, expected = torch.ones((4, WIDTH), dtype=dtype), torch.full((4, WIDTH), -inf, dtype=dtype)
    logits[:, tokens] = torch.tensor(given, dtype=dtype)
    expected[:, tokens] = torch.tensor([[0, 0, 0], *given[1:]], dtype=dtype)
    bitmask = pack(np.tile(np.isin(np.arange(WIDTH), tokens), (4, 1)))
    masked = _triton.mask_with_triton(logits.to(DEVICE), bitmask, in_place=in_place)
    torch.testing.assert_close(masked.cpu(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("integer", "fill"), [("i16", -1 << 7), ("i32", -1 << 23), ("i64", -1 << 52)])
def test_it_compiles_for_a_gpu(integer, fill, in_place):
    """The interpreter takes Python that the compiler refuses. Compiling needs no GPU."""
    from triton.backends.compiler import GPUTarget

    constants = {"FILL": fill, "IN_PLACE": in_place, "BLOCK": _triton.BLOCK}
    if in_place:  # at a launch, an argument of 1 becomes a constant
        constants |= {"stride": 1, "out_stride": 1}
    signature = dict.fromkeys(_triton.mask_blocks.arg_names, "i32") | dict.fromkeys(constants, "constexpr")
    signature |= {"logits": f"*{integer}", "bitmask": "*i32", "out": f"*{integer}"}
    source = triton.compiler.ASTSource(_triton.mask_blocks, signature, constants)
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


@needs_gpu
@pytest.mark.filterwarnings("error:masking with torch")
@pytest.mark.parametrize("width", [33, 64, 100])
def test_cuda_logits_narrower_and_wider_than_the_bitmask(width):
    logits = torch.ones(width, device="cuda", dtype=torch.bfloat16)
    assert ost.apply_bitmask(logits, np.array([2, -1], np.int32)) is logits
    assert logits.isfinite().nonzero().flatten().tolist() == [1, *range(32, min(width, 64))]


@needs_gpu
@pytest.mark.filterwarnings("error:masking with torch")
def test_cuda_masks_that_wait_in_the_stream_are_not_overwritten():
    logits, bitmask = torch.ones((30, 32), device="cuda"), np.ones(1, np.int32)
    ost.apply_bitmask(logits[0].clone(), bitmask)  # compiles
    torch.cuda._sleep(1 << 30)
    for row in range(30):
        bitmask[0] = 1 << row
        ost.apply_bitmask(logits[row], bitmask)
    assert not torch.cuda.current_stream().query()
    assert torch.equal(logits.isfinite().cpu(), torch.eye(30, 32, dtype=torch.bool))


@needs_gpu
def test_cuda_without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    masked = TorchAdapter().apply_bitmask(torch.ones((1, 2), device="cuda"), np.array([[2]], np.int32))
    assert masked.tolist() == [[-np.inf, 1]]


def test_a_triton_that_cannot_run_gives_way_with_one_warning():
    class OnNoGpu(torch.Tensor):
        is_cpu, is_cuda = False, True

    adapter, bitmask = TorchAdapter(), np.array([[2]], np.int32)
    logits = torch.ones((1, 2)).as_subclass(OnNoGpu)
    with pytest.warns(UserWarning, match="Triton failed") as caught:
        assert adapter.mask_in_place(logits[0], bitmask)
        assert adapter.apply_bitmask(logits + 1, bitmask).tolist() == [[-np.inf, 2]]
    assert logits.tolist() == [[-np.inf, 1]] and len(caught) == 1
