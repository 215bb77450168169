"""Templates such as "Section of {name}?", which make a prompt of each row of a table."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from ..errors import RequestError

_PLACEHOLDER = re.compile(r"\{(\{\w[\w .-]*\})\}|\{(\w[\w .-]*)\}")
_EMPTY_CELL_TYPES = ("NoneType", "NAType", "NaTType")  # the last two are pandas'


def columns_of(template: str) -> list[str]:
    return list(dict.fromkeys(name for _, name in _PLACEHOLDER.findall(template) if name))


def check_columns(template: str, names: Collection[Any]) -> None:
    for name in columns_of(template):
        if name not in names:
            known = ", ".join(map(str, names)) or "none"
            raise RequestError(
                f"the template names the field {name!r}, and the row has {known:.300}", "template"
            )


def fill(template: str, row: Mapping[str, Any]) -> str:
    """`{{name}}` gives `{name}`, and all other braces stay. A cell's own braces mean nothing."""
    check_columns(template, row)
    return _PLACEHOLDER.sub(lambda match: match[1] or _cell_text(row[match[2]]), template)


def is_empty_cell(value: Any) -> bool:
    return type(value).__name__ in _EMPTY_CELL_TYPES or (isinstance(value, Real) and value != value)


def _cell_text(value: Any) -> str:
    if is_empty_cell(value):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
