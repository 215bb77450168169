"""Reads the tokenizers of the `tokenizers` and `transformers` packages."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..errors import VocabularyError
from .spelling import byte_fallback_bytes, byte_level_bytes, sentencepiece_bytes
from .table import TokenTable

# Fuse joins the tokens, and Strip then takes the tokenizer's own space off the start of the whole text.
_KNOWN_DECODERS = {"ByteLevel", "ByteFallback", "Metaspace", "Replace", "Fuse", "Strip"}


def read_tokenizers(tokenizer: Any) -> TokenTable:
    added = tokenizer.get_added_tokens_decoder()
    ids = tokenizer.get_vocab(with_added_tokens=True)
    special = {token.content for token in added.values() if token.special}
    special.add(getattr(tokenizer.model, "unk_token", None))
    table = _table(ids, special, _speller(tokenizer))
    return replace(
        table,
        encoder=_Encoder(tokenizer, [token for token in added.values() if not token.special]),
        min_width=_width_without(added, table),
    )


def read_transformers(tokenizer: Any) -> TokenTable:
    if hasattr(tokenizer, "backend_tokenizer"):
        table = read_tokenizers(tokenizer.backend_tokenizer)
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
    if hasattr(tokenizer, "sp_model"):
        spell = sentencepiece_bytes
    elif hasattr(tokenizer, "byte_decoder"):
        spell = byte_level_bytes
    else:
        raise _unreadable(f"{type(tokenizer).__name__} is neither byte-level BPE nor SentencePiece")
    added = tokenizer.added_tokens_decoder
    table = _table(tokenizer.get_vocab(), {token.content for token in added.values() if token.special}, spell)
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


def _speller(tokenizer: Any) -> Callable[[str], bytes]:
    """From a piece to the bytes that the tokenizer's decoder makes of it in the middle of a text."""
    model = tokenizer.model
    if getattr(model, "continuing_subword_prefix", None) or getattr(model, "end_of_word_suffix", None):
        raise _unreadable("it marks word boundaries, so a token's text depends on its neighbours")
    steps = list(_steps(tokenizer.decoder))
    if not steps:
        steps = [s for s in _steps(tokenizer.pre_tokenizer) if s["type"] in ("ByteLevel", "Metaspace")]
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


def _steps(component: Any) -> Iterator[dict[str, Any]]:
    """The settings of a decoder or pre-tokenizer, with sequences flattened."""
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


class _Encoder:
    """Shares the tokenizer's model, but not its special tokens nor the padding that its owner switches on."""

    def __init__(self, tokenizer: Any, added: list[Any]) -> None:
        self._plain = type(tokenizer)(tokenizer.model)
        self._plain.normalizer = tokenizer.normalizer
        self._plain.pre_tokenizer = tokenizer.pre_tokenizer
        self._plain.add_tokens(added)
        self._true_ids = {self._plain.token_to_id(t.content): tokenizer.token_to_id(t.content) for t in added}

    def __call__(self, text: str) -> list[int]:
        return [self._true_ids.get(id_, id_) for id_ in self._plain.encode(text).ids]
