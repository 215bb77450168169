"""Templates such as "Section of {name}?", which make a prompt of each row of a table."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from ..errors import RequestError

_BRACES = re.compile(r"\{\{([^{}\n]+)\}\}|\{([^{}\n]+)\}")
_PLAIN_NAME = re.compile(r"\w[\w .-]*")
_EMPTY_CELL_TYPES = ("NoneType", "NAType", "NaTType")  # the last two are pandas'


def columns_of(template: str) -> list[str]:
    """Those that a row must have. Beside a plain name, one such as `Price ($)` may be the template's text."""
    names = dict.fromkeys(name for _, name in _BRACES.findall(template) if name)
    return list(filter(_PLAIN_NAME.fullmatch, names)) or [it for it in names if it[0] not in " \"'"]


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

    def filled(match: re.Match[str]) -> str:
        if escaped := match[1]:
            return match[0][1:-1] if escaped in row or _PLAIN_NAME.fullmatch(escaped) else match[0]
        return _cell_text(row[match[2]]) if match[2] in row else match[0]

    return _BRACES.sub(filled, template)


def is_empty_cell(value: Any) -> bool:
    return type(value).__name__ in _EMPTY_CELL_TYPES or (isinstance(value, Real) and value != value)


def _cell_text(value: Any) -> str:
    if is_empty_cell(value):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
