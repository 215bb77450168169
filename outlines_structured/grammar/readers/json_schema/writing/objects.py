"""Objects as `ir.Members`."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from json.encoder import encode_basestring

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt

from ..algebra.objects import value_at, with_witness
from ..context import Context
from ..shapes import FALSE, TRUE, Objects, Term
from .regions import Region, regions_of
from .shared import ANY_KEY
from .writer import Writer

_FEW_KEYS = 32
_MANY_WAYS = 128

_Demands = tuple[tuple[Region, Term], ...]
"""Further members that must be there, each with a key of its own."""


def object_body(writer: Writer, shape: Objects, depth: int, name: str) -> ir.Node | ir.Members:
    regions = regions_of(writer.context, shape)
    if not shape.witnesses:
        members = members_of(writer, shape, regions, depth)
        if not shape.restated:
            return members
        leading, ordered = shape.declared[: len(shape.restated)], _ordered_names(writer, shape).__contains__
        is_same = list(filter(ordered, leading)) == list(filter(ordered, shape.restated))
        if is_same or set(leading) != set(shape.restated):
            return members
        reordered = replace(shape, declared=shape.restated + shape.declared[len(leading) :])
        return ir.Alt(
            [ir.Rule(name, body) for body in (members, members_of(writer, reordered, regions, depth))]
        )
    context = writer.context
    ways = (
        (piece, demands)
        for piece in _named_witnesses(writer, shape, regions)
        for demands in _demands(context, piece, regions)
    )
    kept = list(islice(ways, _MANY_WAYS + 1))
    if len(kept) > _MANY_WAYS:
        context.narrow(shape.location, "only some of the many ways to have the members that must be there")
    return alt(ir.Rule(name, members_of(writer, piece, regions, depth, demands)) for piece, demands in kept)


def _ordered_names(writer: Writer, shape: Objects) -> Container[str]:
    """The names that keep their order. One that only a dependency or a negation demands stays free."""
    if shape.ordered or writer.key_order == "schema":
        return shape.properties
    return shape.required.intersection(shape.listed) if writer.key_order == "required" else ()


def members_of(
    writer: Writer, shape: Objects, regions: Sequence[Region], depth: int, demands: _Demands = ()
) -> ir.Members:
    properties, required, inside = shape.properties, shape.required, writer.inside(depth)
    letters = sum(map(len, properties)) * (1 + len(regions) + len(demands))
    writer.context.charge((30 + 5 * len(regions)) * len(properties) + 100 * len(regions) + letters)
    placed: Iterable[str] = properties
    others = []
    if writer.key_order != "any" and len(shape.declared) == len(properties):
        placed = shape.declared
    elif writer.key_order != "any":
        placed = dict.fromkeys(shape.declared + shape.listed)
        for name, term in properties.items():
            if name not in placed and term is not FALSE:
                key = ir.Terminal(
                    ir.Text(name), ir.Encoding.JSON_STRING, encode_basestring(name), distinct=True
                )
                others.append(ir.Member(key, writer.symbol(term, inside, name), name in required))
    symbol, ordered = writer.symbol, _ordered_names(writer, shape)
    named = []
    for name in placed:
        if (term := properties[name]) is not FALSE:
            text = ir.Text(encode_basestring(name))
            named.append(ir.Member(text, symbol(term, inside, name), name in required, name in ordered))
    marks = writer.punctuation(depth)
    empty, opening, closing = marks.object
    members = ir.Members(
        named, others, empty, opening, marks.colon, marks.comma, closing, shape.min, shape.max
    )
    writer.record(shape, members)
    may_run_out = shape.min > len(required) + len(demands)
    supply = [(member, 1) for member in others if not member.required] if may_run_out else []
    for region in regions:
        terms = [term for location, term in demands if location is region] if demands else []
        spare = _spare_keys(writer, shape, region, len(terms)) if terms else []
        for number, term in enumerate(terms):
            key = _key(writer, region, (*properties, *spare[:number], *spare[number + 1 :]))
            others.append(ir.Member(key, symbol(term, inside, "value"), required=True))
        key = _key(writer, region, (*properties, *spare))
        others.append(ir.Member(key, symbol(region.term, inside, "value")))
        if may_run_out:
            supply.append((others[-1], _count_keys(writer.context, region, key, shape.min)))
    if may_run_out:
        writer.supplies[members] = supply
    return members


def _key(writer: Writer, region: Region, taken: tuple[str, ...]) -> ir.Terminal:
    if not taken and region.keys is ir.ANYTHING:
        return ANY_KEY
    key = writer.keys.get((region.keys, taken))
    if key is None:
        pattern = region.keys
        if taken:
            if taken not in writer.other_names:
                writer.other_names[taken] = ir.Not(ir.Alt(list(map(ir.Text, taken))))
            pattern = ir.And((pattern, writer.other_names[taken]))
        name = "key" if region.keys is ir.ANYTHING else "key (patternProperties, propertyNames)"
        key = writer.keys[region.keys, taken] = ir.Terminal(pattern, ANY_KEY.encoding, name, True)
    return key


def _count_keys(context: Context, region: Region, key: ir.Terminal, limit: int) -> int:
    if region.keys is ir.ANYTHING:
        return limit
    context.charge(40 * limit)
    return len(context.examples(key.pattern, limit))


def _spare_keys(writer: Writer, shape: Objects, region: Region, count: int) -> Sequence[str]:
    """A key for each demand that no other member may take, lest a finite region be used up before it."""
    if region.keys is ir.ANYTHING:
        return []
    context = writer.context
    spare = context.examples(_key(writer, region, (*shape.properties,)).pattern, _FEW_KEYS + count)[-count:]
    if spare:
        context.narrow(shape.location, f"the key {spare[0]!r} is only for the member that must be there")
    return spare


def _named_witnesses(writer: Writer, shape: Objects, regions: Sequence[Region]) -> list[Objects]:
    """Split a shape so that each witness left is none of its names. Small regions become names first."""
    context, properties = writer.context, dict(shape.properties)
    for witness in shape.witnesses:
        properties.update((name, value_at(context, shape, name)) for name in sorted(witness.names))
    for region in regions:
        if region.keys is not ir.ANYTHING:
            context.charge(40 * _FEW_KEYS)
            limit = _FEW_KEYS + len(shape.witnesses)
            keys = context.examples(_key(writer, region, (*properties,)).pattern, limit)
            if len(keys) < limit:
                properties.update((key, value_at(context, shape, key)) for key in keys)
    pieces = [replace(shape, properties=properties, witnesses=())]
    for witness in shape.witnesses:
        pieces = [part for piece in pieces for part in with_witness(context, piece, witness) if part]
    return pieces


def _demands(context: Context, shape: Objects, regions: Sequence[Region]) -> list[_Demands]:
    """Each way to place the witnesses: in which region, and which of them share a member."""
    ways: list[_Demands] = [()]
    for witness in shape.witnesses:
        homes = [(region, TRUE) for region in regions if region.is_within(witness.keys)]
        further = []
        for way in ways:
            context.charge(100 * (len(way) + len(homes)))
            for index, (region, term) in enumerate((*way, *homes)):
                value = context.both(context.both(region.term, term), witness.term)
                if not region.is_within(witness.keys) or context.is_empty(value):
                    continue
                if value is term and index < len(way):
                    further.append(way)
                    break
                further.append((*way[:index], (region, value), *way[index + 1 :]))
        ways = list(dict.fromkeys(further))
    return ways
