"""Arrays whose items may repeat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq

from ..shapes import FALSE, Arrays, Term
from .layout import Punctuation
from .writer import Writer

MAX_OPTIONAL_RUN = 32
"""Optional items nest, so a longer run of them goes on in another rule."""

_HORIZON = 256
"""Counting matches and items together takes a rule for each index. It stops this far past the last needed."""


def array_body(writer: Writer, shape: Arrays, depth: int, name: str) -> ir.Node:
    if shape.contains:
        return _Counter(writer, shape, depth, name).body()
    marks = writer.punctuation(depth)
    prefix, rest = item_symbols(writer, shape, depth, name)
    first = prefix[0] if prefix else rest
    return bracketed(marks, seq((first, items_from(1, prefix, rest, shape, marks))), shape)


def item_symbols(writer: Writer, shape: Arrays, depth: int, name: str) -> tuple[list[ir.Node], ir.Node]:
    inside, name = writer.inside(depth), name if name.endswith("-item") else f"{name}-item"
    prefix: list[ir.Node] = []
    for item in shape.prefix:
        writer.context.charge(30)
        prefix.append(writer.symbol(item, inside, name))
    return prefix, ir.NOTHING if shape.rest is FALSE else writer.symbol(shape.rest, inside, name)


def bracketed(marks: Punctuation, items: ir.Node, shape: Arrays) -> ir.Node:
    """The whole array, given its items for when it has any."""
    filled = ir.NOTHING if shape.max == 0 else seq((marks.array.open, items, marks.array.close))
    return filled if shape.min else alt((marks.array.empty, filled))


def items_from(
    start: int, prefix: Sequence[ir.Node], rest: ir.Node, shape: Arrays, marks: Punctuation
) -> ir.Node:
    """The items from index `start` > 0 on, each after its comma."""
    done = max(start, len(prefix))
    most = None if shape.max is None else max(shape.max - done, 0)
    node = repeat(seq((marks.comma, rest)), max(shape.min - done, 0), most)
    if not prefix:
        return node
    needed = max(start, min(shape.min, len(prefix)))
    for count, index in enumerate(reversed(range(needed, len(prefix))), 1):
        node = repeat(seq((marks.comma, prefix[index], node)), 0, 1)
        if count % MAX_OPTIONAL_RUN == 0:
            node = ir.Rule("more-items", node)
    return seq((*(part for item in prefix[start:needed] for part in (marks.comma, item)), node))


_State = tuple[int, tuple[int, ...]]
"""How many items there are so far, and how many match each `contains`; each only as far as it matters."""


class _Counter:
    """An array with `contains`, as an automaton: a rule for each state says what may still follow."""

    def __init__(self, writer: Writer, shape: Arrays, depth: int, name: str) -> None:
        self._writer, self._shape, self._name = writer, shape, name
        self._marks = writer.punctuation(depth)
        self._inside = writer.inside(depth)
        self._prefix, self._rest = item_symbols(writer, shape, depth, name)
        uniform = max(len(shape.prefix), *(contains.start for contains in shape.contains), 1)
        self._last = max(uniform, shape.min, shape.max or 0)
        horizon = uniform + sum(contains.min for contains in shape.contains) + _HORIZON
        self._is_cut = self._last > horizon
        if self._is_cut:
            self._last = horizon
            writer.context.narrow(shape.location, f"contains counts only the first {horizon} items")
        self._rules: dict[_State, ir.Rule] = {}
        self._unwritten: list[_State] = []

    def body(self) -> ir.Node:
        start = (0, (0,) * len(self._shape.contains))
        firsts = alt(seq((item, self._rule(state))) for item, state in self._steps(start))
        while self._unwritten:
            state = self._unwritten.pop()
            self._rules[state].body = self._after(state)
        return bracketed(self._marks, firsts, self._shape)

    def _rule(self, state: _State) -> ir.Rule:
        if state not in self._rules:
            self._rules[state] = ir.Rule(f"{self._name}-contains", ir.NOTHING)
            self._unwritten.append(state)
        return self._rules[state]

    def _after(self, state: _State) -> ir.Node:
        shape, comma = self._shape, self._marks.comma
        index, counts = state
        self._writer.context.charge(1000 + 30 * len(self._prefix))
        enough = all(count >= contains.min for count, contains in zip(counts, shape.contains, strict=True))
        if enough and all(contains.max is None for contains in shape.contains):
            return items_from(index, self._prefix, self._rest, shape, self._marks)
        steps = list(self._steps(state))
        loop = alt(item for item, following in steps if following == state)
        if self._is_cut and index == self._last:
            return items_from(index, (), loop, shape, self._marks) if enough else ir.NOTHING
        onward = [
            seq((comma, item, self._rule(following))) for item, following in steps if following != state
        ]
        end = ir.EMPTY if enough and index >= shape.min else ir.NOTHING
        return seq((repeat(seq((comma, loop)), 0, None), alt((*onward, end))))

    def _steps(self, state: _State) -> Iterator[tuple[ir.Node, _State]]:
        """Each class of next item. One that matches need not be counted, unless there is a maxContains."""
        shape, context = self._shape, self._writer.context
        index, before = state
        if index == shape.max:
            return
        classes: list[tuple[Term, tuple[int, ...]]] = [(shape.item(index), ())]
        for contains, count in zip(shape.contains, before, strict=True):
            counting = index >= contains.start
            split = []
            for term, counts in classes:
                context.charge(100)
                bounded = counting and contains.max is not None
                split.append((context.without(term, contains.term) if bounded else term, (*counts, count)))
                if counting and count < (contains.min if contains.max is None else contains.max):
                    split.append((context.both(term, contains.term), (*counts, count + 1)))
            classes = [(term, counts) for term, counts in split if context.form(term)]
        for term, counts in classes:
            yield self._writer.symbol(term, self._inside, self._name), (min(index + 1, self._last), counts)
