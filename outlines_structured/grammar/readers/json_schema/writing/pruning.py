"""What follows from rules that cannot finish.

The engine drops those by itself. Here they matter only to point at the cause of an empty language or
at a key that nothing fits, and to count the keys that an object can draw on to reach `minProperties`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from json.encoder import encode_basestring
from typing import TypeAlias

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, Quorum, between_terminals, finishable

from ..context import Context
from ..locations import Location
from ..shapes import Objects

Supplies: TypeAlias = dict[ir.Members, list[tuple[ir.Member, int]]]
"""For an object that may run out of keys: its optional families, each with how many keys it has."""

WrittenObject: TypeAlias = tuple[str, Objects, ir.Members]
"""First comes the name of its rule, which the branches of one value share."""

_SELF_CONTAINED = (ir.Encoding.PLAIN, ir.Encoding.JSON_STRING)


def _needed(node: Part) -> Sequence[Part]:
    """The parts on which it depends whether a node finishes."""
    if isinstance(node, ir.Members):
        return [member.value for member in (*node.named, *node.others) if member.required]
    return () if isinstance(node, ir.Repeat) and not node.min else between_terminals(node)


def finishing(roots: Sequence[ir.Node], supplies: Supplies, solver: ir.Solver) -> set[Part]:
    """What can finish, of the roots and of what they need. Tells each object how many keys it has left."""
    pools: dict[Part, ir.Node] = {}
    quorums: dict[Part, Quorum] = {}
    for members, families in supplies.items():
        optional = [*families, *((member, 1) for member in members.named if not member.required)]
        pools[members] = pool = ir.Alt([member.value for member, _ in optional])
        quorums[pool] = Quorum(members.min - len(_needed(members)), [count for _, count in optional])

    def parts_of(node: Part) -> Sequence[Part]:
        # Only a count of keys makes it worth asking the solver.
        if supplies and isinstance(node, ir.Terminal) and node.encoding in _SELF_CONTAINED:
            return (ir.NOTHING,) if solver.is_empty(node.pattern) else ()
        return (*_needed(node), pools[node]) if node in pools else _needed(node)

    found = finishable(ir.Rule("", ir.Alt([*roots, *pools.values()])), lambda _: True, parts_of, quorums)
    for members, families in supplies.items():
        supply = sum(count for member, count in families if member.value in found)
        members.supply = supply if supply < members.min else None
    return found


def note_dead_keys(context: Context, objects: Iterable[WrittenObject], productive: Set[Part] | None) -> None:
    """For each declared key that no branch of its object can have. With no `productive`, all rules are."""
    live: set[tuple[str, str]] = set()
    dead: dict[tuple[str, str], Location | None] = {}
    for owner, shape, members in objects:
        written = {
            member.key.text
            for member in members.named
            if isinstance(member.key, ir.Text)
            and (productive is None or not isinstance(member.value, ir.Rule) or member.value in productive)
        }
        missing = {name for name in shape.declared if encode_basestring(name) not in written}
        if missing.isdisjoint(shape.required):
            for name in shape.declared:
                if name in missing:
                    dead[owner, name] = shape.properties[name].location or shape.location
                else:
                    live.add((owner, name))
    for (owner, name), location in dead.items():
        if (owner, name) not in live:
            context.note(location, f"no value fits the optional key {name!r}, so it is never written")


def first_dead_end(
    start: ir.Rule, productive: Set[Part], dead_ends: Mapping[ir.Rule, Location | None]
) -> Location | None:
    """The location of an impossible subschema that keeps `start` from finishing."""
    stack: list[Part] = [start]
    seen = set(stack)
    while stack:
        node = stack.pop()
        if isinstance(node, ir.Rule) and node in dead_ends:
            return dead_ends[node]
        stuck = [part for part in _needed(node) if part not in productive and part not in seen]
        stack += reversed(stuck)
        seen.update(stuck)
    return None
