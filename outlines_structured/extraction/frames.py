"""Reads a DataFrame of pandas or Polars, and imports neither."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def cells_of(given: Any) -> Iterable[tuple[Any, ...]] | None:
    """Those of each row. None for anything but a DataFrame."""
    rows: Iterable[tuple[Any, ...]] | None = None
    if hasattr(given, "itertuples"):
        rows = given.itertuples(index=False, name=None)
    elif hasattr(given, "iter_rows"):
        rows = given.iter_rows()
    return rows
