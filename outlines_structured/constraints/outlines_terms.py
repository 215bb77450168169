"""Outlines' terms as constraints. Its classes are known by their names, so that it need not be installed."""

from __future__ import annotations

import json
from importlib import import_module
from typing import Any

from ..errors import ConstraintError
from .base import Constraint
from .dialect import grammar_constraint
from .json_schema import JsonSchema
from .structural_tag import StructuralTag
from .texts import Choice, Regex

_DSL = "outlines.types.dsl"


def outlines_class(value: object) -> str | None:
    """The name of the class of Outlines that the value is an instance of, if any."""
    classes = type(value).__mro__
    return next((it.__name__ for it in classes if it.__module__.startswith("outlines.")), None)


def from_term(term: Any) -> Constraint:
    match outlines_class(term):
        case "Regex":
            return Regex(term.pattern)
        case "CFG":
            return grammar_constraint(term.definition)
        case "JsonSchema":
            return JsonSchema(term.schema, whitespace="compact" if _is_compact(term) else "flexible")
        case "Choice" if all(isinstance(item, str | int | float) for item in term.items):
            return Choice(map(str, term.items))
    return StructuralTag(_format(term)) if _holds_a_schema(term) else Regex(_pattern(term))


def _is_compact(schema: Any) -> bool:
    if schema.whitespace_pattern not in (None, ""):
        raise ConstraintError(
            f"the whitespace_pattern {schema.whitespace_pattern!r} cannot be enforced; "
            "leave it out, or use the whitespace option of outlines_structured.JsonSchema"
        )
    return schema.whitespace_pattern is not None


def _inner_terms(term: Any) -> list[Any]:
    match outlines_class(term):
        case "Choice":
            return list(map(import_module(_DSL).python_types_to_terms, term.items))
        case "Alternatives" | "Sequence":
            return list(term.terms)
    return [term.term] if hasattr(term, "term") else []


def _holds_a_schema(term: Any) -> bool:
    """Outlines would make a regex of it, and leave out the keywords that it does not know."""
    return outlines_class(term) == "JsonSchema" or any(map(_holds_a_schema, _inner_terms(term)))


def _pattern(term: Any) -> str:
    try:
        return str(import_module(_DSL).to_regex(term))
    except TypeError as error:
        raise ConstraintError(
            f"this {outlines_class(term)} of Outlines is no constraint, or has a CFG inside it; "
            "use OneOf, Concat or Repeat to combine grammars"
        ) from error


def _format(term: Any) -> dict[str, Any]:
    """As a structural tag writes it."""
    if not _holds_a_schema(term):
        return {"type": "regex", "pattern": _pattern(term)}
    inner = list(map(_format, _inner_terms(term)))
    match outlines_class(term):
        case "JsonSchema":
            blanks = 0 if _is_compact(term) else None
            return {
                "type": "json_schema",
                "json_schema": json.loads(term.schema),
                "max_whitespace_cnt": blanks,
            }
        case "Choice" | "Alternatives":
            return {"type": "or", "elements": inner}
        case "Sequence":
            return {"type": "sequence", "elements": inner}
        case "Optional":
            least, most = 0, 1
        case "KleenePlus":
            least, most = 1, -1
        case "QuantifyExact":
            least = most = term.count
        case _:
            least, most = getattr(term, "min_count", 0), getattr(term, "max_count", -1)
    return {"type": "repeat", "min": least, "max": most, "content": inner[0]}
