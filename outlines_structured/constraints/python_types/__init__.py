"""Python types as schemas, through Pydantic. Importing this package imports Pydantic."""

from __future__ import annotations

import json
import operator
import sys
from types import UnionType, new_class
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import SchemaError

from outlines_structured.errors import ConstraintError

from .generator import Generator

_MOST_CACHED = 256


class _KnownType(NamedTuple):
    adapter: TypeAdapter[Any]
    text: str
    validators: list[tuple[type, object]]
    """Each class in the type, with the validator that it had. `model_rebuild` gives it another."""


_cached: dict[type, _KnownType] = {}


def read_type(python_type: Any) -> tuple[TypeAdapter[Any], str]:
    """A type's validator and schema text. Only classes are cached, since `==` ignores a union's order."""
    if not isinstance(python_type, type):
        return _read(python_type)[:2]
    known = _cached.get(python_type)
    if known is None or any(_validator(cls) is not validator for cls, validator in known.validators):
        if len(_cached) >= _MOST_CACHED:
            _cached.clear()
        known = _cached[python_type] = _read(python_type)
    return known[:2]


def _validator(cls: type) -> object:
    return vars(cls).get("__pydantic_validator__")


def _read(python_type: Any) -> _KnownType:
    try:
        adapter = TypeAdapter(_portable(python_type, {}) if sys.version_info < (3, 12) else python_type)
        generator = Generator(
            getattr(python_type, "model_config", None) or getattr(python_type, "__pydantic_config__", None)
        )
        schema = generator.generate(adapter.core_schema)
    except (PydanticUserError, SchemaError, NameError, TypeError, ValueError) as error:
        raise ConstraintError(f"{python_type!r} is not a schema, nor a type that has one: {error}") from error
    validators = [(cls, _validator(cls)) for cls in generator.classes]
    return _KnownType(adapter, json.dumps(schema, ensure_ascii=False), validators)


def _portable(hint: Any, done: dict[Any, Any]) -> Any:
    """The same type, with each `TypedDict` remade as the kind that Pydantic takes on Python 3.11."""
    if typing_extensions.is_typeddict(hint):
        if hint not in done:
            done[hint] = copy = new_class(
                hint.__name__, (typing_extensions.TypedDict,), {"total": hint.__total__}
            )
            fields = get_type_hints(hint, localns={hint.__name__: hint}, include_extras=True)
            copy.__annotations__ = {name: _portable(field, done) for name, field in fields.items()}
            for name in ("__required_keys__", "__optional_keys__", "__pydantic_config__", "__doc__"):
                if hasattr(hint, name):
                    setattr(copy, name, getattr(hint, name))
        return done[hint]
    arguments = get_args(hint)
    remade = tuple(_portable(argument, done) for argument in arguments)
    if all(map(operator.is_, arguments, remade)):
        return hint
    origin = Union if isinstance(hint, UnionType) else get_origin(hint)
    return origin[remade if len(remade) > 1 else remade[0]]
