"""The rule for reasoning that ends at a marker, such as `</think>`. It needs no grammar and no backend.

Before the marker any token may be written but one that ends the sequence, and a special token counts as its
name. So the marker may be a special token, ordinary text, or a mix. Once the budget is spent, only the marker
may be written. A token may run past the end of the marker if the answer takes the rest of it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..errors import ConstraintError, MatcherError
from ..vocabulary import Vocabulary
from ..vocabulary.decoding import spelling_of
from .matcher import Bitmask, Matcher
from .text import as_mask, can_begin


class Progress(NamedTuple):
    """How far the reasoning has come."""

    tokens_left: int
    """Of the budget."""
    overlaps: tuple[int, ...] = (0,)
    """The lengths of the marker's beginnings that the text ends with, the longest first."""


class Marker:
    """Making one reads every token, so get it from `Vocabulary.derived`."""

    def __init__(self, vocabulary: Vocabulary, marker: str) -> None:
        self.vocabulary, self.text = vocabulary, marker
        self._data = data = marker.encode(errors="surrogatepass")
        self._spellings = list(vocabulary.tokens)
        for id_ in vocabulary.special_ids.values():
            if id_ < vocabulary.vocab_size and id_ not in vocabulary.eos_token_ids:
                self._spellings[id_] = spelling_of(vocabulary, id_)
        written = b"".join(self._spellings)
        for byte in data:
            if byte not in written:
                raise ConstraintError(f"no token has the byte {bytes([byte])!r} of start_after={marker!r}")
        lengths = np.fromiter(map(len, self._spellings), np.intp, vocabulary.vocab_size)
        ends, codes = lengths.cumsum(), np.frombuffer(written + b"\0", np.uint8)
        has_first, self._has_last = np.zeros((2, len(lengths)), bool)
        for has, byte in ((has_first, data[0]), (self._has_last, data[-1])):
            has[ends.searchsorted(np.flatnonzero(codes[:-1] == byte), "right")] = True
        self._has_text, self._first_bytes = lengths > 0, codes[ends - lengths]
        self._may_hold = has_first & self._has_last
        self.is_plain = (self._has_text & ~has_first).tobytes()
        """By id, whether a token has text in which no marker can begin."""

    def after(self, progress: Progress, token_id: int) -> Progress | bytes | None:
        """None if the token is not allowed. If it finishes the marker, what it has after that."""
        data, spelling, is_free = self._data, self._spellings[token_id], progress.tokens_left > 0
        for at in progress.overlaps:
            if spelling.startswith(data[at:]):
                return spelling[len(data) - at :]
        if is_free and data in spelling:
            return spelling.partition(data)[2]
        size = len(spelling)
        overlaps = [at + size for at in progress.overlaps if data.startswith(spelling, at)]
        if is_free:
            overlaps += (at for at in reversed(range(min(size, len(data)))) if spelling.endswith(data[:at]))
        return Progress(progress.tokens_left - 1, tuple(overlaps)) if overlaps and spelling else None

    def mask(self, progress: Progress, answer: Matcher) -> Bitmask:
        """`answer` is a matcher of what follows the marker, at the empty text."""
        is_free, size = progress.tokens_left > 0, len(self._spellings)
        allowed = np.zeros((size + 31) // 32 * 32, bool)
        allowed[:size] = self._has_text & is_free
        goes_on = np.any([self._first_bytes == self._data[at] for at in progress.overlaps], axis=0)
        in_doubt = self._may_hold | (goes_on & self._has_last) if is_free else goes_on
        for id_ in np.flatnonzero(in_doubt).tolist():
            rest = self.after(progress, id_)
            overruns = isinstance(rest, bytes) and rest
            allowed[id_] = can_begin(answer, self.vocabulary, overruns) if overruns else rest is not None
        if not allowed.any():
            raise MatcherError("no token of the vocabulary can go on with the marker of start_after")
        return as_mask(allowed)

    def closing_tokens(self, progress: Progress) -> list[int]:
        """What is left of the marker, as a model has learned it: with special tokens where there are any."""
        vocabulary, ids = self.vocabulary, []
        rest = self._data[progress.overlaps[0] :].decode(errors="surrogateescape")
        for text, id_ in vocabulary.split_at_special_names(rest):
            if id_ is None or id_ in vocabulary.eos_token_ids:
                ids += vocabulary.encode(text.encode(errors="surrogateescape"))
            else:
                ids.append(id_)
        return ids
