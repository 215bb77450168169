"""Constraints as JSON, and back.

A frozen dataclass is an object with its `kind` and the fields that it compares; a tuple is a list. Only the
dataclasses of this package can be named, and each is made by its constructor, which checks what it is given.
So a constructor must take each field by its name, but for the first, which it may call anything.
"""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any

from ..errors import ConstraintError
from .base import Constraint, Shorthand


@cache
def _kinds() -> dict[str, Any]:
    names = [
        info.name for info in pkgutil.iter_modules(import_module(__package__).__path__) if not info.ispkg
    ]
    return {
        kind.__name__: kind
        for name in names
        for kind in vars(import_module(f"{__package__}.{name}")).values()
        if isinstance(kind, type) and is_dataclass(kind) and kind.__module__.startswith(__package__)
    }


def to_json(value: Any) -> Any:
    """A Python type stays behind, since its schema says what to generate. A shorthand is its expansion."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(to_json, value))
    if isinstance(value, Shorthand):
        return to_json(value.expand())
    for kind in type(value).__mro__:
        if _kinds().get(kind.__name__) is kind:
            names = [field.name for field in fields(kind) if field.compare]
            return {"kind": kind.__name__, **{name: to_json(getattr(value, name)) for name in names}}
    raise ConstraintError(f"a {type(value).__name__} cannot be saved")


def from_json(description: Any) -> Constraint:
    """Raises `ValueError`, `TypeError` or `KeyError` for what `to_json` did not write."""
    constraint = _rebuild(description)
    if not isinstance(constraint, Constraint):
        raise TypeError(f"expected a constraint, not a {type(constraint).__name__}")
    return constraint


def _rebuild(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_rebuild, value))
    if not isinstance(value, dict):
        return value
    kind = _kinds()[value["kind"]]
    if issubclass(kind, Shorthand):
        raise TypeError(f"a {kind.__name__} is saved as its expansion")
    arguments = {name: _rebuild(inner) for name, inner in value.items() if name != "kind"}
    match _first_parameter(kind):
        case None | inspect.Parameter.KEYWORD_ONLY:
            return kind(**arguments)
        case inspect.Parameter.VAR_POSITIONAL:
            return kind(*arguments.pop(fields(kind)[0].name), **arguments)
    return kind(arguments.pop(fields(kind)[0].name), **arguments)


@cache
def _first_parameter(kind: type) -> int | None:
    return next((one.kind for one in inspect.signature(kind).parameters.values()), None)


def objects_in(description: Any) -> Iterator[dict[str, Any]]:
    """Each dataclass in what `to_json` gave."""
    pending = [description]
    for value in pending:
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
