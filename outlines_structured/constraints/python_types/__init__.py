"""Python types as schemas, through Pydantic. Importing this package imports Pydantic."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import SchemaError

from outlines_structured.errors import ConstraintError

from ..schema_text import schema_text
from .generator import Generator
from .typed_dicts import portable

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
        adapter = TypeAdapter(portable(python_type))
        generator = Generator(
            getattr(python_type, "model_config", None) or getattr(python_type, "__pydantic_config__", None)
        )
        schema = generator.generate(adapter.core_schema)
    except (PydanticUserError, SchemaError, NameError, TypeError, ValueError) as error:
        raise ConstraintError(f"{python_type!r} is not a schema, nor a type that has one: {error}") from error
    validators = [(cls, _validator(cls)) for cls in generator.classes]
    return _KnownType(adapter, schema_text(json.dumps(schema, ensure_ascii=False)), validators)
