"""Tells the model of its tools, so that it sees every key and every member that the mask will demand.

Many templates write a schema in a notation of their own, and leave out what they do not know: a `$ref`, an
`anyOf`, the keys of a nested object. Whether one does is found by adding a unique word to each list of keys
or members, and looking for those words in what it renders. Each tool gets the first form that shows them all.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import Any, TypeAlias

from ..errors import ConstraintError
from ..grammar.readers.json_schema.references import inline_references, map_subschemas
from .declarations import Tool
from .messages import joined
from .named import Named
from .templates import Message
from .words import word, words_in

Listed: TypeAlias = dict[str, Any]
"""A tool as chat templates expect it."""
_KEYWORDS = frozenset(
    {"description", "enum", "items", "keys", "nullable", "properties", "required", "type", "values"}
)
_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def list_tools(tools: Sequence[Tool], render: Callable[[list[Listed]], str]) -> list[Listed] | None:
    """The `tools` for the template that `render` runs. None if it cannot show them."""

    def shows(*functions: Listed) -> bool:
        numbers, keys = count(), Counter[str]()
        marked = [_with_words(function, numbers) for function in functions]
        renamed = [it | {"parameters": _with_other_keys(it["parameters"], keys)} for it in marked]
        try:
            text = render(list(map(_listed, marked)))
            keyless = render(list(map(_listed, renamed))) if keys else text
        except Exception:  # a template is a program, and may raise anything at a schema it dislikes
            return False
        has_keys = all(_count(key, text) - _count(key, keyless) >= times for key, times in keys.items())
        return has_keys and len(set(words_in(text))) == next(numbers)

    functions = [tool.function() for tool in tools]
    if shows(*functions):
        return list(map(_listed, functions))
    fitted = [form for function in functions for form in islice(filter(shows, _forms(function, shows)), 1)]
    return list(map(_listed, fitted)) if len(fitted) == len(functions) and shows(*fitted) else None


def with_tools_as_text(
    messages: list[Message], functions: Sequence[Listed], writer: Named | None
) -> list[Message]:
    """They go into the first message, since not every template takes a system message."""
    lines = ["You can call these tools:", *map(_json, functions)]
    if writer is not None:
        example = {"function": {"name": "tool_name", "arguments": {"parameter": "value"}}}
        lines += ["", "To call a tool, write:", writer.write("", [example])]
    instruction = "\n".join(lines)
    if messages[0]["role"] in ("system", "user"):
        return [messages[0] | {"content": joined([instruction, messages[0]["content"]])}, *messages[1:]]
    return [{"role": "system", "content": instruction}, *messages]


def _listed(function: Listed) -> Listed:
    return {"type": "function", "function": function}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _forms(function: Listed, shows: Callable[[Listed], bool]) -> Iterator[Listed]:
    """As declared; with no references; with what is still hidden in the description; with all of it there."""
    yield function
    declared = function["parameters"]
    try:
        schema = inline_references(declared)
    except ConstraintError:
        schema = declared
    properties: dict[str, Any] = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    required = [name for name in properties if isinstance(it := schema.get("required"), list) and name in it]

    def form(properties: dict[str, Any], *sentences: str) -> Listed:
        parameters = {"type": "object", "properties": properties, "required": required}
        description = "\n".join(filter(None, [function["description"], *sentences]))
        return function | {"description": description, "parameters": parameters}

    if schema is not declared:
        yield function | {"parameters": {"properties": {}} | schema}
        hidden = {name: it for name, it in properties.items() if not shows(form({name: it}))}
        rest = {key: value for key, value in schema.items() if key != "properties"}
        if shows(function | {"parameters": rest | {"properties": {}}}):
            yield form(
                properties | {name: _outline(it) for name, it in hidden.items()},
                *(f"The parameter {name} fits this JSON Schema: {_json(it)}" for name, it in hidden.items()),
            )
    outlines = {name: _outline(it) for name, it in properties.items()}
    yield form(outlines, f"Its arguments fit this JSON Schema: {_json(declared)}")


def _outline(schema: Any) -> dict[str, Any]:
    """Only the type, in a form that no template stumbles over."""
    schema = schema if isinstance(schema, dict) else {}
    choices = (it for key in ("anyOf", "oneOf") if isinstance(schema.get(key), list) for it in schema[key])
    types = [it.get("type") for it in (schema, *choices) if isinstance(it, dict)]
    names = (name for it in types for name in (it if isinstance(it, list) else [it]))
    kind = next((name for name in names if name in _TYPES), "object")
    return {"type": kind, "description": "See the description of the tool."}


def _count(key: str, text: str) -> int:
    return len(re.findall(rf"{key}(?!_)", text))


def _with_other_keys(schema: Any, keys: Counter[str]) -> Any:
    """With another name for each key that a template may take for a keyword. Those are counted in `keys`."""
    if not isinstance(schema, dict):
        return schema
    schema = map_subschemas(schema, lambda child: _with_other_keys(child, keys))
    if isinstance(properties := schema.get("properties"), dict):
        keys.update(_KEYWORDS.intersection(properties))
        schema["properties"] = {f"{key}_" if key in _KEYWORDS else key: it for key, it in properties.items()}
    return schema


def _with_words(function: Listed, numbers: Iterator[int]) -> Listed:
    def marked(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        schema = map_subschemas(schema, marked)
        if schema.get("properties") and isinstance(schema["properties"], dict):
            schema["properties"] = schema["properties"] | {
                word(next(numbers)): {"type": "string", "description": "A key."}
            }
        if isinstance(schema.get("enum"), list):
            schema["enum"] = [*schema["enum"], word(next(numbers))]
        if "const" in schema:
            schema["const"] = word(next(numbers))
        if isinstance(schema.get("$ref"), str):
            schema["$ref"] += word(next(numbers))
        return schema

    description = f"{function['description']} {word(next(numbers))}"
    return function | {"description": description, "parameters": marked(function["parameters"])}
