"""From the text of arguments back to their values."""

from __future__ import annotations

from typing import Any

from outlines_structured.constraints import JsonSchema
from outlines_structured.constraints.arguments import ArgumentStyle


def parse_arguments(text: str, schema: JsonSchema, style: ArgumentStyle) -> dict[str, Any]:
    """The values of a whole text of `Arguments(schema, style)`. Raises `ValueError` for any other text."""
    raise NotImplementedError


def scan_arguments(
    text: str, start: int, schema: JsonSchema, style: ArgumentStyle
) -> tuple[dict[str, Any], int]:
    """The same for arguments that begin at `start`, with the offset at which they end."""
    raise NotImplementedError
