"""One tool, from any of the ways in which it is declared."""

from __future__ import annotations

import json
import marshal
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..constraints import JsonSchema, Lark
from ..constraints.foreign import is_function
from ..constraints.kinds import to_json
from ..constraints.schema_keywords import IN_STRING
from ..constraints.schema_text import document_text
from ..constraints.schema_wrappers import tool_declaration
from ..errors import ConstraintError
from ..extras import import_extra
from ..grammar.meter import stack_as_limit
from ..grammar.readers.json_schema.references import map_subschemas

CUSTOM_INPUT = "input"
"""The one argument of a custom tool."""
_LARGEST_KEPT = 64 << 10  # bytes of a declaration, which may be a stranger's
_NAME = re.compile(r"\w[\w.:/\-]{0,199}")
_CLOSING_KEYWORDS = {"additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"}
_SOURCES_OF_KEYS = {"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "if", "required", "const", "enum"}


@dataclass(frozen=True)
class Tool:
    name: str
    schema: JsonSchema
    """What is enforced."""
    description: str = field(compare=False)
    shown: str = field(compare=False)
    """The JSON text of the schema that the model is told."""
    is_custom: bool = False

    def __hash__(self) -> int:
        return hash((self.name, self.schema.text))

    def function(self) -> dict[str, Any]:
        """As chat templates expect it."""
        parameters = json.loads(self.shown)
        parameters.setdefault("properties", {})
        return {"name": self.name, "description": self.description, "parameters": parameters}


def is_python_tool(value: Any) -> bool:
    return type(value) is not dict and (isinstance(value, type) or is_function(value))


def read_tool(value: Any, number: int) -> Tool:
    if isinstance(value, Tool):
        return value
    if is_python_tool(value):
        return _python_tool(value)
    if hasattr(value, "model_dump"):  # as the clients of MCP and OpenAI give them
        value = value.model_dump(by_alias=True, exclude_none=True)
    with suppress(ValueError, RecursionError):  # it holds other objects, or has a fault that is named below
        if type(value) is dict and len(marshalled := marshal.dumps(value, 2)) <= _LARGEST_KEPT:
            return _plain_tool(marshalled)
    if not isinstance(value, Mapping):
        raise ConstraintError(f"tool {number} must be a function, a class or a dict, not {value!r:.60}")
    try:
        with stack_as_limit():
            return _declared_tool(document_text(value))
    except ConstraintError as error:
        held = value.get("function") or value.get("custom") or value
        name = held.get("name") if isinstance(held, Mapping) else None
        raise error.inside(f"the tool {name!r:.80}" if name else f"tool {number}") from None


def run_tool(source: Any, arguments: Mapping[str, Any]) -> Any:
    """What the function returns, or the instance of the class. `source` is what the tool was read from."""
    from pydantic import TypeAdapter, ValidationError

    from ..constraints.python_types.functions import arguments_model, call_with

    model = source if isinstance(source, type) else arguments_model(source)
    try:
        instance: Any = TypeAdapter(model).validate_json(json.dumps(arguments))
    except ValidationError as error:
        raise ConstraintError(f"the arguments do not fit the tool {model.__name__!r}: {error}") from error
    return instance if model is source else call_with(source, instance)


def _python_tool(value: Any) -> Tool:
    import_extra("pydantic", "pydantic")
    from ..constraints.python_types.functions import arguments_model

    model = value if isinstance(value, type) else arguments_model(value)
    try:
        return _typed_tool(model, JsonSchema(model).text)
    except ConstraintError as error:
        raise error.inside(f"the tool {model.__name__!r}") from None


@lru_cache(maxsize=1024)
def _typed_tool(model: type, enforced: str) -> Tool:
    """The model is told Pydantic's own schema, which is far shorter than the exact one."""
    from pydantic import PydanticUserError, TypeAdapter

    try:
        shown = TypeAdapter(model).json_schema()
    except PydanticUserError:
        shown = json.loads(enforced)
    description = shown.pop("description", "")
    for schema in (shown, *shown.get("properties", {}).values()):
        schema.pop("title", None)
    shown.pop("additionalProperties", None)
    return _tool(re.sub(r"\W+", "_", model.__name__), description, json.loads(enforced), shown)


@lru_cache(maxsize=1024)
def _plain_tool(marshalled: bytes) -> Tool:
    """An agent sends the same tools with each request, and `marshal` tells that far sooner than JSON does."""
    return _declared_tool(document_text(marshal.loads(marshalled)))


def _declared_tool(text: str) -> Tool:
    value = json.loads(text)
    if value.get("type") == "custom" and not value.get("input_schema"):
        return _custom_tool(value.get("custom") or value)
    declared = tool_declaration({"function": value} if value.keys() == {"name"} else value)
    if declared is None:
        kind = value.get("type")
        if isinstance(kind, str) and kind not in ("function", "object"):
            raise ConstraintError(
                f"its type is {kind!r:.60}, and only function and custom tools can be called"
            )
        raise ConstraintError("it needs a name, and its schema under 'parameters' or 'input_schema'")
    if declared.parameters is False:
        raise ConstraintError("no arguments can fit its schema")
    parameters = {} if declared.parameters is True else dict(declared.parameters)
    return _tool(
        declared.name, declared.description, map_subschemas(parameters, _opened), _as_shown(parameters)
    )


def _opened(schema: Any) -> Any:
    """An object that lists keys takes no others. An empty `properties` inside the arguments lists none."""
    if not isinstance(schema, dict):
        return schema
    inner = map_subschemas(schema, _opened)
    return {key: value for key, value in inner.items() if key != "properties" or value != {}}


def _as_shown(schema: Any) -> Any:
    """Without our own keywords, which mean nothing to a model."""
    if not isinstance(schema, dict):
        return schema
    return {key: it for key, it in map_subschemas(schema, _as_shown).items() if not key.startswith(IN_STRING)}


def _custom_tool(declared: Any) -> Tool:
    """Templates know only functions, so its input is the one argument of a function."""
    format = (declared.get("format") or {"type": "text"}) if isinstance(declared, dict) else None
    if not isinstance(format, dict) or format.get("type") not in ("text", "grammar"):
        raise ConstraintError("the format of a custom tool must have the type 'text' or 'grammar'")
    enforced: dict[str, Any] = {"type": "string"}
    hint = "The input of the tool."
    if format["type"] == "grammar":
        grammar = format.get("grammar") or format
        syntax, text = (
            grammar.get(key) if isinstance(grammar, dict) else None for key in ("syntax", "definition")
        )
        if syntax not in ("lark", "regex") or not isinstance(text, str):
            raise ConstraintError("its grammar needs a 'definition', and the 'syntax' 'lark' or 'regex'")
        source = text if syntax == "lark" else f"start: /{_between_slashes(text)}/"
        enforced[IN_STRING] = to_json(Lark(source, dialect="llguidance"), in_string=True)
        hint = f"A text that matches this {'Lark grammar' if syntax == 'lark' else 'regex'}:\n{text}"
    schemas = (
        {"type": "object", "properties": {CUSTOM_INPUT: one}, "required": [CUSTOM_INPUT]}
        for one in (enforced, {"type": "string", "description": hint})
    )
    return _tool(
        declared.get("name"), declared.get("description"), next(schemas), next(schemas), is_custom=True
    )


def _between_slashes(pattern: str) -> str:
    """A custom tool's regex is in Rust's dialect, as are those of llguidance's grammars."""
    return re.sub(r"\\.|/", lambda found: found[0] if found[0] != "/" else r"\/", pattern, flags=re.DOTALL)


def _tool(
    name: Any, description: Any, parameters: dict[str, Any], shown: dict[str, Any], *, is_custom: bool = False
) -> Tool:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ConstraintError("its name must be up to 200 letters, digits and the signs _ . : / -")
    kind = parameters.get("type", "object")
    if (isinstance(kind, str) and kind.lower() not in ("object", "dict")) or (
        isinstance(kind, list) and "object" not in kind
    ):
        raise ConstraintError(f"its arguments must be an object, and its schema has the type {kind!r}")
    parameters = parameters | {"type": "object"}
    if not parameters.get("properties") and not any(
        parameters.get(key) not in (None, []) for key in _CLOSING_KEYWORDS | _SOURCES_OF_KEYS
    ):
        parameters["additionalProperties"] = False
    schema = JsonSchema(parameters, key_order="any").with_closed_objects()
    return Tool(name, schema, str(description or ""), json.dumps(shown), is_custom)
