"""Intersection, difference and union of shapes of any kind, and of whole forms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ..context import Context
from ..costs import charge_spelling
from ..shapes import EVERYTHING, Arrays, Constants, Form, Kind, Numbers, Objects, Shape, Strings
from . import scalars
from .arrays import arrays_outside, meet_arrays
from .objects import meet_objects, objects_without


def meet(context: Context, first: Shape, second: Shape) -> Shape | None:
    """The intersection of two shapes of one kind; None if it is plainly empty."""
    everything = EVERYTHING[first.kind]
    if first is everything or first is second:
        return second
    if second is everything:
        return first
    context.charge(80)
    if isinstance(first, Objects) and isinstance(second, Objects):
        return meet_objects(context, first, second)
    match first, second:
        case Constants(), Constants() | Numbers() | Strings():
            return scalars.meet_constants(context, first, second)
        case Numbers() | Strings(), Constants():
            return scalars.meet_constants(context, second, first)
        case Strings(), Strings():
            return scalars.meet_strings(context, first, second)
        case Numbers(), Numbers():
            return scalars.meet_numbers(context, first, second)
        case Arrays(), Arrays():
            return meet_arrays(context, first, second)
    raise AssertionError("shapes of different kinds")


def meet_forms(context: Context, first: Sequence[Shape], second: Sequence[Shape]) -> Form:
    if len(first) == len(second) == 1 and first[0] is EVERYTHING[second[0].kind]:
        return (second[0],)
    context.charge(len(first) * len(second))
    shapes = (meet(context, ours, theirs) for ours in first for theirs in second if ours.kind is theirs.kind)
    return tuple(filter(None, shapes))


def is_void(context: Context, shape: Shape | None) -> bool:
    """Whether the outcome of `meet` is empty, with the solver's help."""
    if isinstance(shape, Strings) and shape.patterns:
        context.charge(200)
        charge_spelling(context.meter, shape)
        patterned = replace(shape, grammars=()) if shape.grammars else shape
        return context.solver.is_empty(scalars.string_pattern(patterned))
    return shape is None


def subtract(context: Context, shape: Shape, others: Iterable[Shape]) -> list[Shape]:
    """What is left of a shape outside all the others. It is split only by those that may overlap it."""
    pieces = [shape]
    for other in others:
        context.charge(1)
        if other.kind is shape.kind:
            pieces = [part for piece in pieces for part in difference(context, piece, other) if part]
    return pieces


def difference(context: Context, shape: Shape, other: Shape) -> Iterable[Shape | None]:
    if other is shape or other is EVERYTHING[other.kind]:
        return ()
    if is_void(context, meet(context, shape, other)):
        return (shape,)
    outside: Iterable[Shape]
    match shape, other:
        case Objects(), Objects():
            return objects_without(context, shape, other)
        case Constants(), Constants() | Numbers() | Strings():
            return (scalars.constants_without(context, shape, other),)
        case Numbers() | Strings(), Constants():
            context.charge(len(shape.excluded) + len(other.values))
            changes: dict[str, Any] = {"excluded": shape.excluded.union(other.values)}
            return (replace(shape, **changes),)
        case _, Strings():
            outside = scalars.strings_outside(other)
        case _, Numbers():
            outside = scalars.numbers_outside(other)
        case Arrays(), Arrays():
            return [meet_arrays(context, shape, piece) for piece in arrays_outside(context, other)]
        case _:
            raise AssertionError("shapes of different kinds")
    return [
        piece for piece in (meet(context, shape, piece) for piece in outside) if not is_void(context, piece)
    ]


def unite(context: Context, shapes: Iterable[Shape]) -> Form:
    """A form with no shape twice, none beside the whole of its kind, and one set of constants for a kind."""
    unique = dict.fromkeys(shapes)
    kept: list[Shape] = []
    constants: dict[tuple[Kind, bool], list[Constants]] = {}
    for shape in unique:
        everything = EVERYTHING[shape.kind]
        if everything in unique and shape is not everything and not getattr(shape, "evaluated", ()):
            continue
        if isinstance(shape, Constants):
            constants.setdefault((shape.kind, shape.integer), []).append(shape)
        else:
            kept.append(shape)
    for (kind, integer), group in constants.items():
        if len(group) == 1:
            kept.append(group[0])
        else:
            context.charge(sum([2 * len(shape.values) for shape in group]))
            kept.append(Constants(kind, {value: None for shape in group for value in shape.values}, integer))
    return tuple(kept)
