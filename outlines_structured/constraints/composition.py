"""Constraints that are made of others, and the free text and tokens that stand between those."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..errors import ConstraintError
from .base import Constraint, require_count, require_text
from .foreign import as_constraint

Part: TypeAlias = Constraint | str


def as_part(value: Any) -> Part:
    return value if isinstance(value, str) else as_constraint(value)


def parts_of(part: Part) -> tuple[Part, ...]:
    if isinstance(part, Repeat):
        return part.part, part.separator
    return part.parts if isinstance(part, Concat | OneOf) else ()


def _counts(nest: Constraint) -> object:
    return (nest.min, nest.max) if isinstance(nest, Repeat) else len(parts_of(nest))


class _Nest(Constraint):
    """A nest may be very deep, or share a part many times. No method here may mind."""

    _hash: int

    def _fill(self, **values: Any) -> None:
        vars(self).update(values, _hash=hash((type(self).__name__, *values.values())))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        pending: list[tuple[Any, Any]] = [(self, other)]
        seen: set[tuple[int, int]] = set()
        while pending:
            one, two = pending.pop()
            if one is two or (id(one), id(two)) in seen:
                continue
            seen.add((id(one), id(two)))
            if not isinstance(one, _Nest):
                if one != two:
                    return False
            elif type(one) is not type(two) or one._hash != two._hash or _counts(one) != _counts(two):
                return False
            else:
                pending += zip(parts_of(one), parts_of(two), strict=True)
        return True

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Each process hashes strings in its own way."""
        self._fill(**{name: value for name, value in state.items() if name != "_hash"})

    def source_text(self) -> str:
        found: list[Part] = [self]
        seen = {id(self)}
        for part in found:
            fresh = {id(one): one for one in parts_of(part) if id(one) not in seen}
            seen.update(fresh)
            found += fresh.values()
        leaves = (part for part in found if not isinstance(part, _Nest))
        return "|".join(part if isinstance(part, str) else part.source_text() for part in leaves)


@dataclass(frozen=True, init=False, eq=False)
class Concat(_Nest):
    """Its parts in a row. A part is a constraint, a dict or type that `JsonSchema` takes, or a literal str.

    Its value is the list of the parts' values, without literals and tokens.
    """

    saved_as = "Concat"

    parts: tuple[Part, ...]

    def __init__(self, *parts: Any) -> None:
        self._fill(parts=tuple(map(as_part, parts)))


@dataclass(frozen=True, init=False, eq=False)
class OneOf(_Nest):
    """Any one of its parts. Its value is that of the first part that fits."""

    saved_as = "OneOf"

    parts: tuple[Part, ...]

    def __init__(self, *parts: Any) -> None:
        if not parts:
            raise ConstraintError("OneOf needs at least one part")
        self._fill(parts=tuple(map(as_part, parts)))


@dataclass(frozen=True, init=False, eq=False)
class Repeat(_Nest):
    """A part, from `min` to `max` times, with `separator` between. Its value is the list of their values."""

    saved_as = "Repeat"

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
        self._fill(part=as_part(part), min=min, max=max, separator=separator)


@dataclass(frozen=True, init=False)
class FreeText(Constraint):
    """Any text, without special tokens. Its value is that text, without `until`.

    Args:
        until: A marker that is written too, and ends the text where it first appears.
        excludes: Strings that the text before the marker must not hold.
        max_tokens: The most tokens that the text before the marker may take.
    """

    saved_as = "FreeText"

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

    def source_text(self) -> str:
        return "|".join((self.until or "", *self.excludes))


@dataclass(frozen=True, init=False)
class Token(Constraint):
    """One token, by its name or its id. The same text in other tokens does not match."""

    saved_as = "Token"

    token: str | int

    def __init__(self, token: str | int) -> None:
        if not isinstance(token, str):
            is_index = hasattr(token, "__index__") and not isinstance(token, bool)
            token = operator.index(token) if is_index else token
            require_count(token, "a token that is not given by its name")
        vars(self).update(token=token)

    def source_text(self) -> str:
        return str(self.token)
