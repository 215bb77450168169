"""Reads regexes: a parser for each dialect makes a `tree`, and `lower` makes that an `ir` pattern."""

from __future__ import annotations

from .. import ir
from ..budget import NODE_COST, Budget, stack_as_limit
from .ecma import parse_ecma
from .edges import for_fullmatch, for_search
from .lower import Lowering
from .python import parse_python

_PATTERN_COST = 20 * NODE_COST
_MOST_CACHED = 512
_COSTLIEST_CACHED = 50_000
_cached: dict[tuple[str, int], tuple[ir.Node, int, tuple[str, ...]]] = {}
"""Schemas use the same few patterns over and over. A hit is charged the cost and leaves the notes too."""


def read_python_regex(pattern: str, budget: Budget) -> ir.Node:
    """The texts that `re.fullmatch` matches."""
    with stack_as_limit():
        return Lowering(budget).every_match(for_fullmatch(parse_python(pattern, budget)))


def read_ecma_pattern(pattern: str, budget: Budget) -> ir.Node:
    """The texts in which an ECMA-262 search succeeds."""
    key = pattern, budget.limits.nesting
    if known := _cached.get(key):
        budget.spend(known[1])
        budget.notes.extend(known[2])
        return known[0]
    before, earlier_notes = budget.work_left, len(budget.notes)
    budget.spend(_PATTERN_COST)
    with stack_as_limit():
        node = Lowering(budget).every_match(for_search(parse_ecma(pattern, budget)))
    if (cost := before - budget.work_left) <= _COSTLIEST_CACHED:
        if len(_cached) >= _MOST_CACHED:
            _cached.clear()
        _cached[key] = node, cost, tuple(budget.notes[earlier_notes:])
    return node
