"""The mlx-lm runtime."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import mlx.core as mx
import mlx_lm
from mlx_lm.models.cache import BatchKVCache, KVCache, RotatingKVCache, make_prompt_cache
from mlx_lm.sample_utils import apply_top_k, apply_top_p, greedy_sampler
from mlx_lm.tokenizer_utils import TokenizerWrapper
from mlx_lm.utils import load_config
from transformers import CONFIG_MAPPING

from outlines_structured.errors import GenerationError
from outlines_structured.vocabulary import Vocabulary

from ..options import Options
from .base import Cache, Logits, Runtime, Sampler, find_context_length


def load(name: str, **options: Any) -> MlxRuntime:
    options["return_config"] = True
    return MlxRuntime(*mlx_lm.load(name, **options))


class MlxRuntime(Runtime):
    can_chunk = True  # as in mlx-lm's own loop

    def __init__(self, model: Any, tokenizer: Any, config: dict[str, Any] | None = None) -> None:
        if not (hasattr(model, "layers") and hasattr(model, "state")):
            raise GenerationError(f"expected an mlx-lm model, not {type(model).__name__}")
        self.model = model
        self.tokenizer = _plain_tokenizer(tokenizer)
        self.vocabulary = Vocabulary._from_model(model, tokenizer)
        self.context_length = _context_length(model, config or _saved_config(tokenizer))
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
        return _Cache(
            self.model, self._layers(len(prompts)) if self.can_drop else make_prompt_cache(self.model)
        )

    def _layers(self, rows: int) -> list[_Layer]:
        return [_Layer(rows, getattr(layer, "max_size", None)) for layer in make_prompt_cache(self.model)]

    def _takes_rows(self, rows: int) -> bool:
        """Some models want one integer for the cache's offset. MLX is lazy, so trying costs little."""
        try:
            self.model(mx.zeros((rows, 3), mx.int32), cache=self._layers(rows))
        except Exception:
            return False
        return True

    def sampler(self, options: Options) -> Sampler:
        if not options.sampling_temperature:
            return lambda logits: int(greedy_sampler(logits))
        # mlx-lm's own sampler draws from the global random state, which other requests would disturb.
        seed = secrets.randbits(63) if options.seed is None else int(options.seed) % 2**63
        key = None

        def sample(logits: Logits) -> int:
            nonlocal key
            scores = logits.astype(mx.float32) / options.sampling_temperature
            scores -= mx.logsumexp(scores)
            if options.top_k and options.top_k < scores.size:
                scores = apply_top_k(scores, int(options.top_k))
            if options.top_p is not None and options.top_p < 1:
                top_p: Any = mx.array(options.top_p)  # for each new float, MLX would compile anew
                scores = apply_top_p(scores, top_p)
            key, draw = mx.random.split(mx.random.key(seed) if key is None else key)
            token = mx.random.categorical(scores, key=draw)
            mx.eval(token, key)
            return int(token)

        return sample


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


class _Layer(BatchKVCache):
    """Keeps every token, so that any can be dropped. A sliding window is left to the mask."""

    def __init__(self, rows: int, window: int | None) -> None:
        super().__init__([0] * rows)
        self._window = window

    def make_mask(self, N: int, return_array: bool = False, **options: Any) -> Any:
        options["window_size"] = options.get("window_size") or self._window
        return super().make_mask(N, return_array, **options)


class _Cache(Cache):
    def __init__(self, model: Any, layers: list[Any]) -> None:
        self._model = model
        self._layers = layers

    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        logits = self._model(mx.array([list(row) for row in rows]), cache=self._layers)[:, -wanted:]
        mx.eval(logits, [layer.state for layer in self._layers])
        return logits

    def drop(self, counts: Sequence[int]) -> None:
        common = min(counts)
        for layer in self._layers:
            layer.trim(common)
            layer.prepare(right_padding=[count - common for count in counts])
            layer.finalize()
        if max(counts) > common:
            self.keep(range(len(counts)))  # sheds the padding that all rows now have
        mx.eval([layer.state for layer in self._layers])

    def extend(self, other: Self) -> None:
        for layer, more in zip(self._layers, other._layers, strict=True):
            layer.extend(more)

    def keep(self, rows: Sequence[int]) -> None:
        for layer in self._layers:
            layer.filter(list(rows))
