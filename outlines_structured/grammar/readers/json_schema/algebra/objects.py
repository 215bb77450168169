"""Intersection and difference of the shapes of objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from outlines_structured.grammar import ir

from ..context import Context
from ..shapes import ALL_KEYS, FALSE, TRUE, Keys, Objects, Term, Witness, lesser

T = TypeVar("T")


def has_key(context: Context, keys: Keys, name: str) -> bool:
    if keys is ALL_KEYS:
        return True
    context.charge(4 + 2 * len(keys.unless))
    return context.matches(keys.pattern, name) and not any(context.matches(one, name) for one in keys.unless)


def value_at(context: Context, shape: Objects, name: str) -> Term:
    term = shape.properties.get(name)
    if term is None:
        term = TRUE
        for keys, value in shape.families:
            if has_key(context, keys, name):
                term = context.both(term, value)
    return term


def meet_objects(context: Context, first: Objects, second: Objects) -> Objects | None:
    required = first.required | second.required
    context.charge(60 + 15 * (len(first.properties) + len(second.properties)))
    properties = {**first.properties, **second.properties}
    # A name that only one side speaks of keeps its term.
    if first.families and second.families:
        names = list(properties)
    elif first.families or second.families:
        names = list((second if first.families else first).properties)
    else:
        names = list(filter(second.properties.__contains__, first.properties))
    for name in names:
        ours, theirs = value_at(context, first, name), value_at(context, second, name)
        properties[name] = term = context.both(ours, theirs)
        if name in required:
            known = (term is ours and name in first.required) or (term is theirs and name in second.required)
            if term is FALSE or (not known and context.is_empty(term)):
                return None
            properties[name] = context.folded(term)
    shape = Objects(
        properties,
        required,
        _merged(first.families, second.families),
        _merged(first.declared, second.declared),
        _merged(first.listed, second.listed),
        max(first.min, second.min),
        lesser(first.max, second.max),
        _merged(first.witnesses, second.witnesses),
        _merged(first.evaluated, second.evaluated),
        first.location or second.location,
        first.restated or second.restated,
        _merged(first.offered, second.offered),
        first.closes or second.closes,
        first.ordered or second.ordered,
    )
    return shape if has_room(shape) else None


def _merged(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


def has_room(shape: Objects) -> bool:
    """False if no number of members fits."""
    most = shape.max
    if shape.min and (ALL_KEYS, FALSE) in shape.families:
        most = lesser(most, sum(term is not FALSE for term in shape.properties.values()))
    return most is None or max(shape.min, len(shape.required)) <= most


def settling_choice(context: Context, shape: Objects, choices: Sequence[Objects]) -> int | None:
    """The index of a choice of a union that a shape plainly lies within, if the others add nothing to it."""
    context.charge(sum(10 + 10 * len(choice.properties) for choice in choices))
    placed = set(shape.declared)
    for choice in choices:
        if choice.evaluated or not placed.issuperset(choice.declared + choice.listed):
            return None
        if context.closes_objects and choice.offered:
            return None
    for index, choice in enumerate(choices):
        is_simple = not (choice.families or choice.witnesses or choice.min) and choice.max is None
        breaches = (
            context.without(value_at(context, shape, name), term) for name, term in choice.properties.items()
        )
        if is_simple and choice.required <= shape.required and all(map(context.is_empty, breaches)):
            return index
    return None


def with_member(context: Context, shape: Objects, name: str, term: Term) -> Objects | None:
    """The objects of a shape that have this member. FALSE stands for a member that is absent."""
    context.charge(70 + 2 * len(shape.properties) + len(shape.required))
    value = context.both(value_at(context, shape, name), term)
    if name in shape.required if term is FALSE else context.is_empty(value):
        return None
    shape = shape.copy()
    shape.properties = {**shape.properties, name: value}
    if term is not FALSE and name not in shape.required:
        shape.required |= {name}
    return shape if has_room(shape) else None


def objects_without(context: Context, shape: Objects, other: Objects) -> Iterator[Objects | None]:
    """A piece of `shape` for each way to break `other`. The names of `other` stay out of the key order."""
    for name in sorted(other.required - shape.required):
        yield with_member(context, shape, name, FALSE)
        present = with_member(context, shape, name, TRUE)
        if present is None:
            return
        shape = present
    for name, term in other.properties.items():
        if term is not TRUE:
            yield with_member(context, shape, name, context.negation(term))
    for keys, term in other.families:
        yield from with_witness(
            context, shape, Witness(keys, frozenset(other.properties), context.negation(term))
        )
    if other.min:
        yield meet_objects(context, shape, Objects(max=other.min - 1))
    if other.max is not None:
        yield meet_objects(context, shape, Objects(min=other.max + 1))
    for witness in other.witnesses:
        family = (witness.keys, context.negation(witness.term))
        yield meet_objects(
            context, shape, Objects(dict.fromkeys(sorted(witness.names), TRUE), families=(family,))
        )


def with_witness(context: Context, shape: Objects, witness: Witness) -> list[Objects | None]:
    """The objects with a witness: a piece for each name that can be it, and one for the other keys."""
    pieces = []
    for name, term in shape.properties.items():
        if name not in witness.names and term is not FALSE and has_key(context, witness.keys, name):
            if name in shape.required and context.is_empty(context.without(term, witness.term)):
                return [shape]
            pieces.append(with_member(context, shape, name, witness.term))
    value = witness.term
    for keys, term in shape.families:
        if keys in (ALL_KEYS, witness.keys):
            value = context.both(term, value)
    if not context.is_empty(value):
        piece = shape.copy()
        piece.witnesses += (Witness(witness.keys, witness.names.union(shape.properties), witness.term),)
        pieces.append(piece)
    return pieces


def limit_unevaluated_keys(context: Context, shape: Objects, term: Term) -> Objects | None:
    if ir.ANYTHING in shape.evaluated:
        return shape
    names = {entry: TRUE for entry in shape.evaluated if isinstance(entry, str)}
    patterns = tuple(entry for entry in shape.evaluated if not isinstance(entry, str))
    families = () if term is TRUE else ((Keys(unless=patterns) if patterns else ALL_KEYS, term),)
    rest = Objects(names, families=families, evaluated=(ir.ANYTHING,), offered=(ir.ANYTHING,))
    return meet_objects(context, shape, rest)


def closed(context: Context, shape: Objects) -> Objects | None:
    """Without the keys that the schema does not ask for.

    This comes after all the logic and only takes objects away, so each that is left fits the schema.
    """
    if not shape.closes or ir.ANYTHING in shape.offered:
        return shape
    names = {*shape.declared, *shape.listed, *(entry for entry in shape.offered if isinstance(entry, str))}
    patterns = tuple(entry for entry in shape.offered if not isinstance(entry, str))
    if shape.min > len(names) and not patterns:
        return shape
    others = Keys(unless=patterns) if patterns else ALL_KEYS
    only = Objects({name: TRUE for name in shape.properties if name in names}, families=((others, FALSE),))
    return meet_objects(context, shape, only)
