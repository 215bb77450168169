"""Refuses a regex that outlines-core would take minutes or gigabytes over.

It cannot be interrupted. It builds the whole byte automaton by subset construction, then tries every
token in every state. So the same construction is run here first, over characters and within a budget.
Our own solver would not do: it finds 31 states for `.*a.{0,30}`, where subsets make a billion.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import pairwise

from outlines_structured.characters.charset import CharSet
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, through_rules
from outlines_structured.grammar.export.plain import InexpressibleError
from outlines_structured.grammar.export.plain.nodes import clip, scalar_ranges
from outlines_structured.limits import Limits

from .._wrapper import is_wide
from .text import unrolled_size

_TRIES_PER_STEP = 10
"""How many tokens the engine may try for each step of `Limits.compile_work`."""

_STEPS_PER_NODE = 100
_STEPS_PER_VISIT = 10
_SMALLEST_VOCABULARY = 10_000
"""Below this, a state costs more than its tokens do."""

_WIDE_STATE = 4
"""The cost of a state that allows most tokens, since each is then stored. Any other state costs 1."""


def check_cost(start: ir.Rule, vocab_size: int, limits: Limits) -> None:
    """Raises `InexpressibleError` past the budget, and `CycleError` if the grammar is recursive."""
    states = limits.compile_work * _TRIES_PER_STEP // max(vocab_size, _SMALLEST_VOCABULARY)
    small = unrolled_size(start) <= limits.compile_work // _STEPS_PER_NODE
    if not (small and _fits(_Nfa(start), states, limits.compile_work // _STEPS_PER_VISIT)):
        raise InexpressibleError(
            f"its automaton would have more than the {states:,} states that Limits.compile_work allows for "
            "this vocabulary (the usual causes are long counts, maxLength, maxItems, pattern and format)"
        )


class _Nfa:
    """Thompson's construction. State 0 starts and state 1 accepts."""

    def __init__(self, start: ir.Rule) -> None:
        self.reads: dict[int, list[tuple[CharSet, int]]] = defaultdict(list)
        self.skips: dict[int, list[int]] = defaultdict(list)
        self._size = 2
        self._charset = cache(lambda chars: tuple(scalar_ranges(chars.ranges)))
        self._pending: list[tuple[Part, int, int]] = [(start, 0, 1)]
        while self._pending:
            self._add(*self._pending.pop())

    def closure(self, states: Iterable[int]) -> frozenset[int]:
        stack = list(states)
        seen = set(stack)
        while stack:
            fresh = set(self.skips[stack.pop()]) - seen
            seen |= fresh
            stack += fresh
        return frozenset(seen)

    def _chain(self, source: int, length: int) -> list[int]:
        self._size += length
        return [source, *range(self._size - length, self._size)]

    def _add(self, node: Part, source: int, target: int) -> None:
        match node:
            case ir.Chars():
                self.reads[source].append((self._charset(node), target))
            case ir.Text():
                chain = self._chain(source, len(node.text))
                for code, (before, after) in zip(map(ord, node.text), pairwise(chain), strict=True):
                    self.reads[before].append((((code, code),), after))
                self.skips[chain[-1]].append(target)
            case ir.Seq():
                chain = self._chain(source, len(node.items))
                self._pending += zip(node.items, chain, chain[1:], strict=False)
                self.skips[chain[-1]].append(target)
            case ir.Repeat():
                _, *chain = self._chain(source, (node.max or max(node.min, 1)) + 1)
                self.skips[source].append(chain[0])
                self._pending += ((node.item, before, after) for before, after in pairwise(chain))
                for state in chain[node.min :]:
                    self.skips[state].append(target)
                if node.max is None:
                    self.skips[chain[-1]].append(chain[-2])
            case _:
                self._pending += ((part, source, target) for part in through_rules(node))


def _fits(nfa: _Nfa, states_left: int, visits_left: int) -> bool:
    split = cache(_split)
    inside_characters: set[tuple[CharSet, frozenset[int]]] = set()
    subsets = [frozenset(state for state in nfa.closure([0]) if nfa.reads[state])]
    seen = set(subsets)
    for subset in subsets:
        targets = defaultdict(list)
        for state in subset:
            for chars, target in nfa.reads[state]:
                targets[chars].append(target)
        visits_left -= sum(map(len, targets))
        states_left -= _WIDE_STATE if any(map(is_wide, targets)) else 1
        for sets, beyond_ascii in split(frozenset(targets)).items():
            reached = nfa.closure(target for chars in sets for target in targets[chars])
            visits_left -= len(reached)
            following = frozenset(state for state in reached if state == 1 or nfa.reads[state])
            if following not in seen:
                seen.add(following)
                subsets.append(following)
            if beyond_ascii and (beyond_ascii, following) not in inside_characters:
                inside_characters.add((beyond_ascii, following))
                states_left -= _states_inside(beyond_ascii)
            if states_left < 0 or visits_left < 0:
                return False
    return True


def _split(sets: frozenset[CharSet]) -> dict[frozenset[CharSet], CharSet]:
    """Each combination of `sets` that some character is in, with its characters beyond ASCII."""
    numbered = list(sets)
    switches = defaultdict(set)
    for number, chars in enumerate(numbered):
        for first, last in chars:
            switches[first].add(number)
            switches[last + 1].add(number)
    pieces = defaultdict(list)
    active: frozenset[int] = frozenset()
    for first, after in pairwise(sorted(switches)):
        active ^= switches[first]
        if active:
            pieces[active].append((first, after - 1))
    return {
        frozenset(numbered[number] for number in numbers): tuple(clip(ranges, 0x80, ir.MAX_CHAR))
        for numbers, ranges in pieces.items()
    }


def _states_inside(chars: CharSet) -> int:
    """About how many states lie between the bytes of these characters: one for each block cut by a range."""
    ends = {code for chars_range in chars for code in chars_range}
    return len({code >> 6 for code in ends}) + len({code >> 12 for code in ends if code > 0x7FF})
