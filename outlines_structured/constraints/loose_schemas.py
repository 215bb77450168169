"""Schemas as people and their programs write them, rewritten as the standard would have them.

The standard ignores what it does not know, so each of these would otherwise restrict nothing:

- a *sketch*, which gives each field its type: `{"name": "string", "tags": ["string"]}`;
- `"required": true` in a property, as in draft 3;
- Gemini's `propertyOrdering`.

PHP and Lua have one value for `[]` and `{}`, so either is taken for the other where only that can be meant.

`JsonSchema` does all this when it is made, so its text is standard for every reader and for the model. What
is wrong with the value of one keyword, such as `"type": "int"`, is mended by the reader, in `repairs.py`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .schema_keywords import (
    ANNOTATIONS,
    KEYWORDS,
    NOTES,
    ORDERED,
    SUBSCHEMA_MAPS,
    SUBSCHEMAS,
    TYPE_SPELLINGS,
)

_SKETCH_NOTE = "these are no keywords, so they are taken as the fields of an object"
_STANDARD = KEYWORDS | ANNOTATIONS
_TAKE_OBJECTS = (SUBSCHEMA_MAPS | SUBSCHEMAS | {"const", "dependentRequired"}) - {"items"}
_SIGNS_OF_A_TYPE = ("$ref", "allOf", "anyOf", "const", "enum", "oneOf", "properties")
_TAKE_ARRAYS = frozenset({"allOf", "anyOf", "items", "oneOf", "prefixItems"})
# Each search starts at a rare character, since it stops wherever it meets that.
_LOOSE_REQUIRED = re.compile(r'quired"(?<="required")\s*+:\s*+[tf{]')
_LOOSE_EMPTY_ARRAY = re.compile(
    r"\[(?=\s*+\])"
    + "".join(
        f'(?<!"{key}":{gap}\\[)'
        for key in ("required", "default", "example", "examples", "enum", "const")
        for gap in ("", " ")
    )
)


def may_need_rewriting(text: str) -> bool:
    """False if no subschema in this JSON text is loose. That is far quicker to see than to parse it."""
    return (
        "propertyOrdering" in text
        or _LOOSE_REQUIRED.search(text) is not None
        or _LOOSE_EMPTY_ARRAY.search(text) is not None
    )


def standard_schema(schema: Any) -> Any:
    """A whole schema in its standard spelling. It equals the one given if that is not loose."""
    # `{"Person": {"properties": ...}}` is likelier a schema under its name than an object's one field.
    if is_sketch(schema) and not all(
        isinstance(it, Mapping) and "properties" in it for it in schema.values()
    ):
        schema = from_sketch(schema) | {NOTES: [_SKETCH_NOTE]}
    return _standard(schema)


def is_sketch(value: Any, *, among_arguments: bool = False) -> bool:
    """Whether every key is the name of a field.

    Where all the keys are standard it is a schema, unless it would be one that says nothing:
    `{"title": "string"}` or, for a tool's arguments, `{"description": {"type": "string"}}`.
    """
    if not isinstance(value, Mapping) or not (fields := _fields(value)):
        return False
    if fields.keys() <= _STANDARD:
        if among_arguments and all(isinstance(field, Mapping) for field in fields.values()):
            return _TAKE_OBJECTS.isdisjoint(fields) and all(map(_describes_a_field, fields.values()))
        if not KEYWORDS.isdisjoint(fields) or not all(isinstance(field, str) for field in fields.values()):
            return False
    own_type = fields.get("type")
    if own_type in ("object", "array") or any(str(name).startswith(("$", "x-")) for name in fields):
        return False
    for name, field in fields.items():
        if isinstance(field, Mapping) and (name in _TAKE_OBJECTS or isinstance(own_type, str)):
            return False
    return all(_describes_a_field(it) or (among_arguments and _is_untyped(it)) for it in fields.values())


def from_sketch(sketch: Mapping[str, Any]) -> dict[str, Any]:
    """The object with just those fields. Unless it says which are required, all without a default are."""
    properties = {name: _field_schema(field) for name, field in _fields(sketch).items()}
    required = [] if "required" in properties else sketch.get("required")
    if not required and not any(field.get("required") is True for field in properties.values()):
        required = [name for name, field in properties.items() if not _is_optional(field)]
    schema = {"type": "object", "properties": properties, "required": list(required or ())}
    return schema | {"additionalProperties": False}


def _fields(sketch: Mapping[str, Any]) -> Mapping[str, Any]:
    required = sketch.get("required")
    if isinstance(required, list) and all(isinstance(name, str) and name in sketch for name in required):
        return {name: field for name, field in sketch.items() if name != "required"}
    return sketch


def _is_optional(field: Mapping[str, Any]) -> bool:
    return "default" in field or field.get("required") is False or field.get("optional") is True


def _is_untyped(field: Any) -> bool:
    return isinstance(field, Mapping) and field.keys() <= ANNOTATIONS | {"required"}


def _describes_a_field(value: Any) -> bool:
    if isinstance(value, str):
        return value.lower() in TYPE_SPELLINGS
    if isinstance(value, list | tuple):
        return len(value) == 1 and _describes_a_field(value[0])
    if not isinstance(value, Mapping):
        return False
    has_type = isinstance(value.get("type"), str | list) or any(key in value for key in _SIGNS_OF_A_TYPE)
    return has_type or is_sketch(value)


def _field_schema(value: Any) -> Mapping[str, Any]:
    if isinstance(value, str):
        name = TYPE_SPELLINGS[value.lower()]
        return {} if name == "any" else {"type": name}
    if isinstance(value, Mapping):
        return from_sketch(value) if is_sketch(value) else value
    return {"type": "array", "items": _field_schema(value[0])}


def _standard(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return {} if schema == [] else schema
    result = {}
    for key, value in schema.items():
        if key in SUBSCHEMA_MAPS and key != "dependencies" and isinstance(value, Mapping):
            value = {name: _standard(child) for name, child in value.items()}
        elif key == "dependencies" and isinstance(value, Mapping):
            value = {name: _standard(it) if isinstance(it, Mapping) else it for name, it in value.items()}
        elif key in _TAKE_ARRAYS and isinstance(value, list | tuple):
            value = list(map(_standard, value))
        elif key in SUBSCHEMAS or (key in _TAKE_OBJECTS and key != "const" and value == []):
            value = _standard(value)
        elif key == "required" and (isinstance(value, bool) or value == {}):
            continue
        result[key] = value
    if isinstance(properties := schema.get("properties"), Mapping):
        _collect_required(result, properties)
        _apply_ordering(result)
    return result


def _collect_required(schema: dict[str, Any], written: Mapping[str, Any]) -> None:
    flagged = [name for name, it in written.items() if isinstance(it, Mapping) and it.get("required") is True]
    listed = schema.get("required") or []
    if flagged and isinstance(listed, list | tuple):
        known = set(map(str, listed))
        schema["required"] = [*listed, *(name for name in flagged if name not in known)]


def _apply_ordering(schema: dict[str, Any]) -> None:
    """One that names no property stays as it is, and the reader says that it has no effect."""
    names, properties = schema.get("propertyOrdering"), schema["properties"]
    if isinstance(names, list | tuple):
        first = {name: properties[name] for name in names if isinstance(name, str) and name in properties}
        if first:
            schema.update({"properties": first | properties, ORDERED: True})
        if len(first) == len(names):
            del schema["propertyOrdering"]
