"""Cheap facts about how the matches of a regex begin, which show most guards to be needless."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import TypeAlias

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar.meter import NODE_COST, Meter

from .tree import Atomic, Branch, Class, Concat, Literal, Loop, Tree

Lead: TypeAlias = tuple[CharSet, ...]
"""Every match is at least this long, and its nth character lies in the nth set. `()` promises nothing."""

_LONGEST = 24


def lead_of(tree: Tree, after: Lead, meter: Meter) -> Lead:
    """The lead of `tree` followed by something whose lead is `after`."""
    meter.charge(2 * NODE_COST)
    match tree:
        case Literal(text):
            return (*(((code, code),) for code in map(ord, text[:_LONGEST])), *after)[:_LONGEST]
        case Class(chars):
            return (chars, *after)[:_LONGEST]
        case Concat(items):
            for item in reversed(items):
                after = lead_of(item, after, meter)
            return after
        case Branch(items):
            return either([lead_of(item, after, meter) for item in items], meter)
        case Loop(item, least, most):
            once = lead_of(item, after if most == 1 else (), meter)
            return once if least else either([once, after], meter)
        case Atomic(item):
            return lead_of(item, after, meter)
    return after


def either(leads: list[Lead], meter: Meter) -> Lead:
    columns = [set(column) for column in zip(*leads, strict=False)]
    meter.charge(4 * sum(len(chars) for column in columns for chars in column))
    return tuple(charset.normalize(chain.from_iterable(column)) for column in columns)


class LeadIndex:
    """A trie of numbered leads, so that a choice among n words does not take n squared comparisons."""

    __slots__ = ("children", "ending")

    def __init__(self) -> None:
        self.ending: list[int] = []
        self.children: dict[CharSet, LeadIndex] = {}

    def add(self, lead: Lead, number: int) -> None:
        node = self
        for chars in lead:
            node = node.children.get(chars) or node.children.setdefault(chars, LeadIndex())
        node.ending.append(number)

    def compatible(self, lead: Lead, meter: Meter) -> Iterator[int]:
        """The numbers of the leads that a text can have along with this one."""
        pending = [(self, 0)]
        while pending:
            node, depth = pending.pop()
            meter.charge(4 * (len(node.children) + len(node.ending)))
            yield from node.ending
            for chars, child in node.children.items():
                if depth >= len(lead) or charset.overlap(chars, lead[depth]):
                    pending.append((child, depth + 1))
