"""How a transformers model is given its processor and its images."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from .image_tokens import Image
from .vision import Inputs


def load_processor(name: str, config: Any, tokenizer: Any, source: dict[str, Any]) -> Any:
    """`AutoProcessor` would load the part for videos too, and that needs torchvision."""
    saved, _ = transformers.ProcessorMixin.get_processor_dict(name, **source)
    usual: Any = getattr(transformers, saved.get("processor_class") or "", None)
    usual = usual or transformers.PROCESSOR_MAPPING[type(config)]
    unused = {
        part: "unused" for part in usual.get_attributes() if part not in ("image_processor", "tokenizer")
    }
    lenient: Any = type(usual.__name__, (usual,), {"check_argument_for_proper_class": lambda *_: None})
    return lenient.from_pretrained(name, tokenizer=tokenizer, **unused, **source)


class ImageArguments:
    def __init__(self, model: Any, processor: Any, device: torch.device) -> None:
        self._model = model
        self.processor = processor
        self._device = device
        self.has_grid_positions = hasattr(model.base_model, "get_rope_index")
        # Gemma lets the tokens of an image see each other, and looks their types up by the cache's columns.
        self._types_span_cache = hasattr(
            sys.modules[type(model).__module__], "get_block_sequence_ids_for_mask"
        )

    def process(self, text: str, pixels: Any) -> Inputs:
        return dict(
            self.processor(text=[text], images=[[pixels]], add_special_tokens=False, return_tensors="pt")
        )

    def place(self, inputs: Inputs) -> NDArray[np.int64]:
        positions, _ = self._model.base_model.get_rope_index(**inputs)
        return np.asarray(positions[-3:, 0].cpu())

    def for_pass(self, image: Image, at: int, count: int, cached: int) -> Inputs:
        """For a pass over `count` tokens after `cached` others, in which the image starts at `at`."""
        before = cached if self._types_span_cache else 0
        types = image.types_among(before + at, before + count)
        inputs = image.inputs() | {name: torch.from_numpy(it) for name, it in types.items()}
        return dict(transformers.BatchFeature(inputs).to(device=self._device, dtype=self._model.dtype))
