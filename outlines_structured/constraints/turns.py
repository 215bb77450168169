"""The two parts of a turn with tool calls that the public constraints cannot say."""

from __future__ import annotations

from dataclasses import dataclass

from .base import Constraint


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
class ToolInput(Constraint):
    """The same texts as `arguments`, but its errors and notes name the tool."""

    saved_as = "ToolInput"

    name: str
    arguments: Constraint

    def source_text(self) -> str:
        return self.arguments.source_text()
