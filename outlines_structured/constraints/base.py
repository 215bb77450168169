"""What all constraints are."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from ..errors import ConstraintError


class Constraint:
    """What a user can ask for: a frozen, hashable value that knows no backend."""

    __slots__ = ()

    def source_text(self) -> str:
        """All the text that it was given, which is what `Limits.source_bytes` measures."""
        return ""


class Shorthand(Constraint):
    """A constraint that is written in terms of others. Those are what is read, measured and saved."""

    @abstractmethod
    def expand(self) -> Constraint: ...

    def parse(self, text: str) -> Any:
        """The value of a finished text."""
        return text

    def source_text(self) -> str:
        return self.expand().source_text()


def require_text(value: object, what: str) -> None:
    if not isinstance(value, str):
        raise ConstraintError(f"{what} must be a string, not {type(value).__name__}")


def require_count(value: object, what: str) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not 0 <= value < 1 << 31:
        raise ConstraintError(f"{what} must be a whole number from 0 to 2**31, not {value!r}")
