"""How each kind of constraint is written down, in a saved grammar and in the schema keyword `x-outlines`.

Users store both, so `KINDS` is a format, and says nothing of how the classes look today:

- Never rename or remove a tag or a field. If an attribute gets a new name, list that in `attributes`. If a
  class goes, let `codec.py` build what means the same.
- A new field needs a value for the files that lack it: the one with which they mean what they meant before.
- A new tag needs a file in tests/data/saved-format-2.

A class names its tag in `saved_as`. This file writes, and knows no class. `codec.py` reads.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import ConstraintError

REQUIRED: Any = object()
"""In place of the value for a field that is never absent."""
EXPANSION = "expansion"
"""The `saved_as` of a shorthand, which is written as what it expands to."""
NO_FILES = "a grammar inside a JSON string cannot have import_paths; paste the imported rules into it"


@dataclass(frozen=True)
class Kind:
    fields: Mapping[str, Any]
    """Each field, with what it is taken to hold where it is absent."""
    keyword: str | None = None
    """What the first field is called in `x-outlines`. None if this kind cannot stand there."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """Today's name of each field whose attribute and parameter are called otherwise."""

    def attribute(self, name: str) -> str:
        return self.attributes.get(name, name)


KINDS = {
    "Regex": Kind({"pattern": REQUIRED}, "regex"),
    "Choice": Kind({"options": REQUIRED}, "choice"),
    "Lark": Kind(
        {
            "text": REQUIRED,
            "start": "start",
            "lexer": "greedy",
            "import_paths": (),
            "dialect": None,
            "indent": False,
        },
        "lark",
    ),
    "Gbnf": Kind({"text": REQUIRED}, "gbnf"),
    "Quote": Kind({"document": REQUIRED}, "quote"),
    "Concat": Kind({"parts": REQUIRED}, "concat"),
    "OneOf": Kind({"parts": REQUIRED}, "one_of"),
    "Repeat": Kind({"part": REQUIRED, "min": 1, "max": None, "separator": ""}, "repeat"),
    "FreeText": Kind({"until": None, "excludes": (), "max_tokens": None}, "free_text"),
    "Token": Kind({"token": REQUIRED}),
    "JsonObject": Kind({}),
    "JsonSchema": Kind(
        {
            "text": REQUIRED,
            "key_order": "schema",
            "whitespace": "flexible",
            "strict": True,
            "references": (),
            "max_digits": 40,
            "_closed": False,
        },
        attributes={"_closed": "closed_objects"},
    ),
    "StructuralTag": Kind({"text": REQUIRED, "verbatim": True}),
    # The rest are what `Tools` expands to.
    "Prose": Kind({"stops": REQUIRED, "excludes": (), "false_starts": (), "max_tokens": None}),
    "Answer": Kind({"part": REQUIRED, "false_starts": REQUIRED}),
    "Spaced": Kind({"text": REQUIRED}),
    "ToolInput": Kind({"name": REQUIRED, "arguments": REQUIRED, "loose_escapes": False, "excludes": ()}),
    "Arguments": Kind({"schema": REQUIRED, "style": REQUIRED, "excludes": (), "max_whitespace": None}),
    "ArgumentStyle": Kind(
        {
            "open": "",
            "close": "",
            "separator": "",
            "key_open": "",
            "key_close": "",
            "value_open": "",
            "value_close": "",
            "types": (),
            "values": ("json",),
            "raw_strings": False,
            "quote": "",
            "python_words": False,
            "item_open": "",
            "item_close": "",
            "after_closing_key": None,
            "key_escapes": (),
            "spaced": False,
            "padded": (),
            "loose_escapes": False,
            "margin": "",
            "wrapper": (),
            "followers": (),
            "excludes": (),
        }
    ),
}
"""By tag."""


def to_json(value: Any, *, in_string: bool = False) -> Any:
    """A constraint, or one of its fields, as JSON data. A Python type stays behind: its schema is enough.

    For a saved grammar, that is `{"kind": "Lark", "text": "start: ...", "lexer": "complete"}`.
    `in_string` gives the value of `x-outlines` instead: `{"lark": "start: ...", "lexer": "complete"}`.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [to_json(item, in_string=in_string) for item in value]
    tag = value.saved_as
    if tag == EXPANSION:
        return to_json(value.expand(), in_string=in_string)
    kind = KINDS.get(tag)
    if kind is None or (in_string and kind.keyword is None):
        advice = "; for JSON there, use pydantic.Json[...]" if in_string and "Json" in tag else ""
        use = "stand inside a JSON string" if in_string else "be saved"
        raise ConstraintError(f"a {type(value).__name__} cannot {use}{advice}")
    held = {name: to_json(getattr(value, kind.attribute(name)), in_string=in_string) for name in kind.fields}
    if not in_string:
        return {"kind": tag, **held}
    if held.pop("import_paths", None):
        raise ConstraintError(NO_FILES)
    return {kind.keyword: held.pop(next(iter(held))), **held}
