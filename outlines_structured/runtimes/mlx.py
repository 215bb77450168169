"""The mlx-lm runtime."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any, Self

import mlx.core as mx
import mlx_lm
from mlx_lm.models.cache import BatchKVCache, KVCache, RotatingKVCache, make_prompt_cache
from mlx_lm.sample_utils import apply_top_k, apply_top_p, greedy_sampler
from mlx_lm.tokenizer_utils import TokenizerWrapper

from ..errors import GenerationError
from ..vocabulary import Vocabulary
from .base import Cache, Logits, Runtime, Sampler, find_context_length
from .options import Options


def load(name: str, **options: Any) -> MlxRuntime:
    model, tokenizer = mlx_lm.load(name, **options)[:2]
    return MlxRuntime(model, tokenizer)


class MlxRuntime(Runtime):
    can_chunk = True  # as in mlx-lm's own loop

    def __init__(self, model: Any, tokenizer: Any) -> None:
        if not (hasattr(model, "layers") and hasattr(model, "state")):
            raise GenerationError(f"expected an mlx-lm model, not {type(model).__name__}")
        self.model = model
        self.tokenizer = _plain_tokenizer(tokenizer)
        self.vocabulary = Vocabulary._from_model(model, tokenizer)
        settings = vars(model.args) if hasattr(model, "args") else {}
        text_settings = settings.get("text_config")
        self.context_length = find_context_length(
            (text_settings if isinstance(text_settings, dict) else settings).get
        )
        self.can_drop = self.can_batch = all(map(_is_plain, make_prompt_cache(model)))
        # A lazy array belongs to the thread that made it, and any thread may run this model.
        mx.eval(model.state)

    def new_cache(self, prompts: Sequence[Sequence[int]]) -> Cache:
        mx.clear_cache()  # MLX keeps freed buffers, and those of other lengths are of no use
        layers = make_prompt_cache(self.model)
        if self.can_batch:
            layers = [_Layer(len(prompts), getattr(layer, "max_size", None)) for layer in layers]
        return _Cache(self.model, layers)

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
