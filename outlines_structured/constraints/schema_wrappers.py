"""The shapes in which APIs wrap a schema: response formats and the declarations of tools.

Nothing with a schema keyword of its own is a wrapper. A wrapper that says what it is, by a name or a `type`,
may have keys that we do not know, since vendors keep adding them. One that does not say may have none.

Read *loosely*, a tool may also call its parameters something else, have `required` beside them, or give them
as a sketch. Only the text of a `JsonSchema`, which may come from an old file, is not read so.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import ConstraintError, LimitError
from .loose_schemas import from_sketch, is_sketch, standard_schema
from .schema_keywords import ANNOTATIONS, KEYWORDS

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
_LIKE_PARAMETERS = re.compile("pa?ra?m|arg|input", re.IGNORECASE)
_BESIDE_PARAMETERS = ("required", "additionalProperties")
_MOST_LAYERS = 4


class ToolDeclaration(NamedTuple):
    name: str | None
    description: str | None
    parameters: Mapping[str, Any] | bool
    """The schema of the arguments. For a tool that has none, that of `{}`."""


def tool_declaration(value: Any) -> ToolDeclaration | None:
    """A tool as OpenAI (both APIs), Anthropic, MCP, Gemini or Bedrock declares it. None for anything else.

    Its parameters are in their standard spelling.
    """
    try:
        tool = _declaration(_tidied(value))
        return tool and tool._replace(parameters=standard_schema(tool.parameters))
    except RecursionError:
        raise LimitError("its schema nests too deeply to read; flatten it with $ref") from None


def _tidied(value: Any) -> Any:
    """A tool with all of its schema under a known key. Anything else comes back as it is."""
    if not isinstance(value, Mapping):
        return value
    beside = {key: value[key] for key in _BESIDE_PARAMETERS if key in value}
    tool = {key: held for key, held in value.items() if key not in beside}
    if not _may_be_wrapper(tool, _TOOL_TYPES) or _first_key(tool, _FORMAT_HOLDERS):
        return value
    holder = _first_key(tool, _TOOL_HOLDERS)
    if holder is not None:
        tool = dict(_only_tool(tool[holder], holder))
        beside |= {key: tool.pop(key) for key in list(tool) if key in _SIGNS_OF_A_SCHEMA}
    held = (key for key, it in tool.items() if isinstance(it, Mapping) and _LIKE_PARAMETERS.match(str(key)))
    key = _first_key(tool, _PARAMETERS) or next(held, None)
    if key is None and not (holder and beside):
        return value
    given = {} if key is None or tool[key] == [] else tool[key]
    if key == "inputSchema" and isinstance(given, Mapping) and given.keys() == {"json"}:
        given = given["json"]
    if not isinstance(given, Mapping):
        return value
    return {"function": tool | {"parameters": _parameters(given, beside)}}


def _parameters(given: Mapping[str, Any], beside: Mapping[str, Any]) -> Mapping[str, Any]:
    beside = {key: value for key, value in beside.items() if value not in (None, [])}
    schema = {**beside, **given}
    if isinstance(given.get("required"), list) and isinstance(beside.get("required"), list):
        schema["required"] = [*given["required"], *beside["required"]]
    elif not given.get("required") and "required" in beside:
        schema["required"] = beside["required"]
    # Arguments are an object anyhow, so here a sketch may say so, and may have a field called "description".
    fields = {key: it for key, it in schema.items() if (key, it) != ("type", "object")}
    fields.pop("additionalProperties", None)
    if is_sketch(fields, among_arguments=True):
        return from_sketch(fields)
    names = [key for key in given if key not in ANNOTATIONS and not str(key).startswith(("$", "x-"))]
    if names and KEYWORDS.isdisjoint(names):
        raise ConstraintError(
            f"the parameter {names[0]!r:.60} and those beside it need a type each, as in "
            '{"type": "object", "properties": {"city": {"type": "string"}}}'
        )
    return schema


def _declaration(value: Any) -> ToolDeclaration | None:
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


def unwrapped(value: Any, *, loosely: bool = False) -> Any:
    """The schema in a wrapper, or the very value if it is none."""
    for _ in range(_MOST_LAYERS):
        if loosely and _is_sketch_with_a_name(value):
            break
        value = _tidied(value) if loosely else value
        if not _may_be_wrapper(value, _FORMAT_TYPES + _TOOL_TYPES):
            break
        if (key := _first_key(value, _FORMAT_HOLDERS)) is not None:
            value = _held_schema(value, key)
        elif value.get("type") == "json_object":
            return {"type": "object"}
        else:
            tool = _declaration(value)
            return value if tool is None else tool.parameters
    return value


def _is_sketch_with_a_name(value: Any) -> bool:
    """`{"name": "string", "description": "string"}` is one, but a tool may be called "list"."""
    is_named = isinstance(value, Mapping) and isinstance(value.get("name"), str)
    return is_named and value.keys().isdisjoint((*_PARAMETERS, *_FORMAT_HOLDERS)) and is_sketch(value)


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
