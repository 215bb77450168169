"""JSON inside a string, as in `Json[...]` and in a dict's keys. Only a pattern can constrain it."""

from __future__ import annotations

import json
import re
from importlib import import_module
from typing import Any

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar.export.plain import InexpressibleError, to_plain
from outlines_structured.grammar.export.plain.nodes import CycleError
from outlines_structured.grammar.readers.constraint import read_constraint
from outlines_structured.limits import Limits

from ..json_schema import JsonSchema
from .classes import write_char
from .schemas import NOTES, Schema, all_of, noted, string

UNCHECKED = "the JSON inside this string is checked only when the text is parsed"
_LARGEST = 50_000
_HARMLESS_ESCAPE = re.compile(r"\\u\{((?!2d)[2-7][0-9a-f])\}")


def as_string(schema: Schema) -> Schema | None:
    """The strings that hold a document of `schema`. None if they are no regular language of fair size."""
    limits = Limits()
    solver = import_module("outlines_structured.backends.native").solver(limits)
    text = import_module("outlines_structured.backends.regex.text")
    try:
        grammar = read_constraint(JsonSchema(json.dumps(schema)), solver, limits)
        plain = to_plain(grammar, solver, limits, for_regex=True)
        if text.unrolled_size(plain.start) > _LARGEST:
            return None
    except (ConstraintError, CycleError, InexpressibleError):
        return None
    regex = _HARMLESS_ESCAPE.sub(lambda code: write_char(int(code[1], 16)), text.write_regex(plain.start))
    return noted(string(regex), *(f"inside the string, {note}" for note in grammar.notes))


def enforce_contents(value: Any, definitions: Schema) -> None:
    """Gives each string that is marked `UNCHECKED` its pattern, in place, once all definitions are known."""
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        enforce_contents(child, definitions)
    if isinstance(value, dict) and "contentSchema" in value and UNCHECKED in value.get(NOTES, ()):
        strings = as_string(value["contentSchema"] | {"$defs": definitions})
        if strings is not None:
            notes = [note for note in value.pop(NOTES) if note != UNCHECKED]
            value.update(
                noted(all_of(value, {"pattern": strings["pattern"]}), *notes, *strings.get(NOTES, ()))
            )
