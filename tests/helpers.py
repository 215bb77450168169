"""Small vocabularies, and ways to drive a matcher and to read its masks, for all the tests."""

import re

import numpy as np

import outlines_structured as ost

BYTES = tuple(bytes([byte]) for byte in range(256))
"""As the first tokens of a vocabulary, these make token `b` the byte `b`."""


def new_byte_vocabulary(special=()):
    """A token for each byte, 256 for the end, and from 257 on special tokens with these names."""
    vocabulary = ost.Vocabulary([*BYTES, None, *(None for _ in special)], 256)
    vocabulary.special_ids = {name: 257 + at for at, name in enumerate(special)}
    return vocabulary


def new_byte_backend(special=(), name="native", **options):
    return ost.get_backend(name, new_byte_vocabulary(special), **options)


def byte_tokens(text, special=None):
    """A token for each byte of a text. `special` has the ids of the names that stand for a token."""
    pieces = re.split(f"({'|'.join(map(re.escape, special))})", text) if special else [text]
    return [
        id_ for at, piece in enumerate(pieces) for id_ in ([special[piece]] if at % 2 else piece.encode())
    ]


def feed(matcher, text, special=None):
    """Whether the matcher takes the text, a byte at a time. It moves as far as the text fits."""
    return all(map(matcher.accept_token, byte_tokens(text, special)))


def fits(compiled, text, special=None):
    """Whether the text, a byte at a time, is a whole sentence."""
    matcher = compiled.matcher()
    return feed(matcher, text, special) and matcher.is_complete


def bits(row):
    """Whether each token is allowed by a row of a bitmask, which may be a tensor."""
    return np.unpackbits(np.asarray(row).view(np.uint8), bitorder="little").astype(bool)


def tokens_in(row):
    return set(np.flatnonzero(bits(row)).tolist())


def mask(matcher, vocabulary):
    """Whether each token may come next."""
    bitmask = np.full((1, (vocabulary.vocab_size + 31) // 32), -1, np.int32)
    matcher.fill_bitmask(bitmask, 0)
    allowed = bits(bitmask[0])
    assert not allowed[vocabulary.vocab_size :].any()
    return allowed[: vocabulary.vocab_size]


def allowed_tokens(matcher, vocabulary):
    return set(np.flatnonzero(mask(matcher, vocabulary)).tolist())
