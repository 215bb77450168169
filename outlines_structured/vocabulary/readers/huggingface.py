"""Reads the tokenizers of the `tokenizers` and `transformers` packages."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from outlines_structured.errors import VocabularyError

from ..table import Encoder, TokenTable
from .token_bytes import byte_fallback_bytes, byte_level_bytes, sentencepiece_bytes, sentencepiece_first_texts

# Fuse joins the tokens, and Strip then takes the tokenizer's own space off the start of the whole text.
_KNOWN_DECODERS = {"ByteLevel", "ByteFallback", "Metaspace", "Replace", "Fuse", "Strip"}


def read_tokenizers(tokenizer: Any, compiled: Any = None) -> TokenTable:
    """In version 1 a `Tokenizer` holds only the settings, and what it compiles to does the work."""
    encoder: Encoder
    if hasattr(tokenizer, "compile"):
        compiled = compiled or tokenizer.compile()
        added, ids = compiled.added_tokens, compiled.get_vocab()
        encoder = partial(_encode_compiled, compiled)
    else:
        added, ids = tokenizer.get_added_tokens_decoder(), tokenizer.get_vocab()
        encoder = _Encoder(tokenizer, [token for token in added.values() if not token.special])
    special = {token.content for token in added.values() if token.special}
    special.add(getattr(tokenizer.model, "unk_token", None))
    steps = _decoder_steps(tokenizer)
    spell = _speller(steps)
    table = _table(ids, special, spell)
    return replace(
        table,
        encoder=encoder,
        min_width=_width_without(added, table),
        first_texts=_first_texts(steps, ids, table, spell),
    )


def read_compiled(compiled: Any) -> TokenTable:
    """A `CompiledTokenizer` shows its decoder only in what it pickles, which is its tokenizer.json."""
    _, (settings,) = compiled.__reduce__()
    return _read_settings(settings.decode(), compiled)


def read_backend(backend: Any) -> TokenTable:
    """The inside of a transformers tokenizer. fastokens puts a stand-in there that hides its parts."""
    if type(backend).__module__.partition(".")[0] == "fastokens":
        return _read_settings(backend.to_str())
    return read_tokenizers(backend)


def _read_settings(settings: str, compiled: Any = None) -> TokenTable:
    return read_tokenizers(import_module("tokenizers").Tokenizer.from_str(settings), compiled)


def read_transformers(tokenizer: Any) -> TokenTable:
    if hasattr(tokenizer, "backend_tokenizer"):
        table = read_backend(tokenizer.backend_tokenizer)
    else:
        table = _read_python_tokenizer(tokenizer)
    named = dict(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True))
    named = {name: id_ for name, id_ in named.items() if id_ is not None and id_ < len(table.tokens)}
    tokens = list(table.tokens)
    for id_ in named.values():
        tokens[id_] = b""
    eos = () if tokenizer.eos_token_id is None else (tokenizer.eos_token_id,)
    return replace(table, tokens=tokens, special_ids={**named, **table.special_ids}, eos_token_ids=eos)


def _read_python_tokenizer(tokenizer: Any) -> TokenTable:
    added, ids = tokenizer.added_tokens_decoder, tokenizer.get_vocab()
    spell: Callable[[str], bytes]
    if hasattr(tokenizer, "sp_model"):
        spell = sentencepiece_bytes
    elif hasattr(tokenizer, "byte_decoder"):
        spell = byte_level_bytes
    elif hasattr(tokenizer, "_utf_vocab_size"):  # ByT5 and its kin name each byte by its code

        def spell(piece: str) -> bytes:
            return piece.encode("utf-8" if ids[piece] in added else "latin-1")

    else:
        raise _unreadable(f"{type(tokenizer).__name__} is not byte-level BPE, SentencePiece or plain bytes")
    table = _table(ids, {token.content for token in added.values() if token.special}, spell)
    if spell is sentencepiece_bytes:
        first_texts = sentencepiece_first_texts(ids, table.tokens, tokenizer.convert_tokens_to_string)
        table = replace(table, first_texts=first_texts)
    encoder = partial(tokenizer.encode, add_special_tokens=False, split_special_tokens=True)
    return replace(table, encoder=encoder, min_width=_width_without(added, table))


def _table(ids: Mapping[str, int], special: set[Any], spell: Callable[[str], bytes]) -> TokenTable:
    tokens = [b""] * (max(ids.values(), default=-1) + 1)
    for piece, id_ in ids.items():
        if piece not in special:
            tokens[id_] = spell(piece)
    return TokenTable(tokens, {piece: ids[piece] for piece in special if piece in ids})


def _width_without(added: Mapping[int, Any], table: TokenTable) -> int:
    width = len(table.tokens)
    while width and (width - 1 in added or not table.tokens[width - 1]):
        width -= 1
    return width


def _decoder_steps(tokenizer: Any) -> list[dict[str, Any]]:
    """For a tokenizer without a decoder, the steps that it would take to undo its encoding."""
    model = tokenizer.model
    if getattr(model, "continuing_subword_prefix", None) or getattr(model, "end_of_word_suffix", None):
        raise _unreadable("it marks word boundaries, so a token's text depends on its neighbours")
    if steps := list(_steps(tokenizer.decoder)):
        return steps
    steps = [*_steps(tokenizer.pre_tokenizer), *_steps(getattr(tokenizer, "piece_normalizer", None))]
    if hasattr(tokenizer, "compile") and next(_steps(model)).get("byte_level"):
        steps.append({"type": "ByteLevel"})
    return [step for step in steps if step["type"] in ("ByteLevel", "Metaspace")]


def _speller(steps: list[dict[str, Any]]) -> Callable[[str], bytes]:
    """From a piece to the bytes that the decoder makes of it in the middle of a text."""
    replacements = []
    for step in steps:
        if step["type"] not in _KNOWN_DECODERS or "Regex" in step.get("pattern", ()):
            raise _unreadable(f"its {step['type']} decoder gives a token no fixed text")
        if step["type"] == "Metaspace":
            replacements.append((step["replacement"], " "))
        elif step["type"] == "Replace":
            replacements.append((step["pattern"]["String"], step["content"]))
    kinds = {step["type"] for step in steps}
    to_bytes: Callable[[str], bytes] = str.encode
    if "ByteLevel" in kinds:
        to_bytes = byte_level_bytes
    elif "ByteFallback" in kinds:
        to_bytes = byte_fallback_bytes

    def spell(piece: str) -> bytes:
        for old, new in replacements:
            piece = piece.replace(old, new)
        return to_bytes(piece)

    return spell if replacements else to_bytes


def _first_texts(
    steps: list[dict[str, Any]], ids: Mapping[str, int], table: TokenTable, spell: Callable[[str], bytes]
) -> dict[int, bytes]:
    for step in steps:
        if step["type"] == "Metaspace" and step.get("prepend_scheme", step.get("prepend")) != "never":
            mark = step["replacement"]  # it drops each one in the first token, wherever it stands
            return {id_: spell(piece.replace(mark, "")) for piece, id_ in ids.items() if mark in piece}
        if step["type"] == "Strip" and step["content"] == " " and step["start"]:
            return {id_: token[1:] for id_, token in enumerate(table.tokens) if token.startswith(b" ")}
    return {}


def _steps(component: Any) -> Iterator[dict[str, Any]]:
    """The settings of a component, with sequences flattened."""
    try:
        pending = [] if component is None else [json.loads(component.__getstate__())]
    except Exception as error:  # tokenizers raises a bare Exception for a component written in Python
        raise _unreadable(str(error)) from error
    while pending:
        step = pending.pop()
        if step["type"] == "Sequence":
            pending += reversed(step.get("decoders") or step.get("pretokenizers") or [])
        else:
            yield step


def _unreadable(cause: str) -> VocabularyError:
    return VocabularyError(
        f"cannot read this tokenizer: {cause}; pass a Vocabulary that lists the bytes of each token"
    )


def _encode_compiled(compiled: Any, text: str) -> Sequence[int]:
    ids: list[int] = compiled.encode(
        text, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
    ).ids
    return ids


class _Encoder:
    """For version 0. Shares the tokenizer's model, but not its special tokens nor its owner's padding."""

    def __init__(self, tokenizer: Any, added: list[Any]) -> None:
        self._plain = type(tokenizer)(tokenizer.model)
        self._plain.normalizer = tokenizer.normalizer
        self._plain.pre_tokenizer = tokenizer.pre_tokenizer
        self._plain.add_tokens(added)
        self._true_ids = {self._plain.token_to_id(t.content): tokenizer.token_to_id(t.content) for t in added}

    def __call__(self, text: str) -> list[int]:
        return [self._true_ids.get(id_, id_) for id_ in self._plain.encode(text).ids]
