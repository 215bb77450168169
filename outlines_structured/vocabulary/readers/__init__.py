"""Reads any supported tokenizer, or the one inside a loaded model, without importing its package."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from outlines_structured.errors import VocabularyError

from ..table import TokenTable
from .huggingface import read_backend, read_compiled, read_tokenizers, read_transformers
from .llama_cpp import read_llama, read_llama_cpp
from .standalone import read_sentencepiece, read_tekken, read_tiktoken


def read_tokenizer(source: Any) -> TokenTable:
    for class_ in type(source).__mro__:
        reader = _READERS.get((class_.__module__.partition(".")[0], class_.__name__))
        if reader:
            return reader(source)
    raise VocabularyError(
        f"cannot read tokens from a {type(source).__name__}; pass a transformers, tokenizers, mlx-lm, "
        "tiktoken or llama.cpp tokenizer, a Vocabulary, or a model loaded by this library or by Outlines"
    )


def read_model(model: Any, tokenizer: Any) -> TokenTable:
    """A tokenizer, with the logits width and end-of-sequence ids of its transformers or mlx-lm model."""
    table = read_tokenizer(tokenizer)
    config = getattr(model, "config", None) or getattr(model, "args", None)
    if hasattr(config, "get_text_config"):
        config = config.get_text_config(decoder=True)  # type: ignore[union-attr]
    else:
        config = _setting(config, "text_config") or config
    eos = _setting(getattr(model, "generation_config", None) or config, "eos_token_id")
    table = _with_eos(table, () if eos is None else eos if isinstance(eos, Iterable) else [eos])
    return replace(table, vocab_size=_setting(config, "vocab_size"))


def _setting(config: Any, name: str) -> Any:
    return config.get(name) if isinstance(config, dict) else getattr(config, name, None)


def _with_eos(table: TokenTable, more: Iterable[int]) -> TokenTable:
    return replace(table, eos_token_ids=(*table.eos_token_ids, *more))


_READERS: dict[tuple[str, str], Callable[[Any], TokenTable]] = {
    ("tokenizers", "Tokenizer"): read_tokenizers,
    ("tokenizers", "CompiledTokenizer"): read_compiled,
    ("tokenizers", "BaseTokenizer"): lambda it: read_tokenizers(it._tokenizer),
    ("fastokens", "_TokenizerShim"): read_backend,
    ("transformers", "PreTrainedTokenizerBase"): read_transformers,
    ("transformers", "ProcessorMixin"): lambda it: read_tokenizer(getattr(it, "tokenizer", None)),
    ("transformers", "MistralCommonBackend"): lambda it: read_tokenizer(it.tokenizer),
    ("mlx_lm", "TokenizerWrapper"): lambda it: _with_eos(
        read_tokenizer(it._tokenizer), sorted(it.eos_token_ids)
    ),
    ("tiktoken", "Encoding"): read_tiktoken,
    ("llama_models", "Tokenizer"): lambda it: _with_eos(read_tiktoken(it.model), it.stop_tokens),
    ("sentencepiece", "SentencePieceProcessor"): read_sentencepiece,
    ("mistral_common", "Tekkenizer"): read_tekken,
    ("mistral_common", "SentencePieceTokenizer"): lambda it: read_sentencepiece(it._model),
    ("mistral_common", "MistralTokenizer"): lambda it: read_tokenizer(it.instruct_tokenizer.tokenizer),
    ("llama_cpp", "Llama"): read_llama,
    ("llama_cpp", "LlamaTokenizer"): lambda it: read_llama_cpp(it._model),
    # llama-cpp-python decodes an answer after its prompt, and so keeps the first space.
    ("llama_cpp", "LlamaHFTokenizer"): lambda it: replace(read_tokenizer(it.hf_tokenizer), first_texts={}),
    ("outlines", "Transformers"): lambda it: read_model(it.model, it.hf_tokenizer),
    ("outlines", "MLXLM"): lambda it: read_model(it.model, it.mlx_tokenizer),
    ("outlines", "LlamaCpp"): lambda it: read_tokenizer(it.model),
    ("outlines", "TransformerTokenizer"): lambda it: read_tokenizer(it.tokenizer),
    ("outlines", "LlamaCppTokenizer"): lambda it: read_tokenizer(it.tokenizer),
}
"""By package and class name. The nearest class in an object's ancestry wins."""
