"""Drops what can never be finished. Other engines would walk into it and get stuck."""

from __future__ import annotations

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, Usable, finishable, through_rules

from .nodes import rewrite, scalar_ranges, with_children


def has_text(leaf: ir.Text | ir.Chars) -> bool:
    if isinstance(leaf, ir.Chars):
        return bool(scalar_ranges(leaf.ranges))
    return leaf.text.isascii() or not any("\ud800" <= char <= "\udfff" for char in leaf.text)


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
