"""The mlx-lm runtime."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
from mlx.utils import tree_flatten
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.sample_utils import apply_top_k, apply_top_p
from mlx_lm.tokenizer_utils import TokenizerWrapper
from mlx_lm.utils import load_config
from numpy.typing import NDArray
from transformers import CONFIG_MAPPING, PreTrainedConfig

from outlines_structured.errors import GenerationError
from outlines_structured.extras import import_extra
from outlines_structured.vocabulary import Vocabulary

from .arrays import Array, Arrays, States
from .base import CHUNK_SIZE, SAMPLED_WEIGHTS, Runtime, find_context_length, main_memory
from .cache import Cache, Logits
from .mlx_layers import PassCache, find_layout
from .mlx_memory import WIRED_MEMORY, recommended_bytes
from .row_cache import Layout, Prefix, RowCache

_LIBRARY_CHUNK_SIZE = 2048  # of mlx-lm's own loop, whose chunks decide what some models' windows see
_MLX_LM_OPTIONS = {"tokenizer_config", "model_config", "adapter_path"}
_HEADLESS_TOKENS = 32  # more than these, before those whose logits are wanted, get a pass without the head
_PASSES_BETWEEN_CLEARING = 256
# The sparse layers of the first add a boolean mask to their scores, so tokens would see drafts and padding.
_SINGLE_STEP_TYPES = {"phi3small"}
# These take a token's position from the number of keys before it, which in a batch includes padding.
_SINGLE_ROW_TYPES = {"afm7"}

_async_eval: Callable[..., None] = mx.async_eval  # its stub has no types


def load(name: str, **options: Any) -> MlxRuntime:
    """mlx-vlm takes a model that can see, unless an option is one of mlx-lm's alone."""
    config: dict[str, Any] = {}
    with suppress(OSError):  # mlx-lm says what is wrong, or has another place to look
        config, _ = PreTrainedConfig.get_config_dict(name, revision=options.get("revision"))
    why_no_images = ""
    if config.get("vision_config") and _MLX_LM_OPTIONS.isdisjoint(options):
        try:
            runtime: MlxRuntime = import_extra(f"{__package__}.mlx_vlm", "mlx-vlm").load(name, **options)
            if runtime.vision:
                return runtime
            why_no_images = runtime.why_no_images
        except Exception as error:  # mlx-lm may still load the part for text
            why_no_images = f"the model takes images only through mlx-vlm: {error}"
    options["return_config"] = True
    try:
        runtime = MlxRuntime(*mlx_lm.load(name, **options))
    except Exception as error:
        if why_no_images:
            raise ValueError(f"{error} Also, {why_no_images}") from error
        raise
    runtime.why_no_images = why_no_images
    return runtime


class MlxRuntime(Runtime):
    def __init__(self, model: Any, tokenizer: Any, config: dict[str, Any] | None = None) -> None:
        if not (hasattr(model, "layers") or hasattr(model, "language_model")) or not hasattr(model, "state"):
            raise GenerationError(f"expected an mlx-lm model, not {type(model).__name__}")
        self.model = model
        self.arrays = _Arrays()
        self.tokenizer = _plain_tokenizer(tokenizer)
        self.vocabulary = Vocabulary.from_model(model, tokenizer)
        self.context_length = _context_length(model, config or _saved_config(tokenizer))
        self.weight_bytes = sum(it.nbytes for it in self._weights())
        self._passes_until_clearing = 0
        kind = getattr(model, "model_type", None)
        self.layers = self.library_layers()
        self.layout = None if kind in _SINGLE_STEP_TYPES else self.find_layout()
        if not self._takes_rows(1):
            self.layout = None
        self.can_drop = self.layout is not None
        self.can_batch = kind not in _SINGLE_ROW_TYPES and self._takes_rows(2)
        self.chunk_size = CHUNK_SIZE if self.layout else _LIBRARY_CHUNK_SIZE
        # A lazy array belongs to the thread that made it, and any thread may run this model.
        mx.eval(model.state)

    def library_layers(self) -> list[Any]:
        return list(make_prompt_cache(self.model))

    def find_layout(self) -> Layout | None:
        return find_layout(self.layers)

    def new_cache(self, prompts: Sequence[Sequence[int]], prefixes: Sequence[Prefix]) -> Cache:
        if self.layout:
            return _RowCache(self, self.layout, prefixes, max(map(len, prompts)))
        return _LibraryCache(self)

    def working(self) -> AbstractContextManager[object]:
        return WIRED_MEMORY.held()

    def lazy_pass(self, rows: Sequence[Sequence[int]], layers: list[Any], cache: RowCache | None) -> Logits:
        return self.model(mx.array([list(row) for row in rows]), cache=layers)

    def mutual_tokens(self, tokens: Sequence[int]) -> Array:
        """Which tokens of a pass must be made to see each other in both directions, or None."""
        return None

    def run(self, logits: Logits, wanted: int, kept: object) -> Logits:
        """Compute what the cache keeps of a pass, and the head only if logits are wanted."""
        # MLX keeps freed buffers in a pool, and those for other lengths are of no use. A pass lets go of its
        # last ones only after this call, so the next one clears up after it.
        if self._passes_until_clearing <= 0:
            mx.clear_cache()
            self._passes_until_clearing = _PASSES_BETWEEN_CLEARING
        if not wanted:
            mx.eval(kept)
            self._passes_until_clearing = 0
            return None
        self._passes_until_clearing -= 1
        logits = logits[:, -wanted:]
        _async_eval(logits, kept)
        return logits

    def fingerprint(self) -> object:
        return list(map(id, self._weights())), self.weight_samples()

    def weight_samples(self) -> object:
        flat = (it.reshape(-1) for it in self._weights())
        return mx.concatenate(
            [it[:: it.size // SAMPLED_WEIGHTS + 1].astype(mx.float32) for it in flat]
        ).tolist()

    def device_bytes(self) -> int:
        return recommended_bytes() or main_memory()

    def _weights(self) -> list[Array]:
        named: Any = tree_flatten(self.model.parameters())
        return [array for _, array in named]

    def generation_settings(self) -> dict[str, Any]:
        folder = getattr(self.tokenizer, "name_or_path", "")
        path = Path(folder, "generation_config.json")
        return dict(json.loads(path.read_bytes())) if folder and path.is_file() else {}

    def _takes_rows(self, rows: int) -> bool:
        """Some models want one integer for the cache's offset. MLX is lazy, so trying costs little."""
        if self.layout is None:
            return False
        try:
            cache = _RowCache(self, self.layout, [Prefix()] * rows, 0)
            self.lazy_pass([[0] * 3] * rows, PassCache(cache, self.layers, {}).layers, cache)
        except Exception:
            return False
        return True


def _saved_config(tokenizer: Any) -> dict[str, Any]:
    """The configuration in the folder that `mlx_lm.load` read the tokenizer from, if there is one."""
    folder = getattr(tokenizer, "name_or_path", "")
    return load_config(Path(folder)) if folder and Path(folder, "config.json").is_file() else {}


def _context_length(model: Any, config: dict[str, Any]) -> int | None:
    """A model's `args` hold only what mlx-lm uses, and a saved configuration may omit defaults."""
    args = vars(model.args) if hasattr(model, "args") else {}
    text_config = _text_settings(config)
    length = find_context_length(_text_settings(args).get) or find_context_length(text_config.get)
    if length is None and text_config.get("model_type") in CONFIG_MAPPING:
        defaults = CONFIG_MAPPING[text_config["model_type"]]()
        return find_context_length(lambda name: getattr(defaults, name, None))
    return length


def _text_settings(settings: dict[str, Any]) -> dict[str, Any]:
    inner = settings.get("text_config")
    return inner if isinstance(inner, dict) else settings


def _plain_tokenizer(tokenizer: Any) -> Any:
    """mlx-lm's wrapper sets `enable_thinking`, which transformers leaves to the chat template.

    The wrapper stays only where it holds the template: mlx-lm has written some in Python.
    """
    is_needless = isinstance(tokenizer, TokenizerWrapper) and tokenizer._chat_template is None  # noqa: SLF001
    return tokenizer._tokenizer if is_needless else tokenizer  # noqa: SLF001


class _LibraryCache(Cache):
    """One row, in whatever cache the library has for the model, and in the passes of the library's loop."""

    def __init__(self, runtime: MlxRuntime) -> None:
        self._runtime = runtime
        self._layers = runtime.library_layers()
        self._length = 0

    @property
    def lengths(self) -> list[int]:
        return [self._length]

    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        if 0 < wanted < len(rows[0]):
            self.step([rows[0][:-wanted]], 0)
            rows = [rows[0][-wanted:]]
        logits = self._runtime.lazy_pass(rows, self._layers, None)
        self._length += len(rows[0])
        return self._runtime.run(logits, wanted, [layer.state for layer in self._layers])


class _RowCache(RowCache):
    def __init__(
        self, runtime: MlxRuntime, layout: Layout, prefixes: Sequence[Prefix], expected: int
    ) -> None:
        super().__init__(runtime.arrays, layout, prefixes, expected)
        self._runtime = runtime

    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        if wanted and len(rows[0]) - wanted > _HEADLESS_TOKENS:
            super().step([row[:-wanted] for row in rows], 0)
            rows = [row[-wanted:] for row in rows]
        return super().step(rows, wanted)

    def _forward(self, rows: Sequence[Sequence[int]], wanted: int, states: States) -> tuple[Logits, States]:
        cache = PassCache(self, self._runtime.layers, states, self._runtime.mutual_tokens(rows[0]))
        logits = self._runtime.lazy_pass(rows, cache.layers, self)
        states = cache.recurrent_states()
        kept = [states, *(it.buffers for it in self.by_window.values())]
        return self._runtime.run(logits, wanted, kept), states


class _Arrays(Arrays):
    def from_numpy(self, values: NDArray[Any], like: Array) -> Array:
        return mx.array(values)

    def log_softmax(self, logits: Array) -> NDArray[np.float32]:
        scores = logits.astype(mx.float32)
        return np.array(scores - mx.logsumexp(scores))

    def floats(self, array: Array) -> Array:
        return mx.array(array).astype(mx.float32)

    def zeros(self, shape: tuple[int, ...], like: Array) -> Array:
        return mx.zeros(shape, like.dtype)

    def take(self, array: Array, indices: Array, axis: int) -> Array:
        return mx.take(array, indices, axis)

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        return mx.concatenate(list(arrays))

    def start(self, arrays: object) -> None:
        _async_eval(arrays)

    def without(self, scores: Array, unwanted: Array) -> Array:
        return mx.where(unwanted, -math.inf, scores)

    def truncate(self, scores: Array, top_k: int | None, top_p: float | None) -> Array:
        scores = scores - mx.logsumexp(scores)
        if top_k and top_k < scores.size:
            scores = apply_top_k(scores, top_k)
        if top_p:
            share: Any = mx.array(top_p)  # for each new float, MLX would compile anew
            scores = apply_top_p(scores, share)
        return scores

    def drawer(self, seed: int) -> Callable[[Array], int]:
        # mlx-lm's own sampler draws from the global random state, which other requests would disturb.
        key = None

        def draw(scores: Array) -> int:
            nonlocal key
            key, own = mx.random.split(mx.random.key(seed) if key is None else key)
            token = mx.random.categorical(scores, key=own)
            _async_eval(token, key)
            return int(token)

        return draw
