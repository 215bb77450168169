"""Where a subschema stands. Most places are never shown, so a pointer is spelled out only on demand."""

from __future__ import annotations

from typing import TypeAlias

from outlines_structured.constraints.notes import reworded
from outlines_structured.errors import ConstraintError, LimitError
from outlines_structured.json_scanner import pointer_to

Location: TypeAlias = "str | tuple[Location, str | int]"
"""The URI of a document ("" for the schema itself), or a parent with a key or an index."""

ROOT: Location = ""


def path_to(location: Location | None) -> tuple[str, list[str]]:
    """The document, and the steps from its top."""
    steps = []
    while isinstance(location, tuple):
        location, step = location
        steps.append(str(step))
    return location or "", steps[::-1]


def _locate(location: Location | None) -> tuple[str, str]:
    document, steps = path_to(location)
    return document, pointer_to(steps)


def describe(location: Location | None, note: str) -> str:
    document, pointer = _locate(location)
    return reworded(note, f"at {document}#{pointer}: {note}")


def error_at(
    location: Location | None, cause: str, kind: type[ConstraintError] = ConstraintError
) -> ConstraintError:
    document, pointer = _locate(location)
    return kind(f"in {document}, {cause}" if document else cause, pointer=pointer)


def limit_at(location: Location | None, cause: str) -> ConstraintError:
    return error_at(location, cause, LimitError)
