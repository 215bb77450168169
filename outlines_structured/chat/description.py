"""`show_constraint`: a few sentences that tell the model what it has to write.

A schema is told in prose. Lists, skeletons and type declarations led a small model to copy from them more.
It takes every word as a hint at the answer too: told that a field may be null, it makes every field null, and
told of "an integer in JSON", it writes -1. So optional keys are listed as others are, and scalars in words.
"""

from __future__ import annotations

import json
import re
from typing import Any

from ..constraints import Choice, Concat, Constraint, Gbnf, JsonObject, JsonSchema, Lark, OneOf, Regex, Repeat
from ..constraints.schema_text import load_schema
from ..grammar.readers.json_schema.references import follow_reference

_MOST_SCHEMAS = 1000
_DEEPEST = 12
_FORMATS = {"date": "date as YYYY-MM-DD", "time": "time as HH:MM:SS", "date-time": "YYYY-MM-DDTHH:MM:SSZ"}
_IN_WORDS = {"integer": "a whole number", "number": "a number", "string": "a text", "date": "a date"}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
}


def describe(constraint: Constraint | str) -> str:
    """Empty for a constraint that the prompt shows already, or that has nothing to tell."""
    match constraint:
        case str():
            return f"Write {json.dumps(constraint, ensure_ascii=False)}."
        case JsonSchema():
            return _Outline(json.loads(json.dumps(load_schema(constraint.text), default=float))).text()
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
    """An object that several fields refer to is spelled out for the first of them only."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._shown: set[int] = set()
        self._budget = _MOST_SCHEMAS

    def text(self) -> str:
        root = self._root
        if not isinstance(root, dict) or not isinstance(root.get("properties"), dict):
            return self._whole_value()
        self._shown.add(id(root))
        fields = {
            name: re.sub(r" \(string or null\)$| or null(?=\)$)", "", text)
            for name, text in self._fields(root, 0).items()
        }
        if not fields:
            return "Answer with a JSON object."
        required = root.get("required")
        has_optional = fields.keys() - set(required if isinstance(required, list) else [])
        return (
            f"Use the JSON keys {', '.join(fields.values())}{', where they apply' if has_optional else ''}."
        )

    def _whole_value(self) -> str:
        kind = self._kind(self._root, 0) or "any value"
        if kind.startswith(("list", "object", "any value")):
            return f"Answer in JSON: {kind}."
        first = re.split("[ ,]", kind)[0]
        return f"Answer with {_IN_WORDS.get(first, first)}{kind.removeprefix(first)}."

    def _fields(self, schema: dict[str, Any], depth: int) -> dict[str, str]:
        fields = {}
        for name, field in schema["properties"].items():
            if field is not False:
                notes = (part.get("description") for part in self._with_parts(field))
                note = next((" ".join(it.split()) for it in notes if isinstance(it, str)), "")
                kind = self._kind(field, depth + 1)
                told = ", ".join(filter(None, [note.removesuffix("."), "" if kind == "string" else kind]))
                fields[name] = f"{name} ({told})" if told else name
        return fields

    def _with_parts(self, schema: Any) -> list[dict[str, Any]]:
        """The schema, and those that it refers to, or is a choice or a combination of."""
        if not isinstance(schema, dict):
            return []
        lists = (schema.get(name) for name in ("anyOf", "oneOf", "allOf"))
        parts = [part for found in lists if isinstance(found, list) for part in found]
        if isinstance(reference := schema.get("$ref"), str) and (reference + "/").startswith("#/"):
            parts.append(follow_reference(self._root, reference))
        return [schema, *(part for part in parts if isinstance(part, dict))]

    def _kind(self, schema: Any, depth: int) -> str:
        """Empty if there is nothing to tell."""
        self._budget -= 1
        if not isinstance(schema, dict) or depth > _DEEPEST or self._budget < 0:
            return ""
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if isinstance(values, list):
            return " or ".join(it if isinstance(it, str) else json.dumps(it) for it in values)
        kinds = [self._type(name, schema, depth) for name in _types(schema)]
        if kinds in ([], ["object"]):
            kinds = [self._kind(part, depth + 1) for part in self._with_parts(schema)[1:]] or kinds
        bounds = [text.format(schema[name]) for name, text in _BOUNDS.items() if name in schema]
        return ", ".join(filter(None, [" or ".join(dict.fromkeys(filter(None, kinds))), *bounds]))

    def _type(self, name: str, schema: dict[str, Any], depth: int) -> str:
        if name == "object" and isinstance(schema.get("properties"), dict) and id(schema) not in self._shown:
            self._shown.add(id(schema))
            return f"object with the keys {', '.join(self._fields(schema, depth).values())}"
        if name == "array":
            items = self._kind(schema.get("items"), depth + 1)
            return f"list of {items}" if items else "list"
        if name == "string" and isinstance(schema.get("format"), str):
            return _FORMATS.get(schema["format"]) or str(schema["format"])
        if name == "string" and "pattern" in schema:
            return f"string that matches {schema['pattern']}"
        return "true or false" if name == "boolean" else name


def _types(schema: dict[str, Any]) -> list[str]:
    types = schema.get("type", "object" if "properties" in schema else [])
    return [name for name in (types if isinstance(types, list) else [types]) if isinstance(name, str)]
