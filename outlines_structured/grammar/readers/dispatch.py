"""Free text, or free tokens, in which a trigger starts something that is constrained."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST

from .markers import Markers


def text_dispatch(
    calls: Mapping[str, ir.Node], excludes: Sequence[str], markers: Markers, *, loop: bool
) -> ir.Node:
    """`calls` has what each trigger starts, the trigger included. Free text holds no trigger."""
    stops = [*excludes, *calls]
    markers.meter.charge(sum(len(stop) * (4 + len(stop) // 16) for stop in stops))
    endings = {stop[cut:] for stop in stops for cut in range(1, len(stop))}
    free = markers.free_text(stops)
    plain, overlapping = [], []
    for trigger, call in calls.items():
        if any(trigger[:size] in endings for size in range(1, len(trigger) + 1)):
            # Another trigger, or an excluded text, could begin in the free text and end in this trigger.
            markers.meter.charge(NODE_COST * len(stops))
            overlapping.append(seq([markers.free_text(before=trigger, stops=stops), call]))
        else:
            plain.append(call)
    return _dispatch(free, alt([seq([free, alt(plain)]), *overlapping]), loop)


def token_dispatch(calls: Sequence[ir.Node], other_token: ir.Node, *, loop: bool) -> ir.Node:
    free = repeat(other_token, 0, None)
    return _dispatch(free, seq([free, alt(calls)]), loop)


def _dispatch(free: ir.Node, up_to_a_call: ir.Node, loop: bool) -> ir.Node:
    return seq([repeat(up_to_a_call, 0, None), free]) if loop else alt([free, up_to_a_call])
