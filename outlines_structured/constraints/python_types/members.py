"""What a dict's key, a set's item or a literal can be, once it has to come from JSON."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_core import SchemaValidator, ValidationError, to_json

from ..schema_keywords import NOTES
from .schemas import Core, Schema, all_of, holding_json, noted, nothing, string
from .validators import MAPPINGS, leaves

SCALARS = {"type": ["string", "number", "boolean", "null"]}
_KEY_REGEXES = {"integer": r"(0|-?[1-9]\d{0,17})", "number": r"-?(0|[1-9]\d{0,17})(\.\d+)?"}
_NUMBER_KEYWORDS = {
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "allOf",
    "anyOf",
}
_FLOAT_LIMITS = (-sys.float_info.max, sys.float_info.max)
_FINITE = ("literal", "enum", "bool")
_UNHASHABLE = ("list", "deque", "set", "typed-dict", *(kind for kind in MAPPINGS if kind != "frozendict"))


def _takes(core: Core, text: bytes) -> bool:
    try:
        SchemaValidator(core).validate_json(text)
    except ValidationError:
        return False
    return True


def readable_members(core: Core, schema: Schema) -> Schema:
    """A literal or an enum, without the members that no JSON value equals, such as a tuple."""
    given = core["expected"] if core["type"] == "literal" else [member.value for member in core["members"]]
    if all(value is None or isinstance(value, str | int) for value in given):
        # Without a type, 1.0 would do for 1.
        return {"type": ["string", "integer", "boolean", "null"]} | schema
    members = schema["enum"] if "enum" in schema else [schema["const"]]
    refused = [member for member in members if not _takes(core, to_json(member))]
    if not refused:
        return schema
    note = f"Pydantic does not read {', '.join(map(json.dumps, refused))} as a member"
    left = [member for member in members if member not in refused]
    return noted({"enum": left}, note) if left else nothing(note)


def key_schema(keys: Schema, types: Sequence[Core], resolve: Callable[[Schema], Schema]) -> Schema:
    """The strings that Pydantic reads as a key. `keys` is the schema of its type, with the leaves `types`."""
    notes = keys.get(NOTES, ())
    keys = resolve(keys) | {key: value for key, value in keys.items() if key != "$ref"}
    kind = keys.get("type")
    members = keys.get(
        "enum", [keys["const"]] if "const" in keys else [True, False] if kind == "boolean" else None
    )
    if members is not None:
        schema = _listed_keys(members, types)
    elif kind in ("integer", "number"):
        schema = _number_keys(keys)
    elif kind is None and "anyOf" in keys:
        schema = {"anyOf": [key_schema(option, types, resolve) for option in keys["anyOf"]]}
    elif kind in ("array", "object", "null"):
        schema = nothing(f"Pydantic reads no key as {'None' if kind == 'null' else 'a container'}")
    else:
        schema = keys
    return noted(schema, *notes, *keys.get(NOTES, ()))


def _listed_keys(members: list[Any], types: Sequence[Core]) -> Schema:
    texts = [member if isinstance(member, str) else json.dumps(member) for member in members]
    readers = [{"type": "dict", "keys_schema": leaf} for leaf in types if leaf["type"] in _FINITE]
    refused = [
        text
        for text, member in zip(texts, members, strict=True)
        if text is not member and not any(_takes(reader, to_json({text: 0})) for reader in readers)
    ]
    if not refused:
        return {"enum": texts}
    note = (
        f"Pydantic does not read {', '.join(refused)} from a key, which is a string; it does for an IntEnum"
    )
    left = [text for text in texts if text not in refused]
    return noted({"enum": left}, note) if left else nothing(note)


def _number_keys(keys: Schema) -> Schema:
    schema = string(_KEY_REGEXES[keys["type"]])
    keys = {name: value for name, value in keys.items() if value not in _FLOAT_LIMITS}  # the regex is within
    return holding_json(schema, keys) if keys.keys() & _NUMBER_KEYWORDS else schema


def hashable(items: Schema, core: Core, definitions: Mapping[str, Core]) -> Schema:
    """Of `items`, what may be a key or stand in a set."""
    types = list(leaves(core, definitions))
    if any(leaf["type"] == "any" for leaf in types):
        return all_of(items, SCALARS)
    if all(_is_hashable(leaf, definitions, set()) for leaf in types):
        return items
    return noted(items, "that a value can be hashed is checked only when the text is parsed")


def _is_hashable(core: Core, definitions: Mapping[str, Core], seen: set[int]) -> bool:
    if id(core) in seen:
        return True
    seen.add(id(core))
    parts = []
    if core["type"] in ("model", "dataclass"):
        if core["cls"].__hash__ is None:
            return False
        parts = [core["schema"]]
    elif "fields" in core:
        fields = core["fields"]
        parts = [field["schema"] for field in (fields.values() if isinstance(fields, dict) else fields)]
    elif core["type"] == "tuple":
        parts = core["items_schema"]
    return core["type"] not in (*_UNHASHABLE, "any") and all(
        _is_hashable(leaf, definitions, seen) for part in parts for leaf in leaves(part, definitions)
    )


def may_merge(core: Core, definitions: Mapping[str, Core], config: Mapping[str, Any]) -> bool:
    """Whether two different JSON values can be one value of the type, as `1` and `true` are."""
    types = list(leaves(core, definitions))
    changes = ("strip_whitespace", "to_lower", "to_upper")
    return len(types) > 1 or any(
        leaf["type"] not in ("str", "int", "date", "bytes", *_FINITE)
        or (leaf["type"] == "str" and any(leaf.get(name, config.get(f"str_{name}")) for name in changes))
        for leaf in types
    )
