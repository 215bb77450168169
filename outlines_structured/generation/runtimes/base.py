"""What the decoding loop needs from a model library: a cache to step, and a sampler."""

from __future__ import annotations

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from outlines_structured.chat.prompts import Prompter
from outlines_structured.errors import RequestError
from outlines_structured.vocabulary import Vocabulary

from ..options import Options
from ..prompt_cache import PromptCache
from ..sampling import Sampler, make_sampler
from .arrays import Arrays
from .cache import Cache
from .cache import Logits as Logits
from .row_cache import Layout, Prefix
from .vision import Locate, Process, Vision

CHUNK_SIZE = 512
SAMPLED_WEIGHTS = 61  # a prime, so that the samples fall in different columns


class Runtime(ABC):
    """A loaded model and its tokenizer."""

    model: Any
    tokenizer: Any
    vocabulary: Vocabulary
    arrays: Arrays
    context_length: int | None
    weight_bytes: int
    layout: Layout | None
    """What the layers keep, if a `RowCache` can hold it. Otherwise each row has the library's own cache."""
    can_drop: bool
    """Whether a row can take drafts."""
    can_batch: bool
    chunk_size: int | None
    """The most tokens of a prompt for one pass. With None, each pass after the first has one token."""

    short_context: int | None = None
    """With LongRoPE, a pass that reaches past this many tokens encodes all its positions differently."""

    decoder_start: tuple[int, ...] = ()
    """The first tokens of an encoder-decoder's decoder. Other models are fed the prompt instead."""

    vision: Vision | None = None
    why_no_images = ""
    """For a model that was made to see, and has no `vision` here."""

    prompt_cache: PromptCache | None = None
    """The one that lasts from call to call, if there is one."""
    call_cache_bytes = 0
    """Otherwise, the size of the one that each call has for itself."""

    @property
    def is_recurrent(self) -> bool:
        return self.layout is not None and self.layout.is_recurrent

    def see_with(self, processor: Any, process: Process, place: Locate | None) -> None:
        """Take images through the model's processor, whose chat template is the one that has their places."""
        if template := getattr(processor, "chat_template", None):
            self.tokenizer = copy.copy(self.tokenizer)
            self.tokenizer.chat_template = template
        if self.layout is None:
            self.why_no_images = "a model with this kind of cache takes no images here"
        else:
            self.vision = Vision(processor, self.vocabulary, self.context_length, process, place)

    def cache_prompts(self, budget: int | None, *, is_borrowed: bool = False) -> None:
        """Keep up to `budget` bytes of what has been read. None chooses a size from the device's memory.

        A borrowed model is one that the caller holds too. No cheap check sees every change to its weights, so
        without a budget it keeps nothing from one call to the next.
        """
        if budget is not None and (not isinstance(budget, int) or isinstance(budget, bool) or budget < 0):
            name = "prompt_cache_bytes"
            raise RequestError(f"{name} must be an integer from 0 up, not {budget!r}", name)
        self.prompt_cache, self.call_cache_bytes = None, 0
        if budget == 0 or self.layout is None:
            return
        memory = self.device_bytes()
        size = budget or max(0, min(memory // 8, (memory - self.weight_bytes) // 4))
        if is_borrowed and budget is None:
            self.call_cache_bytes = size
        else:
            self.prompt_cache = PromptCache(size, self.fingerprint if is_borrowed else None)

    @cached_property
    def prompter(self) -> Prompter:
        with_images = self._with_images if self.vision or self.why_no_images else None
        return Prompter(self.tokenizer, self.vocabulary, self.context_length, with_images)

    def _with_images(self, ids: list[int], images: Sequence[Any]) -> list[int]:
        if self.vision is None:
            raise RequestError(self.why_no_images, "messages")
        return self.vision.with_images(ids, images)

    @abstractmethod
    def new_cache(self, prompts: Sequence[Sequence[int]], prefixes: Sequence[Prefix]) -> Cache:
        """A row for each prompt, which holds its prefix. An encoder reads the prompt here."""

    def working(self) -> AbstractContextManager[object]:
        """Surrounds each time in which a loop has rows."""
        return nullcontext()

    @abstractmethod
    def fingerprint(self) -> object:
        """Compares unequal once the model has been trained, moved or given another adapter.

        It reads `SAMPLED_WEIGHTS` numbers of each array, so it can miss a write to a few others.
        """

    @abstractmethod
    def weight_samples(self) -> object:
        """Those numbers as JSON data. They tell one model from another in any process."""

    @abstractmethod
    def device_bytes(self) -> int:
        """All the memory of the model's device."""

    @abstractmethod
    def generation_settings(self) -> dict[str, Any]:
        """The model's generation_config."""

    def sampler(self, options: Options) -> Sampler:
        return make_sampler(self.arrays, options)


def main_memory() -> int:
    """The machine's memory in bytes, or a container's share of it."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = Path("/sys/fs/cgroup/memory.max")
    share = limit.read_text().strip() if os.access(limit, os.R_OK) else ""
    return min(total, int(share)) if share.isdecimal() else total


def find_context_length(setting: Callable[[str], object]) -> int | None:
    """The context length, under any of the names that model configurations give it."""
    names = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "model_max_length")
    return next((value for value in map(setting, names) if isinstance(value, int) and value > 0), None)
