"""What stands for a constraint without being one: a schema, a function, or an object of Outlines.

Outlines' classes are known by their names, so that it is never imported.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import ConstraintError
from ..extras import import_extra
from .base import Constraint
from .dialect import grammar_constraint
from .json_schema import JsonSchema
from .texts import Choice, Regex


class _Signature(JsonSchema):
    """The arguments of a function. Its value is the dict to call the function with."""

    def parse(self, text: str) -> Any:
        from .python_types.functions import keyword_arguments

        value = super().parse(text)
        return value if self._type is None else keyword_arguments(value)


def as_constraint(value: Any, from_text: Callable[[str], Constraint] = JsonSchema) -> Constraint:
    """The one rule for what is taken as a constraint, wherever the library asks for one.

    That is a constraint itself, a function for its arguments, a term of Outlines, or a schema as `JsonSchema`
    takes it: a dict, a Python type or JSON text. `from_text` is for a place where a str is something else.
    """
    if isinstance(value, Constraint):
        return value
    if isinstance(value, str):
        return from_text(value)
    if inspect.isroutine(value) or isinstance(value, partial):
        import_extra("pydantic", "pydantic")
        from .python_types.functions import arguments_model

        return _Signature(arguments_model(value))
    match outlines_class(value):
        case None:
            return JsonSchema(value)
        case "Regex":
            return Regex(value.pattern)
        case "CFG":
            return grammar_constraint(value.definition)
        case "JsonSchema":
            return _json_schema(value)
        case "Choice":
            return Choice(map(_option, value.items))
        case other:
            raise ConstraintError(
                f"of Outlines' types, only Regex, CFG, JsonSchema and Choice are taken, not {other}; "
                "outlines.types.dsl.to_regex gives a pattern for Regex"
            )


def outlines_class(value: object) -> str | None:
    """The name of the class of Outlines that the value is an instance of, if any."""
    classes = type(value).__mro__
    return next((it.__name__ for it in classes if it.__module__.startswith("outlines.")), None)


def _json_schema(term: Any) -> JsonSchema:
    if term.whitespace_pattern is None:
        return JsonSchema(term.schema)
    if term.whitespace_pattern == "":
        return JsonSchema(term.schema, whitespace="compact")
    raise ConstraintError(
        f"the whitespace_pattern {term.whitespace_pattern!r} cannot be enforced; "
        "leave it out, or use the whitespace option of outlines_structured.JsonSchema"
    )


def _option(item: Any) -> str:
    if not isinstance(item, str | int | float):
        raise ConstraintError(
            f"a Choice of Outlines may hold texts and numbers here, not {item!r:.60}; use OneOf"
        )
    return str(item)
