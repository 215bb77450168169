"""From a term to its form.

The form of a term needs those of its operands: `allOf`, `$ref`, `not` and the like. That walk uses a
stack of its own, so a chain of references may be of any length, and a cycle in it is the schema's fault.

It never needs the forms of the terms *inside* arrays and objects. Yet a look at them often shows that a
shape is empty, as when two branches want different constants for one key, and without that the pieces
of a difference would multiply. Such a look is a *probe*. Probes nest only to a fixed depth, and give up
on meeting a term that is still being worked out. Giving up is always safe: an empty shape that stays
in a form becomes a rule that cannot finish, which the engine drops.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from outlines_structured.errors import LimitError
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import Meter

from ..context import Context
from ..costs import charge_spelling
from ..locations import error_at, limit_at
from ..shapes import (
    CONTAINERS,
    EVERYTHING,
    FALSE,
    STRINGS,
    UNREAD,
    Arrays,
    Constants,
    Form,
    Keys,
    Kind,
    Objects,
    Op,
    Shape,
    Strings,
    Term,
    where_kind,
)
from .arrays import limit_unevaluated_items
from .forms import difference, is_void, meet, meet_forms, unite
from .objects import closed, limit_unevaluated_keys, settling_choice
from .overlaps import with_overlaps
from .scalars import string_pattern

_PROBE_DEPTH = 8
_SPLITS = 2048
"""Roughly how many pieces one term may split in all. It falls fast as the work is used up."""
_FEWEST_PIECES = 3

_Case = tuple[Shape, Form]
"""A shape, and the shapes still to be subtracted from it."""
_EVERY_CASE: Sequence[_Case] = [(shape, ()) for shape in EVERYTHING]


class _Undecided(Exception):
    """A probe gives up."""


def _known(term: Term, outer: bool) -> Form:
    form = term.outer if outer else term.inner
    assert form is not None
    return form


def _factors(term: Term) -> Sequence[Term]:
    return term.operands if term.op is Op.SCHEMA or term.op is Op.ALL else (term,)


def _needs(term: Term, outer: bool) -> Iterator[tuple[Term, bool]]:
    """The forms that `Logic._combine` reads."""
    if term.op is Op.UNEVALUATED_KEYS or term.op is Op.UNEVALUATED_ITEMS:
        yield term.operands[0], outer
    elif term.op is Op.ANY or term.op is Op.SOME or term.op is Op.NAMES:
        yield from ((operand, outer) for operand in term.operands)
    else:
        for factor in _factors(term):
            if factor.op is Op.NOT:
                yield factor.operands[0], not outer
            elif factor.op is Op.ONE:
                yield from ((branch, side) for branch in factor.operands for side in (False, True))
            else:
                yield factor, outer


class Logic(Context):
    def __init__(self, solver: ir.Solver, meter: Meter, strict: bool, closes_objects: bool = False) -> None:
        super().__init__(solver, meter, closes_objects)
        self._closed: dict[Form, Form] = {}
        self._strict = strict
        self._depth = 0
        self._open: dict[Term, int] = {}
        """The terms being worked out, each with the depth of the probe that asked for it."""
        self._empty: dict[Term, bool] = {}
        self._inexact: set[Term] = set()

    def form(self, term: Term) -> Form:
        if term.op is UNREAD:
            term.read()
        form = term.inner
        if form is None:
            self._evaluate(term, outer=False)
            form = _known(term, False)
        return self._closed_form(form) if self.closes_objects else form

    def _closed_form(self, form: Form) -> Form:
        if form not in self._closed:
            shapes = (closed(self, shape) if isinstance(shape, Objects) else shape for shape in form)
            self._closed[form] = tuple(filter(None, shapes))
        return self._closed[form]

    def is_empty(self, term: Term) -> bool:
        answer = self._empty.get(term)
        if answer is not None:
            return answer
        if term.outer is None:
            if self._depth >= _PROBE_DEPTH or term in self._open:
                return False
            self._depth += 1
            try:
                self._evaluate(term, outer=True)
            except _Undecided:
                return False
            finally:
                self._depth -= 1
        # What strict=False drops has its two forms the wrong way round, so they prove nothing.
        trusted = self._strict or term.inner is term.outer
        self._empty[term] = answer = trusted and all(is_void(self, shape) for shape in _known(term, True))
        return answer

    def _evaluate(self, root: Term, outer: bool) -> None:
        stack = [(root, outer)]
        location = self.location
        try:
            while stack:
                term, outer = stack[-1]
                if term.op is UNREAD:
                    term.read()
                if (term.outer if outer else term.inner) is not None:
                    stack.pop()
                    continue
                self.location = term.location or location
                self._open[term] = self._depth
                needs = list(_needs(term, outer))
                self.charge(20 + 4 * len(needs))
                missing = [
                    (need, side) for need, side in needs if (need.outer if side else need.inner) is None
                ]
                if missing:
                    self._check_not_open(need for need, _ in missing)
                    stack.extend(reversed(missing))
                    continue
                form = self._combine(term, outer)
                exact = term not in self._inexact and all(need.inner is need.outer for need, _ in needs)
                if exact or outer:
                    term.outer = form
                if exact or not outer:
                    term.inner = form
                del self._open[term]
                stack.pop()
        except _Undecided:
            for term, _ in stack:
                if self._open.get(term) == self._depth:
                    del self._open[term]
            raise
        except LimitError as error:
            if error.pointer is not None:
                raise
            advice = "overlapping oneOf, not, if and dependencies cost the most"
            raise limit_at(self.location, f"{error} ({advice})") from None
        finally:
            self.location = location

    def _check_not_open(self, terms: Iterable[Term]) -> None:
        for term in terms:
            if self._open.get(term) == self._depth:
                raise error_at(
                    self.location,
                    "this leads back to itself without going into an array or an object, so it defines "
                    "nothing; break the cycle of $ref",
                )
            if term in self._open:
                raise _Undecided

    def _combine(self, term: Term, outer: bool) -> Form:
        if term.op is Op.ANY:
            shapes = [shape for operand in term.operands for shape in _known(operand, outer)]
            self.charge(10 * len(shapes))
            return unite(self, shapes)
        if term.op is Op.SOME:
            return self._some(term.operands, outer)
        if term.op is Op.NAMES:
            return _names(self, _known(term.operands[0], outer))
        if term.op is Op.UNEVALUATED_KEYS or term.op is Op.UNEVALUATED_ITEMS:
            limited = (self._unevaluated(term, shape) for shape in _known(term.operands[0], outer))
            return tuple(filter(None, limited))
        return self._all(term, outer)

    def _all(self, term: Term, outer: bool) -> Form:
        """Subtraction comes last, when the shapes are at their smallest and overlap the least."""
        factors = _factors(term)
        if len(factors) == 1 and factors[0].op is not Op.NOT and factors[0].op is not Op.ONE:
            return _known(factors[0], outer)
        cases = _EVERY_CASE
        banned: list[Shape] = []
        for factor in factors:
            if factor.op is Op.NOT:
                banned += _known(factor.operands[0], not outer)
            elif factor.op is Op.ONE:
                branches = [(_known(branch, outer), _known(branch, not outer)) for branch in factor.operands]
                cases = self._product(cases, with_overlaps(self, branches))
            else:
                cases = self._product(cases, [(shape, ()) for shape in _known(factor, outer)])
        subtractions = sum(len(overlaps) + len(banned) for _, overlaps in cases)
        if not subtractions:
            return (cases[0][0],) if len(cases) == 1 else unite(self, [shape for shape, _ in cases])
        most = max(_FEWEST_PIECES, int(_SPLITS * self.share_left**8) // subtractions)
        pieces = (self._subtract(term, outer, shape, (*overlaps, *banned), most) for shape, overlaps in cases)
        return unite(self, chain.from_iterable(pieces))

    def _product(self, cases: Sequence[_Case], choices: Sequence[_Case]) -> list[_Case]:
        self.charge(len(cases) * len(choices))
        if len(choices) == 1 and cases is _EVERY_CASE:
            return list(choices)
        by_kind: dict[Kind, list[_Case]] = {}
        for case in choices:
            by_kind.setdefault(case[0].kind, []).append(case)
        product: list[_Case] = []
        for shape, overlaps in cases:
            options = by_kind.get(shape.kind, ())
            if len(options) > 1 and isinstance(shape, Objects) and not any(more for _, more in options):
                index = settling_choice(self, shape, [one for one, _ in options if isinstance(one, Objects)])
                options = options if index is None else [options[index]]
            for choice, more in options:
                if both := meet(self, shape, choice):
                    product.append((both, overlaps + more))
        return product

    def _subtract(self, term: Term, outer: bool, shape: Shape, others: Form, most: int) -> list[Shape]:
        """With too many pieces, the inner form keeps the plainest, and the outer one leaves an overlap in."""
        pieces = [shape]
        for other in others:
            if other.kind is not shape.kind:
                continue
            self.charge(len(pieces))
            split = [part for piece in pieces for part in difference(self, piece, other) if part]
            if len(split) <= max(most, len(pieces)):
                pieces = split
                continue
            self._inexact.add(term)
            if not outer:
                pieces = sorted(split, key=_demands)[:most]
                self.narrow(term.location, "of the many ways to fail the other subschemas, only the plainest")
        return pieces

    def _some(self, operands: Sequence[Term], outer: bool) -> Form:
        shapes: list[Shape] = []
        evaluating: list[Shape] = []
        for operand in operands:
            form = _known(operand, outer)
            own = [shape for shape in form if isinstance(shape, CONTAINERS) and shape.evaluated]
            joint = meet_forms(self, evaluating, own)
            evaluating += (*own, *joint)
            shapes += (*form, *joint)
        return unite(self, shapes)

    def _unevaluated(self, term: Term, shape: Shape) -> Shape | None:
        if isinstance(shape, Objects) and term.op is Op.UNEVALUATED_KEYS:
            return limit_unevaluated_keys(self, shape, term.operands[1])
        if isinstance(shape, Arrays) and term.op is Op.UNEVALUATED_ITEMS:
            return limit_unevaluated_items(self, shape, term.operands[1])
        return shape


def _demands(shape: Shape) -> int:
    """How much a shape asks to be there. The piece that asks the least is the one that people mean."""
    if isinstance(shape, Objects):
        return len(shape.required) + len(shape.witnesses)
    return shape.min if isinstance(shape, Arrays) else 0


def _names(context: Context, form: Form) -> Form:
    if STRINGS in form:
        return EVERYTHING
    strings = [
        shape for shape in form if isinstance(shape, Constants | Strings) and shape.kind is Kind.STRING
    ]
    for shape in strings:
        charge_spelling(context.meter, shape)
    misfits = Keys(unless=(ir.Alt([string_pattern(shape) for shape in strings]),))
    return where_kind(Kind.OBJECT, Objects(families=((misfits, FALSE),), offered=(ir.ANYTHING,)))
