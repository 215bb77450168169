"""The shapes in which APIs wrap a schema: response formats and the declarations of tools.

Nothing with a schema keyword of its own is a wrapper. A wrapper that says what it is, by a name or a `type`,
may have keys that we do not know, since vendors keep adding them. One that does not say may have none.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import ConstraintError
from .schema_keywords import KEYWORDS

_SIGNS_OF_A_SCHEMA = (KEYWORDS - {"type"}) | {"$defs", "$id", "$schema", "definitions"}
_FORMAT_TYPES = ("json_schema", "json_object")
_FORMAT_HOLDERS = ("schema", "json_schema", "response_format")
_TOOL_TYPES = ("function", "custom")
_TOOL_HOLDERS = ("function", "toolSpec", "functionDeclarations", "function_declarations")
_PARAMETERS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_DETAILS = frozenset(
    {"_meta", "annotations", "behavior", "cache_control", "description", "name", "outputSchema", "response"}
    | {"responseJsonSchema", "response_json_schema", "strict", "title", "type"}
)
_KNOWN_KEYS = _DETAILS.union(_FORMAT_HOLDERS, _TOOL_HOLDERS, _PARAMETERS)
_MOST_LAYERS = 4


class ToolDeclaration(NamedTuple):
    name: str | None
    description: str | None
    parameters: Mapping[str, Any] | bool
    """The schema of the arguments. For a tool that has none, that of `{}`."""


def tool_declaration(value: Any) -> ToolDeclaration | None:
    """A tool as OpenAI (both APIs), Anthropic, MCP, Gemini or Bedrock declares it. None for anything else."""
    if not _may_be_wrapper(value, _TOOL_TYPES):
        return None
    holder = _first_key(value, _TOOL_HOLDERS)
    if holder is not None:
        value = _only_tool(value[holder], holder)
    key = _first_key(value, _PARAMETERS)
    if key is None and holder is None and not _is_tool_without_parameters(value):
        return None
    parameters = None if key is None else _held_schema(value, key)
    if key == "inputSchema" and isinstance(parameters, Mapping) and parameters.keys() == {"json"}:
        parameters = _held_schema(parameters, "json")
    if parameters is None or parameters == {}:
        parameters = {"type": "object", "additionalProperties": False}
    elif isinstance(parameters, Mapping) and "properties" in parameters and "type" not in parameters:
        parameters = {"type": "object", **parameters}
    return ToolDeclaration(value.get("name"), value.get("description"), parameters)


def unwrapped(value: Any) -> Any:
    """The schema in a wrapper, or the very value if it is none."""
    for _ in range(_MOST_LAYERS):
        if not _may_be_wrapper(value, _FORMAT_TYPES + _TOOL_TYPES):
            break
        if (key := _first_key(value, _FORMAT_HOLDERS)) is not None:
            value = _held_schema(value, key)
        elif value.get("type") == "json_object":
            return {"type": "object"}
        else:
            tool = tool_declaration(value)
            return value if tool is None else tool.parameters
    return value


def _may_be_wrapper(value: Any, types: tuple[str, ...]) -> bool:
    if not isinstance(value, (dict, Mapping)) or not _SIGNS_OF_A_SCHEMA.isdisjoint(value):
        return False
    if "type" in value:
        return value["type"] in types
    return isinstance(value["name"], str) if "name" in value else _KNOWN_KEYS.issuperset(value)


def _is_tool_without_parameters(value: Mapping[str, Any]) -> bool:
    """A lone name is not enough: `{"name": "string"}` is likelier a sketch of an object."""
    if "name" not in value or _first_key(value, _FORMAT_HOLDERS):
        return False
    if "type" in value:
        return bool(value["type"] == "function")  # OpenAI's "custom" tool takes free text
    return len(value) > 1 and _DETAILS.union(_PARAMETERS).issuperset(value)


def _first_key(value: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    """Clients write null for what is unset. Only a tool's parameters may be missing altogether."""
    present = [key for key in keys if key in value]
    unset = present[0] if present and keys is not _PARAMETERS else None
    return next((key for key in present if value[key] is not None), unset)


def _held_schema(wrapper: Mapping[str, Any], key: str) -> Mapping[str, Any] | bool:
    schema = wrapper[key]
    if not isinstance(schema, Mapping | bool):
        raise ConstraintError(f"{key!r} in this wrapper must hold a schema as an object")
    return schema


def _only_tool(held: Any, key: str) -> Mapping[str, Any]:
    if isinstance(held, list | tuple):
        if len(held) != 1:
            raise ConstraintError(f"{key!r} holds {len(held)} tools; pass the one whose arguments you want")
        held = held[0]
    if not isinstance(held, Mapping) or not (held.keys() & {"name", *_PARAMETERS}):
        raise ConstraintError(f"{key!r} in this wrapper must hold a tool, with its name and parameters")
    return held
