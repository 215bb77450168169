"""A small vocabulary with every awkward kind of token, and ways to drive a matcher over it."""

from __future__ import annotations

from collections.abc import Iterable
from random import Random

import numpy as np

from ..interface import Bitmask, CompiledGrammar, Matcher
from ..interface.matcher import tokens_in
from ..vocabulary import Vocabulary

_WORDS = (
    '{"',
    '":',
    '": "',
    '",',
    '"}',
    "))",
    ")(",
    "name",
    "age",
    "go",
    "go",
    "gopher",
    "20",
    "4-0",
    "ab",
    "é",
)
_PARTS_OF_CHARACTERS = (b"\xf0\x9f", b"\xa6\xa9\xe9", b"\xbe\x98")
TOKENS = (*(bytes([byte]) for byte in range(256)), *(word.encode() for word in _WORDS), *_PARTS_OF_CHARACTERS)
"""Token `b` is the byte `b`. Two ids spell `go`."""

SPECIAL, EOS, OTHER_EOS, PAST_THE_END = range(len(TOKENS), len(TOKENS) + 4)
VOCAB_SIZE = 301
WORDS = (VOCAB_SIZE + 31) // 32


def new_vocabulary(without: bytes = b"") -> Vocabulary:
    tokens = [token if set(token).isdisjoint(without) else None for token in TOKENS]
    return Vocabulary([*tokens, None, b"</s>", None], [EOS, OTHER_EOS], vocab_size=VOCAB_SIZE)


def new_bitmask(rows: int = 1) -> Bitmask:
    return np.full((rows, WORDS), -1, dtype=np.int32)


def allowed(matcher: Matcher) -> set[int]:
    bitmask = new_bitmask()
    matcher.fill_bitmask(bitmask, 0)
    return tokens_in(bitmask[0])


def after(compiled: CompiledGrammar, token_ids: Iterable[int]) -> Matcher:
    matcher = compiled.matcher()
    for token_id in token_ids:
        assert matcher.accept_token(token_id), f"token {token_id} was refused"
    return matcher


def longest_tokens(data: bytes) -> list[int]:
    token_ids = []
    while data:
        token = max(filter(data.startswith, TOKENS), key=len)
        token_ids.append(TOKENS.index(token))
        data = data[len(token) :]
    return token_ids


def accepts(compiled: CompiledGrammar, token_ids: Iterable[int]) -> bool:
    """Whether the masks allow the tokens and then the end."""
    matcher = compiled.matcher()
    for token_id in (*token_ids, EOS):
        in_mask = token_id in allowed(matcher)
        assert matcher.accept_token(token_id) == in_mask, f"the mask and accept_token differ on {token_id}"
        if not in_mask:
            return False
    return True


def random_text(compiled: CompiledGrammar, random: Random, max_tokens: int = 80) -> bytes | None:
    """A walk through the masks, which leans towards closing what is open. None if it does not end."""
    matcher, text = compiled.matcher(), b""
    for _ in range(max_tokens):
        choices = allowed(matcher)
        assert choices, f"a dead end after {text!r}"
        assert all(token_id < SPECIAL or token_id in (EOS, OTHER_EOS) for token_id in choices)
        assert (EOS in choices) == (OTHER_EOS in choices) == matcher.is_complete
        closers = choices & {EOS, *b'")]}>,'}
        token_id = random.choice(sorted(closers if closers and random.random() < 0.4 else choices))
        assert matcher.accept_token(token_id), (
            f"token {token_id} is in the mask after {text!r}, and was refused"
        )
        if token_id >= SPECIAL:
            return text
        text += TOKENS[token_id]
    return None
