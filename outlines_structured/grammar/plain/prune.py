"""Drops what can never be finished. Other engines would walk into it and get stuck."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from .. import ir
from .nodes import Part, reachable, rewrite, scalar_ranges, through_rules, with_children

Usable = Callable[[ir.Text | ir.Chars], bool]


def has_text(leaf: ir.Text | ir.Chars) -> bool:
    if isinstance(leaf, ir.Chars):
        return bool(scalar_ranges(leaf.ranges))
    return leaf.text.isascii() or not any("\ud800" <= char <= "\udfff" for char in leaf.text)


def finishable(start: ir.Rule, usable: Usable) -> set[Part]:
    """The nodes of a plain grammar that have a sentence made of usable leaves."""
    parents = defaultdict(list)
    waiting: dict[Part, int] = {}
    for node in reachable(start):
        parts = through_rules(node)
        for part in parts:
            parents[part].append(node)
        match node:
            case ir.Text() | ir.Chars():
                waiting[node] = int(not usable(node))
            case ir.Seq():
                waiting[node] = len(parts)
            case ir.Repeat():
                waiting[node] = int(node.min > 0)
            case _:
                waiting[node] = 1
    found = [node for node, count in waiting.items() if count == 0]
    for node in found:
        for parent in parents[node]:
            waiting[parent] -= 1
            if waiting[parent] == 0:
                found.append(parent)
    return set(found)


def prune(start: ir.Rule, usable: Usable = has_text) -> ir.Rule | None:
    """None if no sentence is left."""
    alive = finishable(start, usable)
    if start not in alive:
        return None

    def keep_alive(node: Part, parts: list[ir.Node]) -> ir.Node:
        old_parts = through_rules(node)
        kept = [new if old in alive else ir.NOTHING for old, new in zip(old_parts, parts, strict=True)]
        return with_children(node, kept) if node in alive else ir.NOTHING

    return rewrite(start, keep_alive)
