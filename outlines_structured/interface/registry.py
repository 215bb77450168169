"""Finds backends by name, through entry points."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Literal, overload

from ..errors import BackendError
from ..vocabulary import Vocabulary
from .base import BaseBackend
from .native import NativeBackend

_GROUP = "outlines_structured.backends"


@overload
def get_backend(name: Literal["native"], tokenizer: Any, **options: Any) -> NativeBackend: ...


@overload
def get_backend(
    name: str,
    tokenizer: Any,
    *,
    vocab_size: int | None = None,
    eos_token_ids: int | Iterable[int] | None = None,
    **options: Any,
) -> BaseBackend: ...


def get_backend(
    name: str,
    tokenizer: Any,
    *,
    vocab_size: int | None = None,
    eos_token_ids: int | Iterable[int] | None = None,
    **options: Any,
) -> BaseBackend:
    """The backend called `name` ("auto", "native", "xgrammar", "regex"), set up for a tokenizer.

    `tokenizer` is a transformers, tokenizers, mlx-lm, tiktoken or llama.cpp tokenizer, a `Vocabulary`
    or a loaded model. `vocab_size` is the width of the logits. `options` go to the backend: all take
    `limits`, and "native" and "auto" take `cache_dir`.
    """
    backend = backend_class(name)
    vocabulary = Vocabulary.from_tokenizer(tokenizer, vocab_size=vocab_size, eos_token_ids=eos_token_ids)
    return backend(vocabulary, **options)


@cache
def backend_class(name: str) -> type[BaseBackend]:
    known = entry_points(group=_GROUP)
    if name not in known.names:
        raise BackendError(f"unknown backend {name!r}; the known ones are {', '.join(sorted(known.names))}")
    backend: type[BaseBackend] = known[name].load()
    return backend
