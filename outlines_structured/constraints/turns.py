"""The parts of a turn with tool calls that the public constraints cannot say."""

from __future__ import annotations

from dataclasses import dataclass

from .base import Constraint, Shorthand

GAP = "\ue007"
"""In a `Spaced` text, a false start and what a tool excludes, this stands for any whitespace, or none."""
WORD = "\ue000"
"""In a false start, this stands for whatever could be the name of a tool."""


@dataclass(frozen=True)
class Spaced(Constraint):
    """A literal, with a bounded amount of whitespace at each `GAP`."""

    saved_as = "Spaced"

    text: str

    def source_text(self) -> str:
        return self.text


@dataclass(frozen=True)
class Prose(Constraint):
    """Any text up to where one of `stops` first appears. The stop is no part of it.

    It holds none of `excludes` either, and does not begin, after any whitespace, with one of `false_starts`.
    """

    saved_as = "Prose"

    stops: tuple[str, ...]
    excludes: tuple[str, ...] = ()
    false_starts: tuple[str, ...] = ()
    max_tokens: int | None = None

    def source_text(self) -> str:
        return "|".join((*self.stops, *self.excludes, *self.false_starts))


@dataclass(frozen=True)
class Answer(Constraint):
    """The texts of `part` that do not begin, after any whitespace, with one of `false_starts`."""

    saved_as = "Answer"

    part: Constraint
    false_starts: tuple[str, ...]

    def source_text(self) -> str:
        return "|".join((self.part.source_text(), *self.false_starts))


@dataclass(frozen=True)
class ToolInput(Constraint):
    """The texts of `arguments`, with errors and notes that name the tool.

    With `loose_escapes`, a JSON string that may hold any text may hold a backslash that begins no escape.
    No string holds one of `excludes`.
    """

    saved_as = "ToolInput"

    name: str
    arguments: Constraint
    loose_escapes: bool = False
    excludes: tuple[str, ...] = ()

    def source_text(self) -> str:
        return self.arguments.source_text()


@dataclass(frozen=True)
class Recurring(Shorthand):
    """The same as `part`, which many turns have. What is read for it is kept as a whole."""

    part: Constraint

    def expand(self) -> Constraint:
        return self.part
