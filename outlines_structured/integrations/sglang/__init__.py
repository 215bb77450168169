"""Gives SGLang `--grammar-backend outlines-structured`."""

from __future__ import annotations

from typing import Any

from ._host import SGLANG

__all__ = ["register"]

_NAME = "outlines-structured"


def register() -> None:
    """The plugin that SGLang calls in each of its processes. It only adds the name to the choices."""
    SGLANG.find("sglang.srt.constrained.base_grammar_backend", "register_grammar_backend")(_NAME, _create)
    SGLANG.find("sglang.srt.server_args", "add_grammar_backend_choices")([_NAME])


def _create(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    # SGLang only logs a plugin's errors, while one from here stops it.
    from ._backend import create_backend

    return create_backend(tokenizer, vocab_size, eos_token_ids)
