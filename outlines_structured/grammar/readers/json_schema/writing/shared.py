"""The symbols that nearly every schema needs, made once in a process."""

from __future__ import annotations

from functools import lru_cache
from typing import TypeAlias

from outlines_structured.grammar import ir

from ..shapes import ARRAYS, BOOLEANS, EVERYTHING, INTEGERS, NULL, NUMBERS, OBJECTS, STRINGS, Form
from .layout import punctuation
from .numerals import with_max_digits
from .scalars import scalar_symbol

Symbol: TypeAlias = ir.Text | ir.Terminal | ir.Rule

ANY_KEY = ir.Terminal(ir.ANYTHING, ir.Encoding.JSON_STRING, "key", distinct=True)


@lru_cache(maxsize=64)
def shared_symbols(whitespace: str | int, max_digits: int | None) -> dict[Form | None, Symbol]:
    """The plain scalars; also any array, object and value, unless an indent makes them differ by depth."""
    symbols: dict[Form | None, Symbol] = {(shape,): scalar_symbol(shape) for shape in (NULL, BOOLEANS)}
    symbols[STRINGS,] = scalar_symbol(STRINGS)
    for numbers in (NUMBERS, INTEGERS):
        symbols[numbers,] = scalar_symbol(with_max_digits(numbers, max_digits))
    if isinstance(whitespace, int):
        return symbols
    arrays, objects, colon, comma = punctuation(whitespace, 0)
    value = ir.Rule("value", ir.NOTHING)
    items = ir.Seq((arrays.open, value, ir.Repeat(ir.Seq((comma, value))), arrays.close))
    member = ir.Member(ANY_KEY, value)
    members = ir.Members((), (member,), objects.empty, objects.open, colon, comma, objects.close)
    symbols[ARRAYS,] = ir.Rule("array", ir.Alt((arrays.empty, items)))
    symbols[OBJECTS,] = ir.Rule("object", members)
    value.body = ir.Alt([symbols[shape,] for shape in EVERYTHING])
    symbols[EVERYTHING] = value
    return symbols
