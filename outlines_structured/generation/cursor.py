"""Where each token of a turn stands: in which part, and in which value. It can go back to any token."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from ..chat.parsing import Part
from ..chat.reader import ReplyReader
from ..constraints import JsonObject, JsonSchema
from ..json_scanner import JsonScanner, Span

_CONTENT = ("prose", "answer")


class Place(NamedTuple):
    """The state after a token. All offsets count the bytes of the whole turn."""

    size: int
    part: Part
    start: int = 0
    """Where the content or the arguments began, while the turn is in them."""
    scanner: JsonScanner | None = None
    """It has read those, if they are JSON. Never feed it: forks share it."""
    calls: int = 0
    """How many calls have come as far as their arguments."""
    values: int = 0
    """How many of `Cursor.values` are finished."""

    @property
    def prefix(self) -> str:
        """What the pointers of its values begin with."""
        return f"/tool_calls/{self.calls - 1}/arguments" if self.part == "arguments" else ""


class Cursor:
    def __init__(self, reader: ReplyReader) -> None:
        turn = reader.turn
        self.reader = reader
        self.text = bytearray((turn.begun or "").encode())
        """The turn so far, with special tokens by name."""
        self.values: list[Span] = []
        """The finished JSON values that hold no other."""
        self.has_json_answer = isinstance(turn.answer, JsonSchema | JsonObject)
        self._has_json_calls = turn.format.style is None
        self._has_skipped = False
        self.places = [Place(0, "frame")]
        """Before the first token, and after each."""
        self.places = [self._next_place(len(self.text))]

    @property
    def place(self) -> Place:
        return self.places[-1]

    def read(self, token: int, skip: int = 0) -> bytes:
        """Returns what the token adds to the reader's `data`."""
        added = self.reader.read(token, skip)
        self._has_skipped = self._has_skipped or skip > 0
        self.text += self.reader.last_bytes
        self.places.append(self._next_place())
        return added

    def tokens_before(self, offset: int) -> int:
        """How many tokens end at or before an offset. -1 if the prompt has a part in what follows."""
        count = bisect_right(self.places, offset, key=lambda place: place.size) - 1
        return -1 if count == 0 and self._has_skipped else count

    def place_of_answer(self) -> Place:
        """The present place, if the answer begins here. The reader knows that only a token later."""
        scanner = JsonScanner()
        scanner.offset = size = self.place.size
        return self.place._replace(
            part="answer", start=size, scanner=scanner if self.has_json_answer else None
        )

    def go_back(self, count: int, reader: ReplyReader) -> None:
        """Keep `count` tokens. `reader` has read just those."""
        self.reader = reader
        del self.places[count + 1 :], self.text[self.place.size :], self.values[self.place.values :]

    def _next_place(self, begun: int = 0) -> Place:
        last, reader, size = self.place, self.reader, len(self.text)
        part, start, scanner, calls = (
            reader.part,
            last.start,
            last.scanner and last.scanner.copy(),
            last.calls,
        )
        if scanner:
            self.values += (
                it._replace(pointer=last.prefix + it.pointer) for it in scanner.feed(self._since(last.size))
            )
        if part == last.part:
            return Place(size, part, start, scanner, calls, len(self.values))
        is_call = part == "arguments"
        if is_call:
            start, calls = size - (reader.arguments.offset if self._has_json_calls else 0), calls + 1
        elif part in _CONTENT:
            start = size - reader.content_size - begun
        place = Place(size, part, start, None, calls, len(self.values))
        if not (self._has_json_calls if is_call else part == "answer" and self.has_json_answer):
            return place
        scanner = JsonScanner()
        scanner.offset = start
        self.values += (
            it._replace(pointer=place.prefix + it.pointer) for it in scanner.feed(self._since(start))
        )
        return place._replace(scanner=scanner, values=len(self.values))

    def _since(self, offset: int) -> bytes:
        return bytes(self.text[offset:])
