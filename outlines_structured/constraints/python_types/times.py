"""Dates, times and durations, in the spellings that Pydantic parses and within their bounds.

A value is handled as a count of microseconds, so that every bound can be made inclusive.
"""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

from pydantic_core import SchemaValidator

from .digits import between, either, whole_numbers
from .schemas import Core, Schema, noted, nothing, string

_CLOCK = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
_DATE = (
    r"([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29)"
)
_ZONE = r"(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
_SECONDS = r"\d{1,6}(\.\d{1,6})?S"
_DURATION_TIME = rf"T(\d{{1,5}}H(\d{{1,6}}M)?({_SECONDS})?|\d{{1,6}}M({_SECONDS})?|{_SECONDS})"
_DURATION = rf"-?P((\d{{1,4}}Y(\d{{1,6}}D)?|\d{{1,6}}D)({_DURATION_TIME})?|{_DURATION_TIME})"

_TICK = timedelta(microseconds=1)
_SECOND = 10**6
_DAY = 86_400 * _SECOND
_UNITS = (("Y", 365 * _DAY), ("D", _DAY), ("H", 3600 * _SECOND), ("M", 60 * _SECOND), ("S", _SECOND))
_LONGEST = 10_000 * 365 * _DAY - 1
_FAR = 2 * _LONGEST
"""Stands for no bound."""
_LAST = {"date": (date.max - date.min) // _TICK, "time": _DAY - 1}
_LAST["datetime"] = _LAST["date"] + _DAY - 1
_EMPTY = "no value lies within the bounds"


def _bounds(core: Core) -> dict[str, Any]:
    """A bound may be given as anything that the type takes, such as a string."""
    given = [name for name in ("ge", "gt", "le", "lt") if core.get(name) is not None]
    return {name: SchemaValidator({"type": core["type"]}).validate_python(core[name]) for name in given}


def _ticks(value: date | time | timedelta, zone: timedelta | None = None) -> int:
    """On the clocks of `zone`. Pydantic compares clock readings unless both sides have a zone."""
    if isinstance(value, timedelta):
        return value // _TICK
    if isinstance(value, time):
        value = datetime.combine(date.min, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time.min)
    offset = value.utcoffset()
    shift = timedelta() if zone is None or offset is None else zone - offset
    return (value.replace(tzinfo=None) - datetime.min + shift) // _TICK


def _span(bounds: dict[str, Any], zone: timedelta | None = None, step: int = 1) -> tuple[int, int]:
    ticks = {name: _ticks(bound, zone) for name, bound in bounds.items()}
    return (
        max(ticks.get("ge", -_FAR), ticks.get("gt", -_FAR) + step),
        min(ticks.get("le", _FAR), ticks.get("lt", _FAR) - step),
    )


def _within(kind: str, low: int, high: int) -> str | None:
    def text(ticks: int) -> str:
        full = (datetime.min + ticks * _TICK).isoformat(timespec="microseconds")
        return {"date": full[:10], "time": full[11:]}.get(kind, full)

    if max(low, 0) > min(high, _LAST[kind]):
        return None
    above = high + (_DAY if kind == "date" else 1)
    return between(text(low) if low > 0 else None, text(above) if above <= _LAST[kind] else None)


def _with_now(core: Core, schema: Schema) -> Schema:
    if "now_op" in core:
        return noted(schema, f"that it lies in the {core['now_op']} is checked only when the text is parsed")
    return schema


def date_schema(core: Core) -> Schema:
    schema = {"type": "string", "format": "date"}
    within = _within("date", *_span(_bounds(core), step=_DAY))
    if within is None:
        return nothing(_EMPTY)
    return _with_now(core, schema | {"pattern": f"^{within}"} if within else schema)


def _zone_regex(zone: timedelta) -> str:
    return re.escape(time(tzinfo=timezone(zone)).isoformat()[8:]) if zone else r"(Z|\+00:00)"


def clock_schema(core: Core) -> Schema:
    """For `time` and `datetime`."""
    kind, bounds, wanted = core["type"], _bounds(core), core.get("tz_constraint")
    offsets = [bound.utcoffset() for bound in bounds.values() if bound.utcoffset() is not None]
    spans: list[tuple[str, tuple[int, int]]] = []
    notes = []
    if isinstance(wanted, int):
        spans.append((_zone_regex(zone := timedelta(seconds=wanted)), _span(bounds, zone)))
    elif wanted == "naive" or not offsets:
        spans.append(({"naive": "", "aware": _ZONE}.get(wanted, f"{_ZONE}?"), _span(bounds)))
    else:
        # An offset with seconds, as zones had before 1900, cannot be written.
        zones = [zone for zone in dict.fromkeys([timedelta(), *offsets]) if zone.total_seconds() % 60 == 0]
        spans += [(_zone_regex(zone), _span(bounds, zone)) for zone in zones]
        if wanted is None:
            spans.append(("", _span(bounds)))
        if kind == "datetime":
            low, high = _span(bounds, timedelta())
            spans.append((_ZONE, (low + _DAY, high - _DAY)))
        notes.append("within a day of a bound, the only zones are UTC and those of the bounds")
    form = _CLOCK if kind == "time" else f"{_DATE}T{_CLOCK}"
    options = [(within, zone) for zone, span in spans if (within := _within(kind, *span)) is not None]
    if not options:
        return nothing(_EMPTY)
    regex = either(*(f"{within}{form}{zone}" for within, zone in options))
    return _with_now(core, noted(string(str(regex)), *notes))


def _fractions(low: int, high: int) -> str:
    """What follows the whole seconds, for that many microseconds."""
    within = between(f".{low:06}" if low else None, f".{high + 1:06}" if high + 1 < _SECOND else None)
    return rf"{within}(\.\d{{1,6}})?S"


def _parts(low: int, high: int, index: int) -> str:
    """The durations in a span, from `_UNITS[index]` on. A later part stays below the unit before it."""
    letter, unit = _UNITS[index]
    (first, low_rest), (last, high_rest) = divmod(low, unit), divmod(high, unit)
    if first == last:
        runs = [(first, last, low_rest, high_rest)]
    else:
        runs = [(first + bool(low_rest), last - (high_rest < unit - 1), 0, unit - 1)]
        runs += [(first, first, low_rest, unit - 1)] if low_rest else []
        runs += [(last, last, 0, high_rest)] if high_rest < unit - 1 else []
    options = []
    for least, most, start, end in runs:
        if least <= most and letter == "S":
            options.append(
                f"({whole_numbers(least, most)}{_fractions(start, end)}){'' if least or start else '?'}"
            )
        elif least <= most:
            part = f"({whole_numbers(least, most)}{letter}){'' if least else '?'}"
            options.append(part + ("T?" if letter == "D" else "") + _parts(start, end, index + 1))
    return f"({'|'.join(options)})"


def _magnitudes(sign: str, low: int, high: int) -> str | None:
    high = min(high, _LONGEST)
    if low > high:
        return None
    leading = [index for index, (letter, unit) in enumerate(_UNITS) if unit <= high or letter == "S"]
    return either(*(f"{sign}P{'T' if index > 1 else ''}{_parts(low, high, index)}" for index in leading))


def duration_schema(core: Core) -> Schema:
    schema = string(_DURATION)
    if "multiple_of" in core:
        schema = noted(schema, "multiple_of on a duration is checked only when the text is parsed")
    bounds = _bounds(core)
    if not bounds:
        return schema
    low, high = _span(bounds)
    within = either(_magnitudes("", max(low, 0), high), _magnitudes("-", max(-high, 1), -low))
    return nothing(_EMPTY) if within is None else schema | {"allOf": [{"pattern": f"^{within}$"}]}
