"""Splits bytes into tokens the way the tokenizer would in the middle of a text."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice

from .table import Encoder

# Many tokenizers put a space before a text. After this character, which merges with nothing, they do not.
_GUARD = "☃"
_CONTEXT_TOKENS = 4
_OVERRUNS_TO_TRY = 4
_TEXT_OR_STRAY_BYTES = re.compile("([^\udc80-\udcff]+)|[\udc80-\udcff]+")


# Where the native engine takes or gives bytes, a token that a grammar names stands as a *reference*: a byte
# that UTF-8 never has, and the id in four continuation bytes.
REFERENCE_START = b"\xff"
_REFERENCE = re.compile(rb"(\xff[\x80-\xbf]{4})")
_SHIFTS = (18, 12, 6, 0)


def reference_to(token_id: int) -> bytes:
    return REFERENCE_START + bytes(0x80 | token_id >> shift & 0x3F for shift in _SHIFTS)


def split_references(data: bytes) -> Iterator[bytes | int]:
    """The runs of text, and the id of each reference between them."""
    for number, piece in enumerate(_REFERENCE.split(data)):
        if number % 2:
            yield sum((byte & 0x3F) << shift for byte, shift in zip(piece[1:], _SHIFTS, strict=True))
        elif piece:
            yield piece


class TextEncoder:
    def __init__(self, tokens: Sequence[bytes], encoder: Encoder | None) -> None:
        self._tokens = tokens
        self._encoder = encoder
        # Of equal tokens the last wins: byte fallback, the tokenizer's last resort, has the low ids.
        self._ids = {token: id_ for id_, token in enumerate(tokens) if token}
        self._sorted = sorted(self._ids)
        self._longest = max(map(len, self._sorted), default=0)

    def split(self, data: bytes, history: Sequence[int] = ()) -> list[int]:
        """Tokens that spell `data` after those of `history`. They stop short at a byte that no token has."""
        ids: list[int] = []
        for piece in split_references(data):
            if isinstance(piece, int):
                ids.append(piece)
                continue
            found = self._split_text(piece, ids or history)
            ids += found
            if sum(len(self._tokens[id_]) for id_ in found) < len(piece):
                break
        return ids

    def _split_text(self, data: bytes, history: Sequence[int]) -> list[int]:
        context = b"".join(self._tokens[id_] for id_ in history[-_CONTEXT_TOKENS:])
        ids: list[int] = []
        for run in _TEXT_OR_STRAY_BYTES.finditer(data.decode(errors="surrogateescape")):
            part = run[0].encode(errors="surrogateescape")
            found = self._encode(run[0], context.decode(errors="ignore")) if run[1] else None
            found = found or self.longest_matches(part)
            ids += found
            if sum(len(self._tokens[id_]) for id_ in found) < len(part):
                break
            context = b""
        return ids

    def split_forced(
        self, forced: bytes, history: Sequence[int], can_continue: Callable[[bytes], bool]
    ) -> list[int]:
        """The split of `forced`, less the tokens at its end that could merge with what follows.

        A token that runs past the end may also change how the bytes before it are split, so the
        tokenizer is asked about it. Where there are too many to ask about, one is taken to merge.
        """
        ids = self.split(forced, history)
        starts = list(accumulate((len(self._tokens[id_]) for id_ in ids), initial=0))
        for at in range(max(0, len(forced) - self._longest + 1), len(forced)):
            overruns = list(islice(self._overruns(forced, at, can_continue), _OVERRUNS_TO_TRY + 1))
            if len(overruns) > _OVERRUNS_TO_TRY or (overruns and at in starts):
                del ids[bisect_right(starts, at) - 1 :]
            for token in overruns if ids else ():
                other = self.split(forced[:at] + token, history)
                while ids != other[: len(ids)]:
                    ids.pop()
        return ids

    def longest_match(self, data: bytes) -> int:
        """The longest token that begins `data`, or -1."""
        token = data[: self._longest]
        while token and token not in self._ids:
            token = token[:-1]
        return self._ids.get(token, -1)

    def tokens_that_extend(self, data: bytes) -> list[int]:
        """The tokens that begin with `data`, and are longer."""
        first, last = (bisect_right(self._sorted, data + end) for end in (b"", b"\xff" * self._longest))
        return [self._ids[token] for token in self._sorted[first:last]]

    def longest_matches(self, data: bytes) -> list[int]:
        ids, at = [], 0
        while (id_ := self.longest_match(data[at : at + self._longest])) >= 0:
            ids.append(id_)
            at += len(self._tokens[id_])
        return ids

    def _encode(self, text: str, context: str) -> list[int] | None:
        """The encoder's answer, if it spells exactly `text`: a tokenizer may normalise or drop characters."""
        if self._encoder is None:
            return None
        data = text.encode()
        for prefix in dict.fromkeys((context, "", _GUARD)):
            ids = list(self._encoder(prefix + text))
            first, size = len(ids), 0
            while first and size < len(data) and (token := self._token(ids[first - 1])):
                first, size = first - 1, size + len(token)
            if b"".join(self._tokens[id_] for id_ in ids[first:]) == data:
                return ids[first:]
        return None

    def _token(self, id_: int) -> bytes:
        return self._tokens[id_] if id_ < len(self._tokens) else b""

    def _overruns(self, forced: bytes, at: int, can_continue: Callable[[bytes], bool]) -> Iterator[bytes]:
        """The tokens that the grammar allows from offset `at`, and that run past the end of `forced`.

        Walks the sorted tokens as a trie, so that one refused byte rules out all tokens that share it.
        """
        pending = [forced[at:]]
        while pending:
            prefix = pending.pop()
            index = bisect_left(self._sorted, prefix + b"\x00")
            while index < len(self._sorted) and self._sorted[index].startswith(prefix):
                longer = self._sorted[index][: len(prefix) + 1]
                if can_continue(forced[:at] + longer):
                    if longer in self._ids:
                        yield longer
                    pending.append(longer)
                index = bisect_left(self._sorted, longer + b"\xff" * self._longest, index + 1)
