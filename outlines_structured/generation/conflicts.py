"""Tells whether a token that the mask forbids belongs to a value, and to which.

Whitespace, keys and punctuation do not count. Neither does a token where the constraint demands a container
or a free string: the model has said nothing yet, and can say it inside.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace

from ..constraints.arguments import ArgumentStyle
from ..interface.values import has_parts
from ..json_scanner import JsonScanner
from ..vocabulary import Vocabulary
from .cursor import Cursor, Place
from .guides import Enforcer
from .slot import Slot

REACH = 64
"""The most bytes of a value that a `Conflict` shows, and that repair takes back."""

_LITERAL = re.compile(rb"null|None|True|False")
_MARKS = (b",", b")", b"}")  # what may follow an argument that has no closing tag
_FIRST_WORD = re.compile(rb"[\w.-]*")
_OPENER = re.compile(rb'(?:"?\s*:|,)?\s*(?=[{\[])')  # what comes before a container in a token
_BLANKS = b" \t\r\n"


@dataclass(frozen=True)
class Conflict:
    pointer: str
    start: int
    """The offset of the value in the turn."""
    wanted: bytes
    """The value so far, and then the forbidden token."""
    slot: Slot | None
    """None if the value began too long ago to be written anew."""
    closer: bytes | None = None
    """What ends a value that is not JSON: a tag, or nothing for the whole answer."""
    is_doubtful: bool = False
    """The token is a comma or whitespace, which may well be no part of the value."""

    @property
    def is_structural(self) -> bool:
        """The mask only has to open a container or a free string."""
        slot = self.slot
        if slot is None or slot.fits(self.wanted[:1]) or _LITERAL.match(self.wanted):
            return False
        return slot.takes_container or (slot.is_json and slot.takes_prose)

    @property
    def is_nested(self) -> bool:
        """The model opens a container where a plain value is due, inside the answer."""
        slot = self.slot
        is_plain = slot is not None and slot.is_json and not (slot.is_root or slot.takes_container)
        return is_plain and self.wanted.startswith((b"{", b"["))

    def got(self, text: bytes | bytearray) -> str:
        """The value as it stands in the finished turn."""
        if self.closer is None:
            scanner = JsonScanner()
            scanner.feed(data := bytes(text[self.start :]).lstrip(_BLANKS))
            value = b"" if data[:1] in b"]}" else data if data[:1] == b"'" else data[: scanner.end]
            return as_words(value if value[:1] in b"\"'[" else value.partition(b")")[0])
        words = text[self.start :].partition(self.closer)[0] if self.closer else text[self.start :]
        return words.decode(errors="replace").strip()

    def words(self, wanted: bytes | None = None) -> str:
        data = self.wanted if wanted is None else wanted
        return as_words(data) if self.closer is None else data.decode(errors="replace").strip()


class Conflicts:
    def __init__(self, cursor: Cursor, vocabulary: Vocabulary) -> None:
        self._cursor = cursor
        self._vocabulary = vocabulary
        self._turn = cursor.reader.turn

    def find(self, guide: Enforcer, token: int, place: Place | None = None) -> Conflict | None:
        """`place` stands for the cursor's own, which does not know an answer before its first token."""
        place, data = place or self._cursor.place, self._vocabulary.tokens[token]
        if (
            data.isspace()
            and place.part == "answer"
            and self._turn.answer
            and (found := self._blank(guide, place, data))
        ):
            return found
        if place.scanner:
            return self._in_json(guide, place, place.scanner, data)
        if place.part == "arguments" and self._turn.format.style:
            return self._in_style(guide, place, self._turn.format.style, data)
        if place.part != "answer" or self._turn.answer is None or data.isspace():
            return None
        if has_parts(self._turn.answer) and guide.is_dictated:
            return None
        return self._conflict(guide, "", place.start, data, (), is_json=False)

    def slot_at(
        self, guide: Enforcer, start: int, data: bytes, closers: tuple[bytes, ...], *, is_json: bool
    ) -> Slot | None:
        """For a value that begins at `start`, in the text so far or in the `data` that is to follow it."""
        cursor = self._cursor
        count = cursor.tokens_before(start)
        matcher = guide.matcher_before(len(cursor.places) - 1 - count) if count >= 0 else None
        if matcher is None:
            return None
        border = cursor.places[count].size
        lead = (bytes(cursor.text[border:]) + data)[: start - border]
        return Slot(matcher, self._vocabulary, lead, closers, is_json=is_json)

    def _conflict(
        self,
        guide: Enforcer,
        pointer: str,
        start: int,
        data: bytes,
        closers: tuple[bytes, ...],
        *,
        is_json: bool,
    ) -> Conflict:
        text = self._cursor.text
        is_near = len(text) - start <= REACH
        wanted = bytes(text[max(start, len(text) - REACH) :]) + data[max(0, start - len(text)) :]
        slot = self.slot_at(guide, start, data, closers, is_json=is_json) if is_near else None
        return Conflict(
            pointer,
            start,
            wanted if is_near else "…".encode() + wanted,
            slot,
            None if is_json else b"".join(closers[-1:]).strip(),
        )

    def _blank(self, guide: Enforcer, place: Place, data: bytes) -> Conflict | None:
        """Before or after the first word of an answer, whitespace may be the sign of a sentence."""
        if place.size - place.start > REACH or not _FIRST_WORD.fullmatch(self._cursor.text, place.start):
            return None
        found = self._conflict(guide, "", place.start, data, (), is_json=place.scanner is not None)
        return replace(found, is_doubtful=True)

    def _in_json(self, guide: Enforcer, place: Place, scanner: JsonScanner, data: bytes) -> Conflict | None:
        text, values = self._cursor.text, self._cursor.values
        if scanner.end is not None:
            return None
        if scanner.in_key and text[-1:] == b"," and text[-2:-1].isdigit() and data[:1].isdigit():
            return self._conflict(
                guide, values[-1].pointer, values[-1].start, data, (b",", b"}"), is_json=True
            )
        ahead = scanner.copy()
        span = next(
            (it for it in ahead.feed(data) if it.start >= len(text) or it.start == scanner.start), None
        )
        start, pointer = (span.start, span.pointer) if span else (ahead.start, ahead.pointer)
        if opener := scanner.start is None and _OPENER.match(data):
            ahead = scanner.copy()
            ahead.feed(opener[0])
            span, start, pointer = None, len(text) + opener.end(), ahead.pointer
        if start is None or not _is_due(text, data, start, place.start):
            return None
        closers = (b",", b"}", b"]") if pointer else ()
        found = self._conflict(guide, place.prefix + pointer, start, data, closers, is_json=True)
        if found.slot and not found.slot.fits(b""):
            return None  # what the mask forbids comes before the value
        if opener and (found.slot is None or found.slot.fits(found.wanted[:1])):
            return None  # or after its bracket
        if span is None and data:
            return found
        rest = data[span.end - len(text) :] if span else b""
        value = found.wanted.removesuffix(rest)
        if found.slot:
            is_whole = found.slot.is_whole(value)
        else:
            is_whole = guide.takes(data.removesuffix(rest)) and bool(data)
        if not is_whole or rest.lstrip(b" ")[:1] not in (b"", b"\n", b"\r", *closers):
            return None if is_whole and value.endswith(b'"') else found
        if rest == b"," and value[-1:].isdigit():
            return replace(found, is_doubtful=True)
        return None

    def _in_style(self, guide: Enforcer, place: Place, style: ArgumentStyle, data: bytes) -> Conflict | None:
        key, start = open_argument(self._cursor, style)
        if start is None or data.isspace():
            return None
        is_tagged = bool(style.value_close.strip())
        tags = (style.margin + style.value_close).encode(), style.value_close.encode()
        pointer = f"{place.prefix}/{key.replace('~', '~0').replace('/', '~1')}"
        found = self._conflict(
            guide, pointer, start, data, tags if is_tagged else _MARKS, is_json=not is_tagged
        )
        ends = tags[1].strip()[:1] if is_tagged else b"".join(_MARKS)
        value = re.split(b"[%s]" % re.escape(ends), found.wanted)[0].strip()
        return None if found.slot and (found.slot.takes_container or found.slot.is_whole(value)) else found


def open_argument(cursor: Cursor, style: ArgumentStyle) -> tuple[str, int | None]:
    """The key of the argument that is being written in a notation other than JSON, and its value's offset."""
    marks = (style.key_open, style.key_close, style.value_open, style.value_close)
    key_open, key_close, value_open, value_close = (re.escape(it.strip().encode()) for it in marks)
    text, start = cursor.text, cursor.place.start
    if key_open and value_close:
        closed = text.rfind(style.value_close.strip().encode(), start)
        head = re.compile(b"%s(.*?)%s.*?%s\n?" % (key_open, key_close, value_open), re.DOTALL)
        found = head.search(text, closed if closed >= 0 else max(0, start - REACH))
    else:
        head = re.compile(rb"(\w+)%s ?(?=(?:[^,\[{\"']*|\"[^\"]*\"?|'[^']*'?)\Z)" % key_close)
        found = head.search(text, max(0, start - REACH, len(text) - 2 * REACH)) if key_close else None
    return (found[1].decode(errors="replace"), found.end()) if found else ("", None)


def as_words(data: bytes) -> str:
    """A JSON value or the start of one. A string loses its quotes and its escapes."""
    text = data.decode(errors="replace")
    if not text.startswith('"'):
        return text.split("'")[1] if text.startswith("'") else text.strip()
    try:
        return str(json.JSONDecoder(strict=False).raw_decode(text + '"')[0])
    except ValueError:
        return text[1:].removesuffix('"')


def _is_due(text: bytearray, data: bytes, start: int, first: int) -> bool:
    """Whether a value can begin at `start`: it is the first, or follows a colon, a comma or a bracket."""
    at = start - 1
    while at >= first and (byte := text[at] if at < len(text) else data[at - len(text)]) in _BLANKS:
        at -= 1
    return at < first or byte in b":,["
