"""The numerals of a set of numbers.

Bounds are exact decimals. But most programs read a numeral into a double, and 0.99999999999999999999
then is no longer below 1. So an open bound closes at the nearest double inside it, which keeps every
numeral that `json.dumps` writes and is right for both kinds of reader.

For the same readers, no numeral with a point or an exponent is beyond the largest double. And digits are
bounded, since a model that has begun to repeat them never stops; `_digits` keeps that from emptying a set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, seq

from ..algebra.scalars import in_range, outermost_steps
from ..constant_patterns import constant_pattern
from ..shapes import Number, Numbers
from . import ranges
from .multiples import digits_of, multiples
from .ranges import Digits

_MINUS = ir.Text("-")
_WELL_WITHIN_DOUBLES = 10**ranges.GREATEST_EXPONENT
_LONGEST_MANTISSA = 100
"""The digits before the point that an exponent up to 199 cannot make overflow."""
_PLENTY = 5 * 10**9
"""More values than an array has items."""
DIGITS_FOR_PLENTY = len(str(_PLENTY))
_MISSES = 100
"""Among this many numbers in a row, one is taken to miss every step that it must."""
_FIRST_SMALL_EXPONENT = -5
"""Below 1e-04, `json.dumps` writes an exponent."""

BARE = 0
"""As `max_digits`, for an engine with few states to spare: no bound, exponent or guard on overflow."""

_FEW_SPELLINGS = r"-?[0-9]+(?:\.0|\.[0-9]*[1-9])?"
_CLEARLY_WHOLE_OR_NOT = (
    r"-?(?:[0-9]+|[0-9]{1,15}\.0"
    r"|[0-9]{1,6}\.(?:(?:0{1,8}[1-9]|9{1,8}[0-8]|[1-8])[0-9]*|9{1,8})"
    r"|[0-9]{1,13}\.(?:(?:0[1-9]|9[0-8]|[1-8])[0-9]*|99?))"
)
"""Leaves out numerals like 2.00000000000000000001, which become whole in a double."""

_Span = tuple[Number | None, Number | None]
_Magnitudes = Callable[[Number, Number | None, Digits], ir.Node]


def spellings(value: Number, integer: bool, exponent: bool) -> list[str]:
    """The ways to write a constant: in full, and as `json.dumps` writes it as a float."""
    size = -value if value < 0 else value
    whole, digits = ranges.decimal_parts(size)
    texts = [f"{'-' * (value < 0)}{whole}{'.' * bool(digits)}{digits}"]
    if not integer and size < _WELL_WITHIN_DOUBLES:
        short = repr(float(value))
        if short != texts[0] and Fraction(short) == value and (exponent or "e" not in short):
            if value.denominator == 1 and float(value) != value:
                # Read into a double, 1e23 is not the integer of the same value. Only the schema's kind fits.
                return texts if isinstance(value, int) else [short]
            texts.append(short)
    return texts


def with_max_digits(shape: Numbers, max_digits: int | None) -> Numbers:
    return shape if shape.max_digits == max_digits else replace(shape, max_digits=max_digits)


def has_plenty(shape: Numbers) -> bool:
    """Whether the distinct terminal has more values than any text can use up."""
    if shape.max_digits is not None and shape.max_digits < DIGITS_FOR_PLENTY:
        return False
    dense = shape.step is None and not shape.not_steps and shape.low != shape.high
    return dense or shape.low is None or shape.high is None


def number_terminal(shape: Numbers, *, distinct: bool = False) -> ir.Terminal:
    """A distinct terminal has no exponents, and only a few spellings for each value."""
    if shape.excluded or shape.not_steps:
        return _terminal(shape, distinct)
    return _cached_terminal(
        shape.low,
        shape.low_open,
        shape.high,
        shape.high_open,
        shape.step,
        shape.integer,
        shape.max_digits,
        distinct,
    )


@lru_cache(maxsize=1024)
def _cached_terminal(
    low: Number | None,
    low_open: bool,
    high: Number | None,
    high_open: bool,
    step: Number | None,
    integer: bool,
    max_digits: int | None,
    distinct: bool,
) -> ir.Terminal:
    return _terminal(Numbers(low, low_open, high, high_open, step, integer, max_digits=max_digits), distinct)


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
    is_bare = shape.max_digits == BARE
    shape = with_max_digits(shape, shape.max_digits or None)
    if not keywords and is_bare and not shape.integer:
        return ir.Terminal(constant_pattern(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?"), name=name)
    if not keywords:
        return ir.Terminal(_any_number(shape.integer, shape.max_digits), name=name)
    spans = list(_spans(shape))
    digits = _digits(shape, spans, distinct)
    decimals = ranges.decimals if is_bare else _decimal_magnitudes
    parts = [_signed(spans, _whole_magnitudes if shape.integer else decimals, digits)]
    if shape.step is not None and has_step:
        parts.append(multiples(shape.step, zeros_apart=not shape.integer))
    parts += (ir.Not(multiples(step)) for step in shape.not_steps)
    if shape.not_steps and shape.step is None:
        parts.append(constant_pattern(_CLEARLY_WHOLE_OR_NOT))
    if distinct and not shape.integer:
        parts.append(constant_pattern(_FEW_SPELLINGS))
    pattern = ir.And(parts) if len(parts) > 1 else parts[0]
    if not (shape.integer or distinct or is_bare):
        pattern = alt((pattern, _with_exponent(shape, spans, digits)))
    return ir.Terminal(pattern, name=f"{name} ({keywords})", distinct=distinct)


def _any_number(integer: bool, most: int | None) -> ir.Node:
    """Written out by hand, since most schemas have it and each compile pays for its size."""

    def wholes(digits: int | None) -> str:
        return f"(?:0|[1-9][0-9]{{0,{'' if digits is None else digits - 1}}})"

    if integer:
        return constant_pattern(f"-?{wholes(most)}")
    whole = min(most or _LONGEST_MANTISSA, _LONGEST_MANTISSA)
    fraction = rf"(?:\.[0-9]{{1,{most or ''}}})?"
    options = [
        constant_pattern(rf"{wholes(whole)}{fraction}(?:[eE](?:-[0-9]{{1,3}}|\+?[01]?[0-9]{{1,2}}))?"),
        constant_pattern(rf"[1-9]{fraction}[eE]\+?(?:2[0-9]{{2}}|30[0-7])"),
        ranges.largest_doubles(most),
        ir.NOTHING if whole == most else _decimal_magnitudes(0, None, Digits(most, most)),
    ]
    return ir.Seq((ir.Repeat(_MINUS, 0, 1), alt(options)))


def _digits(shape: Numbers, spans: list[_Span], distinct: bool) -> Digits:
    """`max_digits`, or more where the schema's own numbers have more, or too few values would be left."""
    if shape.max_digits is None:
        return Digits(None, None)
    values = _PLENTY if distinct and has_plenty(shape) else 0
    step = shape.step or 0
    lowest, highest = spans[0], spans[-1]
    starts: list[Number] = [0]
    if lowest[0] is None and lowest[1] is not None:
        starts.append(-lowest[1])
    if highest[1] is None and highest[0] is not None:
        starts.append(highest[0])
    start = max(starts)
    misses = _MISSES if start and shape.not_steps else 0
    whole = len(str(int(max(start + values * (step or 1) + misses * step, step))))
    own = (shape.low, shape.high, shape.step, *shape.excluded)
    fraction = [_places(number) for number in own if number is not None]
    if not step:
        fraction += (_places(missed) + 1 for missed in shape.not_steps)
        if shape.low is not None and shape.high is not None and shape.low < shape.high:
            fraction.append(len(str((values + len(shape.excluded) + 1) // (shape.high - shape.low))))
    return Digits(max(shape.max_digits, whole), max([shape.max_digits, *fraction]))


def _places(value: Number) -> int:
    return 0 if value.denominator == 1 else len(ranges.decimal_parts(max(value, -value))[1])


def _with_exponent(shape: Numbers, spans: list[_Span], digits: Digits) -> ir.Node:
    bounded = _signed(spans, ranges.scientific, digits)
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
    scale = digits_of(shape.step)[1]
    small = []
    for exponent in range(-scale, _FIRST_SMALL_EXPONENT + 1):
        mantissa = ir.And((ranges.mantissas(), multiples(shape.step * 10**-exponent, zeros_apart=True)))
        small.append(seq((sign, mantissa, ranges.exponents(exponent, exponent))))
    return ir.And((bounded, alt(small))) if small else ir.NOTHING


def _spans(shape: Numbers) -> Iterator[_Span]:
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
    if not -_WELL_WITHIN_DOUBLES < value < _WELL_WITHIN_DOUBLES:
        return value + 1
    return Fraction(repr(math.nextafter(float(value), math.inf)))


def _whole_magnitudes(low: Number, high: Number | None, digits: Digits) -> ir.Node:
    return ranges.whole_numbers(math.ceil(low), None if high is None else int(high), digits.whole)


def _decimal_magnitudes(low: Number, high: Number | None, digits: Digits) -> ir.Node:
    """Beyond the doubles there are only whole numbers, which a reader can keep exactly."""
    longest = ranges.GREATEST_EXPONENT
    if (digits.whole or math.inf) <= longest if high is None else high <= ranges.LARGEST_DOUBLE:
        return ranges.decimals(low, high, digits)
    finite = ranges.decimals(low, None, Digits(longest, digits.fraction))
    return alt((finite, _whole_magnitudes(low, high, digits)))


def _signed(spans: list[_Span], magnitudes: _Magnitudes, digits: Digits) -> ir.Node:
    options = []
    for low, high in spans:
        if high is None or high >= 0:
            options.append(magnitudes(0 if low is None else max(low, 0), high, digits))
        if low is None or low < 0:
            nearest = 0 if high is None else max(-high, 0)
            if magnitudes is _whole_magnitudes:
                nearest = max(nearest, 1)
            options.append(seq((_MINUS, magnitudes(nearest, None if low is None else -low, digits))))
    return alt(options)
