"""Finite automata as plain nodes: one expression where that stays small, else a rule for each state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import TypeAlias

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq

Automaton: TypeAlias = Sequence[tuple[bool, Sequence[tuple[int, int, int]]]]
"""What `Solver.automaton` returns."""

State: TypeAlias = tuple[bool, dict[int, ir.Node]]
"""Whether it accepts, and what to read to reach each target. State 0 starts."""

_ENTRY, _EXIT = -1, -2


def label_edges(
    automaton: Automaton,
    label: Callable[[tuple[tuple[int, int], ...]], ir.Node],
) -> list[State]:
    """The states of a solver's automaton, with one edge to each target."""
    states = []
    for accepts, edges in automaton:
        ranges = defaultdict(list)
        for first, last, target in edges:
            ranges[target].append((first, last))
        states.append((accepts, {target: label(tuple(chars)) for target, chars in ranges.items()}))
    return states


def as_rules(states: Sequence[State], name: str, end: ir.Node) -> ir.Node:
    """Right-linear rules that finish with `end`."""
    rules = [ir.Rule(name, ir.NOTHING) for _ in states]
    for rule, (accepts, edges) in zip(rules, states, strict=True):
        steps = (
            seq([choice, rules[target]])
            for target, label in edges.items()
            for choice in (label.items if isinstance(label, ir.Alt) else [label])
        )
        rule.body = alt([*steps, end if accepts else ir.NOTHING])
    return rules[0]


def as_expression(states: Sequence[State], max_size: int) -> ir.Node | None:
    """Eliminates the states, the cheapest first. None if the result would pass `max_size` labels."""
    after: dict[int, dict[int, tuple[ir.Node, int]]] = defaultdict(dict)
    before: dict[int, set[int]] = defaultdict(set)

    def connect(source: int, target: int, label: ir.Node, size: int) -> None:
        old_label, old_size = after[source].get(target, (ir.NOTHING, 0))
        after[source][target] = (alt([old_label, label]), old_size + size)
        before[target].add(source)

    def growth(state: int) -> int:
        ins = [after[source][state][1] for source in before[state] if source != state]
        outs = [size for target, (_, size) in after[state].items() if target != state]
        _, loop = after[state].get(state, (None, 0))
        return sum(ins) * (len(outs) - 1) + sum(outs) * (len(ins) - 1) + loop * (len(ins) * len(outs) - 1)

    connect(_ENTRY, 0, ir.EMPTY, 1)
    for state, (accepts, edges) in enumerate(states):
        for target, label in edges.items():
            connect(state, target, label, 1)
        if accepts:
            connect(state, _EXIT, ir.EMPTY, 1)

    total = sum(map(len, after.values()))
    queue = sorted((growth(state), -state) for state in range(len(states)))
    remaining = set(range(len(states)))
    while remaining:
        cost, negated = heappop(queue)
        state = -negated
        if state not in remaining or cost != growth(state):
            continue
        total += cost
        if total > max_size:
            return None
        remaining.remove(state)
        outs, sources = after.pop(state), sorted(before.pop(state) - {state})
        loop, loop_size = outs.pop(state, (ir.NOTHING, 0))
        for source in sources:
            label, size = after[source].pop(state)
            for target, (rest, rest_size) in outs.items():
                connect(
                    source, target, seq([label, repeat(loop, 0, None), rest]), size + loop_size + rest_size
                )
        for target in outs:
            before[target].remove(state)
        for neighbour in remaining.intersection([*sources, *outs]):
            heappush(queue, (growth(neighbour), -neighbour))
    return after[_ENTRY].get(_EXIT, (ir.NOTHING, 0))[0]
