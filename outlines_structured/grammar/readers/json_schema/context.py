"""What every stage of reading one schema shares: the solver, the meter, the notes and the derived terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import Meter

from .locations import ROOT, Location, describe
from .shapes import CONTAINERS, FALSE, TRUE, Form, Op, Term


class Context(ABC):
    def __init__(self, solver: ir.Solver, meter: Meter, closes_objects: bool) -> None:
        self.solver = solver
        self.closes_objects = closes_objects
        self.limits = meter.limits
        self.meter = meter
        self.charge = meter.charge
        self.location: Location = ROOT
        """The subschema being worked on, for an error that has no better location."""
        self.notes: dict[str, None] = {}
        self.first_narrowing = ""
        self._budget = max(meter.work_left, 1)
        self._conjunctions: dict[tuple[Term, ...], Term] = {}
        self._negations: dict[Term, Term] = {}
        self._folded: dict[Form, Term] = {}
        self._matches: dict[tuple[ir.Node, str], bool] = {}
        self._examples: dict[tuple[ir.Node, int], list[str]] = {}

    @abstractmethod
    def form(self, term: Term) -> Form:
        """The values of a term, or as many of them as are within reach."""

    @abstractmethod
    def is_empty(self, term: Term) -> bool:
        """True only with a proof, and a quick one: callers use it to save work."""

    @property
    def share_left(self) -> float:
        """Of the work that was left when this schema's turn came."""
        return self.meter.work_left / self._budget

    def note(self, location: Location | None, text: str) -> None:
        note = describe(location, text)
        self.charge(len(note) // 2)
        self.notes[note] = None

    def narrow(self, location: Location | None, how: str) -> None:
        """Note that fewer texts are allowed than the schema says."""
        self.note(location, f"narrowed: {how}")
        self.first_narrowing = self.first_narrowing or describe(location, f"narrowed: {how}")

    def matches(self, pattern: ir.Node, text: str) -> bool:
        if pattern is ir.ANYTHING:
            return True
        answer = self._matches.get((pattern, text))
        if answer is None:
            self.charge(20 + len(text))
            answer = self._matches[pattern, text] = self.solver.matches(pattern, text)
        return answer

    def examples(self, pattern: ir.Node, limit: int) -> Sequence[str]:
        if (pattern, limit) not in self._examples:
            self._examples[pattern, limit] = self.solver.examples(pattern, limit)
        return self._examples[pattern, limit]

    def both(self, first: Term, second: Term) -> Term:
        """The conjunction. The same parts give the same term, which ends the recursion through references."""
        if first is TRUE or first is second or second is FALSE:
            return second
        if second is TRUE or first is FALSE:
            return first
        parts = dict.fromkeys(first.operands if first.op is Op.ALL else (first,))
        parts.update(dict.fromkeys(second.operands if second.op is Op.ALL else (second,)))
        self.charge(20 + 4 * len(parts))
        key = tuple(parts)
        term = self._conjunctions.get(key)
        if term is None:
            contradicts = any(part.op is Op.NOT and part.operands[0] in parts for part in key)
            term = FALSE if contradicts else Term(Op.ALL, key, first.location or second.location)
            self._conjunctions[key] = term
        return term

    def folded(self, term: Term) -> Term:
        """A conjunction that is known to be just some scalars, without its parts.

        A chain of conditions on one key would otherwise carry all the earlier ones along.
        """
        form = term.inner
        if term.op is not Op.ALL or form is None or form is not term.outer:
            return term
        if any(isinstance(shape, CONTAINERS) for shape in form):
            return term
        if form not in self._folded:
            self._folded[form] = Term(Op.SCHEMA, (), term.location, form)
        return self._folded[form]

    def negation(self, term: Term) -> Term:
        if term is TRUE or term is FALSE:
            return FALSE if term is TRUE else TRUE
        if term.op is Op.NOT:
            return term.operands[0]
        if term not in self._negations:
            self._negations[term] = Term(Op.NOT, (term,), term.location)
        return self._negations[term]

    def either(self, first: Term, second: Term) -> Term:
        return self.negation(self.both(self.negation(first), self.negation(second)))

    def without(self, first: Term, second: Term) -> Term:
        return self.both(first, self.negation(second))
