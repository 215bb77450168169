"""Reads a turn while it is being written. See turn.py for why it never has to go back.

The reading is one generator, which yields whenever it needs more text to decide.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from ..errors import ConstraintError
from .declarations import Tool
from .formats import Slot, Stage, State, trigger
from .turn import Turn

_T = TypeVar("_T")
_Reading: TypeAlias = Generator[None, None, _T]
_IN_STRING, _OUTSIDE = re.compile(r'["\\]'), re.compile(r'["{}]')


@dataclass(frozen=True)
class ToolCall:
    """`id` is the model's own where its format has one, and else a new one. Calls compare without it."""

    id: str = field(compare=False)
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """An assistant's turn. A text that it lacks is None, and the others have no whitespace around them."""

    content: str | None
    reasoning: str | None
    tool_calls: list[ToolCall]

    def to_message(self) -> dict[str, Any]:
        """The turn as a message, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content or ""}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in self.tool_calls
            ]
        return message


class Delta(NamedTuple):
    """More of a turn. A "call" has the tool's name as its text, and comes before that call's "arguments"."""

    kind: Literal["reasoning", "content", "call", "arguments"]
    text: str
    index: int = 0  # type: ignore[assignment]
    """Which call it belongs to."""
    id: str = ""
    """Of a "call"."""


class ReplyParser:
    """Takes a turn in pieces of any size. The deltas of each kind add up to what `reply` holds."""

    def __init__(self, turn: Turn, tools: Mapping[str, Tool]) -> None:
        self._turn = turn
        self._tools = tools
        self._text = ""
        """What has come and is not yet read."""
        self._is_closed = False
        self._deltas: list[Delta] = []
        self._texts: dict[str, list[str]] = {"reasoning": [], "content": []}
        self._spaces = {"reasoning": "", "content": ""}
        """Whitespace that is held back until more text follows it."""
        self._calls: list[ToolCall] = []
        self._reading = self._read()

    @property
    def reply(self) -> Reply:
        """What has been read so far, with the calls that are whole."""
        content, reasoning = ("".join(self._texts[kind]) or None for kind in ("content", "reasoning"))
        return Reply(content, reasoning, list(self._calls))

    def feed(self, text: str) -> list[Delta]:
        """Raises `ConstraintError` at a call that the format and the tools do not explain."""
        self._text += text
        next(self._reading, None)
        deltas, self._deltas = self._deltas, []
        return deltas

    def close(self, *, cut: bool = False) -> list[Delta]:
        """The last deltas. An unfinished call raises `ConstraintError`, unless the text was `cut` short."""
        self._is_closed = True
        with suppress(*([ConstraintError] if cut else [])):
            next(self._reading, None)
        return self.feed("")

    def _read(self) -> _Reading[None]:
        state: State | None = yield from self._follow(Stage.START)
        while state is not Stage.END:
            if state is None:
                raise self._error("the turn does not go on as its format has it")
            if isinstance(state, int):
                state = yield from self._call(state)
            elif state is Stage.CONTENT and self._turn.answered:
                state = yield from self._answer()
            else:
                state = yield from self._prose(state)
        while not self._text.strip():
            yield
        raise self._error("the turn has an unfinished call, or text after its end")

    def _error(self, cause: str) -> ConstraintError:
        return ConstraintError(
            f"{cause}, at {self._text[:60]!r}" if self._text else f"{cause}: the text ends"
        )

    def _longest(self, texts: Sequence[str], at: int = 0) -> _Reading[str | None]:
        """The longest of the texts that stands at an offset."""
        while not self._is_closed:
            left = len(self._text) - at
            if not any(len(text) > left and text.startswith(self._text[at:]) for text in texts):
                break
            yield
        return max((text for text in texts if self._text.startswith(text, at)), key=len, default=None)

    def _take(self, length: int) -> str:
        taken, self._text = self._text[:length], self._text[length:]
        return taken

    def _follow(self, state: State) -> _Reading[State | None]:
        cues = self._turn.cues[state]
        text = yield from self._longest([cue.text for cue in cues])
        link = next((cue.link for cue in cues if cue.text == text), None)
        if link is None:
            return None
        self._take(len(link.text))
        return link.target

    def _emit(self, kind: Literal["reasoning", "content"], text: str) -> None:
        text = self._spaces[kind] + text if self._texts[kind] else text.lstrip()
        ready = text.rstrip()
        self._spaces[kind] = text[len(ready) :]
        self._add(kind, ready)

    def _add(self, kind: Literal["reasoning", "content"], text: str) -> None:
        if text:
            self._texts[kind].append(text)
            self._deltas.append(Delta(kind, text))

    def _prose(self, stage: Stage) -> _Reading[State | None]:
        kind: Literal["reasoning", "content"] = "reasoning" if stage is Stage.REASONING else "content"
        triggers = self._turn.triggers[stage]
        while True:
            found = min((at for one in triggers if (at := self._text.find(one)) >= 0), default=None)
            held = len(self._text) if self._is_closed else _start_of_partial(self._text, triggers)
            if found is not None and found <= held:
                self._emit(kind, self._take(found))
                return (yield from self._follow(stage))
            self._emit(kind, self._take(held))
            if self._is_closed:
                return Stage.END
            yield

    def _answer(self) -> _Reading[State]:
        """It may hold any marker, so only the end of the text ends it."""
        endings = sorted(self._turn.texts(Stage.CONTENT, Stage.END), key=len, reverse=True)
        while not self._is_closed:
            self._add("content", self._take(_start_of_partial(self._text, [text + "\0" for text in endings])))
            yield
        text = self._take(len(self._text))
        self._add("content", text.removesuffix(next(filter(text.endswith, endings), "")))
        return Stage.END

    def _call(self, number: int) -> _Reading[State | None]:
        format = self._turn.format
        shape = format.shapes[number]
        last = [cue.text for cue in self._turn.cues[number]]
        name = id_ = text = None
        is_announced = False
        for at, piece in enumerate(shape):
            following = shape[at + 1] if at + 1 < len(shape) else last
            assert isinstance(piece, tuple) or not isinstance(following, Slot)
            if isinstance(piece, tuple):
                literal = yield from self._longest(piece)
                if literal is None:
                    raise self._error(f"a call does not go on with {piece[0]!r}")
                self._take(len(literal))
            elif piece is Slot.NAME:
                name = yield from self._name(name, following)
            elif piece is Slot.ARGUMENTS:
                if name is not None and (id_ or Slot.ID not in shape):
                    id_, is_announced = self._announce(name, id_), True
                if format.style is None:
                    text = yield from self._json(is_announced)
                else:
                    text = yield from self._styled(name, following)
                    self._deltas += [Delta("arguments", text, len(self._calls))] if is_announced else []
            else:
                word = yield from self._word(format.slot_pattern(piece), following)
                id_ = word if piece is Slot.ID else id_
                id_ = f"functions.{name}:{word}" if format.ids == "named" else id_
        assert name is not None and text is not None
        if not is_announced:
            id_ = self._announce(name, id_)
            self._deltas.append(Delta("arguments", text, len(self._calls)))
        try:
            arguments = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ConstraintError(f"the arguments of the call to {name!r} are not JSON: {error}") from None
        self._calls.append(ToolCall(id_ or "", name, arguments))
        return (yield from self._follow(number))

    def _announce(self, name: str, id_: str | None) -> str:
        if not id_ or any(call.id == id_ for call in self._calls):
            id_ = (
                secrets.token_hex(5)[:9]
                if self._turn.format.ids == "nine"
                else f"call_{secrets.token_hex(12)}"
            )
        self._deltas.append(Delta("call", name, len(self._calls), id_))
        return id_

    def _name(self, known: str | None, following: Any) -> _Reading[str]:
        names = {name + text: name for name in ([known] if known else self._tools) for text in following}
        found = yield from self._longest(list(names))
        if found is None:
            raise self._error("a call names none of the tools")
        return self._take(len(names[found]))

    def _word(self, pattern: str, following: Any) -> _Reading[str]:
        """An id or an index."""
        while not self._is_closed and re.fullmatch(r"[\w.:\-]{0,200}", self._text):
            yield
        for length in reversed(range(1, min(len(self._text), 64) + 1)):
            fits = re.fullmatch(pattern, self._text[:length])
            if fits and (yield from self._longest(following, length)) is not None:
                return self._take(length)
        raise self._error("a call lacks its id or index")

    def _json(self, streamed: bool) -> _Reading[str]:
        if (yield from self._longest(["{"])) is None:
            raise self._error("the arguments of a call are not an object")
        pieces: list[str] = []
        depth, in_string, at = 0, False, 0
        while True:
            found = (_IN_STRING if in_string else _OUTSIDE).search(self._text, at)
            if found:
                at = found.end() + (found[0] == "\\")
                in_string ^= found[0] == '"'
                depth += (found[0] == "{") - (found[0] == "}")
                if depth:
                    continue
            pieces.append(self._take(at if found else len(self._text)))
            at = max(0, at - len(pieces[-1]))
            if streamed and pieces[-1]:
                self._deltas.append(Delta("arguments", pieces[-1], len(self._calls)))
            if found:
                return "".join(pieces)
            if self._is_closed:
                raise self._error("the arguments of a call are unfinished")
            yield

    def _styled(self, name: str | None, following: Any) -> _Reading[str]:
        """The arguments as JSON. A value's type depends on the schema, so they are read once whole."""
        from .arguments import scan_arguments

        style = self._turn.format.style
        if name is None or style is None:
            raise self._error("a call has its arguments before its name")
        closers, searched = {trigger(text) for text in following}, 0
        while True:
            if self._is_closed or any(
                self._text.find(it, max(0, searched - len(it) + 1)) >= 0 for it in closers if it
            ):
                with suppress(ValueError):
                    values, end = scan_arguments(self._text, 0, self._tools[name].schema, style)
                    ends = reversed(range(len(self._text[:end].rstrip()), end + 1))
                    for end in ends:
                        if any(self._text.startswith(it, end) and (it or self._is_closed) for it in closers):
                            self._take(end)
                            return json.dumps(values, ensure_ascii=False)
            if self._is_closed:
                raise self._error(
                    f"the arguments of the call to {name!r} are unfinished, or do not fit its schema"
                )
            searched = len(self._text)
            yield


def _start_of_partial(text: str, markers: Iterable[str]) -> int:
    """Where the text begins to spell one of the markers that it does not finish; else its length."""
    start = len(text)
    for marker in markers:
        at = text.find(marker[0], max(0, len(text) - len(marker) + 1), start)
        while at >= 0 and not marker.startswith(text[at:]):
            at = text.find(marker[0], at + 1, start)
        start = at if at >= 0 else start
    return start
