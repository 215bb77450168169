"""Reads regexes: a parser for each dialect makes a `tree`, and `lower` makes that an `ir` pattern."""

from __future__ import annotations

from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import NODE_COST, Meter, stack_as_limit

from .edges import for_fullmatch, for_search
from .lower import Lowering
from .python import parse_python

_PATTERN_COST = 20 * NODE_COST
_MOST_CACHED = 512
_COSTLIEST_CACHED = 50_000
_cached: dict[tuple[str, int], tuple[ir.Node, int, tuple[str, ...]]] = {}
"""Schemas use the same few patterns over and over. A hit is charged the cost and leaves the notes too."""


def read_python_regex(pattern: str, meter: Meter) -> ir.Node:
    """The texts that `re.fullmatch` matches."""
    with stack_as_limit():
        return Lowering(meter).every_match(for_fullmatch(parse_python(pattern, meter)))


def read_ecma_pattern(pattern: str, meter: Meter) -> ir.Node:
    """The texts in which an ECMA-262 search succeeds."""
    key = pattern, meter.limits.nesting
    if known := _cached.get(key):
        meter.charge(known[1])
        meter.notes.extend(known[2])
        return known[0]
    from .ecma import parse_ecma  # a grammar's start should not pay for the import

    before, earlier_notes = meter.work_left, len(meter.notes)
    meter.charge(_PATTERN_COST)
    with stack_as_limit():
        node = Lowering(meter).every_match(for_search(parse_ecma(pattern, meter)))
    if (cost := before - meter.work_left) <= _COSTLIEST_CACHED:
        if len(_cached) >= _MOST_CACHED:
            _cached.clear()
        _cached[key] = node, cost, tuple(meter.notes[earlier_notes:])
    return node
