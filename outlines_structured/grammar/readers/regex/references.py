r"""Writes out back-references, which is possible when their group has few texts.

The stretch from a group to its last reference is copied for each text of the group:

    x(a|b)y*\1z   becomes   x(?:ay*a|by*b)z

A choice around the group, as in `(a)?`, is first moved outward over that stretch. The copies keep the order
in which a backtracking matcher would try them, so the preferred match stays the same too.

Sets of groups are bit masks. Invariant: `_closed` only gets a tree whose groups nothing after it refers to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeAlias

from outlines_structured.characters import charset
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar.meter import NODE_COST, Meter

from .lower import shortest_match
from .tree import EMPTY, Atomic, Branch, Class, Concat, Group, Literal, Look, Loop, Reference, Tree, concat

_MOST_TEXTS = 1024
r"""Of one group. That is enough for `\d` in all scripts."""
_MOST_COPIES = 4096
"""In all, since overlapping stretches multiply."""
_TOO_MANY_TEXTS = f"whose group has over {_MOST_TEXTS:,} texts"
_REPEATED = "whose group may have matched in an earlier turn of a loop"
_ENCLOSED = "whose group is in a look-around or is atomic"

_Captures: TypeAlias = Mapping[int, str | None]
"""The text of each group that has matched, or None if that depends on an earlier turn of a loop."""


class _Path(NamedTuple):
    """One way through a group. `tree` matches only `text`, but may hold assertions."""

    tree: Tree
    text: str
    captures: _Captures


def expand_references(
    tree: Tree, meter: Meter, error_at: Callable[[int, str], ConstraintError], *, ecma: bool
) -> Tree:
    """`tree` without `Group` and `Reference`. `error_at` points at a reference to the group of that number.

    In ECMA-262 a reference to a group that has not matched is empty, and each turn of a loop forgets the
    groups inside it. In Python such a reference fails, and nothing is forgotten.
    """
    return _Expander(tree, meter, error_at, ecma).expand()


class _Expander:
    def __init__(
        self, tree: Tree, meter: Meter, error_at: Callable[[int, str], ConstraintError], ecma: bool
    ) -> None:
        self._tree = tree
        self._meter = meter
        self._error_at = error_at
        self._ecma = ecma
        self._masks: dict[Tree, tuple[int, int]] = {}
        self._referred = self._groups(tree)[1]
        self._copies = 0

    def expand(self) -> Tree:
        expanded = self._closed(self._tree, {})
        if self._referred:
            self._meter.notes.append("back-references are written out, once for each text of their group")
        return expanded

    def _refusal(self, groups: int, why: str) -> ConstraintError:
        cause = f"back-references {why} are not supported; write out the alternatives, or use a grammar"
        return self._error_at(groups.bit_length() - 1, cause)

    def _groups(self, tree: Tree) -> tuple[int, int]:
        """The groups that `tree` holds, and those that it refers to."""
        if tree not in self._masks:
            held = 1 << tree.number if isinstance(tree, Group) else 0
            referred = 1 << tree.number if isinstance(tree, Reference) else 0
            for inner_held, inner_referred in map(self._groups, _children(tree)):
                held, referred = held | inner_held, referred | inner_referred
            self._meter.charge(NODE_COST + (held | referred).bit_length() // 8)
            self._masks[tree] = held, referred
        return self._masks[tree]

    def _needed(self, tree: Tree) -> int:
        """The groups in `tree` that anything refers to."""
        return self._groups(tree)[0] & self._referred

    def _closed(self, tree: Tree, captures: _Captures) -> Tree:
        self._meter.charge()
        if self._groups(tree) == (0, 0):
            return tree
        match tree:
            case Reference(number, spell):
                if number not in captures:
                    return EMPTY if self._ecma else Class(())
                if (text := captures[number]) is None:
                    raise self._refusal(1 << number, _REPEATED)
                self._meter.charge(len(text) * NODE_COST)
                return concat(map(spell, map(ord, text)))
            case Concat(items):
                return self._sequence(items, captures)
            case Branch(items):
                return Branch([self._closed(item, captures) for item in items])
            case Group(_, item):
                return self._closed(item, captures)
            case Look(item, behind=True) if self._needed(item):  # ECMA-262 reads it backward
                raise self._refusal(self._needed(item), _ENCLOSED)
            case Loop(item, _, most) if most != 1 and not self._ecma:
                self._meter.charge(len(captures) + self._needed(item).bit_length())
                captures = {**captures, **dict.fromkeys(_numbers(self._needed(item)))}
        assert isinstance(tree, Loop | Atomic | Look)
        return replace(tree, item=self._closed(tree.item, captures))

    def _sequence(self, items: Sequence[Tree], captures: _Captures) -> Tree:
        """Cuts the items into the shortest stretches that no reference leaves."""
        self._meter.charge(len(items) * NODE_COST)
        later = [0] * len(items)
        for at in reversed(range(1, len(items))):
            later[at - 1] = later[at] | self._groups(items[at])[1]
        stretches = []
        start = held = 0
        for at, item in enumerate(items):
            held |= self._groups(item)[0]
            if not held & later[at]:
                first, *rest = items[start : at + 1]
                needed = self._groups(first)[0] & later[start]
                stretches.append(
                    self._split(first, rest, needed, captures) if rest else self._closed(first, captures)
                )
                start, held = at + 1, 0
        return concat(stretches)

    def _split(self, first: Tree, rest: list[Tree], needed: int, captures: _Captures) -> Tree:
        """`first` and then `rest`, which refers to the `needed` groups of `first`."""
        options: list[tuple[Tree, list[Tree], _Captures]]
        match first:
            case Group(number) if needed >> number & 1:
                options = [(path.tree, rest, path.captures) for path in self._paths(first, captures, number)]
            case Group(_, item) | Loop(item, 1, 1):
                return self._sequence([item, *rest], captures)
            case Concat(items):
                return self._sequence([*items, *rest], captures)
            case Branch(items):
                options = [(EMPTY, [item, *rest], captures) for item in items]
            case Loop(item, 0, most, lazy) if most != 0:
                once_or_more = [Loop(item, 1, most, lazy), *rest]
                rows = [rest, once_or_more] if lazy else [once_or_more, rest]
                options = [(EMPTY, row, captures) for row in rows]
            case Loop(_, _, 0):
                return self._sequence(rest, captures)
            case Loop(Group(number, inner) as item, least, most, lazy) if self._needed(item) == 1 << number:
                # Only the last turn counts. With texts of one length, splitting it off keeps the order.
                lengths = {len(path.text) for path in self._paths(item, captures, number)}
                if len(lengths) > 1 or 0 in lengths:
                    raise self._refusal(needed, _REPEATED)
                earlier = Loop(inner, least - 1, None if most is None else most - 1, lazy)
                return self._sequence([earlier, item, *rest], captures)
            case _:
                raise self._refusal(needed, _REPEATED if isinstance(first, Loop) else _ENCLOSED)
        self._copies += len(options)
        if self._copies > _MOST_COPIES:
            raise self._refusal(needed, f"whose groups have over {_MOST_COPIES:,} texts together")
        copies = [concat([head, self._sequence(row, known)]) for head, row, known in options]
        return Branch(copies) if copies else Class(())

    def _paths(self, tree: Tree, captures: _Captures, group: int) -> list[_Path]:
        """The ways through `tree`, which is part of `group`, in order of preference."""
        self._meter.charge(NODE_COST + len(captures))
        match tree:
            case Literal(text):
                return [_Path(tree, text, captures)]
            case Class(chars):
                ranges = charset.subtract(chars, charset.SURROGATES)
                texts = (chr(code) for first, last in ranges for code in range(first, last + 1))
                return self._few((_Path(Literal(text), text, captures) for text in texts), group)
            case Reference():
                return self._paths(self._closed(tree, captures), captures, group)
            case Group(number, item):
                paths = self._paths(item, captures, group)
                return [path._replace(captures={**path.captures, number: path.text}) for path in paths]
            case Branch(items):
                return self._few(
                    (path for item in items for path in self._paths(item, captures, group)), group
                )
            case Concat(items):
                paths = [_Path(EMPTY, "", captures)]
                for item in items:
                    paths = self._few(
                        (path for head in paths for path in self._after(head, item, group)), group
                    )
                return paths
            case Loop():
                return self._few(self._turns(tree, captures, group), group)
        if isinstance(tree, Atomic) or self._needed(tree):
            raise self._refusal(self._needed(tree) or 1 << group, _ENCLOSED)
        return [_Path(self._closed(tree, captures), "", captures)]

    def _turns(self, loop: Loop, captures: _Captures, group: int) -> Iterator[_Path]:
        if loop.max is None or loop.max > _MOST_TEXTS:
            raise self._refusal(1 << group, _TOO_MANY_TEXTS)
        if loop.max > 1 and self._needed(loop.item):
            raise self._refusal(self._needed(loop.item), _REPEATED)
        if loop.max > max(loop.min, 1) and not shortest_match(self._closed(loop.item, captures)):
            raise self._refusal(1 << group, "whose group repeats what may be empty")
        pending: list[tuple[_Path, int | None]] = [(_Path(EMPTY, "", captures), 0)]  # None: no more turns
        while pending:
            path, turns = pending.pop()
            if turns is None or turns == loop.max:
                yield path
                continue
            more = [(longer, turns + 1) for longer in self._after(path, loop.item, group)]
            stop = [(path, None)] if turns >= loop.min else []
            pending += reversed([*stop, *more] if loop.lazy else [*more, *stop])

    def _after(self, head: _Path, tree: Tree, group: int) -> Iterator[_Path]:
        for tail in self._paths(tree, head.captures, group):
            self._meter.charge(NODE_COST + len(head.text) // 8)
            yield _Path(concat([head.tree, tail.tree]), head.text + tail.text, tail.captures)

    def _few(self, paths: Iterable[_Path], group: int) -> list[_Path]:
        few = list(islice(paths, _MOST_TEXTS + 1))
        self._meter.charge(len(few) * NODE_COST)
        if len(few) > _MOST_TEXTS:
            raise self._refusal(1 << group, _TOO_MANY_TEXTS)
        return few


def _children(tree: Tree) -> Sequence[Tree]:
    if isinstance(tree, Concat | Branch):
        return tree.items
    return [tree.item] if isinstance(tree, Group | Loop | Atomic | Look) else []


def _numbers(groups: int) -> list[int]:
    return [number for number, bit in enumerate(reversed(f"{groups:b}")) if bit == "1"]
