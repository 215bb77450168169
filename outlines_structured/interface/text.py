"""Whether a text fits, asked of a matcher of any backend that reads tokens as they stand."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ..errors import MatcherError
from ..vocabulary import Vocabulary
from ..vocabulary.encoding import REFERENCE_START
from .byte_matcher import ByteMatcher
from .matcher import Bitmask, Matcher


def accept_text(matcher: Matcher, vocabulary: Vocabulary, text: bytes) -> bool:
    """Move past a text, in any number of steps. Returns False, and stays put, unless all of it fits."""
    if isinstance(matcher, ByteMatcher):
        return REFERENCE_START not in text and matcher.accept_bytes(text) == len(text)
    token_ids = vocabulary.text_encoder.longest_matches(text)
    if sum(len(vocabulary.tokens[id_]) for id_ in token_ids) < len(text):
        return False
    for count, token_id in enumerate(token_ids):
        if not matcher.accept_token(token_id):
            matcher.rollback(count)
            return False
    return True


def can_continue(matcher: Matcher, vocabulary: Vocabulary, text: bytes, after: Sequence[int] = ()) -> bool:
    """Whether a text fits, and then the tokens `after` it. The matcher stays put."""
    if isinstance(matcher, ByteMatcher) and not after:
        return REFERENCE_START not in text and matcher.can_continue(text)
    token_ids = vocabulary.text_encoder.longest_matches(text)
    is_spelled = sum(len(vocabulary.tokens[id_]) for id_ in token_ids) == len(text)
    return is_spelled and matcher.validate_tokens([*token_ids, *after]) == len(token_ids) + len(after)


def can_begin(matcher: Matcher, vocabulary: Vocabulary, text: bytes) -> bool:
    """For a matcher at the empty text, where it stays."""
    fits = accept_text(matcher, vocabulary, text)
    if fits:
        matcher.reset()
    return fits


def names_a_token(matcher: Matcher) -> bool:
    """Whether a token that the grammar names may come next. Only the native engine has such grammars."""
    return isinstance(matcher, ByteMatcher) and REFERENCE_START in matcher.next_bytes()


def allowed_tokens(matcher: Matcher, vocabulary: Vocabulary) -> NDArray[np.bool_]:
    """The matcher's mask, a bit to an element. It may be empty."""
    bitmask = np.zeros((1, (vocabulary.vocab_size + 31) // 32), np.int32)
    with suppress(MatcherError):
        matcher.fill_bitmask(bitmask, 0)
    return np.unpackbits(bitmask.view(np.uint8), bitorder="little").view(bool)


def as_mask(allowed: NDArray[np.bool_]) -> Bitmask:
    """The row of a bitmask, from `allowed_tokens`."""
    return np.packbits(allowed, bitorder="little").view(np.int32)


class Beginnings:
    """Many texts, each of which a grammar may begin with.

    One mask settles most of them, since it says whether a text's *head* fits: the longest token that
    begins it. Only a text that goes on past a head that fits is tried.
    """

    def __init__(self, vocabulary: Vocabulary, texts: Sequence[bytes]) -> None:
        self._vocabulary = vocabulary
        self._texts = texts
        heads = list(map(vocabulary.text_encoder.longest_match, texts))
        self._heads = np.array(heads, np.intp)
        whole = (
            head >= 0 and vocabulary.tokens[head] == text for head, text in zip(heads, texts, strict=True)
        )
        self._is_head = np.fromiter(whole, bool, len(texts))

    def that_fit(self, matcher: Matcher) -> NDArray[np.bool_]:
        """`can_begin` for each text."""
        fits: NDArray[np.bool_] = (self._heads < 0) | allowed_tokens(matcher, self._vocabulary)[self._heads]
        # A token that a grammar names is in the mask, though its text may not fit.
        for index in np.flatnonzero(fits if names_a_token(matcher) else fits & ~self._is_head).tolist():
            fits[index] = can_begin(matcher, self._vocabulary, self._texts[index])
        return fits
