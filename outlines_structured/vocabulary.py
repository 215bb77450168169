"""The bytes that each token stands for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


class Vocabulary:
    """`tokens[id]` holds the bytes of a token; they are empty for a special or unused id."""

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        eos_token_ids: int | Iterable[int],
        *,
        vocab_size: int | None = None,
    ) -> None:
        self.eos_token_ids = (eos_token_ids,) if isinstance(eos_token_ids, int) else tuple(eos_token_ids)
        self.tokens = tuple(b"" if i in self.eos_token_ids else t or b"" for i, t in enumerate(tokens))
        self.vocab_size = vocab_size or max(len(tokens), max(self.eos_token_ids) + 1)

    @classmethod
    def from_tokenizer(
        cls,
        tokenizer: Any,
        *,
        vocab_size: int | None = None,
        eos_token_ids: int | Iterable[int] | None = None,
    ) -> Vocabulary:
        assert isinstance(tokenizer, Vocabulary)
        return tokenizer
