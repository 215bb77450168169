"""The arithmetic of llguidance's parametric rules, which carry one unsigned 64-bit number.

`name::set_bit(0)` passes on a changed number, and `%if bit_clear(0)` guards an alternative. `rules` makes one
plain rule for each number that can be reached, so `Limits.compile_work` bounds how many those may be.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from outlines_structured.errors import ConstraintError

Function: TypeAlias = Callable[[int], int]
"""Of the number that the rule at hand was given."""

_WORD = re.compile(r"\[\s*+(\d{1,2})\s*+:\s*+(\d{1,2})\s*+\]|\w++|\S", re.ASCII)
_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,16}|[0-9]{1,20}")
_BITS = 64


def _field(number: int, mask: int) -> int:
    return (number & mask) // (mask & -mask)


def _comparisons(name: str) -> dict[str, tuple[str, Callable[..., int]]]:
    compare = getattr(operator, name)
    return {
        name: ("rn", lambda p, mask, n: compare(_field(p, mask), n)),
        f"bit_count_{name}": ("rn", lambda p, mask, n: compare((p & mask).bit_count(), n)),
    }


# Each function has the kinds of its arguments: a bit or a range of bits (both come as a mask), a number or a
# condition.
_VALUES: dict[str, tuple[str, Callable[..., int]]] = {
    "set_bit": ("b", operator.or_),
    "clear_bit": ("b", lambda p, mask: p & ~mask),
    "bit_and": ("n", operator.and_),
    "bit_or": ("n", operator.or_),
    "incr": ("r", lambda p, mask: p if p & mask == mask else p + (mask & -mask)),
    "decr": ("r", lambda p, mask: p - (mask & -mask) if p & mask else p),
}
_CONDITIONS: dict[str, tuple[str, Callable[..., int]]] = {
    "true": ("", lambda p: True),
    "bit_set": ("b", operator.and_),
    "bit_clear": ("b", lambda p, mask: not p & mask),
    "is_ones": ("r", lambda p, mask: p & mask == mask),
    "is_zeros": ("r", lambda p, mask: not p & mask),
    "and": ("cc", lambda p, one, other: one(p) and other(p)),
    "or": ("cc", lambda p, one, other: one(p) or other(p)),
    "not": ("c", lambda p, one: not one(p)),
    **{name: row for it in ("eq", "ne", "lt", "le", "gt", "ge") for name, row in _comparisons(it).items()},
}


def read_function(text: str, *, is_condition: bool) -> Function:
    """What follows `%if`, or else `::`. Raises a `ConstraintError` that has no place yet."""
    words = list(_WORD.finditer(text))[::-1]

    def take(expected: str = "") -> re.Match[str]:
        if not words or (expected and words[-1][0] != expected):
            raise ConstraintError(
                f"expected {repr(expected) if expected else 'more'} in {text.strip()[:80]!r}"
            )
        return words.pop()

    def call(table: dict[str, tuple[str, Callable[..., int]]]) -> Function:
        name = take()[0]
        if name not in table:
            raise ConstraintError(f"{name[:40]!r} is unknown here; there are {', '.join(table)}")
        kinds, function = table[name]
        arguments: list[Any] = []
        if kinds or (words and words[-1][0] == "("):
            take("(")
            for kind in kinds:
                if arguments:
                    take(",")
                arguments.append(call(_CONDITIONS) if kind == "c" else _argument(kind, take()))
            take(")")
        return lambda number: function(number, *arguments)

    if not is_condition and text == "_":
        return lambda number: number
    if not is_condition and text[0].isdecimal():
        constant = _argument("n", take())
        return lambda _: constant
    function = call(_CONDITIONS if is_condition else _VALUES)
    if words:
        raise ConstraintError(f"unexpected {words[-1][0][:40]!r} in {text.strip()[:80]!r}")
    return function


def _argument(kind: str, word: re.Match[str]) -> Any:
    if kind == "r":
        first, end = (0, _BITS) if word[0] == "_" else (int(word[1] or 0), int(word[2] or 0))
        if not first < end <= _BITS:
            raise ConstraintError(f"expected a range of bits such as [0:3] or _, not {word[0][:40]!r}")
        return (1 << end) - (1 << first)
    bound = _BITS if kind == "b" else 1 << _BITS
    number = int(word[0], 16 if "x" in word[0] else 10) if _NUMBER.fullmatch(word[0]) else bound
    if number >= bound:
        raise ConstraintError(f"expected a number below {bound}, not {word[0][:40]!r}")
    return 1 << number if kind == "b" else number
