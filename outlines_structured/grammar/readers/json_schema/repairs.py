"""Keywords as people and generators write them, taken as they were meant. Each repair leaves a note."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from outlines_structured.constraints.notes import NoEffect
from outlines_structured.constraints.schema_keywords import KEYWORDS, PYDANTIC_BOUNDS, TYPE_SPELLINGS

from .context import Context
from .locations import Location

NUMERIC = PYDANTIC_BOUNDS | {key for key in KEYWORDS if key.startswith(("min", "max", "exclusive", "mul"))}

_NUMERAL = re.compile(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?\s*")
_ANY = "any"


def repaired(context: Context, keyword: str, value: Any, location: Location) -> Any:
    """The value that was meant, or None if the keyword says nothing. What stays wrong is refused later."""
    if value is None:
        context.note(location, f"{keyword} is null, and taken as absent")
    elif keyword == "type":
        listed = value if type(value) is list else [value]
        names = [_type_name(context, name, location) for name in listed]
        return None if _ANY in names else names if listed is value else names[0]
    elif type(value) is str and _NUMERAL.fullmatch(value):
        context.note(location, f"{keyword} is a string, and taken as a number")
        return Decimal(value)
    elif keyword in PYDANTIC_BOUNDS and type(value) not in (int, Decimal):
        context.note(location, NoEffect(f"{keyword} is not a number, and only an annotation"))
        return None
    return value


def _type_name(context: Context, name: Any, location: Location) -> Any:
    meant = "null" if name is None else TYPE_SPELLINGS.get(name.lower()) if type(name) is str else None
    if meant is not None and (meant != name or meant == _ANY):
        taken = "any value" if meant == _ANY else repr(meant)
        context.note(location, f"the type {'null' if name is None else repr(name)} is taken as {taken}")
    return meant or name
