"""Reads back what `kinds.to_json` wrote. Each value is made by its constructor, which checks it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ..errors import ConstraintError
from .arguments import Arguments, ArgumentStyle
from .base import Constraint
from .composition import Concat, FreeText, OneOf, Repeat, Token
from .json_schema import JsonObject, JsonSchema
from .kinds import KINDS, NO_FILES, REQUIRED
from .quote import Quote
from .schema_text import Verbatim
from .structural_tag import StructuralTag
from .texts import Choice, Gbnf, Lark, Regex
from .turns import Answer, Prose, Spaced, ToolInput


def _json_schema(text: str, closed_objects: bool, **options: Any) -> JsonSchema:
    schema = JsonSchema(Verbatim(text), **options)
    return schema.with_closed_objects() if closed_objects else schema


def _structural_tag(text: str, verbatim: bool) -> StructuralTag:
    return StructuralTag(Verbatim(text) if verbatim else text)


_BUILDERS: dict[str, Callable[..., object]] = {
    "Regex": Regex,
    "Choice": Choice,
    "Lark": Lark,
    "Gbnf": Gbnf,
    "Quote": Quote,
    "Concat": lambda parts: Concat(*parts),
    "OneOf": lambda parts: OneOf(*parts),
    "Repeat": Repeat,
    "FreeText": FreeText,
    "Token": Token,
    "JsonObject": JsonObject,
    "JsonSchema": _json_schema,
    "StructuralTag": _structural_tag,
    "Prose": Prose,
    "Answer": Answer,
    "Spaced": Spaced,
    "ToolInput": ToolInput,
    "Arguments": Arguments,
    "ArgumentStyle": ArgumentStyle,
}
"""For each tag, what takes all its fields as keyword arguments."""
_TAGS_BY_KEYWORD = {kind.keyword: tag for tag, kind in KINDS.items() if kind.keyword}


def from_json(data: Any, *, in_string: bool = False) -> Constraint:
    """Raises `ConstraintError`. What has the wrong type in a saved grammar may raise `TypeError` instead."""
    constraint = _read(data, in_string)
    if not isinstance(constraint, Constraint):
        raise ConstraintError(f"expected a constraint, not a {type(constraint).__name__}")
    return constraint


def _read(data: Any, in_string: bool) -> Any:
    if isinstance(data, list):
        return tuple(_read(item, in_string) for item in data)
    if not isinstance(data, dict):
        return data
    tag, held = _from_keyword(data) if in_string else (data.get("kind", ""), data)
    if tag not in KINDS:
        raise ConstraintError(f"this release has no constraint of the kind {tag!r:.40}")
    kind = KINDS[tag]
    if unknown := held.keys() - kind.fields.keys() - {"kind"}:
        raise ConstraintError(f"{tag} has no field {min(unknown)[:40]!r} in this release")
    values = {}
    for name, absent in kind.fields.items():
        if name not in held and absent is REQUIRED:
            raise ConstraintError(f"{tag} lacks its field {name!r}")
        values[kind.attribute(name)] = _read(held[name], in_string) if name in held else absent
    return _BUILDERS[tag](**values)


def _from_keyword(keyword: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The tag and the fields. People write these by hand, so each mistake has its message."""
    names = [name for name in _TAGS_BY_KEYWORD if name in keyword]
    if len(names) != 1:
        raise ConstraintError(f"expected exactly one of the keys {', '.join(_TAGS_BY_KEYWORD)} and json")
    if "import_paths" in keyword:  # the schema may be a stranger's
        raise ConstraintError(NO_FILES)
    name, tag = names[0], _TAGS_BY_KEYWORD[names[0]]
    first, *options = KINDS[tag].fields
    if unknown := keyword.keys() - {name, *options}:
        raise ConstraintError(f"{name} has no option {min(unknown)[:40]!r}")
    held = {first if key == name else key: value for key, value in keyword.items()}
    parts = held.get("parts", [held.get("part", ""), held.get("separator", "")])
    if not isinstance(parts, list):
        raise ConstraintError(f"{name} must be an array of parts")
    if not all(isinstance(part, dict | str) for part in parts):
        raise ConstraintError(f"a part of {name} must be a string, or an object that names a constraint")
    return tag, held


def objects_in(data: Any) -> Iterator[dict[str, Any]]:
    """Each object with a tag in what `to_json` gave."""
    pending = [data]
    for value in pending:
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
