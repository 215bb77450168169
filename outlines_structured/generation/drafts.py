"""Guesses the next bytes of a text from its grammar.

The guess is what the grammar dictates, carried on through optional whitespace in the style that the
model has shown so far. It is only ever a draft: a wrong guess costs time and changes no output.
"""

from __future__ import annotations

from ..interface import ByteMatcher
from ..interface.text import accept_text
from ..json_scanner import BLANKS, JsonScanner
from ..vocabulary import Vocabulary
from ..vocabulary.encoding import REFERENCE_START, split_references

_LONGEST_GUESS = 256
_MOST_MOVES = 24  # in an ambiguous grammar each may be slow


def accept(matcher: ByteMatcher, vocabulary: Vocabulary, data: bytes) -> bool:
    """`accept_text`, for bytes that may hold references. On failure, the first pieces may be taken."""
    return all(
        matcher.accept_token(piece) if isinstance(piece, int) else accept_text(matcher, vocabulary, piece)
        for piece in split_references(data)
    )


class Style:
    """How a text spaces its brackets, commas and colons, learnt as it is read."""

    def __init__(self) -> None:
        self.scanner = JsonScanner()
        self._last = b""  # the last visible byte outside a string
        self._gap = b""  # the blanks since then
        self._indent: bytes | None = None  # one level of it, once a line has been broken
        self._newline = b"\n"
        self._gaps: dict[str, bytes] = {}  # the last gap of each kind that kept to one line

    def copy(self) -> Style:
        other = Style()
        vars(other).update(vars(self), _gaps=dict(self._gaps), scanner=self.scanner.copy())
        return other

    def read(self, data: bytes) -> None:
        if self.scanner.in_string and b'"' not in data:
            self.scanner.feed(data)
            return
        for byte in (data[at : at + 1] for at in range(len(data))):
            if not self.scanner.in_string and byte in BLANKS:
                self._gap += byte
            elif not self.scanner.in_string:
                self._learn(byte)
                self._last, self._gap = byte, b""
            self.scanner.feed(byte)

    def gap_before(self, following: bytes) -> bytes:
        """The blanks that are still to come before a visible byte; `following` is empty if it is unknown."""
        kind, depth = self._place(following)
        if self._indent is not None and kind in ("open", "comma", "close"):
            gap = self._newline + self._indent * depth
        elif kind == "open" and self._gap.startswith(b"\n"):  # the first indent: most are 2 or 4 wide
            gap = b"\n  " if len(self._gap) <= 3 else b"\n    "
        elif kind in ("comma", "colon"):
            gap = self._gaps.get(kind, self._gaps.get("colon", b" "))
        else:
            gap = self._gaps.get(kind, self._gaps.get("open", b"") if kind == "close" else b"")
        return gap.removeprefix(self._gap) if gap.startswith(self._gap) else b""

    def _learn(self, following: bytes) -> None:
        kind, depth = self._place(following)
        before, newline, margin = self._gap.rpartition(b"\n")
        if not newline:
            self._gaps[kind] = self._gap
        elif depth:
            self._indent = margin[: len(margin) // depth]
            self._newline = b"\r\n" if before.endswith(b"\r") else b"\n"

    def _place(self, following: bytes) -> tuple[str, int]:
        """The kind of gap between the last byte and the following one, and how deep that one stands."""
        opened, depth = self._last in (b"{", b"["), len(self.scanner.path)
        if following in (b"}", b"]"):
            return ("empty", 0) if opened else ("close", max(0, depth - 1))
        if opened:
            return "open", depth
        if self._last in (b",", b":"):
            return "comma" if self._last == b"," else "colon", depth
        return f"before {following!r}", 0


def guess(matcher: ByteMatcher, vocabulary: Vocabulary, style: Style) -> bytes:
    """Bytes that the grammar allows next and that the model is likely to write."""
    matcher, style = matcher.fork(), style.copy()
    text = b""
    for _ in range(_MOST_MOVES):
        choices = [] if matcher.is_complete or len(text) >= _LONGEST_GUESS else _choices(matcher, style)
        taken = next((data for data in choices if data and accept(matcher, vocabulary, data)), None)
        if taken is None:
            break
        style.read(taken)
        text += taken
    return _shortened(text)


def _shortened(data: bytes) -> bytes:
    """No longer than a guess may be, and without a part of a reference."""
    pieces = split_references(data[:_LONGEST_GUESS])
    *_, last = b"", *pieces
    cut = b"" if isinstance(last, int) else b"".join(last.partition(REFERENCE_START)[1:])
    return data[:_LONGEST_GUESS].removesuffix(cut)


def _choices(matcher: ByteMatcher, style: Style) -> list[bytes]:
    """What to try next, the best first."""
    if forced := matcher.forced_bytes():
        return [_shortened(forced)]
    if style.scanner.in_string:
        return []
    visible = matcher.next_bytes().translate(None, BLANKS)
    if len(visible) == 1:
        return [style.gap_before(visible) + visible, visible]
    return [style.gap_before(b"")]
