"""Constructors for `ir` nodes that leave out needless wrapping."""

from __future__ import annotations

from collections.abc import Iterable

from . import ir


def seq(items: Iterable[ir.Node]) -> ir.Node:
    kept = [*items]
    if ir.EMPTY in kept:
        kept = [item for item in kept if item is not ir.EMPTY]
    if ir.NOTHING in kept:
        return ir.NOTHING
    if not kept:
        return ir.EMPTY
    return kept[0] if len(kept) == 1 else ir.Seq(kept)


def alt(items: Iterable[ir.Node]) -> ir.Node:
    kept = [*items]
    if ir.NOTHING in kept:
        kept = [item for item in kept if item is not ir.NOTHING]
    if not kept:
        return ir.NOTHING
    return kept[0] if len(kept) == 1 else ir.Alt(kept)


def repeat(item: ir.Node, least: int, most: int | None) -> ir.Node:
    if item is ir.NOTHING:
        return ir.NOTHING if least else ir.EMPTY
    if most == 0 or item is ir.EMPTY:
        return ir.EMPTY
    return item if least == most == 1 else ir.Repeat(item, least, most)
