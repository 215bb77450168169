"""A regex as written, in either dialect. Unlike an `ir` pattern it knows which match is preferred."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import TypeAlias

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir


@dataclass(slots=True, eq=False, repr=False)
class Literal:
    text: str


@dataclass(slots=True, eq=False, repr=False)
class Class:
    chars: CharSet


@dataclass(slots=True, eq=False, repr=False)
class Concat:
    items: Sequence[Tree]


@dataclass(slots=True, eq=False, repr=False)
class Branch:
    """Earlier items are preferred."""

    items: Sequence[Tree]


@dataclass(slots=True, eq=False, repr=False)
class Loop:
    item: Tree
    min: int
    max: int | None
    lazy: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Atomic:
    """Only the preferred match of `item`, whatever follows."""

    item: Tree


@dataclass(slots=True, eq=False, repr=False)
class Look:
    item: Tree
    behind: bool
    negated: bool


@dataclass(slots=True, eq=False, repr=False)
class Anchor:
    test: ir.Node


@dataclass(slots=True, eq=False, repr=False)
class Group:
    """Like `Reference`, it never leaves a parser: `expand_references` removes both."""

    number: int
    item: Tree


@dataclass(slots=True, eq=False, repr=False)
class Reference:
    """`spell` gives what one character of the group's text matches here, where case may not matter."""

    number: int
    spell: Callable[[int], Tree]


Tree: TypeAlias = Literal | Class | Concat | Branch | Loop | Atomic | Look | Anchor | Group | Reference

EMPTY = Concat(())
ANY_CHAR = Class(((0, ir.MAX_CHAR),))

_NEWLINE = ir.Text("\n")
TEXT_START = Anchor(ir.Behind(ir.EMPTY))
TEXT_END = Anchor(ir.Ahead(ir.EMPTY))
LAST_LINE_END = Anchor(ir.Ahead(ir.Repeat(_NEWLINE, 0, 1)))


def character(code: int) -> Tree:
    """No text holds a lone surrogate, so one matches nothing."""
    return Class(()) if charset.is_surrogate(code) else Literal(chr(code))


def concat(items: Iterable[Tree]) -> Tree:
    """The items in a row, with neighbouring literals joined."""
    joined: list[Tree] = []
    for kind, run in groupby(items, type):
        if kind is Literal:
            joined.append(Literal("".join([item.text for item in run if isinstance(item, Literal)])))
        else:
            joined.extend(item for item in run if item is not EMPTY)
    if not joined:
        return EMPTY
    return joined[0] if len(joined) == 1 else Concat(joined)


def possessive(item: Tree, least: int, most: int | None) -> Tree:
    """`re` goes back neither on the count nor into any one turn."""
    return Atomic(Loop(Atomic(item), least, most))


@cache
def line_start(breaks: CharSet) -> Anchor:
    return Anchor(ir.Behind(ir.Repeat(ir.Seq([ir.ANYTHING, ir.Chars(breaks)]), 0, 1)))


@cache
def line_end(breaks: CharSet) -> Anchor:
    return Anchor(ir.Ahead(ir.Repeat(ir.Seq([ir.Chars(breaks), ir.ANYTHING]), 0, 1)))


def word_boundary(word: CharSet, *, negated: bool) -> Tree:
    letter = Class(word)
    return Branch(
        [
            Concat(
                [Look(letter, behind=True, negated=False), Look(letter, behind=False, negated=not negated)]
            ),
            Concat([Look(letter, behind=True, negated=True), Look(letter, behind=False, negated=negated)]),
        ]
    )
