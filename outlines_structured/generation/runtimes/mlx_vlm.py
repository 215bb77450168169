"""The MLX runtime for a model of mlx-vlm's, which sees images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import mlx.core as mx
import numpy as np
from mlx_vlm.models.cache import make_prompt_cache
from mlx_vlm.utils import load as load_pair
from mlx_vlm.utils import prepare_inputs
from numpy.typing import NDArray

from outlines_structured.errors import GenerationError

from .arrays import Array
from .cache import Logits
from .image_tokens import images_in
from .mlx import MlxRuntime
from .row_cache import Layout, RowCache
from .vision import Inputs

_WHOLE_PROMPT_FEATURES = {"attention_mask_4d", "cross_attention_states", "decoder_inputs_embeds"}


def load(name: str, **options: Any) -> MlxVlmRuntime:
    options.setdefault("trust_remote_code", False)  # mlx-vlm's own default for a processor is to trust it
    return MlxVlmRuntime(*load_pair(name, **options))


class MlxVlmRuntime(MlxRuntime):
    def __init__(self, model: Any, processor: Any) -> None:
        self.processor = processor
        self._has_grid_positions = hasattr(model.language_model, "get_rope_index")
        super().__init__(model, getattr(processor, "tokenizer", processor))
        if hasattr(processor, "tokenizer"):
            self.see_with(processor, self._process, self._place if self._has_grid_positions else None)

    def library_layers(self) -> list[Any]:
        return list(make_prompt_cache(self.model.language_model))

    def find_layout(self) -> Layout | None:
        """Some of these models cut the mask to the length of their longest row, which gaps would exceed."""
        layout = super().find_layout()
        return layout and replace(layout, gap_limit=0)

    def mutual_tokens(self, tokens: Sequence[int]) -> Array:
        """Gemma 4 sees to this for an image only while its cache is empty."""
        settings = getattr(self.model.config, "text_config", None)
        if getattr(settings, "use_bidirectional_attention", None) == "vision":
            for at, image in images_in(tokens):
                for types in image.types_among(at, len(tokens)).values():
                    return mx.array(cast(Any, types[0] > 0))
        return None

    def lazy_pass(self, rows: Sequence[Sequence[int]], layers: list[Any], cache: RowCache | None) -> Logits:
        ids = mx.array([list(row) for row in rows])
        inputs: Inputs = {}
        for at, image in images_in(rows[0]):
            inputs = image.inputs() | {
                name: mx.array(cast(Any, it)) for name, it in image.types_among(at, len(rows[0])).items()
            }
            pixels = inputs.pop("pixel_values", None)
            features = self.model.get_input_embeddings(ids, pixels, mask=mx.ones_like(ids), **inputs)
            inputs |= {name: it for name, it in features.to_dict().items() if it is not None}
            if not _WHOLE_PROMPT_FEATURES.isdisjoint(inputs):
                raise GenerationError(
                    "a model that must see its image with the whole prompt takes no images here"
                )
        if self._has_grid_positions:
            # Left to itself, the model would go on from the positions of whichever text it read last.
            start = cache.positions(rows) if cache else np.arange(ids.shape[1]) + _offset(layers)
            inputs["position_ids"] = mx.broadcast_to(mx.array(cast(Any, start)), (3, *ids.shape))
        return self.model.language_model(ids, cache=layers, **inputs).logits

    def _process(self, text: str, pixels: Any) -> Inputs:
        token = getattr(self.model.config, "image_token_index", None)
        return dict(prepare_inputs(self.processor, images=[pixels], prompts=text, image_token_index=token))  # type: ignore[no-untyped-call]

    def _place(self, inputs: Inputs) -> NDArray[np.int64]:
        """The model looks for an image after the token that opens one, which the chat template writes."""
        opened = mx.array([[self.model.config.vision_start_token_id, *inputs["input_ids"][0].tolist()]])
        positions, _ = self.model.language_model.get_rope_index(opened, inputs["image_grid_thw"])
        return np.array(positions[:, 0, 1:] - 1)


def _offset(layers: list[Any]) -> int:
    return next((layer.offset for layer in layers if hasattr(layer, "offset")), 0)
