"""Reads regexes: a parser for each dialect makes a `tree`, and `lower` makes that an `ir` pattern."""

from __future__ import annotations

from functools import lru_cache

from ...limits import Limits
from .. import ir
from ..budget import Budget, stack_as_limit
from .ecma import parse_ecma
from .edges import for_fullmatch, for_search
from .lower import Lowering
from .python import parse_python

_LONGEST_CACHED = 2000


def read_python_regex(pattern: str, limits: Limits) -> ir.Node:
    """The texts that `re.fullmatch` matches."""
    budget = Budget(limits)
    with stack_as_limit():
        return Lowering(budget).every_match(for_fullmatch(parse_python(pattern, budget)))


def read_ecma_pattern(pattern: str, limits: Limits) -> ir.Node:
    """The texts in which an ECMA-262 search succeeds."""
    return (_read_ecma_cached if len(pattern) <= _LONGEST_CACHED else _read_ecma)(pattern, limits)


def _read_ecma(pattern: str, limits: Limits) -> ir.Node:
    budget = Budget(limits)
    with stack_as_limit():
        return Lowering(budget).every_match(for_search(parse_ecma(pattern, budget)))


# Schemas use the same few patterns over and over.
_read_ecma_cached = lru_cache(maxsize=512)(_read_ecma)
