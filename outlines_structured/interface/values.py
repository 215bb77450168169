"""The value of a finished text, worked out by splitting the text among the parts of its constraint.

The search goes from left to right and backs up where the rest does not fit. Free text tries its shortest end
first. A part without free text is *closed*: the engine finds all its ends in one pass, the longest is tried
first, and it is split in turn once its span is settled. A state of the search is what remains to be matched
and a position, and no state is left twice. So their number is linear in the text.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from ..constraints import (
    Concat,
    Constraint,
    FreeText,
    JsonObject,
    JsonSchema,
    OneOf,
    Repeat,
    Shorthand,
    Token,
)
from ..constraints.composition import Part, parts_of
from ..errors import Error, GenerationError, LimitError
from ..vocabulary.decoding import text_of
from ..vocabulary.encoding import reference_to
from .base import BaseBackend
from .part_ends import CHARACTER, PartEnds

_WORK_PER_STATE = 20
_STATES_PER_BYTE = 200
_NO_VALUE: Any = object()


def value_of(backend: BaseBackend, constraint: Constraint, data: bytes) -> Any:
    """`data` is a sentence with its special tokens as references. The end of the sequence may be left out.

    The backend is the native one. Raises `GenerationError` if the text cannot be split, and as `parse` does.
    """
    vocabulary = backend.vocabulary
    ends = [reference_to(id_) for id_ in vocabulary.eos_token_ids]
    bare = data
    while bare.endswith(tuple(ends)):
        bare = bare[: -len(ends[0])]
    if not has_parts(constraint):
        return parse(constraint, text_of(vocabulary, bare))
    # The bytes do not say how many tokens they took. The tokenizer's own split is only the best guess.
    for counts_tokens in (True, False):
        for text in dict.fromkeys([data, bare, *(bare + end for end in ends)]):
            splitter = _Splitter(backend, text, counts_tokens)
            if span := splitter.split(constraint, 0, len(text)):
                value = splitter.value(span)
                return text_of(vocabulary, bare) if value is _NO_VALUE else value
    raise GenerationError("the text cannot be split among the parts of its constraint")


def has_parts(constraint: Constraint | None) -> bool:
    return isinstance(constraint, Concat | OneOf | Repeat | FreeText | Token)


def parse(constraint: Constraint, text: str) -> Any:
    """For a constraint without parts. Raises `GenerationError` if a Python type's validators object."""
    try:
        if isinstance(constraint, JsonSchema | Shorthand):
            return constraint.parse(text)
        return json.loads(text) if isinstance(constraint, JsonObject) else text
    except Error:
        raise
    except (ValueError, RecursionError) as error:
        raise GenerationError(f"the text fits the schema, but cannot be parsed: {error}") from error


@dataclass(slots=True)
class _Span:
    part: Part
    start: int
    end: int = 0
    inner: list[_Span] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _Rest:
    """What remains to be matched: `part`, from its step `index` on, and then `outer`."""

    part: Part
    index: int
    outer: _Rest | None


_Trail: TypeAlias = "tuple[_Trail, Part | None, int] | None"
"""The latest event first: a part began at a position, or (None) the innermost one ended there."""
_State: TypeAlias = tuple[_Rest | None, int, int, _Trail]
"""The rest, the position, how far free text may run, and the trail."""


class _Splitter:
    def __init__(self, backend: BaseBackend, data: bytes, counts_tokens: bool) -> None:
        self.ends = PartEnds(backend, data, counts_tokens)
        self._vocabulary = backend.vocabulary
        self._data = data
        self._states_left = backend.limits.compile_work // _WORK_PER_STATE + _STATES_PER_BYTE * len(data)
        self._rests: dict[tuple[int, int, _Rest | None], _Rest] = {}
        self._is_closed = cache(self._find_closed)

    def value(self, span: _Span) -> Any:
        part = span.part
        if isinstance(part, str | Token):
            return _NO_VALUE
        if not isinstance(part, Concat | OneOf | Repeat):
            end = span.inner[0].start if isinstance(part, FreeText) and span.inner else span.end
            return parse(part, self._text(span.start, end))
        inner = span.inner
        if not inner:
            again = self.split(part, span.start, span.end)
            assert again is not None
            inner = again.inner
        if isinstance(part, Concat):
            return [value for value in map(self.value, inner) if value is not _NO_VALUE]
        if isinstance(part, Repeat):
            inner = self._joined(inner[::2], part)
        values = [self.value(one) for one in inner]
        values = [
            self._text(one.start, one.end) if value is _NO_VALUE else value
            for one, value in zip(inner, values, strict=True)
        ]
        return values if isinstance(part, Repeat) else values[0]

    def _text(self, start: int, end: int) -> str:
        return text_of(self._vocabulary, self._data[start:end])

    def _joined(self, turns: list[_Span], repeat: Repeat) -> list[_Span]:
        """Free text that fills several turns in a row is one value, not one for each character."""
        joined: list[_Span] = []
        for number, turn in enumerate(turns):
            while isinstance(turn.part, OneOf) and turn.inner:
                turn = turn.inner[0]
            part, last = turn.part, joined[-1] if joined else None
            is_more = (
                last is not None and last.part is part and last.end == turn.start and not repeat.separator
            )
            if (
                last is not None
                and is_more
                and isinstance(part, FreeText)
                and part.until is None
                and len(joined) + len(turns) - number > repeat.min
                and turn.end <= self.ends.furthest(part, last.start)
            ):
                last.end = turn.end
            else:
                joined.append(turn)
        return joined

    def split(self, part: Part, start: int, end: int) -> _Span | None:
        self.ends.begin(start, end)
        seen: dict[tuple[Any, ...], int] = {}
        pending: list[_State] = [(self._rest(part, 0, None), start, -1, (None, part, start))]
        while pending:
            rest, at, furthest, trail = pending.pop()
            if rest is None:
                if at == end:
                    return _as_span(trail)
                continue
            # Of two states that differ only in rank, the lower can do all that the other can.
            key, rank = (rest, at), -furthest
            if isinstance(rest.part, Repeat) and _has_enough(rest.part, rest.index):
                key, rank = (self._rest(rest.part, -1, rest.outer), at), rest.index
            if seen.get(key, rank + 1) <= rank:
                continue
            seen[key] = rank
            self._states_left -= 1
            if self._states_left < (rest.part.min - rest.index if isinstance(rest.part, Repeat) else 0):
                raise LimitError("splitting the text needs more work than Limits.compile_work allows")
            pending += reversed(list(self._next_states(rest, at, furthest, trail, end)))
        return None

    def _rest(self, part: Part, index: int, outer: _Rest | None) -> _Rest:
        key = id(part), index, outer
        return self._rests.get(key) or self._rests.setdefault(key, _Rest(part, index, outer))

    def _next_states(self, rest: _Rest, at: int, furthest: int, trail: _Trail, end: int) -> Iterator[_State]:
        """The preferred one first."""
        part, index, outer = rest.part, rest.index, rest.outer
        done: _State = (outer, at, -1, (trail, None, at))

        def enter(inner: Part, next_index: int, start: int = at) -> Iterator[_State]:
            after, entered = self._rest(part, next_index, outer), (trail, inner, start)
            if not self._is_closed(inner):
                yield self._rest(inner, 0, after), start, -1, entered
                return
            for stop in self.ends.of(inner, start, (after, id(inner)), _is_last(after)):
                yield after, stop, -1, (entered, None, stop)

        match part:
            case Concat(parts):
                yield from enter(parts[index], index + 1) if index < len(parts) else [done]
            case Repeat(item, least, most, separator):
                # Items and separators take turns, so an odd index follows an item.
                may_end = (index == 0 or index % 2 == 1) and (index + 1) // 2 >= least
                if not (may_end and at == end) and (most is None or (index + 1) // 2 < most):
                    is_endless = most is None or most - least > end
                    next_index = index - 1 if is_endless and index > 2 * least + 1 else index + 1
                    yield from enter(separator if index % 2 else item, next_index)
                if may_end:
                    yield done
            case OneOf(parts) if index == 0:
                for one in parts:
                    yield from enter(one, 1)
            case Shorthand() if index == 0:
                yield from enter(part.expand(), 1)
            case FreeText(str(until)) if index == 0:
                if (marker := self.ends.marker(part, until, at)) is not None:
                    yield from enter(until, 1, marker)
            case FreeText(None):
                furthest = min(end, self.ends.furthest(part, at)) if index == 0 else furthest
                yield done
                if (char := CHARACTER.match(self._data, at)) and char.end() <= furthest:
                    yield self._rest(part, 1, outer), char.end(), furthest, trail
            case Token():
                yield from ((outer, stop, -1, (trail, None, stop)) for stop in self.ends.of(part, at, rest))
            case _:
                yield done

    def _find_closed(self, part: Part) -> bool:
        """An ordinary token may have come as its bytes, which the engine would not take for it."""
        if isinstance(part, Token):
            return not self._vocabulary.tokens[self._vocabulary.token_id(part.token)]
        inner = [part.expand()] if isinstance(part, Shorthand) else parts_of(part)
        return not isinstance(part, FreeText) and all(map(self._is_closed, inner))


def _has_enough(repeat: Repeat, index: int) -> bool:
    """Whether it may end here, or go on in the same way as after any later item."""
    return repeat.min <= (index + 1) // 2 and (index % 2 == 1 or (index == 0 and repeat.separator == ""))


def _is_last(rest: _Rest | None) -> bool:
    """Whether nothing more will be matched."""
    while rest is not None:
        if isinstance(rest.part, Repeat) or (
            isinstance(rest.part, Concat) and rest.index < len(rest.part.parts)
        ):
            return False
        rest = rest.outer
    return True


def _as_span(trail: _Trail) -> _Span:
    events = []
    while trail is not None:
        trail, part, at = trail
        events.append((part, at))
    path = [_Span("", 0)]
    for part, at in reversed(events):
        if part is None:
            path.pop().end = at
        else:
            path[-1].inner.append(_Span(part, at))
            path.append(path[-1].inner[-1])
    return path[0].inner[0]
