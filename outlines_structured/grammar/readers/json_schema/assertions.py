"""The keywords that speak of one type of value, read into a shape for each type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import takewhile
from typing import Any, Protocol

from outlines_structured.constraints.notes import NoEffect
from outlines_structured.constraints.schema_keywords import ORDERED, PYDANTIC_BOUNDS
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import NODE_COST

from .algebra.arrays import tighten
from .algebra.forms import meet_forms
from .algebra.objects import has_room, value_at
from .algebra.scalars import common_multiple, has_numbers
from .context import Context
from .locations import Location, error_at
from .shapes import (
    ALL_KEYS,
    ARRAYS,
    EVERYTHING,
    FALSE,
    INTEGERS,
    NULL,
    NUMBERS,
    OBJECTS,
    STRINGS,
    TRUE,
    TYPES,
    Arrays,
    Contains,
    Form,
    Keys,
    Kind,
    Number,
    Numbers,
    Objects,
    Shape,
    Strings,
    Term,
)
from .typos import unknown_type
from .values import check_names, constants_form, expect, read_counts, read_number

_OF_NUMBERS = PYDANTIC_BOUNDS | {"exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum", "multipleOf"}
_OF_STRINGS = frozenset({"maxLength", "minLength", "pattern"})
_OF_ARRAYS = frozenset(
    {"additionalItems", "contains", "items", "maxContains", "maxItems", "minContains", "minItems"}
    | {"prefixItems", "uniqueItems"}
)
_OF_OBJECTS = frozenset(
    {"additionalProperties", "maxProperties", "minProperties", "patternProperties", "properties", "required"}
    | {ORDERED}
)
_LOWER_BOUNDS = {"minimum": False, "ge": False, "exclusiveMinimum": True, "gt": True}
_UPPER_BOUNDS = {"maximum": False, "le": False, "exclusiveMaximum": True, "lt": True}
"""Each with whether it is open."""
_DRAFT_4_FLAGS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_MISPLACED_REQUIRED = "required must be an array of names, in the schema of the enclosing object"
_NO_NAMES: frozenset[str] = frozenset()
_BRANCHING = frozenset({"anyOf", "if", "oneOf"})
ASSERTIONS = _OF_NUMBERS | _OF_STRINGS | _OF_ARRAYS | _OF_OBJECTS | {"const", "enum", "nullable", "type"}


class Parent(Protocol):
    """The subschema in which the keywords stand. It reads the subschemas and the patterns in them."""

    location: Location
    context: Context
    evaluating: bool

    @property
    def contains_evaluates(self) -> bool: ...

    def child(self, raw: Any, location: Location) -> Term: ...

    def pattern(self, source: str, location: Location, kind: Kind) -> ir.Node | None: ...


def own_form(schema: Parent, raw: Mapping[str, Any]) -> Form:
    """The form of those keywords of a subschema that are in `ASSERTIONS`."""
    name = raw.get("type")
    if type(name) is str and name in TYPES and "nullable" not in raw:
        types: Sequence[Shape] = (TYPES[name],)
    else:
        types = EVERYTHING if name is None else type_shapes(raw, schema.location)
    shapes = []
    shape: Shape | None
    for shape in types:
        if shape is OBJECTS and not _OF_OBJECTS.isdisjoint(raw):
            shape = _objects(schema, raw)
        elif shape is STRINGS and not _OF_STRINGS.isdisjoint(raw):
            shape = _strings(schema, raw)
        elif shape is ARRAYS and not _OF_ARRAYS.isdisjoint(raw):
            shape = _arrays(schema, raw)
        elif (shape is NUMBERS or shape is INTEGERS) and not _OF_NUMBERS.isdisjoint(raw):
            shape = _numbers(raw, schema.location, integer=shape is INTEGERS)
        if shape is not None:
            shapes.append(shape)
    form = tuple(shapes)
    if "enum" in raw:
        values = expect(raw, "enum", list, schema.location)
        schema.context.charge(len(values) * NODE_COST)
        members = constants_form(values, (schema.location, "enum"))
        form = meet_forms(schema.context, form, members)
    if "const" in raw:
        form = meet_forms(schema.context, form, constants_form((raw["const"],), (schema.location, "const")))
    return form


def type_shapes(raw: Mapping[str, Any], location: Location) -> list[Shape]:
    names = raw["type"]
    shapes: list[Shape] = []
    for name in names if type(names) is list else (names,):
        if type(name) is not str or name not in TYPES:
            raise error_at((location, "type"), unknown_type(name))
        if TYPES[name] not in shapes:
            shapes.append(TYPES[name])
    if len(shapes) > 1 and NUMBERS in shapes and INTEGERS in shapes:
        shapes.remove(INTEGERS)
    if raw.get("nullable") is True and NULL not in shapes:
        shapes.append(NULL)
    return shapes


def _numbers(raw: Mapping[str, Any], location: Location, *, integer: bool) -> Numbers | None:
    low, low_open = _bound(raw, _LOWER_BOUNDS, 1, location)
    high, high_open = _bound(raw, _UPPER_BOUNDS, -1, location)
    step: Number | None = 1 if integer else None
    if "multipleOf" in raw:
        multiple = read_number(raw["multipleOf"], (location, "multipleOf"))
        if multiple <= 0:
            raise error_at((location, "multipleOf"), "multipleOf must be above 0")
        step = common_multiple(step, multiple)
    shape = Numbers(low, low_open, high, high_open, step, integer, location=location)
    return shape if has_numbers(shape) else None


def _bound(
    raw: Mapping[str, Any], keywords: Mapping[str, bool], sign: int, location: Location
) -> tuple[Number | None, bool]:
    """The tightest bound, and whether it is open. In draft 4 `exclusiveMinimum` is a flag on `minimum`."""
    bound, is_open = None, False
    for keyword, opens in keywords.items():
        written = raw.get(keyword)
        if written is None or (opens and type(written) is bool):
            continue
        if type(written) is Decimal and written.is_infinite() and written * sign < 0:
            continue
        value = read_number(written, (location, keyword))
        if bound is None or value * sign > bound * sign or (opens and value == bound):
            bound, is_open = value, opens or raw.get(_DRAFT_4_FLAGS.get(keyword, keyword)) is True
    return bound, is_open


def _strings(schema: Parent, raw: Mapping[str, Any]) -> Strings | None:
    least, most = read_counts(raw, "minLength", "maxLength", schema.location)
    if most is not None and least > most:
        return None
    patterns: tuple[ir.Node, ...] = ()
    if "pattern" in raw:
        source = expect(raw, "pattern", str, schema.location)
        pattern = schema.pattern(source, (schema.location, "pattern"), Kind.STRING)
        patterns = () if pattern is None else (pattern,)
    return Strings(least, most, patterns, name=f"string ({', '.join(sorted(_OF_STRINGS.intersection(raw)))})")


def _arrays(schema: Parent, raw: Mapping[str, Any]) -> Arrays | None:
    location = schema.location
    shape = Arrays(location=location)
    if "minItems" in raw or "maxItems" in raw:
        shape.min, shape.max = read_counts(raw, "minItems", "maxItems", location)
    first, rest = ("items", "additionalItems") if type(raw.get("items")) is list else ("prefixItems", "items")
    if first in raw:
        if first == "items" and "prefixItems" in raw:
            raise error_at(
                (location, "items"), "beside prefixItems, items must be one schema and not an array"
            )
        items = enumerate(expect(raw, first, list, location))
        shape.prefix = tuple(schema.child(item, ((location, first), index)) for index, item in items)
    if rest in raw:
        shape.rest = schema.child(raw[rest], (location, rest))
    if "uniqueItems" in raw:
        shape.unique = expect(raw, "uniqueItems", bool, location)
    if schema.evaluating:
        shape.evaluated = (TRUE,) if rest in raw else (len(shape.prefix),)
    if "contains" in raw:
        term = schema.child(raw["contains"], (location, "contains"))
        least, most = read_counts({"minContains": 1, **raw}, "minContains", "maxContains", location)
        if least or most is not None:
            shape.contains = (Contains(term, least, most),)
        if schema.evaluating and schema.contains_evaluates:
            shape.evaluated += (term,)
    return tighten(shape)


def _objects(schema: Parent, raw: Mapping[str, Any]) -> Objects | None:
    location, context = schema.location, schema.context
    properties: dict[str, Term] = {}
    if "properties" in raw:
        inside = (location, "properties")
        children = expect(raw, "properties", dict, location)
        check_names(children, inside)
        for name, child in children.items():
            properties[name] = schema.child(child, (inside, name))
            if type(child) is dict and child.get("required") is True:
                context.note(((inside, name), "required"), NoEffect(_MISPLACED_REQUIRED))
    shape = Objects(properties, _NO_NAMES, (), tuple(properties), location=location)
    shape.ordered = raw.get(ORDERED) is True
    if properties and not _BRANCHING.isdisjoint(raw):
        before = takewhile(lambda keyword: keyword != "properties", raw)
        shape.restated = () if _BRANCHING.isdisjoint(before) else shape.declared
    patterns: tuple[ir.Node, ...] | None = ()
    if "patternProperties" in raw:
        patterns = _add_pattern_families(schema, expect(raw, "patternProperties", dict, location), shape)
    is_total = "additionalProperties" in raw or patterns is None
    if "additionalProperties" in raw and patterns is not None:
        additional = schema.child(raw["additionalProperties"], (location, "additionalProperties"))
        if additional is not TRUE:
            shape.families += ((Keys(unless=patterns) if patterns else ALL_KEYS, additional),)
    if context.closes_objects:
        shape.closes = "properties" in raw or "patternProperties" in raw
        shape.offered = (ir.ANYTHING,) if is_total else patterns or ()
    if schema.evaluating:
        shape.evaluated = (ir.ANYTHING,) if is_total else (*shape.declared, *(patterns or ()))
    if "required" in raw:
        shape.listed = _required(raw, location)
        shape.required = frozenset(shape.listed)
        for name in shape.listed:
            if name not in properties:
                properties[name] = value_at(context, shape, name)
            if properties[name] is FALSE:
                return None
    if "minProperties" in raw or "maxProperties" in raw:
        shape.min, shape.max = read_counts(raw, "minProperties", "maxProperties", location)
        return shape if has_room(shape) else None
    return shape


def _add_pattern_families(
    schema: Parent, children: Mapping[str, Any], shape: Objects
) -> tuple[ir.Node, ...] | None:
    """Returns the patterns, or None if one is dropped, so that nobody knows which keys are additional."""
    context = schema.context
    patterns, families = [], []
    for source, child in children.items():
        location = ((schema.location, "patternProperties"), source)
        pattern = schema.pattern(source, location, Kind.OBJECT)
        if pattern is None:
            continue
        patterns.append(pattern)
        term = schema.child(child, location)
        if term is not TRUE:
            families.append((Keys(pattern), term))
            for name, own in shape.properties.items():
                if context.matches(pattern, name):
                    shape.properties[name] = context.both(own, term)
    shape.families = tuple(families)
    return tuple(patterns) if len(patterns) == len(children) else None


def _required(raw: Mapping[str, Any], location: Location) -> tuple[str, ...]:
    if type(raw["required"]) is bool:
        raise error_at((location, "required"), _MISPLACED_REQUIRED)
    names = expect(raw, "required", list, location)
    check_names(names, (location, "required"))
    return tuple(dict.fromkeys(names))
