"""Intersection and complement of the shapes of null, booleans, numbers and strings."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from math import gcd, lcm
from typing import Any

from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import NODE_COST

from ..context import Context
from ..locations import limit_at
from ..shapes import Constants, Number, Numbers, Strings, lesser

Scalars = Constants | Numbers | Strings

_MOST_BITS_OF_A_STEP = 8000
"""Python refuses to print a number of over 4,300 digits."""


def holds(context: Context, shape: Scalars, value: Any) -> bool:
    """Whether a shape has a value of its own kind."""
    if isinstance(shape, Constants):
        return value in shape.values
    if value in shape.excluded:
        return False
    if isinstance(shape, Strings):
        context.charge(2 * len(shape.patterns))
        fits = shape.min <= len(value) and (shape.max is None or len(value) <= shape.max)
        return fits and all(context.matches(pattern, value) for pattern in _patterns(shape))
    context.charge(NODE_COST * (1 + len(shape.not_steps)))  # fractions are slow
    on_step = shape.step is None or value % shape.step == 0
    return on_step and in_range(shape, value) and all(value % step for step in shape.not_steps)


def in_range(shape: Numbers, value: Number) -> bool:
    above = shape.low is None or value > shape.low or (value == shape.low and not shape.low_open)
    return above and (
        shape.high is None or value < shape.high or (value == shape.high and not shape.high_open)
    )


def meet_constants(context: Context, constants: Constants, other: Scalars) -> Constants | None:
    integer = constants.integer or (not isinstance(other, Strings) and other.integer)
    if isinstance(other, Constants) and len(other.values) < len(constants.values):
        constants, other = other, constants
    context.charge(4 * len(constants.values))
    if isinstance(other, Constants):
        values = {value: None for value in constants.values if value in other.values}
    else:
        values = {value: None for value in constants.values if holds(context, other, value)}
    if len(values) == len(constants.values) and integer == constants.integer:
        return constants
    return Constants(constants.kind, values, integer) if values else None


def constants_without(context: Context, constants: Constants, other: Scalars) -> Constants | None:
    context.charge(4 * len(constants.values))
    values = {value: None for value in constants.values if not holds(context, other, value)}
    return Constants(constants.kind, values, constants.integer) if values else None


def meet_strings(context: Context, first: Strings, second: Strings) -> Strings | None:
    context.charge(sum([len(shape.excluded) + 4 * len(shape.patterns) for shape in (first, second)]))
    least, most = max(first.min, second.min), lesser(first.max, second.max)
    if most is not None and least > most:
        return None
    patterns = tuple(dict.fromkeys(first.patterns + second.patterns))
    name = first.name if first.patterns else second.name
    context.charge(4 * (len(first.grammars) + len(second.grammars)))
    grammars = tuple(dict.fromkeys(first.grammars + second.grammars))
    if len(dict(grammars)) < len(grammars):  # both in and out of one grammar
        return None
    return Strings(least, most, patterns, first.excluded | second.excluded, name, grammars)


def strings_outside(shape: Strings) -> Iterator[Strings | Constants]:
    if shape.min:
        yield Strings(max=shape.min - 1)
    if shape.max is not None:
        yield Strings(min=shape.max + 1)
    for pattern in shape.patterns:
        yield Strings(patterns=(pattern.item if isinstance(pattern, ir.Not) else ir.Not(pattern),))
    for sentences, is_in in shape.grammars:
        yield Strings(grammars=((sentences, not is_in),))
    if shape.excluded:
        yield Constants(shape.kind, dict.fromkeys(sorted(shape.excluded)))


def _patterns(shape: Strings) -> tuple[ir.Node, ...]:
    if not shape.grammars:
        return shape.patterns
    return (
        *shape.patterns,
        *(one.pattern if is_in else ir.Not(one.pattern) for one, is_in in shape.grammars),
    )


def string_pattern(shape: Scalars) -> ir.Node:
    """The decoded strings of a shape."""
    if isinstance(shape, Constants):
        return ir.Alt([ir.Text(value) for value in shape.values])
    assert isinstance(shape, Strings)
    parts = list(_patterns(shape))
    if shape.min or shape.max is not None:
        parts.append(ir.Repeat(ir.ANY_CHAR, shape.min, shape.max))
    if shape.excluded:
        parts = [
            *(parts or [ir.ANYTHING]),
            ir.Not(ir.Alt([ir.Text(text) for text in sorted(shape.excluded)])),
        ]
    return ir.And(parts) if len(parts) > 1 else parts[0] if parts else ir.ANYTHING


def meet_numbers(context: Context, first: Numbers, second: Numbers) -> Numbers | None:
    context.charge(sum([len(shape.excluded) + 4 * len(shape.not_steps) for shape in (first, second)]))
    lows = [(shape.low, shape.low_open) for shape in (first, second) if shape.low is not None]
    highs = [(shape.high, not shape.high_open) for shape in (first, second) if shape.high is not None]
    low, low_open = max(lows) if lows else (None, False)
    high, high_closed = min(highs) if highs else (None, True)
    shape = Numbers(
        low,
        low_open,
        high,
        not high_closed,
        common_multiple(first.step, second.step),
        first.integer or second.integer,
        tuple(dict.fromkeys(first.not_steps + second.not_steps)),
        first.excluded | second.excluded,
        first.location or second.location,
    )
    if not has_numbers(shape):
        return None
    if shape.step and shape.step.numerator.bit_length() > _MOST_BITS_OF_A_STEP:
        raise limit_at(shape.location, "the multipleOf keywords together have too many digits")
    return shape


def common_multiple(first: Number | None, second: Number | None) -> Number | None:
    if first is None or second is None:
        return first or second
    step = Fraction(lcm(first.numerator, second.numerator), gcd(first.denominator, second.denominator))
    return step.numerator if step.denominator == 1 else step


def has_numbers(shape: Numbers) -> bool:
    """False if the range and the steps leave nothing."""
    if shape.step is not None and any(shape.step % step == 0 for step in shape.not_steps):
        return False
    if shape.low is None or shape.high is None:
        return True
    if shape.step is not None:
        low, high = outermost_steps(shape, shape.step)
        return low is None or high is None or low <= high
    return shape.low < shape.high or (shape.low == shape.high and not (shape.low_open or shape.high_open))


def outermost_steps(shape: Numbers, step: Number) -> tuple[Number | None, Number | None]:
    """The least and the greatest multiple of `step` that the bounds allow."""
    low, high = shape.low, shape.high
    if low is not None:
        low = (low // step + 1 if shape.low_open else -(-low // step)) * step
    if high is not None:
        high = (-(-high // step) - 1 if shape.high_open else high // step) * step
    return low, high


def numbers_outside(shape: Numbers) -> Iterator[Numbers | Constants]:
    if shape.low is not None:
        yield Numbers(high=shape.low, high_open=not shape.low_open)
    if shape.high is not None:
        yield Numbers(low=shape.high, low_open=not shape.high_open)
    if shape.step is not None:
        yield Numbers(not_steps=(shape.step,), location=shape.location)
    for step in shape.not_steps:
        yield Numbers(step=step, integer=step.denominator == 1, location=shape.location)
    if shape.excluded:
        yield Constants(shape.kind, dict.fromkeys(sorted(shape.excluded)), integer=True)
