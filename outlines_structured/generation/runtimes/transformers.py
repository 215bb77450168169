"""The transformers runtime."""

from __future__ import annotations

import inspect
import itertools
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.cache_utils import DynamicCache, DynamicLayer, EncoderDecoderCache

from outlines_structured.errors import GenerationError
from outlines_structured.vocabulary import Vocabulary

from .arrays import Array, Arrays
from .base import SAMPLED_WEIGHTS, Cache, Logits, Runtime, find_context_length, main_memory
from .key_values import KeyValueCache

# Layers that hold a key and a value for each token, or nothing. Recurrent and compressed ones hold more.
_PLAIN_LAYERS = {"DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer"}
# Model types whose layers look plain, but that must be fed the whole prompt and then single tokens.
_SINGLE_STEP_TYPES = {"fsmt", "git", "moshi", "prophetnet"}
# Model types that have a cache, and still want the whole text in every pass.
_WHOLE_TEXT_TYPES = {"cpmant", "xlm"}
# RecurrentGemma keeps its recurrent state in these attributes of its modules, and not in the cache.
_MODULE_STATES = ("conv1d_state", "recurrent_states")
_ADAPTER_STATES = ("_disable_adapters", "_active_adapter", "scaling")
# Options of `from_pretrained` that say where the files are, the configuration's and the tokenizer's too.
_SOURCE_OPTIONS = {"cache_dir", "local_files_only", "revision", "subfolder", "token", "trust_remote_code"}
_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params", "state")

_module_states_lock = threading.Lock()


def load(name: str, *, device: Any = None, **options: Any) -> TransformersRuntime:
    source = {key: value for key, value in options.items() if key in _SOURCE_OPTIONS}
    has_encoder = transformers.AutoConfig.from_pretrained(name, **source).is_encoder_decoder
    auto = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    placed = "device_map" in options
    device = torch.device(_best_device() if device is None else device)
    if device.type == "cpu" and not placed:
        options.setdefault("dtype", torch.float32)  # most processors emulate 16-bit floats, slowly
    model: Any = auto.from_pretrained(name, **options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    return TransformersRuntime(model if placed else model.to(device), tokenizer)


def _best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


class TransformersRuntime(Runtime):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        if not (hasattr(model, "generate") and hasattr(model, "modules")):
            raise GenerationError(f"expected a transformers model that generates, not {type(model).__name__}")
        self.model = model.eval()
        self.arrays = _Arrays()
        self.tokenizer = tokenizer
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            self.tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a multimodal processor holds one
        self.vocabulary = Vocabulary.from_model(model, tokenizer)
        self._config = model.config.get_text_config(decoder=True)
        self.context_length = find_context_length(lambda name: getattr(self._config, name, None))
        rope = getattr(self._config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            self.short_context = rope["original_max_position_embeddings"]
        if model.config.is_encoder_decoder:
            self.decoder_start = _decoder_start(model.generation_config)

        # Wrappers such as PEFT's and torch.compile's take anything, and pass it on to this model.
        inner: Any = next(part for part in model.modules() if isinstance(part, transformers.PreTrainedModel))
        self.arguments = set(inspect.signature(inner.forward).parameters)
        self.cache_argument = next((name for name in _CACHE_ARGUMENTS if name in self.arguments), "")
        if not self.cache_argument:
            raise GenerationError(f"{type(inner).__name__} keeps no cache, so it cannot be run step by step")
        if inner.config.model_type in _WHOLE_TEXT_TYPES:
            raise GenerationError(
                f"{type(inner).__name__} takes the whole text in every pass, so it cannot be run step by step"
            )
        self._module_states = [
            (part, name) for part in inner.modules() for name in _MODULE_STATES if name in vars(part)
        ]
        self._takes_cache = inner._supports_default_dynamic_cache()
        self.can_drop = (
            self._takes_cache
            and not getattr(inner, "_is_stateful", False)
            and _SINGLE_STEP_TYPES.isdisjoint([inner.config.model_type, self._config.model_type])
            and {type(layer).__name__ for layer in DynamicCache(config=self._config).layers} <= _PLAIN_LAYERS
        )
        # A recurrent layer may take any pass of several tokens for the first, and start from a blank state.
        self.can_chunk = self.can_drop
        self.can_batch = self.can_drop and "position_ids" in self.arguments and not self.decoder_start
        self.gap_limit = _gap_limit(self._config)

    @torch.inference_mode()
    def new_cache(self, prompts: Sequence[Sequence[int]]) -> Cache:
        if self.decoder_start:
            encoded = self.model.get_encoder()(input_ids=torch.tensor(prompts, device=self.model.device))
            return _Cache(self, EncoderDecoderCache(DynamicCache(), DynamicCache()), encoded=encoded)
        if self.can_drop:
            return _KeyValueCache(self, len(prompts))
        return _Cache(self, DynamicCache(config=self._config) if self._takes_cache else None)

    def fingerprint(self) -> object:
        tensors = list(map(_fingerprint, self.model.parameters()))
        tuned = (vars(part) for part in self.model.modules() if "_disable_adapters" in vars(part))  # by PEFT
        return tensors, [repr([part.get(name) for name in _ADAPTER_STATES]) for part in tuned]

    def memory(self) -> tuple[int, int]:
        device = self.model.device
        weights = sum(it.nbytes for it in self.model.parameters() if it.device == device and not it.is_meta)
        if device.type == "cuda":
            return torch.cuda.get_device_properties(device).total_memory, weights
        return torch.mps.recommended_max_memory() if device.type == "mps" else main_memory(), weights

    def generation_settings(self) -> dict[str, Any]:
        return dict(self.model.generation_config.to_dict())

    def forward(self, inputs: dict[str, Any], wanted: int, module_states: dict[tuple[Any, str], Any]) -> Any:
        """One pass. `module_states` is the sequence's own copy of what the modules keep, and is updated."""
        inputs["use_cache"] = True
        if "logits_to_keep" in self.arguments:
            inputs["logits_to_keep"] = wanted
        if not self._module_states:
            return self.model(**inputs)
        with _module_states_lock:
            for part, name in self._module_states:
                setattr(part, name, module_states.get((part, name)))
            output = self.model(**inputs)
            module_states.update({(part, name): getattr(part, name) for part, name in self._module_states})
        return output


def _fingerprint(weight: torch.Tensor) -> object:
    """The version misses a fused optimizer and a write to `.data`, and the samples miss a small write."""
    data = weight.data
    is_plain = type(data) is torch.Tensor and data.is_contiguous() and not data.is_meta
    samples = data.view(-1)[:: data.numel() // SAMPLED_WEIGHTS + 1].tolist() if is_plain else None
    return data.data_ptr(), 0 if weight.is_inference() else weight._version, samples


def _gap_limit(config: Any) -> float:
    """Rotary positions come from `position_ids`, but windows and ALiBi count the columns of the cache."""
    if not getattr(config, "rope_parameters", None) or getattr(config, "alibi", False):
        return 0
    windows = (getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size"))
    return min((size for size in windows if isinstance(size, int) and size > 0), default=math.inf)


def _decoder_start(settings: Any) -> tuple[int, ...]:
    start = settings.decoder_start_token_id
    ids = settings.bos_token_id if start is None else start, settings.forced_bos_token_id
    if ids[0] is None:
        raise GenerationError("the model's generation_config names no decoder_start_token_id")
    return tuple(id_ for id_ in ids if id_ is not None)


class _Cache(Cache):
    """One row, in whatever cache the library has for the model."""

    def __init__(self, runtime: TransformersRuntime, states: Any, *, encoded: Any = None) -> None:
        self._runtime = runtime
        self._states = states
        self._module_states: dict[tuple[Any, str], Any] = {}
        self._encoded = encoded
        self._length = 0

    @torch.inference_mode()
    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        runtime = self._runtime
        ids = torch.tensor(rows, device=runtime.model.device)
        inputs: dict[str, Any] = {runtime.cache_argument: self._states}
        if self._encoded is None:
            inputs["input_ids"] = ids
        else:
            inputs.update(decoder_input_ids=ids, encoder_outputs=self._encoded)
        if self._encoded is None and "position_ids" in runtime.arguments:
            inputs["position_ids"] = torch.arange(ids.shape[1], device=ids.device)[None] + self._length
        output = runtime.forward(inputs, wanted, self._module_states)
        if self._states is None:  # a model with a cache class of its own has just made one
            self._states = output[runtime.cache_argument]
        self._length += ids.shape[1]
        return output.logits[:, -wanted:]

    @torch.inference_mode()
    def drop(self, counts: Sequence[int]) -> None:
        self._length -= counts[0]
        self._states.crop(-counts[0])


class _KeyValueCache(KeyValueCache):
    """Sliding-window layers keep every token too; the model's mask still slides."""

    def __init__(self, runtime: TransformersRuntime, rows: int) -> None:
        super().__init__(runtime.arrays, rows, runtime.gap_limit)
        self._runtime = runtime

    def _writing(self) -> AbstractContextManager[object]:
        return torch.inference_mode()

    @torch.inference_mode()
    def _forward(self, rows: Sequence[Sequence[int]], wanted: int, held: NDArray[np.bool_]) -> Logits:
        runtime = self._runtime
        ids = torch.tensor(rows, device=runtime.model.device)
        layers = (_Layer(self, number) for number in itertools.count())
        states: Any = DynamicCache()
        states.layers = list(itertools.islice(layers, (max(self.buffers, default=0) + 1) // 2))
        states.layer_class_to_replicate = layers.__next__
        inputs = {"input_ids": ids, runtime.cache_argument: states}
        if "position_ids" in runtime.arguments:
            positions = self.held.sum(1)[:, None] + np.arange(ids.shape[1])
            inputs["position_ids"] = torch.from_numpy(positions).to(ids.device)
        if len(rows) > 1 or not held.all():
            inputs["attention_mask"] = torch.from_numpy(held).to(ids.device, torch.long)
        return runtime.forward(inputs, wanted, {}).logits[:, -wanted:]


class _Layer(DynamicLayer):
    """What the model sees of a layer's buffers in one pass. Its base class would copy them to add a token."""

    def __init__(self, cache: KeyValueCache, number: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._cache = cache
        self._slots = (2 * number, 2 * number + 1)
        if self._slots[0] in cache.buffers:
            rows, width = cache.held.shape
            self._show(*(cache.buffers[slot][:rows, :, :width] for slot in self._slots))

    def update(
        self, key_states: Array, value_states: Array, *args: Any, **kwargs: Any
    ) -> tuple[Array, Array]:
        self._show(*map(self._cache.append, self._slots, (key_states, value_states)))
        return self.keys, self.values

    def _show(self, keys: Array, values: Array) -> None:
        self.keys, self.values, self.is_initialized = keys, values, True
        self.dtype, self.device = keys.dtype, keys.device


class _Arrays(Arrays):
    def from_numpy(self, values: NDArray[Any], like: Array) -> Array:
        return torch.from_numpy(values).to(like.device)

    def log_softmax(self, logits: Array) -> NDArray[np.float32]:
        return np.asarray(logits.float().log_softmax(-1).cpu())

    def floats(self, array: Array) -> Array:
        return array.to(torch.float32, copy=True)

    def zeros(self, shape: tuple[int, ...], like: Array) -> Array:
        return like.new_zeros(shape)

    def take(self, array: Array, indices: Array, axis: int) -> Array:
        return array.index_select(axis, indices)

    def without(self, scores: Array, unwanted: Array) -> Array:
        return scores.masked_fill(unwanted, -math.inf)

    def truncate(self, scores: Array, top_k: int | None, top_p: float | None) -> Array:
        warpers: list[Any] = [transformers.TopKLogitsWarper(top_k)] if top_k else []
        for warper in warpers + ([transformers.TopPLogitsWarper(top_p)] if top_p else []):
            scores = warper(None, scores[None])[0]
        return scores

    def drawer(self, seed: int) -> Callable[[Array], int]:
        generator = None

        def draw(scores: Array) -> int:
            nonlocal generator
            # The token whose exponential clock rings first. On MPS a clock may be 0, which lets any token win
            # and makes `multinomial` draw forbidden ones.
            shares = (scores.cpu() if scores.is_mps else scores).softmax(-1)
            generator = generator or torch.Generator(shares.device).manual_seed(seed)
            clocks = torch.empty_like(shares).exponential_(generator=generator)
            best, token = (shares / clocks.clamp_(min=torch.finfo(clocks.dtype).tiny)).max(-1)
            if not best > 0:
                raise GenerationError("no token has a probability; are the model's logits NaN?")
            return int(token)

        return draw
