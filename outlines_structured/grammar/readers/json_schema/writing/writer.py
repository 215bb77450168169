"""Gives each form a symbol. Containers become rules whose bodies are filled in from a queue."""

from __future__ import annotations

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part

from ..context import Context
from ..costs import charge_spelling
from ..locations import ROOT, Location, error_at
from ..shapes import CONTAINERS, Arrays, Constants, Form, Numbers, Objects, Shape, Strings, Term
from .arrays import array_body
from .layout import MAX_INDENT_DEPTH, Punctuation, punctuation
from .multiples import within_reach
from .numerals import with_max_digits
from .objects import object_body
from .pruning import (
    Supplies,
    WrittenObject,
    finishing,
    first_dead_end,
    note_dead_keys,
)
from .scalars import constants_symbol, scalar_symbol
from .shared import Symbol, shared_symbols
from .unique import unique_array_body


class Writer:
    def __init__(
        self, context: Context, *, key_order: str, whitespace: str | int, max_digits: int | None
    ) -> None:
        self.context = context
        self.key_order = key_order
        self.max_digits = max_digits
        self.supplies: Supplies = {}
        self._whitespace = whitespace
        self._levels: list[dict[Form | None, Symbol]] = [shared_symbols(whitespace, max_digits).copy()]
        """The symbols for each depth. Only a fixed indent has more than one."""
        self._queue: list[tuple[ir.Rule, Arrays | Objects, int]] = []
        self.keys: dict[tuple[ir.Node, tuple[str, ...]], ir.Terminal] = {}
        """The terminal for the keys of a region but for some names. The branches of a value share many."""
        self.other_names: dict[tuple[str, ...], ir.Node] = {}
        self._objects: list[WrittenObject] = []
        self._rule_name = ""
        self._has_grammars = self._lacks_keys = False
        self._dead_ends: dict[ir.Rule, Location | None] = {}
        """The rules that cannot finish, or may not, for a reason of their own."""

    def grammar(self, root: Term) -> ir.Grammar:
        symbol = self.symbol(root, 0, "root")
        start = symbol if isinstance(symbol, ir.Rule) else ir.Rule("root", symbol)
        for rule, shape, depth in self._queue:  # which grows meanwhile
            self.context.location = shape.location or ROOT
            self._rule_name = rule.name
            rule.body = self._body(shape, depth, rule.name)
            if rule.body is ir.NOTHING or rule.body in self.supplies:
                self._dead_ends[rule] = shape.location
        productive = self._prune(start) if self._dead_ends or self.supplies else None
        if productive or self._lacks_keys:
            note_dead_keys(self.context, self._objects, productive)
        if self._has_grammars:  # their assertions must not see the JSON
            start = ir.Rule(start.name, ir.Seq([start]), ir.Scope.NONE)
        return ir.Grammar(start, notes=tuple(self.context.notes))

    def symbol(self, term: Term, depth: int, name: str) -> Symbol:
        """For the values of a term. Where it has none, that is a rule which cannot finish."""
        symbol = self._levels[depth].get(term.inner)
        if symbol is not None:
            return symbol
        if form := self.context.form(term):
            return self.form_symbol(form, depth, name)
        rule = ir.Rule(name, ir.NOTHING)
        self._dead_ends[rule] = term.location
        return rule

    def form_symbol(self, form: Form, depth: int, name: str) -> Symbol:
        """For a form that is not empty."""
        symbols = self._levels[depth]
        symbol = symbols.get(form)
        if symbol is None:
            symbol = self._shape(form[0], depth, name) if len(form) == 1 else self._union(form, depth, name)
            symbols[form] = symbol
        return symbol

    def record(self, shape: Objects, members: ir.Members) -> None:
        self._objects.append((self._rule_name, shape, members))
        self._lacks_keys |= len(members.named) < len(shape.declared)

    def punctuation(self, depth: int) -> Punctuation:
        return punctuation(self._whitespace, depth)

    def inside(self, depth: int) -> int:
        """The depth of the values in a container."""
        if isinstance(self._whitespace, str):
            return 0
        if depth + 1 == len(self._levels):
            self._levels.append(shared_symbols(self._whitespace, self.max_digits).copy())
        return depth + 1

    def _shape(self, shape: Shape, depth: int, name: str) -> Symbol:
        if isinstance(shape, CONTAINERS):
            rule = ir.Rule(name[: ir.LONGEST_NAME], ir.NOTHING)
            self._queue.append((rule, shape, depth))
            return rule
        if isinstance(shape, Numbers):
            self.context.charge(500 + (500 if shape.integer else 3000) * len(shape.excluded))
            shape = within_reach(self.context, with_max_digits(shape, self.max_digits))
        elif isinstance(shape, Strings) and len(shape.grammars) == 1:
            sentences, is_in = shape.grammars[0]
            if is_in and not (shape.min or shape.patterns or shape.excluded) and shape.max is None:
                self._has_grammars = True
                return sentences.rule
        charge_spelling(self.context.meter, shape)
        return scalar_symbol(shape)

    def _union(self, form: Form, depth: int, name: str) -> Symbol:
        self.context.charge(10 * len(form))
        constants = [shape for shape in form if isinstance(shape, Constants)]
        if len(constants) == len(form):
            for shape in constants:
                charge_spelling(self.context.meter, shape)
            return constants_symbol(constants)
        return ir.Rule(name, ir.Alt([self.form_symbol((shape,), depth, name) for shape in form]))

    def _body(self, shape: Arrays | Objects, depth: int, name: str) -> ir.Node | ir.Members:
        self.context.charge(200)
        if depth >= MAX_INDENT_DEPTH:
            self.context.narrow(ROOT, f"with a fixed indent, containers nest at most {depth} deep")
            return ir.NOTHING
        if isinstance(shape, Objects):
            return object_body(self, shape, depth, name)
        if shape.repeats:
            self.context.narrow(shape.location, "no arrays that fit only by breaking this uniqueItems")
            return ir.NOTHING
        if shape.unique and (shape.max is None or shape.max > 1):
            return unique_array_body(self, shape, depth, name)
        return array_body(self, shape, depth, name)

    def _prune(self, start: ir.Rule) -> set[Part]:
        """The nodes that can finish. Raises if `start` is not one."""
        values = [member.value for _, _, members in self._objects for member in members.named]
        rules = [value for value in values if isinstance(value, ir.Rule)]
        productive = finishing([start, *rules], self.supplies, self.context.solver)
        if start in productive:
            return productive
        location = first_dead_end(start, productive, self._dead_ends)
        if narrowing := self.context.first_narrowing:
            raise error_at(
                location, f"no document that can be enforced fits; loosen the schema ({narrowing})"
            )
        raise error_at(location, "no value fits here, and every document needs one; loosen the schema")
