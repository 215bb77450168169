"""Where a subschema stands. Most places are never shown, so a pointer is spelled out only on demand."""

from __future__ import annotations

from typing import TypeAlias

from ...errors import ConstraintError, LimitError, error_at_pointer

Place: TypeAlias = "str | tuple[Place, str | int]"
"""The URI of a document ("" for the schema itself), or a parent with a key or an index."""

ROOT: Place = ""


def path_to(place: Place | None) -> tuple[str, list[str]]:
    """The document, and the steps from its top."""
    steps = []
    while isinstance(place, tuple):
        place, step = place
        steps.append(str(step))
    return place or "", steps[::-1]


def _locate(place: Place | None) -> tuple[str, str]:
    document, steps = path_to(place)
    return document, "".join(["/" + step.replace("~", "~0").replace("/", "~1") for step in steps])


def describe(place: Place | None, text: str) -> str:
    document, pointer = _locate(place)
    return f"at {document}#{pointer}: {text}"


def error_at(place: Place | None, cause: str) -> ConstraintError:
    document, pointer = _locate(place)
    return error_at_pointer(pointer, f"in {document}, {cause}" if document else cause)


def limit_at(place: Place | None, cause: str) -> LimitError:
    error = LimitError(describe(place, cause))
    error.pointer = _locate(place)[1]
    return error
