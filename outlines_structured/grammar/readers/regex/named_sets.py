r"""Sets of characters that a regex calls by name, in any dialect: `[:digit:]` and `\p{Lu}`."""

from __future__ import annotations

from outlines_structured.characters import unicode
from outlines_structured.characters.charset import CharSet
from outlines_structured.characters.regex_scanner import POSIX_CLASS
from outlines_structured.grammar.meter import NODE_COST, Meter

_POSIX_RANGES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
"""The first and last character of each range."""
_PROPERTY_COST = 100 * NODE_COST
_PROPERTY_SEARCH_COST = 200_000


def posix_class(name: str, meter: Meter) -> CharSet:
    """Raises `LookupError` with the cause."""
    if name not in _POSIX_RANGES:
        raise LookupError(f"unknown POSIX class [:{name}:]; there are {', '.join(_POSIX_RANGES)}")
    meter.notes.append(f"[:{name}:] is read as the POSIX class, which holds only ASCII")
    ends = _POSIX_RANGES[name].encode()
    return tuple(zip(ends[::2], ends[1::2], strict=True))


def note_bare_posix_class(pattern: str, offset: int, meter: Meter) -> None:
    """For the class that opens at `offset`. `[:digit:]` alone is valid, and hardly ever meant."""
    if (found := POSIX_CLASS.match(pattern, offset)) and found["posix"] in _POSIX_RANGES:
        meter.notes.append(f"{found[0]} is a class of just those characters; the POSIX class is [{found[0]}]")


def unicode_property(name: str, meter: Meter) -> CharSet:
    """Raises `LookupError` with the cause."""
    meter.charge(_PROPERTY_COST)
    if not unicode.is_category(name):
        meter.charge_once(name, _PROPERTY_SEARCH_COST)
    return unicode.property_chars(name)


def in_either_case(chars: CharSet, ascii_only: bool, meter: Meter) -> CharSet:
    if not chars:
        return chars
    meter.charge(unicode.CASE_FOLD_COST)
    meter.charge(sum(min(last - first, 0xFFFF) + NODE_COST for first, last in chars))
    source = "".join(unicode.range_source(first, last) for first, last in chars)
    return unicode.ignoring_case(f"[{source}]", chars, ascii_only)
