"""Writes the whole grammar: a body for each rule in the queue, then without what cannot finish."""

from __future__ import annotations

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part

from ..locations import ROOT, error_at
from ..shapes import Arrays, Objects, Term
from .arrays import array_body
from .layout import MAX_INDENT_DEPTH
from .objects import object_body
from .pruning import finishing, first_dead_end, note_dead_keys
from .unique import unique_array_body
from .writer import Writer


class GrammarWriter(Writer):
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
