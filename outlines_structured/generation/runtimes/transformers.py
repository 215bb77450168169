"""The transformers runtime."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Sequence
from typing import Any, Self

import torch
import transformers
from transformers.cache_utils import DynamicCache, EncoderDecoderCache

from outlines_structured.errors import GenerationError
from outlines_structured.vocabulary import Vocabulary

from ..options import Options
from .base import Cache, Logits, Runtime, Sampler, find_context_length

# Layers that hold a key and a value for each token, or nothing. Recurrent and compressed ones hold more.
_PLAIN_LAYERS = {"DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer"}
# Model types whose layers look plain, but that must be fed the whole prompt and then single tokens.
_SINGLE_STEP_TYPES = {"fsmt", "git", "moshi", "prophetnet"}
# Model types that have a cache, and still want the whole text in every pass.
_WHOLE_TEXT_TYPES = {"cpmant", "xlm"}
# RecurrentGemma keeps its recurrent state in these attributes of its modules, and not in the cache.
_MODULE_STATES = ("conv1d_state", "recurrent_states")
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
        self.tokenizer = tokenizer
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            self.tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a multimodal processor holds one
        self.vocabulary = Vocabulary._from_model(model, tokenizer)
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

    @torch.inference_mode()
    def new_cache(self, prompts: Sequence[Sequence[int]]) -> Cache:
        if self.decoder_start:
            encoded = self.model.get_encoder()(input_ids=torch.tensor(prompts, device=self.model.device))
            return _Cache(self, EncoderDecoderCache(DynamicCache(), DynamicCache()), encoded=encoded)
        if self.can_drop:
            # With no config, sliding-window layers keep every token too; the model's mask still slides.
            return _Cache(self, DynamicCache(), rows=len(prompts))
        return _Cache(self, DynamicCache(config=self._config) if self._takes_cache else None)

    def forward(self, inputs: dict[str, Any], module_states: dict[tuple[Any, str], Any]) -> Any:
        """One pass. `module_states` is the sequence's own copy of what the modules keep, and is updated."""
        if not self._module_states:
            return self.model(**inputs)
        with _module_states_lock:
            for part, name in self._module_states:
                setattr(part, name, module_states.get((part, name)))
            output = self.model(**inputs)
            module_states.update({(part, name): getattr(part, name) for part, name in self._module_states})
        return output

    def sampler(self, options: Options) -> Sampler:
        if not options.sampling_temperature:
            return lambda logits: int(logits.argmax())
        warpers: list[Any] = [transformers.TemperatureLogitsWarper(options.sampling_temperature)]
        if options.top_k:
            warpers.append(transformers.TopKLogitsWarper(int(options.top_k)))
        if options.top_p is not None and options.top_p < 1:
            warpers.append(transformers.TopPLogitsWarper(options.top_p))
        generator = torch.Generator(self.model.device)
        if options.seed is None:
            generator.seed()
        else:
            generator.manual_seed(int(options.seed) % 2**63)

        def sample(logits: Logits) -> int:
            scores = logits[None].to(generator.device, torch.float32)
            for warper in warpers:
                scores = warper(None, scores)
            return int(torch.multinomial(scores.softmax(-1), 1, generator=generator))

        return sample


def _decoder_start(settings: Any) -> tuple[int, ...]:
    start = settings.decoder_start_token_id
    ids = settings.bos_token_id if start is None else start, settings.forced_bos_token_id
    if ids[0] is None:
        raise GenerationError("the model's generation_config names no decoder_start_token_id")
    return tuple(id_ for id_ in ids if id_ is not None)


class _Cache(Cache):
    def __init__(
        self, runtime: TransformersRuntime, states: Any, *, rows: int = 1, encoded: Any = None
    ) -> None:
        self._runtime = runtime
        self._states = states
        self._module_states: dict[tuple[Any, str], Any] = {}
        self._encoded = encoded
        self._lengths = [0] * rows

    @torch.inference_mode()
    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        runtime = self._runtime
        ids = torch.tensor(rows, device=runtime.model.device)
        inputs: dict[str, Any] = {runtime.cache_argument: self._states, "use_cache": True}
        if self._encoded is None:
            inputs["input_ids"] = ids
        else:
            inputs.update(decoder_input_ids=ids, encoder_outputs=self._encoded)
        if "logits_to_keep" in runtime.arguments:
            inputs["logits_to_keep"] = wanted
        if self._encoded is None and "position_ids" in runtime.arguments:
            past = max(self._lengths)
            columns = torch.arange(past + ids.shape[1], device=ids.device)
            positions = columns - past + torch.tensor(self._lengths, device=ids.device)[:, None]
            inputs["position_ids"] = positions[:, past:]
            if len(rows) > 1:
                inputs["attention_mask"] = (positions >= 0).long()
        output = runtime.forward(inputs, self._module_states)
        if self._states is None:  # a model with a cache class of its own has just made one
            self._states = output[runtime.cache_argument]
        self._lengths = [length + ids.shape[1] for length in self._lengths]
        return output.logits[:, -wanted:]

    @torch.inference_mode()
    def drop(self, counts: Sequence[int]) -> None:
        self._lengths = [length - count for length, count in zip(self._lengths, counts, strict=True)]
        if len(set(counts)) == 1:
            self._states.crop(-counts[0])
            return
        for layer, name, states in self._tensors():
            ends = [states.shape[2] - count for count in counts]
            setattr(
                layer,
                name,
                self._right_aligned([row[:, :end] for row, end in zip(states, ends, strict=True)]),
            )

    @torch.inference_mode()
    def extend(self, other: Self) -> None:
        self._lengths += other._lengths
        for (layer, name, states), (_, _, more) in zip(self._tensors(), other._tensors(), strict=True):
            setattr(layer, name, self._right_aligned([*states, *more]))

    @torch.inference_mode()
    def keep(self, rows: Sequence[int]) -> None:
        self._lengths = [self._lengths[row] for row in rows]
        for layer, name, states in self._tensors():
            setattr(layer, name, self._right_aligned([states[row] for row in rows]))

    def _tensors(self) -> list[tuple[Any, str, torch.Tensor]]:
        """The keys and the values of each layer, as `[rows, heads, tokens, head_size]`."""
        layers = [layer for layer in self._states.layers if layer.is_initialized]
        return [(layer, name, getattr(layer, name)) for layer in layers for name in ("keys", "values")]

    def _right_aligned(self, rows: list[torch.Tensor]) -> torch.Tensor:
        """Stack the last tokens of each row, as many as `_lengths` says."""
        heads, _, head_size = rows[0].shape
        stacked = rows[0].new_zeros(len(rows), heads, max(self._lengths), head_size)
        for target, row, length in zip(stacked, rows, self._lengths, strict=True):
            target[:, -length:] = row[:, -length:]
        return stacked
