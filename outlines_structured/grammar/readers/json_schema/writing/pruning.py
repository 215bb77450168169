"""Which rules can finish.

The engine finds that out for itself. It is needed here only to point at the cause of an empty language or
at a key that nothing fits, and to count the keys that an object can draw on to reach `minProperties`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Set
from json.encoder import encode_basestring
from typing import TypeAlias

from outlines_structured.grammar import ir

from ..context import Context
from ..locations import Location
from ..shapes import Objects

Supplies: TypeAlias = dict[ir.Members, list[tuple[ir.Member, int]]]
"""For an object that may run out of keys: its optional families, each with how many keys it has."""

WrittenObject: TypeAlias = tuple[str, Objects, ir.Members]
"""First comes the name of its rule, which the branches of one value share."""


def _rules_in(body: ir.Node | ir.Members, *, needed_only: bool = False) -> Iterator[ir.Rule]:
    stack: list[ir.Node | ir.Members] = [body]
    while stack:
        match node := stack.pop():
            case ir.Rule():
                yield node
            case ir.Seq() | ir.Alt():
                stack += reversed(node.items)
            case ir.Repeat() if node.min or not needed_only:
                stack.append(node.item)
            case ir.Members():
                members = (*node.named, *node.others)
                stack += (member.value for member in reversed(members) if member.required or not needed_only)


def _finishes(
    node: ir.Node | ir.Members, productive: Set[ir.Rule], supplies: Supplies, solver: ir.Solver | None
) -> bool:
    """Without a solver, every terminal is taken to have a text."""

    def finishes(child: ir.Node) -> bool:
        return _finishes(child, productive, supplies, solver)

    match node:
        case ir.Rule():
            return node in productive
        case ir.Seq():
            return all(map(finishes, node.items))
        case ir.Alt():
            return any(map(finishes, node.items))
        case ir.Repeat():
            return not node.min or finishes(node.item)
        case ir.Terminal():
            return solver is None or not solver.is_empty(node.pattern)
        case ir.Members():
            required = [member for member in (*node.named, *node.others) if member.required]
            if node in supplies:
                keys = len(required) + sum(
                    count for member, count in supplies[node] if finishes(member.value)
                )
                if (
                    keys + sum(finishes(member.value) for member in node.named if not member.required)
                    < node.min
                ):
                    return False
            return all(finishes(member.value) for member in required)
    return True


def productive_rules(start: ir.Rule, supplies: Supplies, solver: ir.Solver | None) -> set[ir.Rule]:
    users: dict[ir.Rule, list[ir.Rule]] = {start: []}
    found = [start]
    for rule in found:
        for used in set(_rules_in(rule.body)):
            if used not in users:
                found.append(used)
            users.setdefault(used, []).append(rule)
    productive: set[ir.Rule] = set()
    waiting = found[::-1]
    while waiting:
        finished = []
        for rule in waiting:
            if rule not in productive and _finishes(rule.body, productive, supplies, solver):
                productive.add(rule)
                finished.append(rule)
        waiting = list({user: None for rule in finished for user in users[rule] if user not in productive})
    return productive


def settle_supplies(supplies: Supplies, productive: Set[ir.Rule], solver: ir.Solver) -> None:
    for members, families in supplies.items():
        supply = sum(count for member, count in families if _finishes(member.value, productive, {}, solver))
        members.supply = supply if supply < members.min else None


def note_dead_keys(
    context: Context, objects: Iterable[WrittenObject], productive: Set[ir.Rule] | None
) -> None:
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
    start: ir.Rule, productive: Set[ir.Rule], suspects: Mapping[ir.Rule, Location | None]
) -> Location | None:
    """The location of an impossible subschema that keeps `start` from finishing."""
    stack, seen = [start], {start}
    while stack:
        rule = stack.pop()
        if rule in suspects:
            return suspects[rule]
        needed = [used for used in _rules_in(rule.body, needed_only=True) if used not in productive]
        stack += (used for used in reversed(needed) if used not in seen)
        seen.update(needed)
    return None
