from importlib.util import find_spec

import pytest

import outlines_structured as ost


@pytest.fixture(scope="session", params=["transformers", "mlx"])
def tiny(request, tiny_folder):
    if request.param == "mlx":
        pytest.importorskip("mlx_lm")
    return ost.load(tiny_folder, runtime=request.param)


@pytest.fixture(scope="session")
def tiny_torch(tiny_folder):
    return ost.load(tiny_folder, runtime="transformers")


@pytest.fixture(scope="session")
def tokenizer(tiny_torch):
    return tiny_torch._runtime.tokenizer


@pytest.fixture(autouse=True)
def uncompiled_mlx():
    """On a CPU, MLX runs the C++ compiler for each new kernel, which takes far longer than a tiny model."""
    if not find_spec("mlx"):
        yield
        return
    import mlx.core as mx

    mx.disable_compile()
    yield
    mx.enable_compile()
