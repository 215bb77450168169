"""The numerals of a set of numbers.

Bounds are exact decimals. But most programs read a numeral into a double, and 0.99999999999999999999
then is no longer below 1. So an open bound closes at the nearest double inside it, which keeps every
numeral that `json.dumps` writes and is right for both kinds of reader.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache

from ... import ir
from ...build import alt, seq
from ..algebra.scalars import in_range, outermost_steps
from ..formats import constant_pattern
from ..shapes import Number, Numbers
from . import ranges
from .multiples import digits_of, multiples

_MINUS = ir.Text("-")
_LARGEST_DOUBLE = 10**308
_FIRST_SMALL_EXPONENT = -5
"""Below 1e-04, `json.dumps` writes an exponent."""

_WHOLE = "-?(?:0|[1-9][0-9]*)"
_ANY_NUMBER = rf"{_WHOLE}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_FEW_SPELLINGS = r"-?[0-9]+(?:\.0|\.[0-9]*[1-9])?"
_CLEARLY_WHOLE_OR_NOT = (
    r"-?(?:[0-9]+|[0-9]{1,15}\.0"
    r"|[0-9]{1,6}\.(?:(?:0{1,8}[1-9]|9{1,8}[0-8]|[1-8])[0-9]*|9{1,8})"
    r"|[0-9]{1,13}\.(?:(?:0[1-9]|9[0-8]|[1-8])[0-9]*|99?))"
)
"""Leaves out numerals like 2.00000000000000000001, which become whole in a double."""

_Magnitudes = Callable[[Number, Number | None], ir.Node]


def spellings(value: Number, integer: bool, exponent: bool) -> list[str]:
    """The ways to write a constant: in full, and as `json.dumps` writes it as a float."""
    size = -value if value < 0 else value
    whole, digits = ranges.decimal_parts(size)
    texts = [f"{'-' * (value < 0)}{whole}{'.' * bool(digits)}{digits}"]
    if not integer and size < _LARGEST_DOUBLE:
        short = repr(float(value))
        if short != texts[0] and Fraction(short) == value and (exponent or "e" not in short):
            if value.denominator == 1 and float(value) != value:
                # Read into a double, 1e23 is not the integer of the same value. Only the schema's kind fits.
                return texts if isinstance(value, int) else [short]
            texts.append(short)
    return texts


def number_terminal(shape: Numbers, *, distinct: bool = False) -> ir.Terminal:
    """A distinct terminal has no exponents, and only a few spellings for each value."""
    if shape.excluded or shape.not_steps:
        return _terminal(shape, distinct)
    return _cached_terminal(
        shape.low, shape.low_open, shape.high, shape.high_open, shape.step, shape.integer, distinct
    )


@lru_cache(maxsize=1024)
def _cached_terminal(
    low: Number | None,
    low_open: bool,
    high: Number | None,
    high_open: bool,
    step: Number | None,
    integer: bool,
    distinct: bool,
) -> ir.Terminal:
    return _terminal(Numbers(low, low_open, high, high_open, step, integer), distinct)


def _terminal(shape: Numbers, distinct: bool) -> ir.Terminal:
    has_step = shape.step is not None and not (shape.integer and shape.step == 1)
    facts = {
        "minimum": shape.low is not None,
        "maximum": shape.high is not None,
        "multipleOf": has_step,
        "not": bool(shape.excluded or shape.not_steps),
        "uniqueItems": distinct,
    }
    keywords = ", ".join(keyword for keyword, applies in facts.items() if applies)
    name = "integer" if shape.integer else "number"
    if not keywords:
        return ir.Terminal(constant_pattern(_WHOLE if shape.integer else _ANY_NUMBER), name=name)
    spans = list(_spans(shape))
    parts = [_signed(spans, _whole_magnitudes if shape.integer else ranges.decimals)]
    if shape.step is not None and has_step:
        parts.append(multiples(shape.step))
    parts += (ir.Not(multiples(step)) for step in shape.not_steps)
    if shape.not_steps and shape.step is None:
        parts.append(constant_pattern(_CLEARLY_WHOLE_OR_NOT))
    if distinct and not shape.integer:
        parts.append(constant_pattern(_FEW_SPELLINGS))
    pattern = ir.And(parts) if len(parts) > 1 else parts[0]
    if not (shape.integer or distinct):
        pattern = alt((pattern, _with_exponent(shape, spans)))
    return ir.Terminal(pattern, name=f"{name} ({keywords})", distinct=distinct)


def _with_exponent(shape: Numbers, spans: list[tuple[Number | None, Number | None]]) -> ir.Node:
    bounded = _signed(spans, ranges.scientific)
    if shape.step is None and not shape.not_steps:
        return bounded
    sign = ir.Repeat(_MINUS, 0, 1)
    if shape.step is None:
        if min(shape.not_steps) * 10_000 < 1:
            return ir.NOTHING
        return ir.And(
            (bounded, seq((sign, ranges.mantissas(), ranges.exponents(-300, _FIRST_SMALL_EXPONENT))))
        )
    if shape.not_steps:
        return ir.NOTHING
    modulus, scale = digits_of(shape.step)
    small = []
    for exponent in range(-scale, _FIRST_SMALL_EXPONENT + 1):
        mantissa = ir.And((ranges.mantissas(), ir.Multiple(modulus, scale + exponent)))
        small.append(seq((sign, mantissa, ranges.exponents(exponent, exponent))))
    return ir.And((bounded, alt(small))) if small else ir.NOTHING


def _spans(shape: Numbers) -> Iterator[tuple[Number | None, Number | None]]:
    """The range as closed spans, cut at each excluded number."""
    cuts = sorted(value for value in shape.excluded if in_range(shape, value))
    lows = [(shape.low, shape.low_open), *((cut, True) for cut in cuts)]
    highs = [*((cut, True) for cut in cuts), (shape.high, shape.high_open)]
    for (low, low_open), (high, high_open) in zip(lows, highs, strict=True):
        if shape.step is not None:
            yield outermost_steps(Numbers(low, low_open, high, high_open), shape.step)
        else:
            yield (
                _next_double(low) if low_open and low is not None else low,
                -_next_double(-high) if high_open and high is not None else high,
            )


def _next_double(value: Number) -> Number:
    if not -_LARGEST_DOUBLE < value < _LARGEST_DOUBLE:
        return value + 1
    return Fraction(repr(math.nextafter(float(value), math.inf)))


def _whole_magnitudes(low: Number, high: Number | None) -> ir.Node:
    return ranges.whole_numbers(int(low), None if high is None else int(high))


def _signed(spans: list[tuple[Number | None, Number | None]], magnitudes: _Magnitudes) -> ir.Node:
    options = []
    for low, high in spans:
        if high is None or high >= 0:
            options.append(magnitudes(0 if low is None else max(low, 0), high))
        if low is None or low < 0:
            nearest = 0 if high is None else max(-high, 0)
            if magnitudes is _whole_magnitudes:
                nearest = max(nearest, 1)
            options.append(seq((_MINUS, magnitudes(nearest, None if low is None else -low))))
    return alt(options)
