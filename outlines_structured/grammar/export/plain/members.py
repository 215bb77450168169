"""The members of a JSON object as ordinary rules. No grammar can keep additional keys from repeating."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations, compress, product

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part
from outlines_structured.grammar.build import alt, repeat, seq

from .nodes import InexpressibleError

_MOST_FREE_KEYS = 6
"""Every order of n keys takes 2**n rules, for each place among the keys that keep their order."""

_MAX_COUNTING_RULES = 20_000

_Listed = Sequence[tuple[ir.Node, bool]]
"""Members, each with whether it is required."""


def rules_for_free_keys(members: ir.Members) -> int | None:
    """How many rules let the keys that keep no order come anywhere. None where that is not attempted."""
    free = sum(not member.ordered for member in members.named)
    if free > _MOST_FREE_KEYS or _is_counted(members) or any(other.required for other in members.others):
        return None
    return (len(members.named) - free + 1) << free if free else 0


def _is_counted(members: ir.Members) -> bool:
    required = sum(member.required for member in (*members.named, *members.others))
    return members.min > max(required, 1) or members.max is not None


def expand_members(
    members: ir.Members, plain: Mapping[Part, ir.Node], notes: list[str], *, keep_order: bool
) -> ir.Node:
    """`plain` holds the plain form of each part of `members`. `keep_order` narrows to the schema's order."""

    def pair(member: ir.Member) -> ir.Node:
        body = seq([plain[member.key], plain[members.colon], plain[member.value]])
        return ir.Rule(member.key.text.strip('"') if isinstance(member.key, ir.Text) else "member", body)

    witnesses = [member for member in members.others if member.required]
    listed = [(pair(member), member.required) for member in (*members.named, *witnesses)]
    other = alt(map(pair, members.others))
    comma = plain[members.comma]
    is_free = [not member.ordered for member in members.named]
    has_orders = any(is_free) and len(listed) + bool(members.others) > 1

    if has_orders and not keep_order:
        ordered = [entry for entry, free in zip(listed, is_free, strict=True) if not free]
        some = _with_free_keys(ordered, list(compress(listed, is_free)), other, comma)
    else:
        if has_orders:
            notes.append("key_order: some objects take their keys only in the order of the schema")
        elif witnesses:
            notes.append("an additional key that the schema demands comes before the other additional keys")
        counted = _is_counted(members)
        some = _counted(listed, other, comma, members, notes) if counted else _in_order(listed, other, comma)
    may_be_empty = members.min == 0 and not any(is_required for _, is_required in listed)
    none = plain[members.empty] if may_be_empty else ir.NOTHING
    return alt([seq([plain[members.open], some, plain[members.close]]), none])


def _in_order(listed: _Listed, other: ir.Node, comma: ir.Node) -> ir.Node:
    """One member or more. Each is written at most twice, so that a regex stays linear."""
    more = repeat(seq([comma, other]), 0, None)
    first = next((index for index, (_, required) in enumerate(listed) if required), None)
    if first is None:
        some: ir.Node = ir.NOTHING
        for member, _ in listed:
            some = alt([seq([some, repeat(seq([comma, member]), 0, 1)]), member])
        return seq([alt([some, other]), more])
    return seq(
        [
            *(repeat(seq([member, comma]), 0, 1) for member, _ in listed[:first]),
            listed[first][0],
            *(repeat(seq([comma, member]), int(required), 1) for member, required in listed[first + 1 :]),
            more,
        ]
    )


def _with_free_keys(ordered: _Listed, free: _Listed, other: ir.Node, comma: ir.Node) -> ir.Node:
    """One member or more. A rule stands for a place among `ordered` and for the `free` ones still unused."""

    def is_settled(place: int) -> bool:
        return not any(is_required for _, is_required in ordered[place:])

    def next_member(place: int, unused: frozenset[int], further: ir.Node) -> ir.Node:
        ways = []
        for after, (member, is_required) in enumerate(ordered[place:], place + 1):
            ways.append(seq([member, rests[after, unused]]))
            if is_required:
                break
        ways += (seq([free[index][0], rests[place, unused - {index}]]) for index in sorted(unused))
        if further is not ir.NOTHING and is_settled(place):
            ways.append(seq([further, rests[len(ordered), unused]]))
        return alt(ways)

    subsets = [frozenset(one) for n in range(len(free) + 1) for one in combinations(range(len(free)), n)]
    rests: dict[tuple[int, frozenset[int]], ir.Node] = {}
    for unused, place in product(
        subsets, reversed(range(len(ordered) + 1))
    ):  # each after those that it names
        is_last = place == len(ordered)
        least = int(not is_settled(place) or any(free[index][1] for index in unused))
        body = repeat(seq([comma, next_member(place, unused, ir.NOTHING if is_last else other)]), least, 1)
        if is_last:
            body = seq([repeat(seq([comma, other]), 0, None), body])
        rests[place, unused] = body if body is ir.EMPTY else ir.Rule("members", body)
    return next_member(0, subsets[-1], other)


def _counted(
    listed: _Listed,
    other: ir.Node,
    comma: ir.Node,
    members: ir.Members,
    notes: list[str],
) -> ir.Node:
    """`starts[n]` is the ways to write exactly n of the listed members seen so far."""
    most = len(listed) if members.max is None else min(members.max, len(listed))
    if most * len(listed) > _MAX_COUNTING_RULES:
        raise InexpressibleError(
            "minProperties or maxProperties over so many properties takes too many rules"
        )

    def extend(start: ir.Node, member: ir.Node) -> ir.Node:
        return member if start is ir.EMPTY else seq([start, comma, member])

    starts: list[ir.Node] = [ir.EMPTY, *[ir.NOTHING] * most]
    for member, required in listed:
        for count in range(most, 0, -1):
            body = alt([extend(starts[count - 1], member), ir.NOTHING if required else starts[count]])
            starts[count] = body if body is ir.NOTHING else ir.Rule("members", body)
        if required:
            starts[0] = ir.NOTHING

    # Additional keys may repeat, so two of them need not be two properties.
    fewest = max(members.min - 1, 0)
    if other is not ir.NOTHING and any(start is not ir.NOTHING for start in starts[:fewest]):
        if fewest > most:
            raise InexpressibleError("minProperties needs additional keys that differ from each other")
        notes.append("minProperties: at most one additional key counts towards it")
    ways = []
    for count, start in enumerate(starts[fewest:], fewest):
        if count < max(members.min, 1):
            start, count = extend(start, other), count + 1
        room = None if members.max is None else members.max - count
        if room is None or room >= 0:
            ways.append(seq([start, repeat(seq([comma, other]), 0, room)]))
    return alt(ways)
