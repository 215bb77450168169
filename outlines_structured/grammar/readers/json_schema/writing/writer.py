"""Gives each form a symbol. Containers become rules whose bodies are filled in from a queue."""

from __future__ import annotations

from outlines_structured.constraints import JsonSchema
from outlines_structured.grammar import ir

from ..context import Context
from ..costs import charge_spelling
from ..locations import Location
from ..shapes import CONTAINERS, Arrays, Constants, Form, Numbers, Objects, Shape, Strings, Term
from .layout import Punctuation, punctuation
from .multiples import within_reach
from .numerals import with_max_digits
from .pruning import Supplies, WrittenObject
from .scalars import constants_symbol, scalar_symbol
from .shared import Symbol, shared_symbols


class Writer:
    """What the writers of arrays and objects need. `GrammarWriter` empties its queue by calling them."""

    def __init__(self, context: Context, options: JsonSchema) -> None:
        whitespace, max_digits = options.whitespace, options.max_digits
        self.context = context
        self.key_order = options.key_order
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
