"""A typed function as the class of its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from outlines_structured.errors import ConstraintError

from .typed_dicts import portable


@lru_cache(maxsize=256)
def arguments_model(function: Callable[..., Any]) -> type[BaseModel]:
    """The class has the function's name and description, and a field with an alias for each parameter.

    An alias can be any name, also one that a Pydantic field cannot have, such as `json` or `_id`.
    """
    bound = function.keywords if isinstance(function, partial) else {}
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__)
    try:
        parameters = inspect.signature(function).parameters
        hints = get_type_hints(inner, include_extras=True)
    except (NameError, TypeError, ValueError) as error:
        raise ConstraintError(f"the signature of the function {name!r} cannot be read: {error}") from error
    docstring = docstring_parser.parse(inspect.getdoc(inner) or "")
    described = {parameter.arg_name: parameter.description for parameter in docstring.params}
    fields: dict[str, Any] = {}
    for key, parameter in parameters.items():
        if key in bound or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if key not in hints:
            raise ConstraintError(f"the parameter {key!r} of the function {name!r} needs a type annotation")
        hint, default = portable(hints[key]), parameter.default
        hint, *extras = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        description = described.get(key) or next((one for one in extras if isinstance(one, str)), None)
        if isinstance(default, FieldInfo):
            extras, default = [*extras, default], parameter.empty
        own = [Field(description=description)] if description else []
        annotation: Any = Annotated[hint, *own, *extras, Field(alias=key)]
        fields[f"field{len(fields)}"] = (
            annotation,
            PydanticUndefined if default is parameter.empty else default,
        )
    summary = "\n\n".join(filter(None, (docstring.short_description, docstring.long_description)))
    try:
        model: type[BaseModel] = create_model(
            name, __doc__=summary or None, __config__=ConfigDict(extra="forbid"), **fields
        )
    except (PydanticUserError, TypeError, ValueError) as error:
        raise ConstraintError(f"a parameter of the function {name!r} has no schema: {error}") from error
    return model


def keyword_arguments(instance: BaseModel) -> dict[str, Any]:
    """What to call the function with, from an instance of its `arguments_model`."""
    fields = type(instance).model_fields
    given = instance.model_fields_set
    return {str(field.alias): getattr(instance, key) for key, field in fields.items() if key in given}


def call_with(function: Callable[..., Any], instance: BaseModel) -> Any:
    """Calls the function with an instance of its `arguments_model`."""
    values = {str(field.alias): getattr(instance, key) for key, field in type(instance).model_fields.items()}
    given = keyword_arguments(instance)
    positional, named = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        has_own_default = parameter.default is not parameter.empty and not isinstance(
            parameter.default, FieldInfo
        )
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(values[name])
        elif name in values and (name in given or not has_own_default):
            named[name] = values[name]
    return function(*positional, **named)
