"""Patterns for the numerals in a closed range. They are flat, however many digits the bounds have."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import groupby

from ... import ir
from ...build import alt, repeat, seq
from ..shapes import Number

_DIGIT = ir.Chars(((48, 57),))
_DIGITS = ir.Repeat(_DIGIT)
_ZERO = ir.Text("0")
_POINT = ir.Text(".")
_ANY_FRACTION = ir.Repeat(ir.Seq((_POINT, ir.Repeat(_DIGIT, 1))), 0, 1)
_EXPONENT_MARK = ir.Chars(((69, 69), (101, 101)))
_LEAST_EXPONENT, _GREATEST_EXPONENT = -324, 308


def decimal_parts(value: Number) -> tuple[int, str]:
    """The whole part of a number that is not negative, and its digits after the point."""
    whole, rest = divmod(value.numerator, value.denominator)
    scale = value.denominator.bit_length()
    return whole, str(rest * 10**scale // value.denominator).zfill(scale).rstrip("0")


def _first_difference(first: str, second: str) -> int:
    return next(index for index, digit in enumerate(first) if digit != second[index])


def _then_digit(head: str, low: int, high: int, tail: ir.Node) -> ir.Node:
    if low > high:
        return ir.NOTHING
    return seq((ir.Text(head) if head else ir.EMPTY, ir.Chars(((48 + low, 48 + high),)), tail))


def whole_numbers(low: int, high: int | None) -> ir.Node:
    """For 0 <= low."""
    if high is not None and low >= high:
        return ir.Text(str(low)) if low == high else ir.NOTHING
    first, last = str(low), str(high)

    def step(bound: str, index: int, least: int, most: int) -> ir.Node:
        left = len(bound) - index - 1
        return _then_digit(bound[:index], least, most, repeat(_DIGIT, left, left))

    options: list[ir.Node] = [ir.Text(first)]
    start = 0
    if high is not None and len(first) == len(last):
        shared = _first_difference(first, last)
        options.append(step(first, shared, int(first[shared]) + 1, int(last[shared]) - 1))
        start = shared + 1
    elif high is None or len(last) > len(first) + 1:
        options.append(
            _then_digit("", 1, 9, ir.Repeat(_DIGIT, len(first), None if high is None else len(last) - 2))
        )
    options += (step(first, index, int(first[index]) + 1, 9) for index in range(start, len(first)))
    if high is not None:
        options += (
            step(last, index, 0 if index else 1, int(last[index]) - 1) for index in range(start, len(last))
        )
        options.append(ir.Text(last))
    return alt(options)


def _digits_from(low: str, start: int) -> Iterator[ir.Node]:
    """Fractions no less than `low` that share its first `start` digits."""
    for digit, run in groupby(low[start:]):
        length = len(list(run))
        higher = _then_digit("", int(digit) + 1, 9, _DIGITS)
        yield seq(
            (ir.Text(low[:start]) if start else ir.EMPTY, repeat(ir.Text(digit), 0, length - 1), higher)
        )
        start += length
    yield ir.Seq((ir.Text(low), _DIGITS))


def _fraction(low: str, high: str | None) -> ir.Node:
    """What may follow a whole part, between two runs of digits that have no trailing zeros."""
    if high is None:
        return seq((_POINT, alt(_digits_from(low, 0)))) if low else _ANY_FRACTION
    options: list[ir.Node] = [ir.Seq((ir.Text(high or "0"), ir.Repeat(_ZERO)))]
    if low != high:
        shared = _first_difference(low.ljust(len(high), "0"), high)
        least = 0
        if len(low) > shared:
            options += _digits_from(low, shared + 1)
            least = int(low[shared]) + 1
        options.append(_then_digit(high[:shared], least, int(high[shared]) - 1, _DIGITS))
        options += (
            _then_digit(high[:at], 0, int(high[at]) - 1, _DIGITS) for at in range(shared + 1, len(high))
        )
        options += (ir.Text(high[:end]) for end in range(max(1, min(len(low), shared + 1)), len(high)))
    written = ir.Seq((_POINT, alt(options)))
    return written if low else ir.Repeat(written, 0, 1)


def decimals(low: Number, high: Number | None) -> ir.Node:
    """Numerals with no sign or exponent, for 0 <= low."""
    if high is not None and low > high:
        return ir.NOTHING
    first, first_digits = decimal_parts(low)
    last, last_digits = (None, "") if high is None else decimal_parts(high)
    if first == last:
        return ir.Seq((ir.Text(str(first)), _fraction(first_digits, last_digits)))
    between = whole_numbers(first + bool(first_digits), None if last is None else last - 1)
    options = [seq((between, _ANY_FRACTION))]
    if first_digits:
        options.append(ir.Seq((ir.Text(str(first)), _fraction(first_digits, None))))
    if last is not None:
        options.append(ir.Seq((ir.Text(str(last)), _fraction("", last_digits))))
    return alt(options)


def _scientific_parts(value: Number) -> tuple[str, int]:
    """The significant digits of a positive number, and the exponent of the first."""
    whole, digits = decimal_parts(value)
    return f"{whole}{digits}".strip("0"), Decimal(f"{whole}.{digits}").adjusted()


def mantissas(low: str = "1", high: str | None = None) -> ir.Node:
    """One digit and a fraction, between two runs of significant digits."""
    if high is not None:
        return decimals(Fraction(int(low), 10 ** (len(low) - 1)), Fraction(int(high), 10 ** (len(high) - 1)))
    return alt(
        (
            ir.Seq((ir.Text(low[0]), _fraction(low[1:], None))),
            _then_digit("", int(low[0]) + 1, 9, _ANY_FRACTION),
        )
    )


def exponents(low: int, high: int) -> ir.Node:
    padding = ir.Repeat(_ZERO, 0, 1)
    negative = seq((ir.Text("-"), padding, whole_numbers(max(-high, 1), -low)))
    positive = seq((ir.Repeat(ir.Text("+"), 0, 1), padding, whole_numbers(max(low, 0), high)))
    return seq((_EXPONENT_MARK, alt((negative, positive))))


def scientific(low: Number, high: Number | None) -> ir.Node:
    """Numerals like 2.5e-07, with one digit from 1 to 9 before the point, for 0 <= low."""
    if high is not None and (low > high or high == 0):
        return ir.NOTHING
    last, top = (None, _GREATEST_EXPONENT) if high is None else _scientific_parts(high)
    first, bottom = _scientific_parts(low) if low else ("1", min(_LEAST_EXPONENT, top))
    if bottom >= top:
        return seq((mantissas(first, last), exponents(bottom, bottom)))
    options = []
    if first != "1":
        options.append(seq((mantissas(first), exponents(bottom, bottom))))
        bottom += 1
    if last is not None:
        options.append(seq((mantissas("1", last), exponents(top, top))))
        top -= 1
    return alt((*options, seq((_ANY_MANTISSA, exponents(bottom, top)))))


_ANY_MANTISSA = _then_digit("", 1, 9, _ANY_FRACTION)
