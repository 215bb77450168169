"""Compares a host's interface with the one that a plugin was written for."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from typing import Any

from outlines_structured import BackendError


@dataclass(frozen=True)
class Host:
    name: str
    advice: str

    def find(self, module: str, *attributes: str) -> Any:
        try:
            found: Any = import_module(module)
            for attribute in attributes:
                found = getattr(found, attribute)
        except (ImportError, AttributeError) as error:
            raise self.mismatch(f"it lacks {'.'.join([module, *attributes])}") from error
        return found

    def require_same_parameters(self, theirs: Any, ours: Any) -> None:
        names = list(signature(theirs).parameters)
        if names != list(signature(ours).parameters):
            raise self.mismatch(f"{theirs.__qualname__} takes ({', '.join(names)})")

    def require_parameters(self, module: str, path: str, known: list[str]) -> None:
        """For what is only called or read. A class is a record that the host fills, so it may gain fields."""
        theirs = self.find(module, *path.split("."))
        parameters = signature(theirs).parameters
        required = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
        is_callable = isinstance(theirs, type) or required <= {*known}
        if [name for name in parameters if name in known] != known or not is_callable:
            raise self.mismatch(f"{path} takes ({', '.join(parameters)})")

    def mismatch(self, difference: str) -> BackendError:
        version = getattr(
            import_module(self.name.lower().replace("-", "_")), "__version__", "of an unknown version"
        )
        return BackendError(
            f"outlines-structured cannot plug into {self.name} {version}: {difference}. {self.advice}"
        )
