"""Notes: what a compiled grammar has to say about its constraint.

A note is a string. Most say where the language was narrowed, or how something was read, and warn nobody.
A `NoEffect` says that something which the user wrote does nothing. Whoever changes the text of a note does so
through this module, which keeps that difference.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterable

from ..errors import ConstraintWarning

_AT = "at #"
_LIBRARY = __name__.partition(".")[0]


class NoEffect(str):
    """A note which says that something written has no effect."""

    __slots__ = ()


def reworded(note: str, text: str) -> str:
    """`text`, as a note of the same kind."""
    return type(note)(text)


def prefixed(prefix: str, notes: Iterable[str]) -> list[str]:
    return [reworded(note, prefix + note) for note in notes]


def below(pointer: str, note: str) -> str:
    """A note on a JSON value, for the document in which that value stands at `pointer`."""
    rest = note.removeprefix(_AT) if note.startswith(_AT) else f": {note}"
    return reworded(note, f"{_AT}{pointer}{rest}")


def warnings_in(notes: Iterable[str]) -> list[str]:
    """The notes that a user must hear of."""
    return [note for note in notes if isinstance(note, NoEffect)]


def warn_of(notes: Iterable[str]) -> None:
    """A `ConstraintWarning` for each `NoEffect`, at the line from which the library was called."""
    for note in dict.fromkeys(warnings_in(notes)):
        warn_at_caller(str(note), ConstraintWarning)


def warn_at_caller(message: str, category: type[Warning]) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == _LIBRARY:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
