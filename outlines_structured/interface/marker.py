"""How the tokens of a vocabulary reach the marker of `start_after`. No grammar is needed for this."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import ConstraintError, MatcherError
from ..vocabulary import Vocabulary
from ..vocabulary.decoding import spelling_of
from .matcher import Bitmask, Matcher
from .text import Beginnings, as_mask


class Progress(NamedTuple):
    overlaps: tuple[int, ...]
    """The lengths of the marker's beginnings that the text ends with, the longest first."""
    is_free: bool
    """Whether the next token may hold text other than the marker's. If not, no new overlap can start."""


class _Choices(NamedTuple):
    certain: Bitmask
    """The tokens that are allowed whatever follows the marker."""
    overrunning: NDArray[np.intp]
    """Those that run past its end, and for each, what it has there."""
    rests: Beginnings


class Marker:
    def __init__(self, vocabulary: Vocabulary, marker: str) -> None:
        self.vocabulary, self.text = vocabulary, marker
        self._data = text = marker.encode(errors="surrogatepass")
        self.spellings = list(vocabulary.tokens)
        """By id. A special token counts as its name."""
        for id_ in vocabulary.special_ids.values():
            if id_ < vocabulary.vocab_size and id_ not in vocabulary.eos_token_ids:
                self.spellings[id_] = spelling_of(vocabulary, id_)
        written = b"".join(self.spellings)
        for byte in text:
            if byte not in written:
                raise ConstraintError(f"no token has the byte {bytes([byte])!r} of start_after={marker!r}")
        last = text[-1]
        self._may_finish = [id_ for id_, spelling in enumerate(self.spellings) if last in spelling]
        self._pieces = [id_ for id_, spelling in enumerate(self.spellings) if spelling and spelling in text]
        self._usable = np.zeros((vocabulary.vocab_size + 31) // 32 * 32, bool)
        self._usable[: vocabulary.vocab_size] = list(map(bool, self.spellings))
        self._choices: dict[Progress, _Choices] = {}

    def rest_after(self, progress: Progress, spelling: bytes) -> bytes | None:
        """What a token has after the marker, if it finishes the marker."""
        for overlap in progress.overlaps:
            if spelling.startswith(self._data[overlap:]):
                return spelling[len(self._data) - overlap :]
        _, found, rest = spelling.partition(self._data)
        return rest if found and progress.is_free else None

    def overlaps_after(self, progress: Progress, spelling: bytes) -> tuple[int, ...]:
        """For a token that does not finish the marker. Empty if it is not allowed."""
        text, size = self._data, len(spelling)
        overlaps = [at + size for at in progress.overlaps if text.startswith(spelling, at)]
        if progress.is_free:
            overlaps += (at for at in reversed(range(min(size, len(text)))) if spelling.endswith(text[:at]))
        return tuple(overlaps) if spelling else ()

    def mask(self, progress: Progress, answer: Matcher) -> Bitmask:
        """`answer` is a matcher of what follows the marker, at the empty text."""
        if progress not in self._choices:
            self._choices[progress] = self._work_out_choices(progress)
        certain, overrunning, rests = self._choices[progress]
        allowed = np.unpackbits(certain.view(np.uint8), bitorder="little").view(bool)
        if len(overrunning):
            allowed[overrunning] = rests.that_fit(answer)
        if not allowed.any():
            raise MatcherError("no token of the vocabulary can go on with the marker of start_after")
        return as_mask(allowed)

    def _work_out_choices(self, progress: Progress) -> _Choices:
        spellings, certain = self.spellings, self._usable & progress.is_free
        certain[[id_ for id_ in self._pieces if self.overlaps_after(progress, spellings[id_])]] = True
        rests = {id_: self.rest_after(progress, spellings[id_]) for id_ in self._may_finish}
        certain[[id_ for id_, rest in rests.items() if rest == b""]] = True
        overrunning = {id_: rest for id_, rest in rests.items() if rest}
        beginnings = Beginnings(self.vocabulary, list(overrunning.values()))
        return _Choices(as_mask(certain), np.array(list(overrunning), np.intp), beginnings)
