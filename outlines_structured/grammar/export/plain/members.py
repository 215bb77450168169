"""The members of a JSON object as ordinary rules. No grammar can keep additional keys from repeating."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part
from outlines_structured.grammar.build import alt, repeat, seq

from .nodes import InexpressibleError

_MAX_UNORDERED = 6
"""Every order of n keys takes 2**n rules."""

_MAX_COUNTING_RULES = 20_000


def expand_members(
    members: ir.Members, plain: Mapping[Part, ir.Node], notes: list[str], *, keep_order: bool
) -> ir.Node:
    """`plain` holds the plain form of each part of `members`."""

    def pair(member: ir.Member) -> ir.Node:
        body = seq([plain[member.key], plain[members.colon], plain[member.value]])
        return ir.Rule(member.key.text.strip('"') if isinstance(member.key, ir.Text) else "member", body)

    witnesses = [member for member in members.others if member.required]
    listed = [(pair(member), member.required) for member in (*members.named, *witnesses)]
    other = alt(map(pair, members.others))
    comma = plain[members.comma]
    required = sum(is_required for _, is_required in listed)
    counted = members.min > max(required, 1) or members.max is not None
    unordered = not members.ordered and len(listed) + bool(members.others) > 1

    if unordered and not (keep_order or counted or witnesses) and len(listed) <= _MAX_UNORDERED:
        some = _in_any_order(listed, other, comma)
    else:
        if unordered:
            notes.append("key_order: some objects take their keys only in the order of the schema")
        if witnesses and members.ordered:
            notes.append("an additional key that the schema demands comes before the other additional keys")
        some = _counted(listed, other, comma, members, notes) if counted else _in_order(listed, other, comma)
    none = plain[members.empty] if members.min == required == 0 else ir.NOTHING
    return alt([seq([plain[members.open], some, plain[members.close]]), none])


def _in_order(listed: Sequence[tuple[ir.Node, bool]], other: ir.Node, comma: ir.Node) -> ir.Node:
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


def _in_any_order(listed: Sequence[tuple[ir.Node, bool]], other: ir.Node, comma: ir.Node) -> ir.Node:
    @cache
    def one_of(unused: frozenset[int]) -> ir.Node:
        return alt(seq([listed[index][0], rest(unused - {index})]) for index in sorted(unused))

    @cache
    def rest(unused: frozenset[int]) -> ir.Node:
        may_stop = not any(listed[index][1] for index in unused)
        named = repeat(seq([comma, one_of(unused)]), 0 if may_stop else 1, 1)
        return ir.Rule("members", seq([repeat(seq([comma, other]), 0, None), named]))

    everything = frozenset(range(len(listed)))
    return alt([one_of(everything), seq([other, rest(everything)])])


def _counted(
    listed: Sequence[tuple[ir.Node, bool]],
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
