"""Reads a turn while it is being written. See syntax.py for why it never has to go back.

The reading is one generator, which yields whenever it needs more text to decide. One thing is known only at
the end: reasoning and an answer may hold anything, so calls in them count only if the turn ends with them. A
second parser tries that, and the text is held back for as long as it succeeds.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, TypeAlias, TypeVar

from ..constraints.arguments import ArgumentStyle
from ..constraints.turns import GAP
from ..errors import ConstraintError
from ..json_scanner import JsonScanner
from .arguments import ArgumentsParser
from .formats import Slot, Stage, State, trigger
from .patterns import NO, UNDECIDED, find_first, match, skip_space, start_of_partial
from .replies import Delta, Reply, ToolCall
from .strings import mend_escapes
from .turn import Turn

Part: TypeAlias = Literal["frame", "reasoning", "prose", "answer", "call", "arguments"]
"""Where a turn stands. "prose" is free content, and "answer" is content that is taken as it is written."""

_T = TypeVar("_T")
_Suspended: TypeAlias = Generator[None, None, _T]
"""Work that yields whenever it needs more text."""
_Kind: TypeAlias = Literal["reasoning", "content"]
_SLICE = 256


def parse_reply(turn: Turn, text: str) -> Reply:
    parser = ReplyParser(turn)
    parser.feed(text)
    parser.close()
    return parser.reply


class ReplyParser:
    """Takes a turn in pieces of any size. The deltas of each kind add up to what `reply` holds.

    Unless it is `strict`, what the format does not explain is read as text. The content ends before the
    first of the `stops`. With `is_late`, the text is the calls with which reasoning or an answer may end,
    and no mask is relied on: a call must be allowed and fit its schema.
    """

    def __init__(
        self, turn: Turn, *, strict: bool = True, stops: Sequence[str] = (), is_late: bool = False
    ) -> None:
        self.part: Part = "frame"
        self.written: list[str] = []
        """The content, and the calls as the model wrote them."""
        self.arguments = JsonScanner()
        """It has read the arguments of the latest call, as JSON."""
        self.answer_start: int | None = None
        """The offset of the answer in the text, once it has begun."""
        self.text_start = 0
        """The offset of the latest reasoning, prose or answer."""
        self.stop_text: str | None = None
        """The stop that has ended the content, if one has."""
        self._turn, self._syntax = turn, turn.syntax
        self._tools = {it.name: it for it in turn.tools or () if not is_late or it.name in turn.allowed}
        self._names = sorted(self._tools, key=len, reverse=True)
        self._strict, self._stops, self._is_late = strict, stops, is_late
        self._text, self._offset = "", 0
        """What has come and is not yet read, and how much has been."""
        self._is_closed = self._is_cut = False
        self._deltas: list[Delta] = []
        self._texts: dict[_Kind, list[str]] = {"reasoning": [], "content": []}
        self._spaces = {"reasoning": "", "content": ""}
        """Whitespace that is held back until more text follows it."""
        self._before_stop = ""
        self._calls: list[ToolCall] = []
        self._reading = self._read()
        next(self._reading, None)

    @property
    def reply(self) -> Reply:
        """What has been read so far, with the calls that are whole."""
        content, reasoning = "".join(self._texts["content"]), "".join(self._texts["reasoning"])
        constraint, answer = self._turn.answer, None
        if constraint and self.answer_start is not None and not (self._calls or self._is_cut):
            answer = constraint, (self._turn.begun or "") + content
        return Reply(content or None, reasoning or None, list(self._calls), answer)

    def feed(self, text: str) -> list[Delta]:
        """Raises `ConstraintError` at a call that the format and the tools do not explain."""
        self._text += text
        next(self._reading, None)
        deltas, self._deltas = self._deltas, []
        return deltas

    def close(self, *, cut: bool = False) -> list[Delta]:
        """The last deltas. An unfinished call raises `ConstraintError`, unless the text was `cut` short."""
        self._is_closed, self._is_cut = True, cut
        with suppress(*([ConstraintError] if cut else [])):
            next(self._reading, None)
        self._add("content", "")
        return self.feed("")

    def _read(self) -> _Suspended[None]:
        if (marker := self._turn.start_after) and not self._is_late:
            self.part = "reasoning"
            if not (yield from self._until([marker], partial(self._add, "reasoning"))):
                return
            self._take(len(marker))
        try:
            self.part = "frame"
            state = yield from self._follow(Stage.PREAMBLE if self._is_late else Stage.START)
            while state is not Stage.END:
                if state is None:
                    raise self._error("the turn does not go on as its format has it")
                state = yield from self._call(state) if isinstance(state, int) else self._free_text(state)
        except ConstraintError:
            if self._strict or self._is_cut:
                raise
            self.part, self.answer_start = "answer", self._offset
            yield from self._until((), partial(self._add, "content"))

    def _error(self, cause: str) -> ConstraintError:
        return ConstraintError(
            f"{cause}, at {self._text[:60]!r}" if self._text else f"{cause}: the text ends"
        )

    def _take(self, length: int) -> str:
        taken, self._text = self._text[:length], self._text[length:]
        self._offset += len(taken)
        if self.part in ("call", "arguments"):
            self.written.append(taken)
        return taken

    def _match(self, pattern: str, at: int = 0, *, is_last: bool = False) -> _Suspended[int]:
        """Where a pattern ends, or `NO`. With `is_last`, only whitespace may follow it."""
        while True:
            end = match(pattern, self._text, at, self._names)
            if end >= 0 and (is_last or pattern.endswith(GAP)):
                if skip_space(self._text, end) < len(self._text):
                    return NO if is_last else end
                end = len(self._text) if self._is_closed else UNDECIDED
            if end == UNDECIDED and self._is_cut and self._text.strip():
                return UNDECIDED
            if end != UNDECIDED or self._is_closed:
                return max(end, NO)
            yield

    def _follow(self, state: State) -> _Suspended[State | None]:
        """Takes the link that stands here."""
        is_cut_off = False
        for text, link in self._syntax.cues[state]:
            end = yield from self._match(text, is_last=link.target is Stage.END)
            is_cut_off = is_cut_off or end == UNDECIDED
            if end >= 0:
                break
        else:
            return Stage.END if is_cut_off else None
        taken = self._take(end if text == link.text else match(link.text, self._text))
        if isinstance(link.target, int) and not isinstance(state, int):
            self._add("content", "", is_whole=True)
            is_first = state in (Stage.START, Stage.REASONING)
            self.written.append(
                self._opening(taken, link.target) if is_first else self._spaces["content"] + taken
            )
        return link.target

    def _opening(self, link: str, shape: int) -> str:
        """The text of a link into a call, as it would be without the reasoning that it closes."""
        format = self._syntax.format
        if format.reasoning is None or format.reasoning.closer not in link:
            return link
        openings = (it.text for it in format.links if it.source is Stage.START and it.target == shape)
        return next(openings, link).rpartition(format.reasoning.closer)[2].lstrip("\n")

    def _emit(self, kind: _Kind, text: str) -> None:
        """Adds text, but not the whitespace around the whole."""
        is_begun = self._texts[kind] or (kind == "content" and (self._turn.begun or self._before_stop))
        text = self._spaces[kind] + text if is_begun else text.lstrip()
        ready = text.rstrip()
        self._spaces[kind] = text[len(ready) :]
        self._add(kind, ready)

    def _add(self, kind: _Kind, text: str, *, is_whole: bool = False) -> None:
        if kind == "content" and self._stops:
            text = "" if self.stop_text else self._before_stop + text
            if (end := find_first(text, self._stops)) >= 0:
                self.stop_text = next(stop for stop in self._stops if text.startswith(stop, end))
            else:
                end = len(text) if is_whole or self._is_closed else start_of_partial(text, self._stops)
            text, self._before_stop = text[:end], text[end:]
        if text:
            self._texts[kind].append(text)
            self._deltas.append(Delta(kind, text))
            self.written += [text] if kind == "content" else []

    def _until(self, markers: Sequence[str], emit: Callable[[str], object]) -> _Suspended[bool]:
        """Gives out the text up to the first marker. False if the text ends first."""
        while True:
            found = find_first(self._text, markers)
            held = len(self._text) if self._is_closed else start_of_partial(self._text, markers)
            is_found = 0 <= found <= held
            emit(self._take(found if is_found else held))
            if is_found or self._is_closed:
                return is_found
            yield

    def _free_text(self, stage: Stage) -> _Suspended[State]:
        """Reads reasoning or content, and the link after it."""
        syntax = self._syntax
        kind: _Kind = "reasoning" if stage is Stage.REASONING else "content"
        emit: Callable[[str], object] = partial(self._emit, kind)
        self.part, self.text_start = "reasoning" if stage is Stage.REASONING else "prose", self._offset
        self._spaces[kind] = self._spaces[kind] or ("\n\n" if self._texts[kind] else "")
        held: list[str] = []  # a preamble beside a constrained answer, until it is known what follows it
        if kind == "content" and syntax.content != "prose":
            emit = held.append if stage is Stage.PREAMBLE else partial(self._add, kind)
            if stage is Stage.CONTENT:
                self.part, self.answer_start = "answer", self._offset
        may_have_calls = self.part == "reasoning" or (self.part == "answer" and syntax.content == "text")
        triggers, calls = syntax.triggers[stage], syntax.call_triggers if may_have_calls else ()
        state: State | None = None
        while state is None:
            if not (yield from self._until((*triggers, *calls), emit)):
                state = Stage.END
            elif not self._text.startswith(triggers):
                state = Stage.END if (yield from self._last_calls(stage)) else None
            elif (
                (state := (yield from self._follow(stage))) is None and self._strict and self.part != "answer"
            ):
                raise self._error("the turn does not go on as its format has it")
            if state is None:
                emit(self._take(1))
        if held:
            opening = self.written.pop() if isinstance(state, int) else ""
            kind = "reasoning" if state is Stage.CONTENT else "content"
            self._spaces[kind] = "\n\n" if self._texts[kind] else ""
            self._emit(kind, "".join(held))
            self.written.append(self._spaces["content"] + opening)
        return state

    def _last_calls(self, stage: Stage) -> _Suspended[bool]:
        """Takes the rest of the turn if that is calls, and perhaps the closer of the reasoning."""
        reasoning = self._syntax.format.reasoning
        closers = [reasoning.closer] if reasoning and stage is Stage.REASONING else []
        parser, deltas, fed = ReplyParser(self._turn, is_late=True), [], 0
        try:
            while True:
                rest = self._text[fed:]
                found = find_first(rest, closers)
                size = len(rest) if self._is_closed else start_of_partial(rest, closers)
                deltas += parser.feed(rest[: size if found < 0 else found])
                fed += size if found < 0 else found
                if found >= 0 and parser.part == "arguments":
                    for closer in self._syntax.sure_closers:
                        if (yield from self._match(closer, fed)) >= 0:
                            return False
                    deltas += parser.feed(closers[0])
                    fed += len(closers[0])
                elif found >= 0 or self._is_closed:
                    break
                else:
                    yield
            deltas += parser.close()
        except ConstraintError:
            return False
        is_last = (yield from self._match(closers[0] if found >= 0 else "", fed, is_last=True)) >= 0
        calls = parser.reply.tool_calls
        if not is_last or self._is_cut or (len(calls) > 1 and not self._turn.parallel):
            return False
        self._calls += calls
        self._deltas += deltas
        self._texts["content"] += (delta.text for delta in deltas if delta.kind == "content")
        self.written += parser.written
        return True

    def _call(self, number: int) -> _Suspended[State | None]:
        self.part = "call"
        format, shape = self._syntax.format, self._syntax.shapes[number]
        last = tuple(cue.text for cue in self._syntax.cues[number])
        name = id_ = text = None
        is_announced = False
        for piece, following in zip(shape, (*shape[1:], last), strict=True):
            if isinstance(piece, tuple):
                self._take((yield from self._longest(piece, f"a call does not go on with {piece[0]!r}")))
                continue
            assert isinstance(following, tuple)
            if piece is Slot.NAME:
                name = yield from self._name([name] if name else self._names, following)
            elif piece is Slot.ARGUMENTS:
                if name is not None and (id_ or Slot.ID not in shape):
                    id_, is_announced = self._announce(name, id_), True
                text = yield from self._arguments(name, following, streamed=is_announced)
            else:
                word = yield from self._word(format.slot_pattern(piece), following)
                id_ = word if piece is Slot.ID else id_
                id_ = f"functions.{name}:{word}" if format.ids == "named" else id_
        assert name is not None and text is not None
        if not is_announced:
            id_ = self._announce(name, id_)
            self._deltas.append(Delta("arguments", text, len(self._calls)))
        try:
            if self._is_late and format.style is None:  # no mask has held them to the schema
                ArgumentsParser(self._tools[name].schema, ArgumentStyle()).feed(text, is_last=True)
            arguments = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ConstraintError(f"the arguments of the call to {name!r} are not JSON: {error}") from None
        self._calls.append(ToolCall(id_ or "", name, arguments))
        return (yield from self._follow(number))

    def _longest(self, patterns: Sequence[str], cause: str, at: int = 0) -> _Suspended[int]:
        for pattern in sorted(patterns, key=len, reverse=True):
            if (end := (yield from self._match(pattern, at))) >= 0:
                return end
        raise self._error(cause.replace(GAP, "").replace(repr(GAP)[1:-1], ""))

    def _announce(self, name: str, id_: str | None) -> str:
        if not id_ or any(call.id == id_ for call in self._calls):
            is_short = self._syntax.format.ids == "nine"
            id_ = secrets.token_hex(5)[:9] if is_short else f"call_{secrets.token_hex(12)}"
        self._deltas.append(Delta("call", name, len(self._calls), id_))
        return id_

    def _name(self, names: Sequence[str], following: Sequence[str]) -> _Suspended[str]:
        for name in names:
            if (yield from self._match(name)) >= 0:
                with suppress(ConstraintError):
                    yield from self._longest(following, "", len(name))
                    return self._take(len(name))
        raise self._error("a call names none of the tools")

    def _word(self, pattern: str, following: Sequence[str]) -> _Suspended[str]:
        """An id or an index."""
        while not self._is_closed and re.fullmatch(r"[\w.:\-]{0,200}", self._text):
            yield
        words = [self._text[:length] for length in reversed(range(1, min(len(self._text), 64) + 1))]
        with suppress(ConstraintError):
            return (yield from self._name([it for it in words if re.fullmatch(pattern, it)], following))
        raise self._error("a call lacks its id or index")

    def _arguments(self, name: str | None, following: Sequence[str], *, streamed: bool) -> _Suspended[str]:
        """As JSON."""
        self.part, self.arguments = "arguments", JsonScanner()
        pieces: list[str] = []

        def add(piece: str) -> None:
            pieces.append(piece)
            self._deltas += [Delta("arguments", piece, len(self._calls))] if streamed and piece else []

        style = self._syntax.format.style
        if style is None:
            yield from self._json(add)
        elif name is None:
            raise self._error("a call has its arguments before its name")
        else:
            yield from self._styled(name, style, following, add)
        self.part = "call"
        return "".join(pieces)

    def _json(self, add: Callable[[str], None]) -> _Suspended[None]:
        yield from self._longest(["{"], "the arguments of a call are not an object")
        scanner, unfinished = self.arguments, ""
        while scanner.end is None:
            while not self._text:
                if self._is_closed:
                    raise self._error("the arguments of a call are unfinished")
                yield
            start, data = scanner.offset, self._text[:_SLICE].encode(errors="surrogatepass")
            scanner.feed(data)
            size = len(data[: scanner.end and scanner.end - start].decode(errors="surrogatepass"))
            piece, unfinished = mend_escapes(unfinished + self._take(size))
            add(piece)

    def _styled(
        self, name: str, style: ArgumentStyle, following: Sequence[str], add: Callable[[str], None]
    ) -> _Suspended[None]:
        closers = [trigger(text).strip(GAP) for text in following]
        parser = ArgumentsParser(self._tools[name].schema, style, closers)
        fed = taken = 0  # both count from the start of the arguments
        while True:
            try:
                piece = parser.feed(self._text[fed - taken :], is_last=self._is_closed and not self._is_cut)
            except ValueError as error:
                raise ConstraintError(f"in the call to {name!r}, {error}") from None
            fed = taken + len(self._text)
            taken += len(self._take(parser.settled - taken))
            self.arguments.feed(piece.encode(errors="surrogatepass"))
            add(piece)
            if parser.is_done:
                return
            yield
