"""Numbers. Pydantic reads one that has a point through a float, even for a `Decimal` or a `Fraction`."""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from typing import Any

from .schemas import Config, Core, Schema, all_of, noted, string

BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_FLOAT_DIGITS = 15
_TOLERATED = 10**6
"""Pydantic takes a float within 1e-9 of a multiple. Rounding stays below that up to here."""
_UNSIGNED = r"(0|[1-9]\d{0,17})(\.\d{1,17})?([eE][+-]?\d{1,2})?"


def exact(number: Any) -> Fraction:
    """A float counts as the decimal that it is printed as."""
    return Fraction(str(number))


def _plain(number: Fraction) -> int | float:
    return int(number) if number.denominator == 1 else float(number)


def _bounded(core: Core, kind: str) -> Schema:
    schema: Schema = {"type": kind}
    for name, keyword in BOUNDS.items():
        bound = core.get(name)
        if bound is None or bound in (math.inf, -math.inf):
            continue
        written = bound if type(bound) in (int, float) else _plain(exact(bound))
        if (Fraction(written) if core["type"] == "fraction" else exact(written)) != exact(bound):
            keyword = BOUNDS[name[0] + "t"]  # the nearest float may lie on the wrong side
        schema = all_of(schema, {keyword: written})
    if core.get("multiple_of") is not None:
        schema["multipleOf"] = _plain(exact(core["multiple_of"]))
    return schema


def _below(schema: Schema, limit: int, why: str) -> Schema:
    """Keeps multiples to the size at which Pydantic can still tell them."""
    low = max(schema.get(keyword, -math.inf) for keyword in ("minimum", "exclusiveMinimum"))
    high = min(schema.get(keyword, math.inf) for keyword in ("maximum", "exclusiveMaximum"))
    if low >= limit or high <= -limit:
        return noted(schema, f"beyond {limit:,}, {why}")
    if -limit <= low and high <= limit:
        return schema
    bounds = {"minimum": max(low, -limit), "maximum": min(high, limit)}
    return noted(schema | bounds, f"narrowed to a size of at most {limit:,}: beyond it, {why}")


def _finite(schema: Schema) -> Schema:
    return {"minimum": -sys.float_info.max, "maximum": sys.float_info.max} | schema


def is_binary(step: Any) -> bool:
    """Whether a float holds it exactly."""
    return exact(step).denominator.bit_count() == 1


def integer_schema(core: Core) -> Schema:
    return _bounded(core, "integer")


def float_schema(core: Core, config: Config) -> Schema:
    schema = _bounded(core, "number")
    if step := core.get("multiple_of"):
        limit = 2**53 // exact(step).denominator if is_binary(step) else _TOLERATED
        return _below(schema, limit, "rounding makes Pydantic refuse some multiples")
    return schema if core.get("allow_inf_nan", config.get("allow_inf_nan", True)) else _finite(schema)


def _digit_counts(digits: int | None, places: int | None) -> Schema:
    """For each count of whole digits, the most places that may follow."""
    most_whole = _FLOAT_DIGITS if digits is None else max(digits - (places or 0), 0)
    total = min(_FLOAT_DIGITS, _FLOAT_DIGITS if digits is None else digits)
    most_places = min(total, total if places is None else places)
    counts = {min(most_whole, total - count): count for count in range(most_places + 1)}
    options = [
        {"multipleOf": float(f"1e-{count}"), "exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}
        for whole, count in counts.items()
    ]
    schema: Schema = options[0] if len(options) == 1 else {"anyOf": options}
    return schema if most_whole else schema | {"not": {"const": 0}}  # zero counts as one whole digit


def decimal_schema(core: Core) -> Schema:
    """A constraint can be enforced only on a number, so only a free decimal may be a string."""
    schema = _bounded(core, "number")
    digits, places = core.get("max_digits"), core.get("decimal_places")
    if digits is not None or places is not None:
        return all_of(schema, _digit_counts(digits, places))
    if step := core.get("multiple_of"):
        places = next(count for count in range(400) if exact(step) * 10**count % 1 == 0)
        return _below(schema, 10 ** max(_FLOAT_DIGITS - places, 0), "a float loses digits")
    return _finite(schema) if len(schema) > 1 else {"anyOf": [_finite(schema), string(r"-?\d+(\.\d+)?")]}


def fraction_schema(core: Core) -> Schema:
    schema = _bounded(core, "number")
    if step := core.get("multiple_of"):
        return noted(
            schema | {"type": "integer", "multipleOf": exact(step).numerator}, "narrowed to integers"
        )
    if len(schema) > 1:
        return _finite(schema)
    return {"anyOf": [_finite(schema), string(r"-?\d{1,40}(/[1-9]\d{0,39})?")]}


def complex_schema() -> Schema:
    return string(f"-?{_UNSIGNED}(j|[+-]{_UNSIGNED}j)?")
