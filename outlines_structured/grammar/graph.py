"""Which rules use which, and which can finish. Chains of rules can be long, so nothing here recurses."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..errors import ConstraintError
from . import ir
from .budget import Budget

_MOST_NAMED = 10


def walk(root: ir.Node | ir.Members) -> Iterator[ir.Node]:
    """Each node of a body or a pattern once, without entering rules, terminals or `Members`."""
    pending = [] if isinstance(root, ir.Members) else [root]
    seen = set(pending)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ir.Seq | ir.Alt | ir.And):
            children = node.items
        elif isinstance(node, ir.Repeat | ir.Not | ir.Ahead | ir.Behind):
            children = (node.item,)
        else:
            continue
        for child in reversed(children):
            if child not in seen:
                seen.add(child)
                pending.append(child)


def has_assertion(pattern: ir.Node) -> bool:
    return any(isinstance(node, ir.Ahead | ir.Behind) for node in walk(pattern))


def body_of(rule: ir.Rule) -> ir.Node:
    """For the grammars that have no `Members`."""
    assert not isinstance(rule.body, ir.Members)
    return rule.body


def rules_in(body: ir.Node) -> list[ir.Rule]:
    return [node for node in walk(body) if isinstance(node, ir.Rule)]


def used_rules(rule: ir.Rule) -> list[ir.Rule]:
    return rules_in(body_of(rule))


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


def deriving(rules: list[ir.Rule], leaf: Callable[[ir.Node], bool], budget: Budget) -> set[ir.Rule]:
    """The rules that derive some sequence of leaves for all of which `leaf` holds. Linear in their size."""
    missing: dict[ir.Node, int] = {}  # how many more children have to qualify
    parents: dict[ir.Node, list[ir.Node]] = {}
    pending: list[ir.Node] = list(rules)
    while pending:
        node = pending.pop()
        if node in missing:
            continue
        children: list[ir.Node] = []
        if isinstance(node, ir.Seq | ir.Alt):
            children += node.items
            missing[node] = len(children) if isinstance(node, ir.Seq) else 1
        elif isinstance(node, ir.Repeat | ir.Rule):
            children.append(node.item if isinstance(node, ir.Repeat) else body_of(node))
            missing[node] = 1 if isinstance(node, ir.Rule) or node.min else 0
        else:
            missing[node] = 0 if leaf(node) else 1
        for child in children:
            parents.setdefault(child, []).append(node)
        pending += children
    budget.spend(len(missing) * 10)
    ready = [node for node, count in missing.items() if count == 0]
    for node in ready:
        for parent in parents.get(node, ()):
            missing[parent] -= 1
            if missing[parent] == 0:
                ready.append(parent)
    return {node for node in ready if isinstance(node, ir.Rule)}


def check_finishing(
    start: ir.Rule, budget: Budget, error_at: Callable[[ir.Rule, str], ConstraintError]
) -> list[str]:
    """Names the rules that can never finish: in an error if that empties the language, or else in notes."""
    finishing = deriving([start], lambda _: True, budget)
    rules = [rule for group in components([start], used_rules) for rule in group]
    stuck = [rule for rule in rules if rule not in finishing]
    if start not in finishing:
        # The first group is stuck through no fault of another rule.
        culprit = components([start], lambda rule: [r for r in used_rules(rule) if r not in finishing])[0][0]
        raise error_at(
            culprit,
            f"the rule {culprit.name!r} can never finish, so the language is empty; "
            "give it an alternative that does not lead back to it",
        )
    notes = [f"the rule {rule.name!r} can never finish, so it is never used" for rule in stuck[:_MOST_NAMED]]
    if len(stuck) > _MOST_NAMED:
        notes.append(f"{len(stuck) - _MOST_NAMED} more rules can never finish")
    return notes
