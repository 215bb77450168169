"""Intersection and complement of the shapes of arrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from ..context import Context
from ..shapes import FALSE, TRUE, Arrays, Contains, Term, lesser


def meet_arrays(context: Context, first: Arrays, second: Arrays) -> Arrays | None:
    length = max(len(first.prefix), len(second.prefix))
    context.charge(100 + 20 * (length + 1) * (1 + len(first.contains) + len(second.contains)))
    shape = tighten(
        Arrays(
            tuple(context.both(first.item(index), second.item(index)) for index in range(length)),
            context.both(first.rest, second.rest),
            max(first.min, second.min),
            lesser(first.max, second.max),
            tuple(dict.fromkeys(first.contains + second.contains)),
            first.unique or second.unique,
            first.repeats or second.repeats,
            first.evaluated + second.evaluated,
            first.location or second.location,
        )
    )
    if shape is None or any(map(context.is_empty, (*shape.prefix, shape.rest)[: shape.min])):
        return None
    for contains in shape.contains:
        items = (*shape.prefix[contains.start :], shape.rest)
        if contains.min and all(context.is_empty(context.both(item, contains.term)) for item in items):
            return None
    return shape


def tighten(shape: Arrays) -> Arrays | None:
    """Give a newly made shape the bounds that its other facts imply. None if they clash."""
    if FALSE in shape.prefix:
        shape.max = lesser(shape.max, shape.prefix.index(FALSE))
    elif shape.rest is FALSE:
        shape.max = lesser(shape.max, len(shape.prefix))
    for contains in shape.contains:
        if contains.max is not None and contains.min > contains.max:
            return None
        if contains.min:
            shape.min = max(shape.min, contains.start + contains.min)
    if shape.repeats:
        if shape.unique:
            return None
        shape.min = max(shape.min, 2)
    if shape.max is not None:
        if shape.min > shape.max:
            return None
        if shape.max <= len(shape.prefix):
            shape.prefix, shape.rest = shape.prefix[: shape.max], FALSE
    return shape


def arrays_outside(context: Context, shape: Arrays) -> Iterator[Arrays]:
    if shape.min:
        yield Arrays(max=shape.min - 1)
    if shape.max is not None:
        yield Arrays(min=shape.max + 1)
    for index, item in enumerate(shape.prefix):
        if item is not TRUE:
            yield Arrays((*[TRUE] * index, context.negation(item)), min=index + 1)
    if shape.rest is not TRUE and shape.rest is not FALSE:
        stray = Contains(context.negation(shape.rest), start=len(shape.prefix))
        yield Arrays(contains=(stray,), location=shape.location)
    for contains in shape.contains:
        if contains.min == 1:
            yield Arrays((TRUE,) * contains.start, context.negation(contains.term))
        elif contains.min:
            yield Arrays(
                contains=(Contains(contains.term, 0, contains.min - 1, contains.start),),
                location=shape.location,
            )
        if contains.max is not None:
            yield Arrays(
                contains=(Contains(contains.term, contains.max + 1, None, contains.start),),
                location=shape.location,
            )
    if shape.unique or shape.repeats:
        yield Arrays(unique=shape.repeats, repeats=shape.unique, location=shape.location)


def limit_unevaluated_items(context: Context, shape: Arrays, term: Term) -> Arrays | None:
    length = max((entry for entry in shape.evaluated if isinstance(entry, int)), default=0)
    rest = reduce(context.either, (entry for entry in shape.evaluated if isinstance(entry, Term)), term)
    return meet_arrays(context, shape, Arrays((TRUE,) * length, rest, evaluated=(TRUE,)))
