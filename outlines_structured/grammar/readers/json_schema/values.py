"""Checks the values of keywords, and turns those of `enum` and `const` into forms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from outlines_structured.grammar import ir

from .locations import Location, error_at, limit_at
from .shapes import ALL_KEYS, FALSE, NULL, Arrays, Constants, Form, Kind, Number, Objects, Op, Shape, Term

_MAX_DIGITS = 400
"""Beyond every double, on both sides of the point. The numerals in a range cost the square of this."""
_TOO_LARGE = 10**_MAX_DIGITS

_JSON_TYPES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    bool: "a boolean",
    int: "a number",
    Decimal: "a number",
    type(None): "null",
}


def json_type(value: Any) -> str:
    return _JSON_TYPES[type(value)]


def expect(raw: Mapping[str, Any], keyword: str, kind: type, location: Location) -> Any:
    """The value of a keyword, which must be of one JSON type."""
    value = raw[keyword]
    if type(value) is not kind:
        raise error_at((location, keyword), f"{keyword} must be {_JSON_TYPES[kind]}, not {json_type(value)}")
    return value


def read_number(value: Any, location: Location) -> Number:
    if type(value) is int:
        if -_TOO_LARGE < value < _TOO_LARGE:
            return value
    elif type(value) is not Decimal or not value.is_finite():
        shown = value if type(value) is Decimal else json_type(value)
        raise error_at(location, f"expected a finite number, not {shown}")
    elif value.adjusted() < _MAX_DIGITS and int(value.as_tuple().exponent) > -_MAX_DIGITS:
        numerator, denominator = value.as_integer_ratio()
        return numerator if denominator == 1 else Fraction(numerator, denominator)
    raise limit_at(location, f"a number may have at most {_MAX_DIGITS} digits on each side of the point")


def read_counts(raw: Mapping[str, Any], least: str, most: str, location: Location) -> tuple[int, int | None]:
    """A pair such as minItems and maxItems. No text reaches `ir.MAX_COUNT`, so that is no bound."""
    low = _read_count(raw, least, location) if least in raw else 0
    high = _read_count(raw, most, location) if most in raw else ir.MAX_COUNT
    if low >= ir.MAX_COUNT:
        raise limit_at((location, least), f"{least} must be below {ir.MAX_COUNT:,}")
    return low, high if high < ir.MAX_COUNT else None


def _read_count(raw: Mapping[str, Any], keyword: str, location: Location) -> int:
    count = read_number(raw[keyword], (location, keyword))
    if not isinstance(count, int) or count < 0:
        raise error_at(
            (location, keyword), f"{keyword} must be a whole number, 0 or more, not {raw[keyword]}"
        )
    return count


def check_names(names: Iterable[Any], location: Location) -> None:
    """For strings that go into the grammar as they are."""
    try:
        "".join(names).encode()
    except TypeError:
        raise error_at(location, "expected an array of strings") from None
    except UnicodeEncodeError:
        raise error_at(location, "a string holds a lone surrogate, which no text can spell") from None


def constants_form(values: Sequence[Any], location: Location) -> Form:
    if set(map(type, values)) == {str}:
        check_names(values, location)
        return (Constants(Kind.STRING, dict.fromkeys(values)),)
    scalars: dict[Kind, dict[Any, None]] = {}
    shapes: list[Shape] = []
    for value in values:
        if type(value) is str:
            scalars.setdefault(Kind.STRING, {})[value] = None
        elif value is None:
            shapes.append(NULL)
        elif type(value) is bool:
            scalars.setdefault(Kind.BOOLEAN, {})[value] = None
        elif type(value) is list:
            items = tuple(_Constant(item, location) for item in value)
            shapes.append(Arrays(items, FALSE, len(items), len(items), location=location))
        elif type(value) is dict:
            check_names(value, location)
            members: dict[str, Term] = {name: _Constant(member, location) for name, member in value.items()}
            shapes.append(
                Objects(members, frozenset(value), ((ALL_KEYS, FALSE),), tuple(value), location=location)
            )
        else:
            number = read_number(value, location)
            scalars.setdefault(Kind.NUMBER, {})[Fraction(number) if type(value) is Decimal else number] = None
    check_names(scalars.get(Kind.STRING, ()), location)
    return (*[Constants(kind, members) for kind, members in scalars.items()], *dict.fromkeys(shapes))


class _Constant(Term):
    """One value inside a constant array or object. It is read late, so that depth costs no stack."""

    __slots__ = ("_value",)

    def __init__(self, value: Any, location: Location) -> None:
        super().__init__(Op.UNREAD, (), location)
        self._value = value

    def read(self) -> None:
        assert self.location is not None
        self.op = Op.SCHEMA
        self.inner = self.outer = constants_form((self._value,), self.location)
