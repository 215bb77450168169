"""The JSON Schemas that vLLM and SGLang send: a client's own, and those they write for forced tool calls.

A client's schema means what the standard says. The hosts write theirs for xgrammar, which takes a schema with
`properties` to be that of an object with no other keys. A structural tag reads a schema in that way too.
"""

from __future__ import annotations

import json
from typing import Any

from outlines_structured import Constraint, JsonSchema, StructuralTag

_ARGUMENTS = "The arguments of a forced tool call"


def mark_arguments(schema: dict[str, Any]) -> dict[str, Any]:
    """For a host that sends a tool's parameters alone, which would look like any other schema."""
    return {"type": "object", **schema, "$comment": _ARGUMENTS}


def schema_constraint(text: str, *, compact: bool) -> Constraint:
    forced = _forced_calls(text)
    if forced is None:
        return JsonSchema(text, whitespace="compact" if compact else "flexible")
    return StructuralTag(
        {"type": "json_schema", "json_schema": forced, "max_whitespace_cnt": 0 if compact else None}
    )


def _forced_calls(text: str) -> dict[str, Any] | None:
    """The schema with the types that the host left out, if it is marked or is a host's array of calls."""
    if _ARGUMENTS not in text and not ('"minItems"' in text and '"enum"' in text):
        return None
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError):
        return None  # `JsonSchema` names the place
    match schema:
        case {"$comment": comment} if comment == _ARGUMENTS:
            return dict(schema)
        case {"type": "array", "minItems": 1, "items": dict(items)}:
            calls = items.get("anyOf", [items])
            if isinstance(calls, list) and calls and all(map(_is_call, calls)):
                for call in calls:
                    call.setdefault("type", "object")
                    call["properties"][call["required"][1]].setdefault("type", "object")
                return dict(schema)
    return None


def _is_call(schema: Any) -> bool:
    match schema:
        case {
            "properties": {"name": {"type": "string", "enum": [str()]}, **rest},
            "required": ["name", "parameters" | "arguments" as key],
        }:
            return len(rest) == 1 and isinstance(rest.get(key), dict)
    return False
