"""On Python 3.11 Pydantic takes only the `TypedDict` of `typing_extensions`, while users write `typing`'s."""

from __future__ import annotations

import operator
import sys
from copy import copy
from dataclasses import is_dataclass
from types import UnionType, new_class
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import GetPydanticSchema


def portable(hint: Any) -> Any:
    """The same type, with each `TypedDict` in it remade as the kind that Pydantic takes."""
    return _portable(hint, {}) if sys.version_info < (3, 12) else hint


def _portable(hint: Any, done: dict[Any, Any]) -> Any:
    is_plain_dataclass = (
        isinstance(hint, type) and is_dataclass(hint) and "__pydantic_fields__" not in vars(hint)
    )
    if is_plain_dataclass or typing_extensions.is_typeddict(hint):
        if hint not in done:
            (_remake_dataclass if is_plain_dataclass else _remake_typed_dict)(hint, done)
        return done[hint]
    arguments = get_args(hint)
    remade = tuple(_portable(argument, done) for argument in arguments)
    if all(map(operator.is_, arguments, remade)):
        return hint
    origin = Union if isinstance(hint, UnionType) else get_origin(hint)
    return origin[remade if len(remade) > 1 else remade[0]]


def _hints(cls: type) -> dict[str, Any]:
    return get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)


def _remake_typed_dict(cls: Any, done: dict[Any, Any]) -> None:
    done[cls] = remade = new_class(cls.__name__, (typing_extensions.TypedDict,), {"total": cls.__total__})
    remade.__annotations__ = {name: _portable(field, done) for name, field in _hints(cls).items()}
    for name in ("__required_keys__", "__optional_keys__", "__pydantic_config__", "__doc__"):
        if hasattr(cls, name):
            setattr(remade, name, getattr(cls, name))


def _remake_dataclass(cls: Any, done: dict[Any, Any]) -> None:
    """Pydantic reads the fields of a subclass, and makes instances of the class itself."""
    done[cls] = cls
    try:
        hints = _hints(cls)
    except NameError:  # Pydantic looks in more places, and reports what it cannot find
        return
    changed = {name: new for name, old in hints.items() if (new := _portable(old, done)) is not old}
    if not changed:
        return
    fields = {name: copy(field) for name, field in cls.__dataclass_fields__.items()}
    for name in changed.keys() & fields.keys():
        fields[name].type = changed[name]
    remade = type(cls.__name__, (cls,), {"__dataclass_fields__": fields, "__doc__": cls.__doc__})

    def core_schema(_: Any, handler: Any) -> Any:
        schema = handler.generate_schema(remade)
        handler.resolve_ref_schema(schema)["cls"] = cls
        return schema

    done[cls] = Annotated[object, GetPydanticSchema(core_schema)]
