"""What the values in a shape cost to combine and to spell, in the steps of `Limits.compile_work`.

A reference lets a short schema use a long list or a long number thousands of times, so each use is
charged by its size, before the work is done.
"""

from __future__ import annotations

from collections.abc import Collection

from outlines_structured.grammar.meter import NODE_COST, Meter

from .shapes import Constants, Kind, Number, Numbers, Strings

_NUMERAL_COST = 5 * NODE_COST
_BOUND_COST = 25 * NODE_COST
_DIGIT_OF_A_BOUND_COST = 8 * NODE_COST


def charge_spelling(meter: Meter, shape: Constants | Numbers | Strings) -> None:
    """For making the pattern of a shape."""
    if isinstance(shape, Strings):
        if shape.excluded:
            meter.charge(_texts_cost(shape.excluded))
    elif isinstance(shape, Numbers):
        bounds = (shape.low, shape.high, shape.step, *shape.not_steps, *shape.excluded)
        cost = sum([_BOUND_COST + _DIGIT_OF_A_BOUND_COST * _digits(one) for one in bounds if one is not None])
        if shape.not_steps or shape.excluded:
            meter.charge(cost)
        else:  # such terminals are cached
            meter.charge_once((bounds, shape.low_open, shape.high_open, shape.integer), cost)
    elif shape.kind is Kind.STRING:
        meter.charge(_texts_cost(shape.values))
    elif shape.kind is Kind.NUMBER:
        meter.charge(sum([_NUMERAL_COST + 2 * _digits(value) for value in shape.values]))


def _texts_cost(texts: Collection[str]) -> int:
    return NODE_COST * len(texts) + sum(map(len, texts))


def _digits(value: Number) -> int:
    """Roughly how many it has when written out."""
    return max(value.numerator.bit_length(), value.denominator.bit_length()) * 3 // 10 + 1
