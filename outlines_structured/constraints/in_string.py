"""A constraint on the value of a JSON string: as a keyword of a schema, and as an annotation for Pydantic.

The keyword holds the constraint's fields by name, but for the first, which goes by the name of its kind:
`{"x-outlines": {"lark": "start: ...", "lexer": "complete"}}`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from ..errors import ConstraintError
from .base import Constraint, Shorthand
from .composition import Concat, FreeText, OneOf, Repeat
from .quote import Quote
from .schema_keywords import IN_STRING
from .texts import Choice, Gbnf, Lark, Regex

_KINDS: dict[str, Any] = {
    "regex": Regex,
    "choice": Choice,
    "lark": Lark,
    "gbnf": Gbnf,
    "quote": Quote,
    "concat": Concat,
    "one_of": OneOf,
    "repeat": Repeat,
    "free_text": FreeText,
}
_READS_FILES = "import_paths"
_NO_FILES = f"a grammar inside a JSON string cannot have {_READS_FILES}; paste the imported rules into it"


def to_keyword(value: Any) -> Any:
    """A constraint, or one of its fields, as JSON."""
    if isinstance(value, Shorthand):
        return to_keyword(value.expand())
    if not isinstance(value, Constraint):
        return list(map(to_keyword, value)) if isinstance(value, tuple) else value
    name = next((name for name, kind in _KINDS.items() if isinstance(value, kind)), None)
    if name is None:
        advice = "; for JSON there, use pydantic.Json[...]" if "Json" in type(value).__name__ else ""
        raise ConstraintError(f"a {type(value).__name__} cannot stand inside a JSON string{advice}")
    first, *others = [field.name for field in fields(_KINDS[name]) if field.compare]
    keyword = {key: to_keyword(getattr(value, key)) for key in others}
    if keyword.pop(_READS_FILES, None):
        raise ConstraintError(_NO_FILES)
    return {name: to_keyword(getattr(value, first)), **keyword}


def from_keyword(keyword: dict[str, Any]) -> Constraint:
    names = [name for name in _KINDS if name in keyword]
    if len(names) != 1:
        raise ConstraintError(f"expected exactly one of the keys {', '.join(_KINDS)} and json")
    if _READS_FILES in keyword:  # the schema may be a stranger's
        raise ConstraintError(_NO_FILES)
    name, kind = names[0], _KINDS[names[0]]
    options = {key: _field(value) for key, value in keyword.items()}
    first = options.pop(name)
    if unknown := options.keys() - {field.name for field in fields(kind)[1:] if field.compare}:
        raise ConstraintError(f"{name} has no option {min(unknown)[:40]!r}")
    if kind in (Concat, OneOf) and not isinstance(first, list):
        raise ConstraintError(f"{name} must be an array of parts")
    parts = first if kind in (Concat, OneOf) else [first, options.get("separator", "")]
    if kind in (Concat, OneOf, Repeat) and not all(isinstance(part, Constraint | str) for part in parts):
        raise ConstraintError(f"a part of {name} must be a string, or an object that names a constraint")
    constraint: Constraint = kind(*first) if kind in (Concat, OneOf) else kind(first, **options)
    return constraint


def _field(value: Any) -> Any:
    if isinstance(value, dict):
        return from_keyword(value)
    return list(map(_field, value)) if isinstance(value, list) else value


def _annotated_schema(constraint: Constraint, core: Any, handler: Any) -> dict[str, Any]:
    schema: dict[str, Any] = handler(core)
    options = [schema, *schema.get("anyOf", ())]
    kinds = [option["type"] for option in options if isinstance(option.get("type"), str)]
    if kinds and "string" not in kinds:  # the keyword would let any such value pass
        raise ConstraintError(f"a {type(constraint).__name__} annotates a str, not a JSON {kinds[0]}")
    own = {IN_STRING: to_keyword(constraint)}
    return schema | ({"allOf": [*schema.get("allOf", ()), own]} if IN_STRING in schema else own)


class _PydanticHook:
    """A method that only instances have. On the class, Pydantic would take it for a type's own hook."""

    def __get__(self, constraint: Constraint | None, owner: type) -> Callable[..., dict[str, Any]]:
        if constraint is None:
            raise AttributeError("__get_pydantic_json_schema__")
        return partial(_annotated_schema, constraint)


Constraint.__get_pydantic_json_schema__ = _PydanticHook()  # type: ignore[attr-defined]
