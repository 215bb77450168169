"""What a lexer asks of a pattern: how it can begin, and whether it can go on.

A long row is split in halves, so that the answers nest no deeper than its logarithm.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

SOMETHING = ir.Repeat(ir.ANY_CHAR, 1)
_ALL: CharSet = ((0, ir.MAX_CHAR),)
_Answer = TypeVar("_Answer")


def followed_by(pattern: ir.Node) -> ir.Node:
    return ir.Ahead(ir.Seq([pattern, ir.ANYTHING]))


def substrings(chunks: Sequence[str]) -> ir.Node:
    """Any run of whole chunks, or none."""

    def runs(part: Sequence[str]) -> tuple[ir.Node, ir.Node, ir.Node, ir.Node]:
        """All of `part`, its beginnings, its endings and all its runs."""
        if len(part) == 1:
            return (ir.Text(part[0]),) * 4
        whole, first, last, inner = runs(part[: len(part) // 2])
        whole2, first2, last2, inner2 = runs(part[len(part) // 2 :])
        return (
            ir.Seq([whole, whole2]),
            ir.Alt([first, ir.Seq([whole, first2])]),
            ir.Alt([last2, ir.Seq([last, whole2])]),
            ir.Alt([inner, inner2, ir.Seq([last, first2])]),
        )

    kept = [chunk for chunk in chunks if chunk]
    return repeat(runs(kept)[3], 0, 1) if kept else ir.EMPTY


class Prefixes:
    """Under `And` and `Not`, and past an assertion, an answer may hold more than it should."""

    def __init__(self, solver: ir.Solver, meter: Meter) -> None:
        self._solver = solver
        self._meter = meter
        self.is_nullable = self._remembered(self._is_nullable)
        self.first_chars = self._remembered(self._first_chars)
        self.alphabet = self._remembered(self._alphabet)
        self.of = self._remembered(self._prefixes)
        self.short_of = self._remembered(self._short_of)

    def _remembered(self, work_out: Callable[[ir.Node], _Answer]) -> Callable[[ir.Node], _Answer]:
        def charged(node: ir.Node) -> _Answer:
            self._meter.charge(2 * NODE_COST)
            return work_out(node)

        return cache(charged)

    def includes(self, pattern: ir.Node, other: ir.Node) -> bool:
        """Whether `pattern` has each text of `other`, but for the empty one."""
        return self._solver.is_empty(ir.And([other, SOMETHING, ir.Not(pattern)]))

    def _is_nullable(self, node: ir.Node) -> bool:
        match node:
            case ir.Text(text):
                return not text
            case ir.Seq(items) | ir.And(items):
                return all(map(self.is_nullable, items))
            case ir.Alt(items):
                return any(map(self.is_nullable, items))
            case ir.Repeat(item, least):
                return not least or self.is_nullable(item)
            case ir.Not(item):
                return not self.is_nullable(item)
        return not isinstance(node, ir.Chars)

    def _joined(self, sets: list[CharSet]) -> CharSet:
        self._meter.charge(sum(map(len, sets)))
        return sets[0] if len(sets) == 1 else charset.normalize(run for chars in sets for run in chars)

    def _first_chars(self, node: ir.Node) -> CharSet:
        match node:
            case ir.Text(text):
                return charset.of(text[:1])
            case ir.Seq(items):
                count = next((n + 1 for n, item in enumerate(items) if not self.is_nullable(item)), None)
                return self._joined([self.first_chars(item) for item in items[:count]])
            case ir.Alt(items):
                return self._joined([self.first_chars(item) for item in items])
            case ir.Repeat(item) | ir.And([item, *_]):
                return self.first_chars(item)
        return self.alphabet(node)

    def _alphabet(self, node: ir.Node) -> CharSet:
        match node:
            case ir.Text(text):
                return charset.of(text)
            case ir.Chars(ranges):
                return tuple(ranges)
            case ir.Not():
                return _ALL
            case ir.Seq(items) | ir.Alt(items):
                return self._joined([self.alphabet(item) for item in items])
            case ir.Repeat(item) | ir.And([item, *_]):
                return self.alphabet(item)
        return ()

    def _prefixes(self, node: ir.Node) -> ir.Node:
        """The beginnings of its texts, from the empty one to the whole."""
        match node:
            case ir.Alt(items):
                return alt(map(self.of, items))
            case ir.And(items):
                wanted = [self.of(item) for item in items if not isinstance(item, ir.Not)]
                bans = [item for item in items if isinstance(item, ir.Not) and self._is_final(item, wanted)]
                return ir.And([ir.ANYTHING, *wanted, *bans])
            case ir.Not():
                return node if self._is_final(node, []) else ir.ANYTHING
            case ir.Repeat(ir.Chars() as item, _, most):
                return ir.Repeat(item, 0, most)
            case ir.Repeat(item, _, most):
                return seq([repeat(item, 0, most and most - 1), self.of(item)])
        if halves := _halves(node):
            return alt([self.of(halves[0]), seq([halves[0], self.of(halves[1])])])
        return self.of(node.items[0]) if isinstance(node, ir.Seq) and node.items else repeat(node, 0, 1)

    def _is_final(self, ban: ir.Not, wanted: list[ir.Node]) -> bool:
        """Whether a banned text stays banned however it goes on, as with the usual `~/.*word.*/`."""
        return self.includes(ban.item, ir.And([ir.Seq([ban.item, ir.ANY_CHAR]), *wanted]))

    def _short_of(self, node: ir.Node) -> ir.Node:
        """Matches where the text so far and the next character together are one of its texts."""
        match node:
            case ir.Alt(items):
                return alt(map(self.short_of, items))
            case ir.And(items):
                return ir.And(list(map(self.short_of, items)))
            case ir.Not(item):
                return ir.And([ir.Seq([ir.ANYTHING, followed_by(ir.ANY_CHAR)]), ir.Not(self.short_of(item))])
            case ir.Repeat(item, least, most):
                least = 0 if self.is_nullable(item) else max(least - 1, 0)
                return seq([repeat(item, least, most and most - 1), self.short_of(item)])
        if halves := _halves(node):
            left, right = halves
            early = self.short_of(left) if self.is_nullable(right) else ir.NOTHING
            return alt([early, seq([left, self.short_of(right)])])
        if isinstance(node, ir.Seq):
            return self.short_of(node.items[0]) if node.items else ir.NOTHING
        return ir.NOTHING if self.is_nullable(node) else followed_by(node)


def _halves(node: ir.Node) -> tuple[ir.Node, ir.Node] | None:
    if isinstance(node, ir.Text) and (middle := len(node.text) // 2):
        return ir.Text(node.text[:middle]), ir.Text(node.text[middle:])
    if isinstance(node, ir.Seq) and (middle := len(node.items) // 2):
        return seq(node.items[:middle]), seq(node.items[middle:])
    return None
