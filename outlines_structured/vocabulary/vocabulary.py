"""The bytes that each token stands for."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar, cast

from ..errors import ConstraintError, VocabularyError
from ..lazy import lazy
from .encoding import TextEncoder
from .readers import read_model, read_tokenizer
from .table import TokenTable

_Derived = TypeVar("_Derived")
_MOST_DERIVED = 16

# For the tokenizers that do not say which of their special tokens end a sequence.
_USUAL_EOS_NAMES = (
    "</s>",
    "<eos>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eot|>",
    "<|im_end|>",
    "<|return|>",
    "<｜end▁of▁sentence｜>",
    "[EOS]",
)


class Vocabulary:
    """The tokens of a model, as bytes.

    `tokens` has one entry for each of the `vocab_size` logits. It is empty for a special, unused or
    end-of-sequence id, which the constructor also takes as None.
    """

    tokens: tuple[bytes, ...]
    eos_token_ids: tuple[int, ...]
    vocab_size: int

    special_ids: Mapping[str, int]
    first_texts: Mapping[int, bytes]
    """For each token whose space the decoder drops at the start of a text, what is left of it there."""

    def __init__(
        self,
        tokens: Sequence[bytes | None] | TokenTable,
        eos_token_ids: int | Iterable[int] | None,
        *,
        vocab_size: int | None = None,
    ) -> None:
        table = tokens if isinstance(tokens, TokenTable) else _table_of(tokens)
        vocab_size = table.vocab_size if vocab_size is None else _whole_number(vocab_size, "vocab_size")
        if eos_token_ids is not None:
            table = replace(table, eos_token_ids=_token_ids(eos_token_ids))
        elif table.eos_token_ids:
            # A model's settings may name an id that it has no logit for, and so can never write.
            usable = (id_ for id_ in table.eos_token_ids if 0 <= id_ < (vocab_size or len(table.tokens)))
            table = replace(table, eos_token_ids=tuple(usable))
        else:
            usual = (table.special_ids[name] for name in _USUAL_EOS_NAMES if name in table.special_ids)
            table = replace(table, eos_token_ids=tuple(usual))
        if not table.eos_token_ids:
            raise VocabularyError("no end-of-sequence token is known; give its id as eos_token_ids")

        self.eos_token_ids = tuple(dict.fromkeys(table.eos_token_ids))
        last_eos = max(self.eos_token_ids)
        self.vocab_size = max(len(table.tokens), last_eos + 1) if vocab_size is None else vocab_size
        if last_eos >= self.vocab_size:
            raise VocabularyError(f"end-of-sequence id {last_eos} is past vocab_size={self.vocab_size}")
        last_text = next((id_ for id_ in reversed(range(len(table.tokens))) if table.tokens[id_]), -1)
        self._min_width = last_text + 1 if table.min_width is None else table.min_width
        self.check_width(self.vocab_size)

        padded = [*table.tokens[: self.vocab_size], *[b""] * (self.vocab_size - len(table.tokens))]
        for id_ in self.eos_token_ids:
            padded[id_] = b""
        self.tokens = tuple(padded)
        self.special_ids = table.special_ids
        self._encoder = table.encoder
        self.first_texts = {
            id_: text for id_, text in table.first_texts.items() if id_ < len(padded) and padded[id_]
        }

    @classmethod
    def from_tokenizer(
        cls,
        tokenizer: Any,
        *,
        vocab_size: int | None = None,
        eos_token_ids: int | Iterable[int] | None = None,
    ) -> Vocabulary:
        """Read anything that `get_backend` takes. The two options replace what the tokenizer says."""
        known = getattr(tokenizer, "vocabulary", tokenizer)
        if not isinstance(known, Vocabulary):
            table = read_tokenizer(tokenizer)
        elif vocab_size is None and eos_token_ids is None:
            return known
        else:
            table = known.table
        return cls(table, eos_token_ids, vocab_size=vocab_size)

    @classmethod
    def from_model(cls, model: Any, tokenizer: Any) -> Vocabulary:
        """With the logits width and the end-of-sequence ids of a transformers or mlx-lm model."""
        return cls(read_model(model, tokenizer), None)

    @property
    def table(self) -> TokenTable:
        return TokenTable(
            self.tokens,
            self.special_ids,
            self.eos_token_ids,
            self._encoder,
            self._min_width,
            first_texts=self.first_texts,
        )

    def derived(self, make: Callable[..., _Derived], *arguments: Hashable) -> _Derived:
        """`make(self, *arguments)`, for what reads every token. The vocabulary keeps the latest few."""
        return cast(_Derived, self._derived(make, *arguments))

    @lazy
    def _derived(self) -> Callable[..., Any]:
        return lru_cache(_MOST_DERIVED)(lambda make, *arguments: make(self, *arguments))

    def __repr__(self) -> str:
        return f"<Vocabulary of {self.vocab_size} tokens, eos_token_ids={self.eos_token_ids}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("text_encoder", "_derived")}

    def check_width(self, width: int) -> None:
        """Logits may lack only tokens that were added later. Narrower ones belong to another model."""
        if width < self._min_width:
            raise VocabularyError(
                f"the tokenizer needs at least {self._min_width} logits, and there are {width}; "
                "is it the tokenizer of another model?"
            )

    @lazy
    def text_encoder(self) -> TextEncoder:
        return TextEncoder(self.tokens, self._encoder)

    def token_id(self, token: str | int) -> int:
        """Of a token that a constraint names."""
        if isinstance(token, int):
            if not 0 <= token < self.vocab_size:
                raise ConstraintError(f"token id {token} is outside the vocabulary of {self.vocab_size}")
            return token
        if token in self.special_ids:
            return self.token_id(self.special_ids[token])
        data = token.encode(errors="surrogatepass")
        id_ = self.text_encoder.longest_match(data)
        if id_ < 0 or self.tokens[id_] != data:
            near = get_close_matches(token[:100], self.special_ids, n=1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise ConstraintError(f"the tokenizer has no token {token[:100]!r}{hint}")
        return id_

    @lazy
    def _special_names(self) -> re.Pattern[str]:
        names = [name for name, id_ in self.special_ids.items() if name and id_ < self.vocab_size]
        return re.compile(f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True))) or '(?!)'})")

    def split_at_special_names(self, text: str) -> list[tuple[str, int | None]]:
        """The pieces of a text, each with its id if it is the whole name of a special token."""
        pieces = enumerate(self._special_names.split(text))
        return [(piece, self.special_ids[piece] if number % 2 else None) for number, piece in pieces]

    @lazy
    def used_ranges(self) -> list[tuple[int, int]]:
        """The ids that have bytes or a name, as inclusive ranges."""
        used = bytearray(map(bool, self.tokens))
        for id_ in self.special_ids.values():
            used[id_ : id_ + 1] = b"\1" * (id_ < self.vocab_size)
        return [(run.start(), run.end() - 1) for run in re.finditer(b"\1+", used)]

    def encode(self, data: bytes, history: Sequence[int] = ()) -> list[int]:
        """The tokenizer's split of `data` after `history`, with no space added and no special token.

        It stops short at a byte that no token has.
        """
        return self.text_encoder.split(data, history)

    def forced_tokens(
        self, history: Sequence[int], forced: bytes, can_continue: Callable[[bytes], bool]
    ) -> list[int]:
        """The split of the bytes that a grammar dictates, less the last tokens if they could merge onward.

        `can_continue` says whether the grammar allows some bytes, counted from the start of `forced`.
        """
        return self.text_encoder.split_forced(forced, history, can_continue) if forced else []


def _table_of(tokens: Sequence[bytes | None]) -> TokenTable:
    for id_, token in enumerate(tokens):
        if token is not None and not isinstance(token, bytes):
            raise VocabularyError(f"token {id_} must be bytes or None, not {type(token).__name__}")
    return TokenTable([token or b"" for token in tokens])


def _token_ids(value: Any) -> tuple[int, ...]:
    value = value.tolist() if hasattr(value, "tolist") else value
    many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return tuple(_whole_number(id_, "an end-of-sequence id") for id_ in (value if many else [value]))


def _whole_number(value: Any, what: str) -> int:
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < 1 << 24:
        raise VocabularyError(f"{what} must be an integer from 0 to 2**24, not {value!r}")
    return operator.index(value)
