"""What stands for a constraint without being one: a schema, a function, or a term of Outlines."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from ..extras import import_extra
from .base import Constraint
from .json_schema import JsonSchema
from .outlines_terms import from_term, outlines_class


class _Signature(JsonSchema):
    """The arguments of a function. Its value is the dict to call the function with."""

    def parse(self, text: str) -> Any:
        from .python_types.functions import keyword_arguments

        value = super().parse(text)
        return value if self._type is None else keyword_arguments(value)


def is_function(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, partial)


def as_constraint(value: Any, from_text: Callable[[str], Constraint] = JsonSchema) -> Constraint:
    """The one rule for what is taken as a constraint, wherever the library asks for one.

    That is a constraint itself, a function for its arguments, a term of Outlines, or a schema as `JsonSchema`
    takes it: a dict, a Python type or JSON text. `from_text` is for a place where a str is something else.
    """
    if isinstance(value, Constraint):
        return value
    if isinstance(value, str):
        return from_text(value)
    if is_function(value):
        import_extra("pydantic", "pydantic")
        from .python_types.functions import arguments_model

        return _Signature(arguments_model(value))
    return JsonSchema(value) if outlines_class(value) is None else from_term(value)
