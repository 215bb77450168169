"""Where a part that begins at some place of a finished text can end."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable
from functools import cache
from itertools import accumulate
from typing import cast

from ..constraints import Concat, Constraint, FreeText, OneOf, Repeat, Token
from ..constraints.composition import Part
from ..errors import ConstraintError, LimitError, MatcherError
from ..lazy import lazy
from ..vocabulary.encoding import reference_to, split_references
from .base import BaseBackend
from .byte_matcher import ByteMatcher

CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")  # or a reference
_CHUNK_BYTES = 256


class PartEnds:
    def __init__(self, backend: BaseBackend, data: bytes, counts_tokens: bool) -> None:
        self._backend = backend
        self._vocabulary = backend.vocabulary
        self._data = data
        self._counts_tokens = counts_tokens
        self._matcher = cache(self._new_matcher)
        self._spellings = cache(self._find_spellings)
        self._places = cache(self._find_places)
        self._possible = cache(self._find_possible)
        self.scanned: Counter[Part] = Counter()
        """How many bytes each part has read one by one."""
        self._unoffered: dict[Hashable, list[int]] = {}
        self._span = 0, len(data)

    def begin(self, start: int, end: int) -> None:
        """For a new search, in this stretch of the text."""
        self._span = start, end
        self._unoffered.clear()

    def of(self, part: Part, start: int, use: Hashable, is_last: bool = False) -> list[int]:
        """The longest first. Those that were given before for the same `use` may be left out."""
        end = self._span[1]
        if isinstance(part, str | Token):
            found = self._spellings(part).match(self._data, start, end)
            return [found.end()] if found else []
        matcher = self._matcher(part)
        if matcher is None:
            return []
        if is_last:
            return [end] if self._reach(matcher, start) == end and matcher.is_complete else []
        if self.scanned[part] <= 2 * len(self._data):
            return self._scan(part, start, end)[::-1]
        # It is being tried from many starts. Scan only where it could come to an end that is new.
        if use not in self._unoffered:
            possible = self._possible(part)
            self._unoffered[use] = possible[
                bisect_left(possible, self._span[0]) : bisect_right(possible, end)
            ]
        left = self._unoffered[use]
        first, last = bisect_left(left, start), bisect_right(left, self._reach(matcher, start))
        ends = self._scan(part, start, left[last - 1]) if first < last else []
        left[first:last] = sorted({*left[first:last]}.difference(ends))
        return ends[::-1]

    def marker(self, text: FreeText, until: str, start: int) -> int | None:
        """Where the marker of free text from `start` begins."""
        places = self._places(self._spellings(until))
        first = bisect_left(places, start)
        return places[first] if first < len(places) and places[first] <= self.furthest(text, start) else None

    def _reach(self, matcher: ByteMatcher, start: int) -> int:
        matcher.reset()
        end = self._span[1]
        for at in range(start, end, _CHUNK_BYTES):
            chunk = self._data[at : min(end, at + _CHUNK_BYTES)]
            if (fitting := matcher.accept_bytes(chunk)) < len(chunk):
                return at + fitting
        return end

    def _scan(self, part: Constraint, start: int, end: int) -> list[int]:
        matcher, at = self._matcher(part), start
        if matcher is None:
            return []
        matcher.reset()
        ends = [start] * matcher.is_complete
        for char in CHARACTER.finditer(self._data, start, end):
            if matcher.accept_bytes(char[0]) < len(char[0]):
                break
            at = char.end()
            if matcher.is_complete:
                ends.append(at)
        self.scanned[part] += at - start
        return ends

    def _find_possible(self, part: Constraint) -> list[int]:
        """Its ends from any start at all, in one pass."""
        named = {Token(piece) for piece in split_references(self._data) if isinstance(piece, int)}
        skipped = [token for token in named if token.token not in self._vocabulary.eos_token_ids]
        anything = Repeat(FreeText(), separator=OneOf(*skipped)) if skipped else FreeText()
        try:
            return self._scan(Concat(anything, part), 0, len(self._data))
        except (LimitError, MatcherError):
            return list(range(len(self._data) + 1))

    def _new_matcher(self, part: Constraint) -> ByteMatcher | None:
        try:
            return cast(ByteMatcher, self._backend.compile(part).continuation_matcher())
        except LimitError:
            raise
        except ConstraintError:  # the whole was compiled, so this part only has no text
            return None

    def _find_spellings(self, part: str | Token) -> re.Pattern[bytes]:
        def either(text: bytes, id_: int | None) -> bytes:
            options = [text] if id_ is None else [reference_to(id_), *filter(None, [text])]
            return b"(?:%b)" % b"|".join(map(re.escape, options))

        if isinstance(part, Token):
            id_ = self._vocabulary.token_id(part.token)
            return re.compile(either(self._vocabulary.tokens[id_], id_))
        pieces = self._vocabulary.split_at_special_names(part)
        return re.compile(b"".join(either(piece.encode(), id_) for piece, id_ in pieces))

    def _find_places(self, wanted: re.Pattern[bytes] | bytes) -> list[int]:
        pattern = re.escape(wanted) if isinstance(wanted, bytes) else wanted.pattern
        return [found.start() for found in re.finditer(b"(?=%b)" % pattern, self._data)]

    def furthest(self, text: FreeText, start: int) -> int:
        """Where free text from `start` must end at the latest."""
        furthest = len(self._data)
        for banned in (b"\xff", *(one.encode() for one in text.excludes)):
            places = self._places(banned)
            if (first := bisect_left(places, start)) < len(places):
                furthest = min(furthest, places[first] + len(banned) - 1)
        if text.max_tokens == 0:
            return start
        if text.max_tokens and self._counts_tokens:
            last = bisect_right(self._token_ends, start) + text.max_tokens - 1
            furthest = min([furthest, *self._token_ends[last : last + 1]])
        return furthest

    @lazy
    def _token_ends(self) -> list[int]:
        tokens = self._vocabulary.tokens
        return list(
            accumulate(len(tokens[id_] or reference_to(id_)) for id_ in self._vocabulary.encode(self._data))
        )
