"""Arrays with `uniqueItems`.

The engine keeps the *scalars* of one rule distinct, so those are exact. It withholds a comma when no
value is left for the next item, but looks no further: reaching `minItems` is up to this file.

Containers are narrowed. Objects differ in one chosen member and arrays in their first item, which is
spliced into the array's own rule as a distinct terminal. Of the other containers there is at most one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from json.encoder import encode_basestring
from typing import Any

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq

from ..algebra.arrays import tighten
from ..algebra.forms import subtract
from ..algebra.scalars import Scalars
from ..costs import charge_spelling
from ..shapes import (
    CONTAINERS,
    EVERYTHING,
    Arrays,
    Constants,
    Form,
    Kind,
    Numbers,
    Objects,
    Shape,
    Strings,
    Term,
    exactly,
    lesser,
)
from .arrays import MAX_OPTIONAL_RUN, bracketed, item_symbols, items_from
from .multiples import within_reach
from .numerals import DIGITS_FOR_PLENTY, with_max_digits
from .objects import members_of
from .regions import regions_of
from .scalars import count_values, distinct_terminal, is_endless, sample
from .writer import Writer

_ANY_SCALAR = exactly(EVERYTHING[: Kind.ARRAY])
_ANY_CONTAINER = exactly(EVERYTHING[Kind.ARRAY :])
_SEVERAL = 8
_MANY_VALUES = 256


def unique_array_body(writer: Writer, shape: Arrays, depth: int, name: str) -> ir.Node:
    return _UniqueArray(writer, shape, depth, name).body()


def _containers(form: Form) -> list[Arrays | Objects]:
    return [shape for shape in form if isinstance(shape, CONTAINERS)]


def _distinct(shapes: Sequence[Scalars]) -> ir.Node:
    return alt(map(distinct_terminal, shapes))


class _UniqueArray:
    def __init__(self, writer: Writer, shape: Arrays, depth: int, name: str) -> None:
        self._writer, self._context, self._shape = writer, writer.context, shape
        self._name = f"{name}-item"
        self._marks = writer.punctuation(depth)
        self._inside = writer.inside(depth)

    def body(self) -> ir.Node:
        shape = self._shape
        if shape.contains:
            return self._with_contains()
        return self._by_position(shape) if shape.prefix else self._uniform()

    def _note(self, text: str) -> None:
        self._context.narrow(self._shape.location, f"for uniqueItems, {text}")

    def _scalars(self, form: Sequence[Shape]) -> list[Scalars]:
        scalars = (shape for shape in form if not isinstance(shape, CONTAINERS))
        reached = [self._numbers(one) if isinstance(one, Numbers) else one for one in scalars]
        for shape in reached:
            charge_spelling(self._context.meter, shape)
        return reached

    def _numbers(self, shape: Numbers) -> Numbers | Constants:
        """With more digits, if a small `max_digits` leaves fewer numbers than there must be items."""
        most, least = self._writer.max_digits, self._shape.min
        reached = within_reach(self._context, with_max_digits(shape, most))
        is_short = isinstance(reached, Numbers) and most is not None and most < DIGITS_FOR_PLENTY
        if is_short and count_values(self._context, [reached], least) < least:
            return within_reach(self._context, with_max_digits(shape, DIGITS_FOR_PLENTY))
        return reached

    def _scalars_of(self, term: Term) -> list[Scalars]:
        return self._scalars(self._context.form(term))

    def _any_of(self, shapes: Sequence[Shape]) -> ir.Node:
        return self._writer.form_symbol(tuple(shapes), self._inside, self._name) if shapes else ir.NOTHING

    def _list(self, first: ir.Node, rest: ir.Node, shape: Arrays) -> ir.Node:
        return seq((first, items_from(1, (), rest, shape, self._marks)))

    def _around(self, before: ir.Node, middle: ir.Node, after: ir.Node) -> ir.Node:
        comma = self._marks.comma
        return seq((repeat(seq((before, comma)), 0, None), middle, repeat(seq((comma, after)), 0, None)))

    def _uniform(self) -> ir.Node:
        shape, form = self._shape, self._context.form(self._shape.rest)
        scalars = self._scalars(form)
        spliced, supply, lone_shapes = self._splice(_containers(form))
        count = count_values(self._context, scalars, shape.min) if shape.min > 1 else shape.min
        if spliced and lesser(shape.max, supply) != shape.max:
            self._note(f"there are at most {supply} items")
            shape = replace(shape, max=supply)
        if shape.max is not None and shape.max < shape.min:
            return ir.NOTHING
        item = alt((_distinct(scalars if count >= shape.min else ()), *spliced))
        items = self._list(item, item, shape)
        if lone_shapes:
            lone = self._any_of(lone_shapes)
            if shape.max is None and shape.min <= 1:
                self._note("at most one item is a container that no scalar tells apart")
                items = alt((items, self._around(item, lone, item)))
            else:
                self._note("only the first item may be a container that no scalar tells apart")
                others = alt((_distinct(scalars if count >= shape.min - 1 else ()), *spliced))
                items = alt((items, self._list(lone, others, shape)))
        return bracketed(self._marks, items, shape)

    def _splice(self, shapes: Sequence[Arrays | Objects]) -> tuple[list[ir.Node], int | None, list[Shape]]:
        """Items that differ by a scalar, how many there can safely be, and the containers that are left."""
        key = self._telling_key([shape for shape in shapes if isinstance(shape, Objects)])
        with_key = Objects({key: _ANY_SCALAR}, frozenset((key,))) if key is not None else None
        taken = [shape for shape in (Arrays((_ANY_SCALAR,), min=1), with_key) if shape]
        spliced, supply, left = [], None, []
        for shape in shapes:
            left += subtract(self._context, shape, taken)
            if isinstance(shape, Arrays) and not (shape.contains or shape.unique or shape.repeats):
                values = self._scalars_of(shape.item(0)) if shape.max != 0 else []
                node = self._spliced_array(shape, _distinct(values))
                how = "the arrays differ in their first item"
            elif isinstance(shape, Objects) and key in shape.declared and _is_plain(shape):
                values = self._scalars_of(shape.properties[key])
                node = self._spliced_object(shape, key, _distinct(values)) if values else ir.NOTHING
                how = f"the objects differ in {key!r}, which keeps its location among the keys"
            else:
                self._note("some of the arrays and objects among the items are left out")
                continue
            if node is not ir.NOTHING:
                spliced.append(node)
                self._note(how)
                if not any(map(is_endless, values)):
                    enough = max(_MANY_VALUES, self._shape.min)
                    supply = lesser(supply, count_values(self._context, values, enough))
        if not spliced:
            return [], None, list(shapes)
        return spliced, supply, left

    def _telling_key(self, shapes: Sequence[Objects]) -> str | None:
        """The declared key that is likeliest to be there, and to have values enough."""
        scores: dict[str, int] = {}
        for shape in filter(_is_plain, shapes):
            for name in shape.declared:
                values = self._scalars_of(shape.properties[name])
                plenty = any(not isinstance(one, Constants) or len(one.values) >= _SEVERAL for one in values)
                if values and not any(isinstance(one, Strings) and one.grammars for one in values):
                    scores[name] = scores.get(name, 0) + 1 + 4 * plenty + 2 * (name in shape.required)
        return max(scores, key=scores.__getitem__, default=None)

    def _spliced_array(self, shape: Arrays, first: ir.Node) -> ir.Node:
        marks = self._writer.punctuation(self._inside)
        prefix, rest = item_symbols(self._writer, shape, self._inside, self._name)
        tail = ir.Rule(self._name, seq((items_from(1, prefix, rest, shape, marks), marks.array.close)))
        return seq((marks.array.open, first, tail))

    def _spliced_object(self, shape: Objects, key: str, value: ir.Node) -> ir.Node:
        whole = members_of(self._writer, shape, regions_of(self._context, shape), self._inside)
        text = encode_basestring(key)
        at = next(i for i, m in enumerate(whole.named) if isinstance(m.key, ir.Text) and m.key.text == text)
        head = replace(whole, named=whole.named[:at], others=(), empty=whole.open, close=whole.comma)
        tail = replace(whole, named=whole.named[at + 1 :], empty=whole.close, open=whole.comma)
        opening = ir.Rule(self._name, head) if at else whole.open
        return ir.Seq((opening, whole.named[at].key, whole.colon, value, ir.Rule(self._name, tail)))

    def _with_contains(self) -> ir.Node:
        shape, context = self._shape, self._context
        first = shape.contains[0]
        unbounded = shape.max is None and first.max is None and not (shape.prefix or first.start)
        if len(shape.contains) == first.min == shape.min == 1 and unbounded:
            everything = context.form(shape.rest)
            if not _containers(everything):
                item = _distinct(self._scalars(everything))
                misses = _distinct(self._scalars_of(context.without(shape.rest, first.term)))
                hits = _distinct(self._scalars_of(context.both(shape.rest, first.term)))
                return bracketed(self._marks, self._around(misses, hits, item), shape)
        self._note("the items that contains asks for come as early as they can")
        placed = self._with_matches_first()
        return ir.NOTHING if placed is None else self._by_position(placed)

    def _with_matches_first(self) -> Arrays | None:
        shape, context = self._shape, self._context
        owed = [contains.min for contains in shape.contains]

        def unmatched(term: Term, index: int) -> Term:
            for contains, count in zip(shape.contains, owed, strict=True):
                if contains.max is not None and not count and index >= contains.start:
                    term = context.without(term, contains.term)
            return term

        prefix = []
        uniform = max(len(shape.prefix), *(contains.start for contains in shape.contains))
        needed = 0
        for index in range(uniform + sum(owed)):
            context.charge(200 * len(owed))
            if index >= uniform and not any(owed):
                break
            term = unmatched(shape.item(index), index)
            for number, contains in enumerate(shape.contains):
                if owed[number] and index >= contains.start:
                    if context.form(hit := context.both(term, contains.term)):
                        term, needed = hit, index + 1
                        owed[number] -= 1
                    else:
                        term = context.without(term, contains.term)
            prefix.append(term)
        rest = unmatched(shape.rest, len(prefix))
        return None if any(owed) else tighten(Arrays(tuple(prefix), rest, max(shape.min, needed), shape.max))

    def _by_position(self, shape: Arrays) -> ir.Node:
        """An array with a prefix. A container may stand only where no earlier position could hold it."""
        context = self._context
        if len(shape.prefix) >= shape.min + MAX_OPTIONAL_RUN:
            length = shape.min + MAX_OPTIONAL_RUN - 1
            self._note(f"there are at most {length} items")
            shape = replace(shape, prefix=shape.prefix[:length], max=length)
        forms = [context.form(term) for term in (*shape.prefix, shape.rest)]
        pools = self._share_out([self._scalars(form) for form in forms], shape.min)
        items = []
        earlier: list[Term] = []
        for term, form, pool in zip(shape.prefix, forms, pools, strict=False):
            own: Form = ()
            if _containers(form):
                own = context.form(reduce(context.without, earlier, context.both(term, _ANY_CONTAINER)))
                earlier.append(term)
            items.append(alt((_distinct(pool), self._any_of(own))))
        if len(earlier) > 1 or _containers(forms[-1]):
            self._note("an array or object stands only at the first position of the prefix that fits it")
        rest = _distinct(pools[-1])
        first = items[0] if items else rest
        return bracketed(self._marks, seq((first, items_from(1, items, rest, shape, self._marks))), shape)

    def _share_out(self, pools: list[list[Scalars]], least: int) -> list[list[Scalars]]:
        """Keep earlier items from using up the values of a needed position. The last pool is the rest's."""
        context = self._context
        needs = [int(index < least) for index in range(len(pools) - 1)] + [max(least - len(pools) + 1, 0)]
        scarce = [
            index
            for index, need in enumerate(needs)
            if need and count_values(context, pools[index], index + need) < index + need
        ]
        offers = {index: sample(context, pools[index], index + needs[index]) for index in scarce}
        reserved: set[tuple[Kind, Any]] = set()
        for index in sorted(scarce, key=lambda index: len(offers[index])):
            values = [value for value in offers[index] if value not in reserved][-needs[index] :]
            if len(values) < needs[index]:
                pools[index] = []
                continue
            reserved.update(values)
            banned = [Constants(kind, {value: None}) for kind, value in values]
            for before in range(index):
                context.charge(50 * len(banned))
                kept = self._scalars(
                    [part for shape in pools[before] for part in subtract(context, shape, banned)]
                )
                if kept != pools[before]:
                    self._note("earlier items leave values for the later ones that must be there")
                    pools[before] = kept
        return pools


def _is_plain(shape: Objects) -> bool:
    return not (shape.min or shape.witnesses) and shape.max is None
