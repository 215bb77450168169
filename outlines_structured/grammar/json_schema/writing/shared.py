"""The symbols that nearly every schema needs, made once in a process."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TypeAlias

from ... import ir
from ..algebra.scalars import Scalars
from ..shapes import ARRAYS, BOOLEANS, EVERYTHING, INTEGERS, NULL, NUMBERS, OBJECTS, STRINGS, Form
from .layout import punctuation
from .scalars import scalar_symbol

Symbol: TypeAlias = ir.Text | ir.Terminal | ir.Rule

ANY_KEY = ir.Terminal(ir.ANYTHING, ir.Spelling.JSON_STRING, "key", distinct=True)

_SCALARS: tuple[Scalars, ...] = (NULL, BOOLEANS, NUMBERS, INTEGERS, STRINGS)
_SCALAR_SYMBOLS: Mapping[Form, Symbol] = {(shape,): scalar_symbol(shape) for shape in _SCALARS}


@cache
def shared_symbols(whitespace: str | int) -> Mapping[Form, Symbol]:
    """The plain scalars; also any array, object and value, unless an indent makes them differ by depth."""
    if isinstance(whitespace, int):
        return _SCALAR_SYMBOLS
    arrays, objects, colon, comma = punctuation(whitespace, 0)
    value = ir.Rule("value", ir.NOTHING)
    items = ir.Seq((arrays.open, value, ir.Repeat(ir.Seq((comma, value))), arrays.close))
    member = ir.Member(ANY_KEY, value)
    members = ir.Members((), (member,), True, objects.empty, objects.open, colon, comma, objects.close)
    symbols = dict(_SCALAR_SYMBOLS)
    symbols[ARRAYS,] = ir.Rule("array", ir.Alt((arrays.empty, items)))
    symbols[OBJECTS,] = ir.Rule("object", members)
    value.body = ir.Alt([symbols[shape,] for shape in EVERYTHING])
    symbols[EVERYTHING] = value
    return symbols
