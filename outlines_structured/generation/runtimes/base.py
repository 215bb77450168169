"""What the decoding loop needs from a model library: a cache to step, and a sampler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

from outlines_structured.vocabulary import Vocabulary

from ..options import Options

Logits: TypeAlias = Any
"""An array of the runtime's own library. It stays on the model's device."""

Sampler: TypeAlias = Callable[[Logits], int]
"""Draws one token from `[vocab_size]` logits, with a random state of its own."""


class Cache(ABC):
    """What a model remembers of one or more sequences, a row for each.

    Between steps every row is padded on the left only. A step pads short rows on the right, and the
    `drop` that follows takes that padding away together with the rejected drafts.
    """

    @abstractmethod
    def step(self, rows: Sequence[Sequence[int]], wanted: int) -> Logits:
        """One forward pass over rows of equal length. Returns `[rows, wanted, vocab_size]`, the last ones."""

    @abstractmethod
    def drop(self, counts: Sequence[int]) -> None:
        """Forget the last tokens of each row. Only for a runtime that `can_drop`."""

    @abstractmethod
    def extend(self, other: Self) -> None:
        """Take over the rows of another cache. Only for a runtime that `can_batch`."""

    @abstractmethod
    def keep(self, rows: Sequence[int]) -> None:
        """Forget all other rows. Only for a runtime that `can_batch`."""


class Runtime(ABC):
    """A loaded model and its tokenizer."""

    model: Any
    tokenizer: Any
    vocabulary: Vocabulary
    context_length: int | None
    can_drop: bool
    can_batch: bool
    can_chunk: bool
    """Whether a prompt may be read in several passes. If not, each pass after the first has one token."""

    short_context: int | None = None
    """With LongRoPE, a pass that reaches past this many tokens encodes all its positions differently."""

    decoder_start: tuple[int, ...] = ()
    """The first tokens of an encoder-decoder's decoder. Other models are fed the prompt instead."""

    @property
    def has_chat_template(self) -> bool:
        return bool(getattr(self.tokenizer, "chat_template", None)) or self.has_chat_encoder

    @cached_property
    def has_chat_encoder(self) -> bool:
        """Whether the tokenizer has code in place of a Jinja template, as those of mistral-common do."""
        from transformers import PreTrainedTokenizerBase

        usual = PreTrainedTokenizerBase.apply_chat_template
        own = getattr(type(self.tokenizer), "apply_chat_template", usual)
        return own is not usual and not getattr(self.tokenizer, "chat_template", None)

    @abstractmethod
    def new_cache(self, prompts: Sequence[Sequence[int]]) -> Cache:
        """An empty row for each prompt; one, unless it `can_batch`. An encoder reads the prompt here."""

    @abstractmethod
    def sampler(self, options: Options) -> Sampler:
        """Applies temperature, top-k and top-p, in that order."""


def find_context_length(setting: Callable[[str], object]) -> int | None:
    """The context length, under any of the names that model configurations give it."""
    names = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "model_max_length")
    return next((value for value in map(setting, names) if isinstance(value, int) and value > 0), None)
