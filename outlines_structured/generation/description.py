"""`show_constraint`: a few lines that tell the model what it has to write."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import unquote

from ..constraints import Choice, Concat, Constraint, Gbnf, JsonObject, JsonSchema, Lark, OneOf, Regex, Repeat
from .options import RequestError
from .prompts import Prompt, check_messages

_MOST_LINES = 200
_FORMATS = {"date": "date as YYYY-MM-DD", "time": "time as HH:MM:SS", "date-time": "YYYY-MM-DDTHH:MM:SSZ"}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
}


def with_description(prompt: Prompt, constraint: Constraint) -> Prompt:
    """The prompt, with the description after its text or after the last message of the user."""
    description = describe(constraint)
    if not description:
        return prompt
    if isinstance(prompt, str):
        return f"{prompt}\n\n{description}"
    check_messages(prompt)
    last = max((at for at, message in enumerate(prompt) if message["role"] == "user"), default=None)
    if last is None:
        raise RequestError("show_constraint needs a message of the user to add to", "show_constraint")
    content = prompt[last].get("content") or ""
    if isinstance(content, list):
        content = [*content, {"type": "text", "text": f"\n\n{description}"}]
    else:
        content = f"{content}\n\n{description}"
    return [*prompt[:last], {**prompt[last], "content": content}, *prompt[last + 1 :]]


def describe(constraint: Constraint | str) -> str:
    """Empty for a constraint that the prompt shows already, or that has nothing to tell."""
    match constraint:
        case str():
            return f"Write {json.dumps(constraint, ensure_ascii=False)}."
        case JsonSchema():
            return _Outline(json.loads(constraint.text)).text()
        case JsonObject():
            return "Answer with a JSON object."
        case Choice():
            return f"Answer with one of: {', '.join(constraint.options)}"
        case Regex():
            return f"Answer with a text that matches this regex: {constraint.pattern}"
        case Lark() | Gbnf():
            return f"Answer with a text that fits this grammar:\n{constraint.text.strip()}"
        case Concat() | OneOf() if parts := list(filter(None, map(describe, constraint.parts))):
            return ("\nThen: " if isinstance(constraint, Concat) else "\nOr: ").join(parts)
        case Repeat() if part := describe(constraint.part):
            return f"{part}\nRepeat that as needed."
    return ""


class _Outline:
    """A line for each field. An object that several fields refer to is spelled out under the first."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._lines: list[str] = []
        self._shown: set[int] = set()

    def text(self) -> str:
        kind = self._kind(self._root, ())
        self._add_fields(self._root, "")
        if not self._lines:
            return f"Answer in JSON: {kind}"
        opening = "Answer in JSON" if kind == "object" else f"Answer in JSON, as a {kind},"
        return "\n".join([f"{opening} with these fields:", *self._lines])

    def _add_fields(self, schema: Any, indent: str) -> None:
        if not isinstance(schema, dict) or id(schema) in self._shown:
            return
        self._shown.add(id(schema))
        for name, field in schema.get("properties", {}).items():
            if len(self._lines) < _MOST_LINES and field is not False:
                notes = (part.get("description") for part in (field, *self._parts(field)) if part is not True)
                note = next((f" ({' '.join(it.split())})" for it in notes if isinstance(it, str)), "")
                optional = "" if name in schema.get("required", ()) else ", optional"
                self._lines.append(f"{indent}- {name}{note}: {self._kind(field, ())}{optional}")
                self._add_fields(field, indent + "  ")
        for part in (*self._parts(schema), schema.get("items")):
            self._add_fields(part, indent)

    def _parts(self, schema: Any) -> list[dict[str, Any]]:
        """The schemas that this one refers to, or is a choice or a combination of."""
        if not isinstance(schema, dict):
            return []
        parts = [part for name in ("anyOf", "oneOf", "allOf") for part in schema.get(name, ())]
        reference = schema.get("$ref")
        if isinstance(reference, str) and (reference == "#" or reference.startswith("#/")):
            target = self._root
            for step in unquote(reference).split("/")[1:]:
                target = (
                    target.get(step.replace("~1", "/").replace("~0", "~"))
                    if isinstance(target, dict)
                    else None
                )
            parts.append(target)
        return [part for part in parts if isinstance(part, dict)]

    def _kind(self, schema: Any, around: tuple[int, ...]) -> str:
        if not isinstance(schema, dict) or id(schema) in around or len(around) > 4:
            return "any value"
        around += (id(schema),)
        if "enum" in schema or "const" in schema:
            values = [schema["const"]] if "const" in schema else schema["enum"]
            return " or ".join(json.dumps(value, ensure_ascii=False) for value in values)
        types = schema.get("type", "object" if "properties" in schema else [])
        kinds = [self._type(name, schema, around) for name in ([types] if isinstance(types, str) else types)]
        kinds = kinds or [self._kind(part, around) for part in self._parts(schema)] or ["any value"]
        bounds = [text.format(schema[name]) for name, text in _BOUNDS.items() if name in schema]
        return ", ".join([" or ".join(dict.fromkeys(kinds)), *bounds])

    def _type(self, name: str, schema: dict[str, Any], around: tuple[int, ...]) -> str:
        if name == "array" and isinstance(schema.get("items"), dict):
            return f"list of {self._kind(schema['items'], around)}"
        if name == "string" and "format" in schema:
            return str(_FORMATS.get(schema["format"], schema["format"]))
        if name == "string" and "pattern" in schema:
            return f"string that matches {schema['pattern']}"
        return {"array": "list", "boolean": "true or false"}.get(name, name)
