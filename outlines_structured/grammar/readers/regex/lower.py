"""From a regex tree to an `ir` pattern: of all its matches, or of only the one that `re.match` finds.

The first is a plain translation. The second rests on this: a backtracking matcher takes the earliest
option of each choice from which the whole rest of the regex can succeed. So with `k` for that rest,
an option is taken exactly when a *guard* `(?!earlier k)` holds for each earlier one:

    preferred(a|b, k) = preferred(a, k) | (?!a k) preferred(b, k)
    preferred(a b, k) = preferred(a, b k) preferred(b, k)
    preferred(a*,  k) = preferred(a, a* k)* (?!a a* k)
    preferred(a*?, k) = ((?!k) preferred(a, a* k))*

Invariant: `_preferred(tree, rest)` only has to be right at places where `rest` then succeeds.

Three complications. Guards slow the lexer, so one is left out when leads show that the two options
cannot both succeed, and cut short when the rest cannot fail. A loop ends after an optional turn that
matched nothing, so its body is first sorted into paths that consume and paths that do not. In a
counted loop the rest differs from turn to turn, so it is unrolled if any guard looks at that rest.
"""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple, TypeGuard

from outlines_structured.characters import charset
from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

from .lead import Lead, LeadIndex, either, lead_of
from .tree import EMPTY, Anchor, Atomic, Branch, Class, Concat, Literal, Look, Loop, Tree, concat


class _Rest(NamedTuple):
    """What must still match inside the regex: `test` is for `ir.Ahead`, and `lead` is its lead."""

    test: ir.Node
    lead: Lead = ()
    ends_text: bool = False

    @property
    def cannot_fail(self) -> bool:
        return self.test is ir.ANYTHING


_DONE = _Rest(ir.ANYTHING)
_OPTION_COST = 10 * NODE_COST


class Lowering:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._lowered: dict[Tree, ir.Node] = {}
        self._guards_made = 0

    def every_match(self, tree: Tree) -> ir.Node:
        if known := self._lowered.get(tree):
            return known
        node: ir.Node
        match tree:
            case Literal(text):
                node = ir.Text(text)
            case Class(chars):
                node = ir.Chars(chars)
            case Concat(items):
                node = seq(list(map(self.every_match, items)))
            case Branch(items):
                node = alt(list(map(self.every_match, items)))
            case Loop(item, least, most):
                if isinstance(item, Branch) and least == 0 and most is None:
                    item = self._without_covered_options(item)
                node = repeat(self.every_match(item), least, most)
            case Atomic(item):
                node = self._preferred(item, _DONE)
            case Look(item, behind, negated):
                inner = self.every_match(item)
                test = seq([ir.ANYTHING, inner] if behind else [inner, ir.ANYTHING])
                node = (ir.Behind if behind else ir.Ahead)(ir.Not(test) if negated else test)
            case Anchor(test):
                node = test
        self._lowered[tree] = node
        return node

    def _without_covered_options(self, branch: Branch) -> Branch:
        r"""For the body of a star: `(\\"|.)*` has the texts of `.*`.

        The guard of a lazy string holds that star and outlives the string. Every needless state in it
        multiplies the ways in which the terminals after it can end.
        """
        singles = [item for item in branch.items if _is_one_character(item)]
        if len(singles) in (0, len(branch.items)):
            return branch
        others = charset.complement(charset.normalize(run for item in singles for run in _characters(item)))
        self._meter.charge(len(branch.items) * len(others))
        return Branch([item for item in branch.items if _is_one_character(item) or not _avoids(item, others)])

    def preferred_match(self, tree: Tree, *, ends_text: bool = False) -> ir.Node:
        """Ends where `re.match` does. With `ends_text`, the caller promises that no text follows."""
        return self._preferred(tree, _Rest(ir.ANYTHING, ends_text=ends_text))

    def _preferred(self, tree: Tree, rest: _Rest) -> ir.Node:
        self._meter.charge()
        match tree:
            case Concat(items):
                nodes = []
                rigid = sum(1 for _ in takewhile(_is_rigid, items))  # nothing in these looks at the rest
                for number in reversed(range(rigid, len(items))):
                    nodes.append(self._preferred(items[number], rest))
                    if number > rigid:
                        rest = self._before(items[number], rest)
                return seq([*map(self.every_match, items[:rigid]), *reversed(nodes)])
            case Branch(items):
                return alt(self._choose([(item, rest) for item in items]))
            case Loop(item, least, most) if least == most and _is_rigid(item):
                pass
            case Loop(Class(chars) as item, least, None, False) if _ends_run(chars, rest):
                stop = self._guard([self._before(item, _DONE)] if rest.cannot_fail else [])
                return seq([repeat(self.every_match(item), least, None), stop])
            case Loop(item, least, most, lazy):
                optional = Loop(item, 0, None if most is None else most - least, lazy)
                if not least:
                    return self._optional_turns(optional, rest)
                required = self._required_turns(item, least, self._before(optional, rest))
                return seq([required, self._optional_turns(optional, rest)])
        return self.every_match(tree)

    def _before(self, tree: Tree, rest: _Rest) -> _Rest:
        """The rest that is `tree` and then `rest`."""
        if tree is EMPTY or (isinstance(tree, Loop) and tree.max == 0):
            return rest
        needed = _opening(tree) if rest.cannot_fail else tree
        return _Rest(seq([self.every_match(needed), rest.test]), lead_of(tree, rest.lead, self._meter))

    def _choose(self, options: list[tuple[Tree, _Rest]]) -> list[ir.Node]:
        """Each option, behind a guard against the earlier ones that might succeed too."""
        self._meter.charge(len(options) * _OPTION_COST)
        wholes = [self._before(tree, rest) for tree, rest in options]
        earlier = LeadIndex()
        nodes = []
        for number, (tree, rest) in enumerate(options):
            whole = wholes[number]
            preferred = [wholes[other] for other in sorted(earlier.compatible(whole.lead, self._meter))]
            if whole.ends_text:
                preferred = [it for it in preferred if not it.lead]
            nodes.append(seq([self._guard(preferred), self._preferred(tree, rest)]))
            earlier.add(whole.lead, number)
        return nodes

    def _guard(self, preferred: list[_Rest]) -> ir.Node:
        if not preferred:
            return ir.EMPTY
        self._guards_made += 1
        if any(it.cannot_fail for it in preferred):
            return ir.NOTHING
        return ir.Ahead(ir.Not(alt(it.test for it in preferred)))

    def _required_turns(self, item: Tree, count: int, rest: _Rest) -> ir.Node:
        if count > 1:
            guards = self._guards_made
            any_turns = _Rest(ir.NOTHING, either([lead_of(item, (), self._meter), rest.lead], self._meter))
            turn = self._preferred(item, any_turns)
            if self._guards_made == guards:
                return repeat(turn, count, count)
        turns = []
        for _ in range(count):
            turns.append(self._preferred(item, rest))
            rest = self._before(item, rest)
        return seq(reversed(turns))

    def _optional_turns(self, loop: Loop, rest: _Rest) -> ir.Node:
        if loop.max == 0:
            return ir.EMPTY
        if loop.max != 1:
            guards = self._guards_made
            turn, stop = self._one_turn(loop, self._before(Loop(loop.item, 0, None), rest), rest)
            if loop.max is None or self._guards_made == guards:
                return seq([repeat(turn, 0, loop.max), stop])
            if rest.cannot_fail or (loop.lazy and _is_rigid(loop.item)):  # no guard sees the count
                return alt([seq([repeat(turn, 0, loop.max - 1), stop]), repeat(turn, loop.max, loop.max)])
        node: ir.Node = ir.EMPTY
        for left in range(loop.max):
            turn, stop = self._one_turn(loop, self._before(Loop(loop.item, 0, left), rest), rest)
            node = alt([seq([turn, node]), stop])
        return node

    def _one_turn(self, loop: Loop, again: _Rest, rest: _Rest) -> tuple[ir.Node, ir.Node]:
        """The ways to take one more turn and go on with `again`, and the ways to stop before `rest`."""
        paths = self._paths(loop.item)
        paths.insert(0 if loop.lazy else len(paths), (EMPTY, False))
        nodes = self._choose([(path, again if consumes else rest) for path, consumes in paths])
        turns = [node for node, (_, consumes) in zip(nodes, paths, strict=True) if consumes]
        stops = [node for node, (_, consumes) in zip(nodes, paths, strict=True) if not consumes]
        return alt(turns), alt(stops)

    def _paths(self, tree: Tree) -> list[tuple[Tree, bool]]:
        """`tree` as options in order of preference, each of which always consumes text or never does."""
        self._meter.charge()
        if shortest_match(tree):
            return [(tree, True)]
        match tree:
            case Branch(items):
                return [path for item in items for path in self._paths(item)]
            case Concat([first, *others]):
                return self._paths_in_a_row(first, concat(others))
            case Loop(_, _, 0):
                return [(EMPTY, False)]
            case Loop(item, least, most, lazy):
                others_loop = Loop(item, max(least - 1, 0), None if most is None else most - 1, lazy)
                if least:
                    return self._paths_in_a_row(item, others_loop)
                paths = [
                    (Concat([path, others_loop]) if consumes else path, consumes)
                    for path, consumes in self._paths(item)
                ]
                return [(EMPTY, False), *paths] if lazy else [*paths, (EMPTY, False)]
            case Atomic(item):
                paths = self._paths(item)
                unless = [Look(path, behind=False, negated=True) for path, _ in paths]
                self._meter.charge(len(paths) ** 2)
                return [
                    (Concat([*unless[:n], Atomic(path)]), consumes)
                    for n, (path, consumes) in enumerate(paths)
                ]
        return [(tree, False)]

    def _paths_in_a_row(self, first: Tree, second: Tree) -> list[tuple[Tree, bool]]:
        paths: list[tuple[Tree, bool]] = []
        for head, consumes in self._paths(first):
            tails = [(second, True)] if consumes else self._paths(second)
            self._meter.charge(len(tails) * NODE_COST)
            paths += [(concat([head, tail]), tail_consumes) for tail, tail_consumes in tails]
        return paths


def shortest_match(tree: Tree) -> int:
    """No match is shorter than this."""
    match tree:
        case Literal(text):
            return len(text)
        case Class():
            return 1
        case Concat(items):
            return sum(map(shortest_match, items))
        case Branch(items):
            return min(map(shortest_match, items))
        case Loop(item, least):
            return least and least * shortest_match(item)
        case Atomic(item):
            return shortest_match(item)
    return 0


def _is_one_character(tree: Tree) -> TypeGuard[Literal | Class]:
    return isinstance(tree, Class) or (isinstance(tree, Literal) and len(tree.text) == 1)


def _characters(tree: Literal | Class) -> CharSet:
    return tree.chars if isinstance(tree, Class) else charset.of(tree.text)


def _avoids(tree: Tree, chars: CharSet) -> bool:
    """Whether `tree` surely takes none of `chars`."""
    match tree:
        case Literal() | Class():
            return not charset.overlap(_characters(tree), chars)
        case Concat(items) | Branch(items):
            return all(_avoids(item, chars) for item in items)
        case Loop(item):
            return _avoids(item, chars)
    return False


def _ends_run(chars: CharSet, rest: _Rest) -> bool:
    """Whether a greedy loop over `chars` simply takes them all: the commonest loop, worth a short path."""
    if rest.cannot_fail:
        return not rest.ends_text
    return bool(rest.lead) and not charset.overlap(chars, rest.lead[0])


def _is_rigid(tree: Tree) -> bool:
    """Whether `tree` consumes text and holds no choice."""
    if isinstance(tree, Concat):
        return bool(tree.items) and all(map(_is_rigid, tree.items))
    return isinstance(tree, Literal | Class)


def _opening(tree: Tree) -> Tree:
    """As little of `tree` as succeeds at just the same places; `EMPTY` if it succeeds everywhere."""
    match tree:
        case Concat(items):
            for last in reversed(range(len(items))):
                if (opening := _opening(items[last])) is not EMPTY:
                    return Concat([*items[:last], opening])
            return EMPTY
        case Branch(items):
            openings = list(map(_opening, items))
            return EMPTY if EMPTY in openings else Branch(openings)
        case Loop(item, least):
            opening = _opening(item) if least else EMPTY
            return opening if least == 1 or opening is EMPTY else Loop(item, least, least)
        case Atomic(item):
            return _opening(item)
    return tree
