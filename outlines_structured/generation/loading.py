"""Generation without writing a loop: transformers and mlx-lm behind one small interface."""

from __future__ import annotations

import os
import platform
import sys
from importlib.util import find_spec
from typing import Any, Literal

from ..errors import Error, GenerationError, RequestError
from ..extras import import_extra
from ..interface.registry import backend_class
from ..limits import Limits
from .model import Model
from .runtimes.base import Runtime

RUNTIMES = ("transformers", "mlx")
"""Each is also the name of a module here, and of the extra that it needs."""


def load(
    name: str | os.PathLike[str],
    *,
    runtime: Literal["transformers", "mlx"] | None = None,
    backend: str = "auto",
    limits: Limits | None = None,
    prompt_cache_bytes: int | None = None,
    **options: Any,
) -> Model:
    """Load a model by its Hugging Face name, or from a folder.

    The default runtime is MLX on Apple Silicon, if mlx-lm is installed, and otherwise transformers.
    `options` go to `from_pretrained` or to `mlx_lm.load`; with transformers, `device` says where to run.
    """
    backend_class(backend)  # a wrong name should not cost a download
    return Model(load_runtime(os.fspath(name), runtime, prompt_cache_bytes, **options), backend, limits)


def from_transformers(
    model: Any,
    tokenizer: Any,
    *,
    backend: str = "auto",
    limits: Limits | None = None,
    prompt_cache_bytes: int | None = None,
) -> Model:
    """Wrap a causal or encoder-decoder transformers model. It is put in evaluation mode.

    A model that sees images needs its processor in the place of `tokenizer`.
    """
    runtime = _module("transformers").TransformersRuntime(model, tokenizer)
    runtime.cache_prompts(prompt_cache_bytes, is_borrowed=True)
    return Model(runtime, backend, limits)


def from_mlxlm(
    model: Any,
    tokenizer: Any,
    *,
    backend: str = "auto",
    limits: Limits | None = None,
    prompt_cache_bytes: int | None = None,
) -> Model:
    """Wrap the pair that `mlx_lm.load` or `mlx_vlm.load` returns."""
    if type(model).__module__.startswith("mlx_vlm."):
        runtime = _module("mlx_vlm").MlxVlmRuntime(model, tokenizer)
    else:
        runtime = _module("mlx").MlxRuntime(model, tokenizer)
    runtime.cache_prompts(prompt_cache_bytes, is_borrowed=True)
    return Model(runtime, backend, limits)


def load_runtime(
    name: str, runtime: str | None, prompt_cache_bytes: int | None = None, **options: Any
) -> Runtime:
    runtime = runtime or _default_runtime()
    if runtime not in RUNTIMES:
        raise RequestError(
            f"unknown runtime {runtime!r}; the known ones are {', '.join(RUNTIMES)}", "runtime"
        )
    if _is_gguf(name) and "gguf_file" not in options:
        raise GenerationError(
            f"cannot load {name!r}: GGUF is llama.cpp's format. Give the name or folder of the model in "
            "safetensors, or run the file with llama-cpp-python and "
            "outlines_structured.integrations.llama_cpp.constrain"
        )
    module = _module(runtime)
    try:
        loaded: Runtime = module.load(name, **options)
    except Error:
        raise
    except Exception as error:  # the libraries and the hub have no common error
        raise GenerationError(f"cannot load {name!r} with {runtime}: {error}") from error
    loaded.cache_prompts(prompt_cache_bytes)
    return loaded


def _is_gguf(name: str) -> bool:
    """Whether it names such a file, a folder with no other model in it, or a repository of such files."""
    if os.path.isdir(name):
        files = [file.lower() for file in os.listdir(name)]
        return "config.json" not in files and any(file.endswith(".gguf") for file in files)
    return name.lower().partition(":")[0].endswith((".gguf", "-gguf"))


def _default_runtime() -> str:
    on_apple_silicon = (sys.platform, platform.machine()) == ("darwin", "arm64")
    return "mlx" if find_spec("mlx_lm") and (on_apple_silicon or not find_spec("torch")) else "transformers"


def _module(runtime: str) -> Any:
    return import_extra(f"{__package__}.runtimes.{runtime}", runtime)
