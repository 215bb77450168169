"""Patterns for the numerals in a closed range. They are flat, however many digits the bounds have.

The bound on digits is built into each pattern. An intersection would cost every engine an automaton.
"""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from itertools import groupby
from math import ceil, floor
from typing import NamedTuple

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq

from ..constant_patterns import constant_pattern
from ..shapes import Number

_DIGIT = ir.Chars(((48, 57),))
_ZERO = ir.Text("0")
_POINT = ir.Text(".")
_EXPONENT_MARK = ir.Chars(((69, 69), (101, 101)))
_LEAST_EXPONENT, GREATEST_EXPONENT = -324, 308
_LARGEST_MANTISSA = "1.7976931348623157"
LARGEST_DOUBLE = int(Fraction(_LARGEST_MANTISSA) * 10**GREATEST_EXPONENT)


class Digits(NamedTuple):
    """The most digits before the point, where a range has no end, and after it. None is no bound."""

    whole: int | None
    fraction: int | None


def decimal_parts(value: Number) -> tuple[int, str]:
    """The whole part of a number that is not negative, and its digits after the point."""
    whole, rest = divmod(value.numerator, value.denominator)
    scale = value.denominator.bit_length()
    return whole, str(rest * 10**scale // value.denominator).zfill(scale).rstrip("0")


def _first_difference(first: str, second: str) -> int:
    return next(index for index, digit in enumerate(first) if digit != second[index])


@cache
def _digit(low: int, high: int) -> ir.Node:
    return ir.Chars(((48 + low, 48 + high),))


@lru_cache(maxsize=1024)
def _then_digit(head: str, low: int, high: int, tail: ir.Node) -> ir.Node:
    if low > high:
        return ir.NOTHING
    return seq((ir.Text(head) if head else ir.EMPTY, _digit(low, high), tail))


@lru_cache(maxsize=1024)
def whole_numbers(low: int, high: int | None, most_digits: int | None = None) -> ir.Node:
    """For 0 <= low. `most_digits` ends a range that has no `high`."""
    if high is not None and low >= high:
        return ir.Text(str(low)) if low == high else ir.NOTHING
    first, last = str(low), str(high)
    if high is not None:
        most_digits = len(last) - 1
    elif most_digits is not None and len(first) > most_digits:
        return ir.NOTHING

    def step(bound: str, index: int, least: int, most: int) -> ir.Node:
        left = len(bound) - index - 1
        return _then_digit(bound[:index], least, most, _run(_DIGIT, left, left, 0))

    options: list[ir.Node] = [ir.Text(first)]
    start = 0
    if high is not None and len(first) == len(last):
        shared = _first_difference(first, last)
        options.append(step(first, shared, int(first[shared]) + 1, int(last[shared]) - 1))
        start = shared + 1
    elif most_digits is None or most_digits > len(first):
        options.append(_then_digit("", 1, 9, _run(_DIGIT, len(first), most_digits, 1)))
    options += (step(first, index, int(first[index]) + 1, 9) for index in range(start, len(first)))
    if high is not None:
        options += (
            step(last, index, 0 if index else 1, int(last[index]) - 1) for index in range(start, len(last))
        )
        options.append(ir.Text(last))
    return alt(options)


@lru_cache(maxsize=1024)
def _run(digit: ir.Node, least: int, most: int | None, used: int) -> ir.Node:
    """The rest of a run of at most `most` digits."""
    return repeat(digit, least, None if most is None else most - used)


def _digits_from(low: str, start: int, most: int | None) -> Iterator[ir.Node]:
    """Fractions no less than `low` that share its first `start` digits."""
    for digit, run in groupby(low[start:]):
        length = len(list(run))
        head, same = ir.Text(low[:start]) if start else ir.EMPTY, ir.Text(digit)
        # Under a bound, each count of the same digit leaves room for another number of digits.
        for least, greatest in [(0, length - 1)] if most is None else [(n, n) for n in range(length)]:
            higher = _then_digit("", int(digit) + 1, 9, _run(_DIGIT, 0, most, start + least + 1))
            yield seq((head, repeat(same, least, greatest), higher))
        start += length
    yield seq((ir.Text(low), _run(_DIGIT, 0, most, len(low))))


@lru_cache(maxsize=256)
def fractions(low: str, high: str | None, most: int | None) -> ir.Node:
    """What may follow a whole part, between two runs of at most `most` digits with no trailing zeros."""
    if high is None:
        if low:
            return seq((_POINT, alt(_digits_from(low, 0, most))))
        return ir.Repeat(ir.Seq((_POINT, ir.Repeat(_DIGIT, 1, most))), 0, 1)

    def below(at: int, least: int) -> ir.Node:
        return _then_digit(high[:at], least, int(high[at]) - 1, _run(_DIGIT, 0, most, at + 1))

    options = [seq((ir.Text(high or "0"), _run(_ZERO, 0, most, len(high) or 1)))]
    if low != high:
        shared = _first_difference(low.ljust(len(high), "0"), high)
        least = 0
        if len(low) > shared:
            options += _digits_from(low, shared + 1, most)
            least = int(low[shared]) + 1
        options.append(below(shared, least))
        options += (below(at, 0) for at in range(shared + 1, len(high)))
        options += (ir.Text(high[:end]) for end in range(max(1, min(len(low), shared + 1)), len(high)))
    written = ir.Seq((_POINT, alt(options)))
    return written if low else ir.Repeat(written, 0, 1)


def _rounded(value: Number, most: int | None, *, up: bool) -> Number:
    """To at most `most` digits after the point."""
    if most is None or value.denominator.bit_length() <= most or value.denominator == 1:
        return value
    return Fraction((ceil if up else floor)(value * 10**most), 10**most)


def decimals(low: Number, high: Number | None, digits: Digits) -> ir.Node:
    """Numerals with no sign or exponent, for 0 <= low."""
    most = digits.fraction
    low, high = _rounded(low, most, up=True), None if high is None else _rounded(high, most, up=False)
    first, first_digits = decimal_parts(low)
    if low > high if high is not None else digits.whole is not None and len(str(first)) > digits.whole:
        return ir.NOTHING
    last, last_digits = (None, "") if high is None else decimal_parts(high)
    if first == last:
        return ir.Seq((ir.Text(str(first)), fractions(first_digits, last_digits, most)))
    between = whole_numbers(first + bool(first_digits), None if last is None else last - 1, digits.whole)
    options = [seq((between, fractions("", None, most)))]
    if first_digits:
        options.append(ir.Seq((ir.Text(str(first)), fractions(first_digits, None, most))))
    if last is not None:
        options.append(ir.Seq((ir.Text(str(last)), fractions("", last_digits, most))))
    return alt(options)


def _scientific_parts(value: Number) -> tuple[str, int]:
    """The significant digits of a positive number, and the exponent of the first."""
    whole, digits = decimal_parts(value)
    return f"{whole}{digits}".strip("0"), Decimal(f"{whole}.{digits}").adjusted()


@lru_cache(maxsize=256)
def mantissas(low: str = "1", high: str | None = None, most: int | None = None) -> ir.Node:
    """One digit and a fraction of at most `most`, between two runs of significant digits."""
    if low == "1" and high is None:
        return _then_digit("", 1, 9, fractions("", None, most))
    return decimals(_mantissa(low), None if high is None else _mantissa(high), Digits(1, most))


def _mantissa(digits: str) -> Fraction:
    return Fraction(int(digits), 10 ** (len(digits) - 1))


@lru_cache(maxsize=256)
def exponents(low: int, high: int) -> ir.Node:
    padding = ir.Repeat(_ZERO, 0, 1)
    negative = seq((ir.Text("-"), padding, whole_numbers(max(-high, 1), -low)))
    positive = seq((ir.Repeat(ir.Text("+"), 0, 1), padding, whole_numbers(max(low, 0), high)))
    return seq((_EXPONENT_MARK, alt((negative, positive))))


def scientific(low: Number, high: Number | None, digits: Digits) -> ir.Node:
    """Numerals like 2.5e-07, with one digit from 1 to 9 before the point, for 0 <= low. None overflows."""
    most = digits.fraction
    is_endless = high is None and low < 10 ** (GREATEST_EXPONENT - 1)
    high = LARGEST_DOUBLE if high is None else min(high, LARGEST_DOUBLE)
    if low > high or high == 0:
        return ir.NOTHING
    last, top = _scientific_parts(high)
    first, bottom = _scientific_parts(low) if low else ("1", min(_LEAST_EXPONENT, top))
    if bottom >= top:
        return seq((mantissas(first, last, most), exponents(bottom, bottom)))
    options = []
    if first != "1":
        options.append(seq((mantissas(first, None, most), exponents(bottom, bottom))))
        bottom += 1
    options.append(
        largest_doubles(most) if is_endless else seq((mantissas("1", last, most), exponents(top, top)))
    )
    return alt((*options, seq((mantissas("1", None, most), exponents(bottom, top - 1)))))


def largest_doubles(most: int | None) -> ir.Node:
    """Those that people write with e308. The whole range would double the pattern of every number."""
    places = len(_LARGEST_MANTISSA) - 2
    places = min(most or places, places)
    largest = "|".join(
        dict.fromkeys(_LARGEST_MANTISSA[2 : 2 + min(count, places)] for count in (1, 2, places))
    )
    return constant_pattern(rf"1(?:\.(?:[0-6][0-9]{{0,{places - 1}}}|{largest}))?[eE]\+?308")
