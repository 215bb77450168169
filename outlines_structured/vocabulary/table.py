"""What a reader learns from a tokenizer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

Encoder: TypeAlias = Callable[[str], Sequence[int]]
"""The tokenizer's own split of a text, with no special tokens. It may put a space in front."""


@dataclass(frozen=True)
class TokenTable:
    tokens: Sequence[bytes]
    """By id; empty for a special or unused one."""

    special_ids: Mapping[str, int] = field(default_factory=dict)
    eos_token_ids: tuple[int, ...] = ()
    encoder: Encoder | None = None

    min_width: int | None = None
    """How many ids the logits must cover, where added tokens after those may have no logit."""

    vocab_size: int | None = None
    """The width of the logits, where a model came with the tokenizer."""

    first_texts: Mapping[int, bytes] = field(default_factory=dict)
    """For each token whose space the decoder drops at the start of a text, what is left of it there."""
