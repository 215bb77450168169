"""Each adapter against a plain numpy definition of masking."""

import multiprocessing
import platform
import shutil
import subprocess
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
import torch

import outlines_structured as ost
from outlines_structured.tensors import adapter_for

ROOT = Path(__file__).parents[1]

# For each kind of array: how to make it from float32 numbers, and how to get those back.
KINDS = {
    "numpy": (lambda values, dtype: values.astype(dtype), lambda array: array.astype(np.float32)),
    "torch": (
        lambda values, dtype: torch.tensor(values).to(getattr(torch, dtype)),
        lambda array: array.float().numpy(),
    ),
    # Tensors that need a gradient take the same path as those on a GPU without Triton.
    "torch operations": (
        lambda values, dtype: torch.tensor(values).to(getattr(torch, dtype)).requires_grad_(),
        lambda array: array.detach().float().numpy(),
    ),
    "mlx": (
        lambda values, dtype: mx.array(values).astype(getattr(mx, dtype)),
        lambda array: np.array(array.astype(mx.float32)),
    ),
}
CASES = [(kind, dtype) for kind in KINDS for dtype in ("float32", "float16", "bfloat16")]
CASES[CASES.index(("numpy", "bfloat16"))] = ("numpy", "float64")


def pack(allowed):
    padded = np.pad(allowed, ((0, 0), (0, -allowed.shape[1] % 32)), constant_values=True)
    return np.packbits(padded, axis=1, bitorder="little").view(np.int32)


@pytest.mark.parametrize(("kind", "dtype"), CASES)
@pytest.mark.parametrize("part", [np.s_[:, :], np.s_[::2, 3:], np.s_[:, ::3], np.s_[:1, :1]])
def test_masking_matches_its_definition(kind, dtype, part):
    make, read = KINDS[kind]
    rng = np.random.default_rng(0)
    values = rng.integers(-99, 99, (4, 1003)).astype(np.float32)
    logits = make(values, dtype)[part]
    allowed = rng.random(values.shape) < [[0.5], [0.01], [0.99], [1]]
    allowed[:, 0] = True
    masked = adapter_for(logits).apply_bitmask(logits, pack(allowed[part]))
    assert (type(masked), masked.dtype) == (type(logits), logits.dtype)
    assert np.array_equal(read(masked), np.where(allowed, values, -np.inf)[part])
    assert np.array_equal(read(logits), values[part])


@pytest.mark.parametrize(("kind", "dtype"), CASES)
def test_a_row_with_every_allowed_token_forbidden_can_still_be_sampled(kind, dtype):
    make, read = KINDS[kind]
    lowest, inf = torch.finfo(getattr(torch, dtype)).min, np.inf
    logits = make(np.array([[-inf, 5, lowest], [-inf, 5, 7], [np.nan, 5, -inf]]), dtype)
    masked = adapter_for(logits).apply_bitmask(logits, pack(np.array([[True, False, True]] * 3)))
    assert np.array_equal(read(masked), [[0, -inf, 0], [-inf, -inf, 7], [np.nan, -inf, -inf]], equal_nan=True)


def test_a_large_batch_on_torchs_threads_and_then_in_a_fork():
    rng = np.random.default_rng(0)
    values, allowed = rng.random((24, 100_003), np.float32), rng.random((24, 100_003)) < 0.02
    logits = torch.from_numpy(values)

    def check():
        masked = adapter_for(logits).apply_bitmask(logits, pack(allowed))
        assert np.array_equal(masked.numpy(), np.where(allowed, values, -np.inf))

    threads, child = torch.get_num_threads(), multiprocessing.get_context("fork").Process(target=check)
    torch.set_num_threads(2)
    try:
        check()
        child.start()
    finally:
        torch.set_num_threads(threads)
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_device_logits_are_never_read():
    logits = torch.empty((2, 40), device="meta", dtype=torch.bfloat16)
    masked = adapter_for(logits).apply_bitmask(logits, np.ones((2, 2), np.int32))
    assert (masked.device, masked.shape, masked.dtype) == (logits.device, logits.shape, logits.dtype)


def test_mlx_logits_stay_lazy():
    """Evaluating an array inside a compiled function is an error."""

    @mx.compile
    def mask(logits):
        return adapter_for(logits).apply_bitmask(logits, np.array([[0b10]], np.int32))

    assert mask(mx.ones((1, 2))).tolist() == [[-np.inf, 1]]


def test_a_bitmask_that_is_too_small_is_refused():
    logits = np.zeros((2, 40), np.float32)
    for shape in ((1, 2), (2, 1)):
        with pytest.raises(ValueError, match="does not cover"):
            adapter_for(logits).apply_bitmask(logits, np.zeros(shape, np.int32))


def test_another_package_adds_an_adapter(tmp_path, monkeypatch, byte_vocabulary):
    (tmp_path / "boxes.py").write_text(
        "import outlines_structured as ost\n"
        "class Box:\n"
        "    shape = (1, 257)\n"
        "class BoxAdapter(ost.TensorAdapter):\n"
        "    def to_numpy(self, token_ids): raise AssertionError\n"
        "    def apply_bitmask(self, logits, bitmask): return bitmask.tolist()\n"
    )
    info = tmp_path / "boxes-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: boxes\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[outlines_structured.tensors]\nboxes = boxes:BoxAdapter\n")
    monkeypatch.syspath_prepend(tmp_path)
    from boxes import Box

    processor = ost.get_backend("native", byte_vocabulary).get_regex_logits_processor("!")
    assert processor([0], Box()) == [[0, 2, 0, 0, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("compiler", "emulator"), [(["c++"], []), (["aarch64-linux-gnu-g++", "-static"], ["qemu-aarch64"])]
)
def test_the_kernel_on_its_own(compiler, emulator, tmp_path):
    if not all(map(shutil.which, [compiler[0], *emulator])):
        pytest.skip(f"needs {compiler[0]} {' '.join(emulator)}")
    kernel, program = ROOT / "outlines_structured/tensors/kernel", tmp_path / "kernel_test"
    sources = [ROOT / "tests/cpp/kernel_test.cpp", kernel / "mask.cpp"]
    flags = ["-std=c++20", "-O2", "-pthread", "-Wall", "-Wextra", "-Werror", "-I", kernel]
    subprocess.run([*compiler, *flags, *sources, "-o", program], check=True)
    report = subprocess.run([*emulator, program], check=True, capture_output=True, text=True).stdout
    is_arm = emulator or platform.machine() in ("arm64", "aarch64")
    assert report.endswith("NEON: 0 failures\n" if is_arm else ": 0 failures\n")
