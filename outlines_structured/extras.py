"""Optional dependencies, imported on first use."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from .errors import MissingExtraError


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, or say which extra of this package brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name or module} is not installed; "
            f"install it with: pip install 'outlines-structured[{extra}]'"
        ) from error
