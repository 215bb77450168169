"""Constraints that are made of others, and the free text and tokens that stand between those."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..errors import ConstraintError
from .base import Constraint, require_count, require_text
from .json_schema import JsonSchema

Part: TypeAlias = Constraint | str


def as_part(value: Any) -> Part:
    return value if isinstance(value, Constraint | str) else JsonSchema(value)


def _source_of(parts: Iterable[Part]) -> str:
    return "|".join(part if isinstance(part, str) else part._source() for part in parts)


@dataclass(frozen=True, init=False)
class Concat(Constraint):
    """Its parts in a row. A part is a constraint, a dict or type that `JsonSchema` takes, or a literal str.

    Its value is the list of the parts' values, without literals and tokens.
    """

    parts: tuple[Part, ...]

    def __init__(self, *parts: Any) -> None:
        vars(self).update(parts=tuple(map(as_part, parts)))

    def _source(self) -> str:
        return _source_of(self.parts)


@dataclass(frozen=True, init=False)
class OneOf(Constraint):
    """Any one of its parts. Its value is that of the first part that fits."""

    parts: tuple[Part, ...]

    def __init__(self, *parts: Any) -> None:
        if not parts:
            raise ConstraintError("OneOf needs at least one part")
        vars(self).update(parts=tuple(map(as_part, parts)))

    def _source(self) -> str:
        return _source_of(self.parts)


@dataclass(frozen=True, init=False)
class Repeat(Constraint):
    """A part, from `min` to `max` times, with `separator` between. Its value is the list of their values."""

    part: Part
    min: int
    max: int | None
    separator: Part

    def __init__(self, part: Any, min: int = 1, max: int | None = None, separator: Any = "") -> None:
        require_count(min, "the min of a Repeat")
        if max is not None:
            require_count(max, "the max of a Repeat")
            if max < min:
                raise ConstraintError(f"the max of a Repeat, {max}, is below its min, {min}")
        separator = "" if separator is None else as_part(separator)
        vars(self).update(part=as_part(part), min=min, max=max, separator=separator)

    def _source(self) -> str:
        return _source_of((self.part, self.separator))


@dataclass(frozen=True, init=False)
class FreeText(Constraint):
    """Any text, without special tokens. Its value is that text, without `until`.

    Args:
        until: A marker that is written too, and ends the text where it first appears.
        excludes: Strings that the text before the marker must not hold.
        max_tokens: The most tokens that the text before the marker may take.
    """

    until: str | None
    excludes: tuple[str, ...]
    max_tokens: int | None

    def __init__(
        self, until: str | None = None, excludes: str | Iterable[str] = (), max_tokens: int | None = None
    ) -> None:
        many = isinstance(excludes, Iterable) and not isinstance(excludes, str | bytes)
        vars(self).update(
            until=until, excludes=tuple(excludes) if many else (excludes,), max_tokens=max_tokens
        )
        for text in self.excludes if until is None else (until, *self.excludes):
            require_text(text, "a marker of a FreeText")
            if not text:
                raise ConstraintError("a marker of a FreeText must not be empty")
        if max_tokens is not None:
            require_count(max_tokens, "max_tokens")

    def _source(self) -> str:
        return _source_of((self.until or "", *self.excludes))


@dataclass(frozen=True, init=False)
class Token(Constraint):
    """One token, by its name or its id. The same text in other tokens does not match."""

    token: str | int

    def __init__(self, token: str | int) -> None:
        if not isinstance(token, str):
            is_index = hasattr(token, "__index__") and not isinstance(token, bool)
            token = operator.index(token) if is_index else token
            require_count(token, "a token that is not given by its name")
        vars(self).update(token=token)

    def _source(self) -> str:
        return str(self.token)
