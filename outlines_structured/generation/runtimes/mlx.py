"""The mlx-lm runtime."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import mlx.core as mx
import mlx_lm
import numpy as np
from mlx.utils import tree_flatten
from mlx_lm.models.cache import BatchKVCache, KVCache, RotatingKVCache, make_prompt_cache
from mlx_lm.sample_utils import apply_top_k, apply_top_p
from mlx_lm.tokenizer_utils import TokenizerWrapper
from mlx_lm.utils import load_config
from numpy.typing import NDArray
from transformers import CONFIG_MAPPING

from outlines_structured.errors import GenerationError
from outlines_structured.vocabulary import Vocabulary

from .arrays import Array, Arrays
from .base import SAMPLED_WEIGHTS, Cache, Logits, Runtime, find_context_length, main_memory
from .key_values import KeyValueCache, States

_async_eval: Callable[..., None] = mx.async_eval  # its stub has no types


def load(name: str, **options: Any) -> MlxRuntime:
    options["return_config"] = True
    return MlxRuntime(*mlx_lm.load(name, **options))


class MlxRuntime(Runtime):
    can_chunk = True  # as in mlx-lm's own loop

    def __init__(self, model: Any, tokenizer: Any, config: dict[str, Any] | None = None) -> None:
        if not (hasattr(model, "layers") and hasattr(model, "state")):
            raise GenerationError(f"expected an mlx-lm model, not {type(model).__name__}")
        self.model = model
        self.arrays = _Arrays()
        self.tokenizer = _plain_tokenizer(tokenizer)
        self.vocabulary = Vocabulary.from_model(model, tokenizer)
        self.context_length = _context_length(model, config or _saved_config(tokenizer))
        self.windows = [getattr(layer, "max_size", None) for layer in make_prompt_cache(model)]
        self.can_drop = (
            all(map(_is_plain, make_prompt_cache(model)))
            # Its sparse layers add a boolean mask to their scores, so tokens see drafts and padding.
            and getattr(model, "model_type", None) != "phi3small"
            and self._takes_rows(1)
        )
        self.can_batch = self.can_drop and self._takes_rows(2)
        # A lazy array belongs to the thread that made it, and any thread may run this model.
        mx.eval(model.state)

    def new_cache(self, prompts: Sequence[Sequence[int]]) -> Cache:
        mx.clear_cache()  # MLX keeps freed buffers, and those of other lengths are of no use
        return _KeyValueCache(self, len(prompts)) if self.can_drop else _Cache(self.model)

    def fingerprint(self) -> object:
        weights = self._weights()
        samples = (it.reshape(-1)[:: it.size // SAMPLED_WEIGHTS + 1].astype(mx.float32) for it in weights)
        return list(map(id, weights)), mx.concatenate(list(samples)).tolist()

    def memory(self) -> tuple[int, int]:
        total = mx.device_info().get("max_recommended_working_set_size") or main_memory()
        return int(total), sum(it.nbytes for it in self._weights())

    def _weights(self) -> list[Array]:
        named: Any = tree_flatten(self.model.parameters())
        return [array for _, array in named]

    def generation_settings(self) -> dict[str, Any]:
        folder = getattr(self.tokenizer, "name_or_path", "")
        path = Path(folder, "generation_config.json")
        return dict(json.loads(path.read_bytes())) if folder and path.is_file() else {}

    def _takes_rows(self, rows: int) -> bool:
        """Some models want one integer for the cache's offset. MLX is lazy, so trying costs little."""
        try:
            _KeyValueCache(self, rows).lazy_pass([[0] * 3] * rows, np.ones((rows, 3), bool))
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
    is_needless = isinstance(tokenizer, TokenizerWrapper) and tokenizer._chat_template is None
    return tokenizer._tokenizer if is_needless else tokenizer


def _is_plain(layer: Any) -> bool:
    """Whether a layer's cache holds just a key and a value for each token that it can see."""
    return type(layer) is KVCache or (type(layer) is RotatingKVCache and not layer.keep)


class _Cache(Cache):
    """One row, in whatever cache the library has for the model."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._layers = make_prompt_cache(model)

    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        logits = self._model(mx.array([list(row) for row in rows]), cache=self._layers)[:, -wanted:]
        _async_eval(logits, [layer.state for layer in self._layers])
        return logits

    def drop(self, counts: Sequence[int]) -> None:
        raise NotImplementedError


class _KeyValueCache(KeyValueCache):
    """Keeps every token, so that any can be dropped. A sliding window is left to the mask."""

    def __init__(self, runtime: MlxRuntime, rows: int) -> None:
        super().__init__(runtime.arrays, rows, math.inf)
        self._runtime = runtime

    def export(self, row: int, start: int, end: int) -> States:
        states = self.read(row, start, end)
        _async_eval(states)  # a lazy copy would keep the whole buffer alive
        return states

    def lazy_pass(self, rows: Sequence[Sequence[int]], held: NDArray[np.bool_]) -> Logits:
        lengths = mx.array(self.held.sum(1).tolist())
        layers = [_Layer(self, number, it, lengths, held) for number, it in enumerate(self._runtime.windows)]
        return self._runtime.model(mx.array([list(row) for row in rows]), cache=layers)

    def _forward(self, rows: Sequence[Sequence[int]], wanted: int, held: NDArray[np.bool_]) -> Logits:
        logits = self.lazy_pass(rows, held)[:, -wanted:]
        _async_eval(logits, self.buffers)
        return logits

    @contextmanager
    def _writing(self) -> Iterator[None]:
        yield
        _async_eval(self.buffers)


class _Layer(BatchKVCache):
    """What the model sees of a layer's buffers in one pass."""

    def __init__(
        self, cache: KeyValueCache, number: int, window: int | None, lengths: Array, held: NDArray[np.bool_]
    ) -> None:
        self._cache = cache
        self._slots = (2 * number, 2 * number + 1)
        self._window = window
        self._held = held
        self._idx = cache.held.shape[1]
        self.keys = self.values = None
        self.offset = lengths
        self.left_padding = self._idx - lengths

    def update_and_fetch(self, keys: Array, values: Array) -> tuple[Array, Array]:
        self.keys, self.values = map(self._cache.append, self._slots, (keys, values))
        self.offset = self.offset + keys.shape[2]
        self._idx += keys.shape[2]
        return self.keys, self.values

    def make_mask(self, N: int, return_array: bool = False, **options: Any) -> Any:
        held = mx.array(cast(Any, self._held))[:, None, None]
        positions = held.astype(mx.int32).cumsum(-1)
        distances = positions[..., -N:].swapaxes(-1, -2) - positions
        mask = held & (distances >= 0)
        window = options.get("window_size") or self._window
        return mask & (distances < window) if window else mask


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
