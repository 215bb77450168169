"""Splits the keys that an object does not name into disjoint regions, each with one term for its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from outlines_structured.grammar import ir

from ..context import Context
from ..shapes import ALL_KEYS, FALSE, TRUE, Keys, Objects, Term

_MANY_REGIONS = 64


@dataclass(slots=True, eq=False)
class Region:
    """The keys that match all the patterns `inside` and none of those `outside`."""

    inside: tuple[ir.Node, ...] = ()
    outside: tuple[ir.Node, ...] = ()
    term: Term = TRUE
    keys: ir.Node = ir.ANYTHING

    def is_within(self, keys: Keys) -> bool:
        matches = keys.pattern is ir.ANYTHING or keys.pattern in self.inside
        return matches and all(pattern in self.outside for pattern in keys.unless)


_EVERY_KEY = (Region(),)


def regions_of(context: Context, shape: Objects) -> Sequence[Region]:
    """Those that can hold a member. Each is wholly in or out of the keys of every family and witness."""
    if not shape.families and not shape.witnesses:
        return _EVERY_KEY
    if (ALL_KEYS, FALSE) in shape.families:
        return ()
    every = [*(keys for keys, _ in shape.families), *(witness.keys for witness in shape.witnesses)]
    patterns = dict.fromkeys(pattern for keys in every for pattern in (keys.pattern, *keys.unless))
    regions = [_region(context, shape, (), ())]
    for pattern in patterns:
        if pattern is not ir.ANYTHING:
            regions = _split(context, shape, regions, pattern)
    return [region for region in regions if region.term is not FALSE and ir.ANYTHING not in region.outside]


def _split(context: Context, shape: Objects, regions: list[Region], pattern: ir.Node) -> list[Region]:
    parts = []
    for region in regions:
        if region.term is FALSE:
            continue
        if region.inside and len(regions) > _MANY_REGIONS:
            context.narrow(shape.location, "no keys that match several of these many patterns")
        elif not region.inside or _overlaps(context, region, pattern):
            parts.append(_region(context, shape, (*region.inside, pattern), region.outside))
        else:
            parts.append(_region(context, shape, region.inside, (*region.outside, pattern), region.keys))
            continue
        parts.append(_region(context, shape, region.inside, (*region.outside, pattern)))
    return parts


def _overlaps(context: Context, region: Region, pattern: ir.Node) -> bool:
    context.charge(500)
    return not context.solver.is_empty(ir.And((*region.inside, pattern)))


def _region(
    context: Context,
    shape: Objects,
    inside: tuple[ir.Node, ...],
    outside: tuple[ir.Node, ...],
    keys: ir.Node | None = None,
) -> Region:
    context.charge(40 + 5 * len(shape.families) + len(outside))
    if keys is None:
        parts = [*inside, ir.Not(ir.Alt(outside))] if outside else inside
        keys = ir.And(parts) if len(parts) > 1 else parts[0] if parts else ir.ANYTHING
    region = Region(inside, outside, TRUE, keys)
    for family, term in shape.families:
        if region.is_within(family):
            region.term = context.both(region.term, term)
    return region
