"""Walks over the `ir`. How deep it goes is the user's choice, so nothing here recurses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from outlines_structured.constraints.notes import NoEffect
from outlines_structured.errors import ConstraintError

from .. import ir

Part: TypeAlias = ir.Node | ir.Members
Children: TypeAlias = Callable[[Part], Sequence[Part]]
Usable: TypeAlias = Callable[[ir.Text | ir.Chars], bool]

_LEAVES = (ir.Rule, ir.Text, ir.Chars, ir.Multiple, ir.TokenIds)
_LISTS = (ir.Seq, ir.Alt, ir.And)
_MOST_NAMED = 10


def children(node: Part) -> Sequence[Part]:
    """The parts of a node. A rule is a leaf."""
    if isinstance(node, _LEAVES):
        return ()
    if isinstance(node, _LISTS):
        return node.items
    if isinstance(node, ir.Terminal):
        return (node.pattern,)
    if isinstance(node, ir.Members):
        pairs = (part for member in (*node.named, *node.others) for part in (member.key, member.value))
        return (node.empty, node.open, node.colon, node.comma, node.close, *pairs)
    return (node.item,)


def through_rules(node: Part) -> Sequence[Part]:
    return (node.body,) if isinstance(node, ir.Rule) else children(node)


def above_terminals(node: Part) -> Sequence[Part]:
    return () if isinstance(node, ir.Terminal) else children(node)


def between_terminals(node: Part) -> Sequence[Part]:
    """Enters rules, but not terminals."""
    return () if isinstance(node, ir.Terminal) else through_rules(node)


def reachable(root: Part, parts_of: Children = through_rules) -> list[Part]:
    """Each node once, the nearest to the root first."""
    nodes, seen = [root], {root}
    for node in nodes:
        for part in parts_of(node):
            if part not in seen:
                seen.add(part)
                nodes.append(part)
    return nodes


def has_assertion(pattern: ir.Node) -> bool:
    return any(isinstance(node, (ir.Ahead, ir.Behind)) for node in reachable(pattern))


def body_of(rule: ir.Rule) -> ir.Node:
    """For the grammars that have no `Members`."""
    assert not isinstance(rule.body, ir.Members)
    return rule.body


def used_rules(rule: ir.Rule) -> list[ir.Rule]:
    return [node for node in reachable(rule.body, above_terminals) if isinstance(node, ir.Rule)]


def components(roots: list[ir.Rule], successors: Callable[[ir.Rule], list[ir.Rule]]) -> list[list[ir.Rule]]:
    """The groups of mutually recursive rules, each after those that it uses (Gabow's path-based search)."""
    groups: list[list[ir.Rule]] = []
    open_rules: list[ir.Rule] = []
    boundaries: list[int] = []  # where each candidate group begins in `open_rules`
    position: dict[ir.Rule, int | None] = {}  # in `open_rules`; None once in a group
    path: list[tuple[int, Iterator[ir.Rule]]] = [(-1, iter(roots))]
    while path:
        index, remaining = path[-1]
        rule = next(remaining, None)
        if rule is None:
            path.pop()
            if boundaries and boundaries[-1] == index:
                groups.append(open_rules[boundaries.pop() :])
                del open_rules[index:]
                position.update(dict.fromkeys(groups[-1]))
        elif rule not in position:
            position[rule] = len(open_rules)
            boundaries.append(len(open_rules))
            path.append((len(open_rules), iter(successors(rule))))
            open_rules.append(rule)
        elif (earlier := position[rule]) is not None:
            while boundaries[-1] > earlier:
                boundaries.pop()
    return groups


class Quorum(NamedTuple):
    """Its node finishes once the parts that finish weigh `least` together."""

    least: int
    weights: Sequence[int]


def finishable(
    start: ir.Rule,
    usable: Usable,
    parts_of: Children = through_rules,
    quorums: Mapping[Part, Quorum] | None = None,
) -> set[Part]:
    """The nodes that have a sentence of usable leaves. A terminal that is not entered counts as usable."""
    parents = defaultdict(list)
    waiting: dict[Part, int] = {}  # for how many more of its parts
    for node in reachable(start, parts_of):
        parts = parts_of(node)
        quorum = quorums.get(node) if quorums else None
        for index, part in enumerate(parts):
            parents[part].append((node, quorum.weights[index] if quorum else 1))
        if quorum:
            waiting[node] = quorum.least
        elif isinstance(node, (ir.Text, ir.Chars)):
            waiting[node] = not usable(node)
        elif isinstance(node, ir.Repeat):
            waiting[node] = node.min > 0
        else:
            waiting[node] = 1 if isinstance(node, ir.Alt) else len(parts)
    found = [node for node, count in waiting.items() if count <= 0]
    for node in found:
        for parent, weight in parents[node]:
            if 0 < waiting[parent] <= weight:
                found.append(parent)
            waiting[parent] -= weight
    return set(found)


def check_finishing(start: ir.Rule, error_at: Callable[[ir.Rule, str], ConstraintError]) -> list[str]:
    """Names the rules that can never finish: in an error if that empties the language, or else in notes."""
    finishing = finishable(start, lambda _: True, between_terminals)
    if start not in finishing:
        # The first group is stuck through no fault of another rule.
        culprit = components([start], lambda rule: [r for r in used_rules(rule) if r not in finishing])[0][0]
        raise error_at(
            culprit,
            f"the rule {culprit.name!r} can never finish, so the language is empty; "
            "give it an alternative that does not lead back to it",
        )
    stuck = [
        node
        for node in reachable(start, between_terminals)
        if isinstance(node, ir.Rule) and node not in finishing
    ]
    notes = [f"the rule {rule.name!r} can never finish, so it is never used" for rule in stuck[:_MOST_NAMED]]
    if len(stuck) > _MOST_NAMED:
        notes.append(f"{len(stuck) - _MOST_NAMED} more rules can never finish")
    return list(map(NoEffect, notes))
