"""Reads the tokenizers of tiktoken, sentencepiece and mistral-common."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..table import TokenTable
from .token_bytes import sentencepiece_bytes, sentencepiece_first_texts


def read_tiktoken(encoding: Any) -> TokenTable:
    tokens = [b""] * encoding.n_vocab
    for token in encoding.token_byte_values():
        tokens[encoding.encode_single_token(token)] = token
    special_ids = {
        name: encoding.encode(name, allowed_special="all")[0] for name in encoding.special_tokens_set
    }
    return TokenTable(tokens, special_ids, encoder=encoding.encode_ordinary)


def read_sentencepiece(processor: Any) -> TokenTable:
    tokens, special_ids = [], {}
    ids = {processor.id_to_piece(id_): id_ for id_ in range(processor.get_piece_size())}
    for piece, id_ in ids.items():
        if processor.is_control(id_) or processor.is_unknown(id_) or processor.is_unused(id_):
            special_ids[piece] = id_
            piece = ""
        tokens.append(sentencepiece_bytes(piece))
    eos = (processor.eos_id(),) if processor.eos_id() >= 0 else ()
    encoder = partial(type(processor).encode, processor)
    first_texts = sentencepiece_first_texts(ids, tokens, processor.decode)
    return TokenTable(tokens, special_ids, eos, encoder, first_texts=first_texts)


def read_tekken(tokenizer: Any) -> TokenTable:
    special = range(tokenizer.num_special_tokens)
    tokens = [b""] * len(special) + list(
        map(tokenizer.id_to_byte_piece, range(len(special), tokenizer.n_words))
    )
    special_ids = {tokenizer.id_to_piece(id_): id_ for id_ in special}
    return TokenTable(
        tokens, special_ids, (tokenizer.eos_id,), partial(tokenizer.encode, bos=False, eos=False)
    )
