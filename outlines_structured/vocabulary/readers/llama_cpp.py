"""Reads the tokenizer inside a llama-cpp-python model."""

from __future__ import annotations

import ctypes
from importlib import import_module
from typing import Any

from outlines_structured.errors import VocabularyError

from ..table import TokenTable


def read_llama(llama: Any) -> TokenTable:
    if llama.draft_model is not None:
        raise VocabularyError(
            "a Llama with a draft_model hides its position from a logits processor; pass llama.tokenizer() "
            "here, and generate inside outlines_structured.integrations.llama_cpp.constrain(llama, processor)"
        )
    return read_llama_cpp(llama._model)


def read_llama_cpp(model: Any) -> TokenTable:
    """`model` is the `LlamaModel` that both a `Llama` and its tokenizer hold."""
    if model.model is None:
        raise VocabularyError("this llama.cpp model is closed")
    api = import_module("llama_cpp")
    not_text = api.LLAMA_TOKEN_ATTR_CONTROL | api.LLAMA_TOKEN_ATTR_UNKNOWN | api.LLAMA_TOKEN_ATTR_UNUSED
    tokens, special_ids, eos = [], {}, []
    for id_ in range(model.n_vocab()):
        piece = _piece(api, model.vocab, id_)
        if model.token_get_attr(id_) & not_text:
            special_ids[piece.decode(errors="replace")] = id_
            piece = b""
        if api.llama_vocab_is_eog(model.vocab, id_):
            eos.append(id_)
        tokens.append(piece)
    return TokenTable(tokens, special_ids, tuple(eos), _Encoder(model))


def _piece(api: Any, vocab: Any, id_: int, size: int = 64) -> bytes:
    """The package's own `detokenize` fails on a token of more than 32 bytes."""
    buffer = ctypes.create_string_buffer(size)
    length = api.llama_token_to_piece(vocab, id_, buffer, size, 0, True)
    return buffer.raw[:length] if length >= 0 else _piece(api, vocab, id_, -length)


class _Encoder:
    """Gives no tokens once the model is closed, or left behind by pickling."""

    def __init__(self, model: Any = None) -> None:
        self._model = model

    def __call__(self, text: str) -> list[int]:
        if self._model is None or self._model.model is None:
            return []
        return list(self._model.tokenize(text.encode(), add_bos=False, special=False))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Encoder, ()
