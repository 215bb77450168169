"""`multipleOf`. The engine follows the remainder digit by digit, which costs a state for each remainder."""

from __future__ import annotations

from dataclasses import replace

from outlines_structured.grammar import ir

from ..algebra.scalars import holds, meet_numbers, outermost_steps
from ..constant_patterns import constant_pattern
from ..context import Context
from ..shapes import Constants, Kind, Number, Numbers
from .ranges import decimal_parts

_MAX_MODULUS = 20_000
_LISTED = 2000
"""With a larger modulus, the multiples are listed instead, up to this many."""


def digits_of(step: Number) -> tuple[int, int]:
    """(modulus, scale) with step = modulus / 10**scale, where the modulus ends in no zero."""
    whole, fraction = decimal_parts(step)
    digits = f"{whole}{fraction}"
    significant = digits.rstrip("0")
    return int(significant), len(fraction) - (len(digits) - len(significant))


def multiples(step: Number, *, zeros_apart: bool = False) -> ir.Node:
    """Among numerals with no exponent, those of the multiples of a step.

    With `zeros_apart`, a wrong remainder ends at the step's last location, and is not followed through every
    count of trailing zeros that a bound on digits allows.
    """
    modulus, scale = digits_of(step)
    if scale >= 0 and not zeros_apart:
        return ir.Multiple(modulus, scale)
    if scale >= 0:
        places = rf"(?:\.[0-9]{{1,{scale}}})?" if scale else ""
        significant = ir.And((constant_pattern(f"-?[0-9]+{places}"), ir.Multiple(modulus, scale)))
        return ir.Seq((significant, constant_pattern(r"\.?0*" if scale else r"(?:\.0+)?")))
    head = ir.And((constant_pattern("-?[0-9]+"), ir.Multiple(modulus, 0)))
    whole = ir.Alt((ir.Seq((head, ir.Text("0" * -scale))), constant_pattern("-?0")))
    return ir.Seq((whole, constant_pattern(r"(?:\.0+)?")))


def within_reach(context: Context, shape: Numbers) -> Numbers | Constants:
    """The same numbers, or those nearest to zero if a step has too many digits to follow."""
    for step in shape.not_steps:
        if digits_of(step)[0] > _MAX_MODULUS:
            context.narrow(shape.location, "numbers that must miss this multipleOf stay below it")
            near = Numbers(-step, True, step, True, excluded=frozenset((0,)))
            others = tuple(other for other in shape.not_steps if other != step)
            smaller = meet_numbers(context, replace(shape, not_steps=others), near)
            if smaller is None:
                return Constants(Kind.NUMBER, {})
            return within_reach(context, replace(smaller, max_digits=shape.max_digits))
    if shape.step is None or digits_of(shape.step)[0] <= _MAX_MODULUS:
        return shape
    context.charge(200 * _LISTED)
    low, high = (
        None if bound is None else bound // shape.step for bound in outermost_steps(shape, shape.step)
    )
    first = -_LISTED // 2 if high is None else min(-_LISTED // 2, high - _LISTED + 1)
    first = first if low is None else max(first, low)
    last = first + _LISTED - 1 if high is None else min(first + _LISTED - 1, high)
    if (first, last) != (low, high):
        context.narrow(shape.location, f"only the {_LISTED} multiples nearest to zero")
    values = (count * shape.step for count in range(first, last + 1))
    return Constants(
        Kind.NUMBER, {value: None for value in values if holds(context, shape, value)}, shape.integer
    )
