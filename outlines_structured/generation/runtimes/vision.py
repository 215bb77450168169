"""Puts images into a prompt, with the processor that came with the model.

A chat template writes one placeholder for each image. The processor is shown that placeholder and the image
alone, and what it makes of them takes the placeholder's place. So no text of a caller's passes through it.
"""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from outlines_structured.errors import GenerationError, RequestError
from outlines_structured.vocabulary import Vocabulary

from ..images import image_source, read_pixels
from .image_tokens import Image, ImageToken

Inputs: TypeAlias = dict[str, Any]
Process: TypeAlias = Callable[[str, Any], Inputs]
"""Calls the processor on a text and a PIL image."""
Locate: TypeAlias = Callable[[Inputs], NDArray[np.int64]]
"""Gives `[3, tokens]`, the position of each of the processor's tokens in time, height and width."""

_KEPT_INPUTS = 2  # a batch may wait with thousands of images, so the others are processed again when read


class Vision:
    def __init__(
        self,
        processor: Any,
        vocabulary: Vocabulary,
        context_length: int | None,
        process: Process,
        place: Locate | None,
    ) -> None:
        self._vocabulary = vocabulary
        self._context_length = context_length
        self._process = process
        self._place = place
        tokenizer = processor.tokenizer
        names = (getattr(processor, name, None) for name in ("image_token", "boi_token"))
        self._placeholders = {tokenizer.convert_tokens_to_ids(str(it)): str(it) for it in names if it}
        self._start_of_text = tokenizer.bos_token_id
        self._recent: deque[tuple[bytes, Inputs]] = deque(maxlen=_KEPT_INPUTS)

    def with_images(self, ids: list[int], images: Sequence[Any]) -> list[int]:
        """The ids of a rendered conversation, with the tokens of each image in place of its placeholder."""
        placeholder = max(self._placeholders, key=ids.count, default=None)
        places = [at for at, token in enumerate(ids) if token == placeholder]
        if placeholder is None or len(places) != len(images):
            raise RequestError(
                f"the model's chat template shows {len(places)} of the {len(images)} images", "messages"
            )
        tokens = ids[: places[0]]
        for image, at, end in zip(images, places, [*places[1:], len(ids)], strict=True):
            self._join(tokens, self._tokens(placeholder, image_source(image)))
            self._join(tokens, ids[at + 1 : end])
            if self._context_length and len(tokens) >= self._context_length:
                break  # the prompt is refused for its length
        return tokens

    def _tokens(self, placeholder: int, source: Any) -> list[int]:
        digest, inputs = self._read(placeholder, source)
        ids = inputs["input_ids"][0].tolist()
        first = int(ids[0] == self._start_of_text)
        own = [at for at in range(first, len(ids)) if not self._is_blank(ids[at])]
        start, end = own[0], own[-1] + 1
        types = {
            name: np.array(it[0, start:end].tolist()) for name, it in inputs.items() if "token_type" in name
        }
        others = inputs.keys() - {"input_ids", "attention_mask", *types}

        def arguments() -> Inputs:
            kept = next((it for it in list(self._recent) if it[0] == digest), None)
            now, inputs = kept or self._read(placeholder, source)
            if now != digest:
                raise GenerationError("an image was changed after its prompt was made")
            return {name: inputs[name] for name in others}

        positions = self._place(inputs)[:, start:end] - start if self._place else None
        image = Image(end - start, arguments, types, positions)
        tagged = [ImageToken(token, digest, index, image) for index, token in enumerate(ids[start:end])]
        return [*ids[first:start], *tagged, *ids[end:]]

    def _read(self, placeholder: int, source: Any) -> tuple[bytes, Inputs]:
        """The processor's output, and a digest of it."""
        pixels = read_pixels(source)
        try:
            inputs = self._process(self._placeholders[placeholder], pixels)
        except Exception as error:  # such as for an image that is too narrow
            raise RequestError(f"the model's processor refuses an image: {error}", "messages") from error
        inputs = {name: it for name, it in inputs.items() if it is not None}
        if "cross_attention_mask" in inputs:
            raise RequestError("a model that sees through cross-attention takes no images here", "messages")
        digest = hashlib.sha256()
        for name, value in sorted(inputs.items()):
            for array in map(np.asarray, value if isinstance(value, list) else [value]):
                digest.update(f"{name} {array.shape}".encode())
                digest.update(array.tobytes())
        self._recent.append((digest.digest(), inputs))
        return digest.digest(), inputs

    def _join(self, tokens: list[int], more: list[int]) -> None:
        """Gemma's processor puts line breaks around an image, which form one token with those beside."""
        if tokens and more and self._is_blank(tokens[-1]) and self._is_blank(more[0]):
            blanks = self._vocabulary.tokens[tokens.pop()] + self._vocabulary.tokens[more[0]]
            more = [*self._vocabulary.encode(blanks), *more[1:]]
        tokens += more

    def _is_blank(self, token: int) -> bool:
        return not isinstance(token, ImageToken) and self._vocabulary.tokens[token].isspace()
