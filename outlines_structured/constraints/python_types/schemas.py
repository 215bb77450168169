"""Ways to tighten a JSON schema. Each returns a new one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from ..schema_keywords import IN_STRING, NOTES

Schema: TypeAlias = dict[str, Any]
"""A JSON schema."""
Core: TypeAlias = Any
"""A core schema: the dict from which Pydantic builds a validator."""
Config: TypeAlias = Mapping[str, Any]


def noted(schema: Schema, *notes: str) -> Schema:
    """With lines for `compiled.notes`."""
    return schema | {NOTES: list(dict.fromkeys([*schema.get(NOTES, ()), *notes]))} if notes else schema


def nothing(why: str) -> Schema:
    return noted({"not": {}}, why)


def all_of(schema: Schema, other: Schema) -> Schema:
    if schema.keys() & other.keys():
        return schema | {"allOf": [*schema.get("allOf", ()), other]}
    return schema | other


def matching(schema: Schema, regex: str) -> Schema:
    """With a pattern for the whole string in place of the format."""
    return all_of({key: value for key, value in schema.items() if key != "format"}, {"pattern": f"^{regex}$"})


def holding_json(schema: Schema, inside: Schema) -> Schema:
    """The strings that hold a document of `inside`. What the reader cannot enforce is left to the parser."""
    return all_of(schema, {IN_STRING: {"json": inside, "if_regular": True}})


def string(regex: str) -> Schema:
    return matching({"type": "string"}, regex)
