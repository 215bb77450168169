"""Follows a JSON text while it grows: where it stands, and which values it has finished.

It checks nothing, and takes any bytes without an error. What it says is right for a text that begins some
JSON text. Offsets count bytes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

BLANKS = b" \t\r\n"
_STRING_RUN = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_TOKEN = re.compile(rb'([{}\[\],:"])|([ \t\r\n]+)|[^{}\[\],:" \t\r\n]+')


class Span(NamedTuple):
    """A value that holds no other: a scalar, with its quotes if it has any, or an empty container."""

    pointer: str
    start: int
    end: int


class JsonScanner:
    def __init__(self) -> None:
        self.offset = 0
        """How many bytes it has read."""
        self.path: tuple[int | str | None, ...] = ()
        """For each open container, the index or the key of the present member. None while a key is due."""
        self.in_string = False
        """Between the quotes of a value or of a key."""
        self.in_escape = False
        """Straight after the backslash of an escape."""
        self.start: int | None = None
        """Where the scalar began that is being written. A number or a word lasts until a byte follows it."""
        self.commas = 0
        """How many have been read, outside strings."""
        self.end: int | None = None
        """Where the outermost value ended, once it has."""
        self._key = b""
        self._opener: int | None = None  # where the innermost container began, while it is empty

    @property
    def in_key(self) -> bool:
        """Whether a key is due, or is being written."""
        return self.path[-1:] == (None,)

    @property
    def pointer(self) -> str:
        """The JSON Pointer of the value that is due or is being written; while `in_key`, of its object."""
        return pointer_to(step for step in self.path if step is not None)

    def copy(self) -> JsonScanner:
        other = JsonScanner.__new__(JsonScanner)
        vars(other).update(vars(self))
        return other

    def feed(self, data: bytes) -> list[Span]:
        """Reads more of the text, and returns the values that this finishes."""
        spans: list[Span] = []
        at = 0
        while at < len(data):
            at = self._read_string(data, at, spans) if self.in_string else self._read_token(data, at, spans)
        self.offset += len(data)
        return spans

    def close(self) -> list[Span]:
        """At the end of the text: the number or word that it ends with, if any."""
        spans: list[Span] = []
        if self.start is not None and not self.in_string:
            self._finish(self.start, self.offset, spans)
        return spans

    def _read_string(self, data: bytes, at: int, spans: list[Span]) -> int:
        run = _STRING_RUN.match(data, at + self.in_escape)
        assert run is not None
        stop = data[run.end() : run.end() + 1]
        end = run.end() + len(stop)
        self.in_string, self.in_escape = stop != b'"', stop == b"\\"
        if self.start is None:
            self._key += data[at:end]
            if not self.in_string:
                self.path = (*self.path[:-1], _decoded(self._key))
        elif not self.in_string:
            self._finish(self.start, self.offset + end, spans)
        return end

    def _read_token(self, data: bytes, at: int, spans: list[Span]) -> int:
        token = _TOKEN.match(data, at)
        assert token is not None
        mark, is_blank, place = token[1], bool(token[2]), self.offset + at
        if self.start is not None and (mark or is_blank):
            self._finish(self.start, place, spans)
        if is_blank:
            return token.end()
        opener, self._opener = self._opener, None
        if mark in (b"{", b"["):
            self.path, self._opener = (*self.path, None if mark == b"{" else 0), place
        elif mark in (b"}", b"]"):
            self.path = self.path[:-1]
            self._finish(opener, place + 1, spans)
        elif mark == b",":
            self.commas += 1
            if self.path:
                last = self.path[-1]
                self.path = (*self.path[:-1], last + 1 if isinstance(last, int) else None)
        elif mark != b":":
            self.in_string, self._key = mark == b'"', b'"'
            if self.start is None and not self.in_key:
                self.start = place
        return token.end()

    def _finish(self, start: int | None, end: int, spans: list[Span]) -> None:
        if start is not None:
            spans.append(Span(self.pointer, start, end))
        self.start = None
        if not self.path and self.end is None:
            self.end = end


def outside_strings(data: bytes) -> bytearray:
    """A whole text without its strings and whitespace. It takes no step of Python for each token."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    bare, in_string = bytearray(), False
    for start in range(0, len(unescaped), 1 << 16):  # in slices, since `split` makes an object of each piece
        pieces = unescaped[start : start + (1 << 16)].split(b'"')
        bare += b"".join(pieces[in_string::2]).translate(None, BLANKS)
        in_string ^= len(pieces) % 2 == 0
    return bare


def pointer_to(steps: Iterable[int | str]) -> str:
    """A JSON Pointer, from keys and indices."""
    return "".join(["/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps])


def _decoded(key: bytes) -> str:
    try:
        return str(json.loads(key))
    except ValueError:
        return key[1:-1].decode(errors="replace")
