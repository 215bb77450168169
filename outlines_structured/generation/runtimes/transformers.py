"""The transformers runtime."""

from __future__ import annotations

import inspect
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.cache_utils import DynamicCache, DynamicLayer, EncoderDecoderCache

from outlines_structured.errors import GenerationError
from outlines_structured.vocabulary import Vocabulary

from .arrays import Array, Arrays, States
from .base import CHUNK_SIZE, SAMPLED_WEIGHTS, Runtime, find_context_length, main_memory
from .cache import Cache, Logits
from .image_tokens import images_in
from .row_cache import Layout, Prefix, RowCache
from .transformers_images import ImageArguments, load_processor
from .transformers_layers import PassCache, find_layout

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


def load(name: str, **options: Any) -> TransformersRuntime:
    source = {key: value for key, value in options.items() if key in _SOURCE_OPTIONS}
    config = transformers.AutoConfig.from_pretrained(name, **source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    auto: Any = transformers.AutoModelForCausalLM
    why_no_images = ""
    if config.is_encoder_decoder:
        auto = transformers.AutoModelForSeq2SeqLM
    elif type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        try:
            tokenizer = load_processor(name, config, tokenizer, source)
        except (ImportError, OSError, ValueError) as error:  # it can still answer a text
            why_no_images = f"the model takes no images, since its processor cannot be loaded: {error}"
        if (
            isinstance(tokenizer, transformers.ProcessorMixin)
            or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        ):
            auto = transformers.AutoModelForImageTextToText
    placed = "device_map" in options
    device = options.pop("device", None)
    device = torch.device(_best_device() if device is None else device)
    if device.type == "cpu" and not placed:
        options.setdefault("dtype", torch.float32)  # most processors emulate 16-bit floats, slowly
    model = auto.from_pretrained(name, **options)
    runtime = TransformersRuntime(model if placed else model.to(device), tokenizer)
    runtime.why_no_images = why_no_images or runtime.why_no_images
    return runtime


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
        # An offloaded part is on the meta device, and a hook of accelerate's moves its inputs.
        self.device = next((it.device for it in model.parameters() if not it.is_meta), torch.device("cpu"))
        self.weight_bytes = sum(it.nbytes for it in model.parameters() if it.device == self.device)

        self._takes_cache = inner._supports_default_dynamic_cache()  # noqa: SLF001
        self.layers = DynamicCache(config=self._config).layers if self._takes_cache else []
        self.has_attention = not self.layers or any(isinstance(it, DynamicLayer) for it in self.layers)
        is_usual = (
            self._takes_cache
            and not self._module_states
            and _SINGLE_STEP_TYPES.isdisjoint([inner.config.model_type, self._config.model_type])
        )
        self.layout = find_layout(self.layers, self._config) if is_usual else None
        self.scans_singly = False
        """Whether recurrent layers must be made to take the tokens of a later pass one by one."""
        if self.is_recurrent and not self._goes_on_from_its_states():
            self.scans_singly = True
            self.layout = self.layout if self._goes_on_from_its_states() else None
        if getattr(inner, "_is_stateful", False) and not self.is_recurrent:
            self.layout = None
        self.can_drop = self.layout is not None
        self.chunk_size = CHUNK_SIZE if self.can_drop else None
        if self.decoder_start:
            self.layout = None
        self.can_batch = self.layout is not None and (
            "position_ids" in self.arguments or not self.has_attention
        )

        if "pixel_values" in self.arguments and hasattr(tokenizer, "image_processor"):
            self.images = images = ImageArguments(inner, tokenizer, self.device)
            self.see_with(tokenizer, images.process, images.place if images.has_grid_positions else None)
        elif "pixel_values" in self.arguments:
            self.why_no_images = "to take images, the model needs its processor in place of the tokenizer"

    def _goes_on_from_its_states(self) -> bool:
        """Mamba's layers take any pass of several tokens for the first, and start from a blank state.

        A NaN that is put in a state reaches the logits only if the pass reads that state.
        """
        assert self.layout
        first = _RowCache(self, self.layout, [Prefix()], 0)
        first.step([[0, 0]], 0)
        start = first.prefix(0, [0, 0])
        for kind in {slot % 2 for slot in start.recurrent}:  # those of convolutions, and the others
            states = {slot: it * math.nan if slot % 2 == kind else it for slot, it in start.recurrent.items()}
            cache = _RowCache(self, self.layout, [replace(start, recurrent=states)], 0)
            if not cache.step([[0, 0]], 2).isnan().any():
                return False
        return True

    @torch.inference_mode()
    def new_cache(self, prompts: Sequence[Sequence[int]], prefixes: Sequence[Prefix]) -> Cache:
        if self.layout:
            return _RowCache(self, self.layout, prefixes, max(map(len, prompts)))
        if self.decoder_start:
            encoded = self.model.get_encoder()(input_ids=torch.tensor(prompts, device=self.device))
            return _LibraryCache(self, EncoderDecoderCache(DynamicCache(), DynamicCache()), encoded=encoded)
        return _LibraryCache(self, DynamicCache(config=self._config) if self._takes_cache else None)

    def fingerprint(self) -> object:
        tensors = list(map(_fingerprint, self.model.parameters()))
        tuned = (vars(part) for part in self.model.modules() if "_disable_adapters" in vars(part))  # by PEFT
        return tensors, [repr([part.get(name) for name in _ADAPTER_STATES]) for part in tuned]

    def weight_samples(self) -> object:
        return [_samples(weight.data) for weight in self.model.parameters()]

    def device_bytes(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return torch.mps.recommended_max_memory() if self.device.type == "mps" else main_memory()

    def generation_settings(self) -> dict[str, Any]:
        return dict(self.model.generation_config.to_dict())

    def forward(self, inputs: dict[str, Any], wanted: int, module_states: dict[tuple[Any, str], Any]) -> Any:
        """One pass. `module_states` is the sequence's own copy of what the modules keep, and is updated."""
        inputs["use_cache"] = True
        if "logits_to_keep" in self.arguments:
            inputs["logits_to_keep"] = max(wanted, 1)  # 0 would mean all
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
    return data.data_ptr(), 0 if weight.is_inference() else weight._version, _samples(data)  # noqa: SLF001


def _samples(data: torch.Tensor) -> object:
    is_plain = type(data) is torch.Tensor and data.is_contiguous() and not data.is_meta
    return data.view(-1)[:: data.numel() // SAMPLED_WEIGHTS + 1].tolist() if is_plain else None


def _decoder_start(settings: Any) -> tuple[int, ...]:
    start = settings.decoder_start_token_id
    ids = settings.bos_token_id if start is None else start, settings.forced_bos_token_id
    if ids[0] is None:
        raise GenerationError("the model's generation_config names no decoder_start_token_id")
    return tuple(id_ for id_ in ids if id_ is not None)


class _LibraryCache(Cache):
    """One row, in whatever cache the library has for the model."""

    def __init__(self, runtime: TransformersRuntime, states: Any, *, encoded: Any = None) -> None:
        self._runtime = runtime
        self._states = states
        self._module_states: dict[tuple[Any, str], Any] = {}
        self._encoded = encoded
        self._length = 0

    @property
    def lengths(self) -> list[int]:
        return [self._length]

    def reach(self, row: int, length: int) -> int:
        return length if self._runtime.can_drop else super().reach(row, length)

    @torch.inference_mode()
    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        runtime = self._runtime
        ids = torch.tensor(rows, device=runtime.device)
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


class _RowCache(RowCache):
    def __init__(
        self, runtime: TransformersRuntime, layout: Layout, prefixes: Sequence[Prefix], expected: int
    ) -> None:
        super().__init__(runtime.arrays, layout, prefixes, expected)
        self._runtime = runtime

    @torch.inference_mode()
    def _forward(self, rows: Sequence[Sequence[int]], wanted: int, states: States) -> tuple[Logits, States]:
        runtime, count = self._runtime, len(rows[0])
        cache = PassCache(self, runtime.layers, states)
        if runtime.scans_singly and states and count > 1:
            cache.scan_singly(count)
        inputs = {"input_ids": torch.tensor(rows, device=runtime.device), runtime.cache_argument: cache}
        if "position_ids" in runtime.arguments:
            inputs["position_ids"] = torch.from_numpy(self.positions(rows)).to(runtime.device)
        for at, image in images_in(rows[0]):
            inputs |= runtime.images.for_pass(image, at, count, self.whole.width)
        if runtime.has_attention and (len(rows) > 1 or not self.whole.held.all()):
            held = torch.from_numpy(self.whole.with_columns(count))
            inputs["attention_mask"] = held.to(runtime.device, torch.long)
        return runtime.forward(inputs, wanted, {}).logits[:, -wanted:], cache.recurrent_states()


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

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        return torch.cat(list(arrays))

    def writing(self) -> AbstractContextManager[object]:
        return torch.inference_mode()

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
