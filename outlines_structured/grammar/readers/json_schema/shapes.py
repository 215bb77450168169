"""The normal form of a schema.

A *form* is a union of *shapes*, and a shape is a conjunction of facts about values of one JSON type.
Shapes are closed under intersection, and the difference of two is again a union of shapes.

The values inside an array or an object are *terms*: formulas whose own form is worked out only when
somebody asks. That is what lets references recurse, and what skips the parts that nothing reaches.

Shapes compare by identity and never change once they are in a form.
The constants below are shared by every schema.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum, IntEnum, auto
from fractions import Fraction
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeAlias

from outlines_structured.constraints import DEFAULT_MAX_DIGITS
from outlines_structured.grammar import ir

from .locations import Location

Number: TypeAlias = int | Fraction
"""Always a finite decimal, and an `int` when it is whole, except for a constant written like `1e23`."""


class Kind(IntEnum):
    NULL = 0
    BOOLEAN = 1
    NUMBER = 2
    STRING = 3
    ARRAY = 4
    OBJECT = 5


class Op(Enum):
    """How the form of a term follows from those of its operands."""

    UNREAD = auto()
    """Not known before `Term.read` is called."""
    SCHEMA = auto()
    """The conjunction of a subschema's keywords."""
    ALL = auto()
    ANY = auto()
    ONE = auto()
    NOT = auto()
    SOME = auto()
    """Like ANY, with a shape for every set of operands that can hold together, since each evaluates keys."""
    NAMES = auto()
    """The keys of an object fit the operand."""
    UNEVALUATED_KEYS = auto()
    """The first operand holds, and the second for the members that it did not evaluate."""
    UNEVALUATED_ITEMS = auto()


UNREAD = Op.UNREAD  # a member is slow to look up in its enum


class Term:
    """A set of JSON values.

    Where that set is out of reach, `inner` is a subset and `outer` a superset; a negation swaps the two.
    Where it is exact, they are one object. Either is None until `Logic.form` has worked it out.
    """

    __slots__ = ("inner", "location", "op", "operands", "outer")

    def __init__(
        self,
        op: Op,
        operands: Sequence[Term] = (),
        location: Location | None = None,
        form: Form | None = None,
    ) -> None:
        self.op = op
        self.operands = operands
        self.location = location
        self.inner = self.outer = form

    def read(self) -> None:
        """Give an UNREAD term its form, or its real operator and operands."""
        raise NotImplementedError


def exactly(form: Form) -> Term:
    return Term(Op.SCHEMA, (), None, form)


def between(inner: Form, outer: Form) -> Term:
    term = exactly(inner)
    term.outer = outer
    return term


TRUE = Term(Op.SCHEMA)
FALSE = exactly(())


@dataclass(slots=True, eq=False)
class Constants:
    """Finitely many scalars, in the schema's order. `integer` rules out the spelling `1.0`."""

    kind: Kind
    values: Mapping[Any, None]
    integer: bool = False


@dataclass(slots=True, eq=False)
class Numbers:
    """The multiples of `step` in a range. `integer` needs a whole step, and rules out `1.0`."""

    kind: ClassVar[Kind] = Kind.NUMBER
    low: Number | None = None
    low_open: bool = False
    high: Number | None = None
    high_open: bool = False
    step: Number | None = None
    integer: bool = False
    not_steps: tuple[Number, ...] = ()
    excluded: frozenset[Number] = frozenset()
    location: Location | None = None
    max_digits: int | None = DEFAULT_MAX_DIGITS
    """Only the writer sets and reads this. It bounds the numerals, and so is no part of the logic."""


class Sentences(ABC):
    """The strings whose value is a sentence of a grammar."""

    rule: ir.Rule
    """Those strings as JSON spells them."""

    @property
    @abstractmethod
    def pattern(self) -> ir.Node:
        """Their values. Raises a `ConstraintError` that names the keyword if they are not regular."""


@dataclass(slots=True, eq=False)
class Strings:
    """`grammars` says of each whether the value is one of its sentences."""

    kind: ClassVar[Kind] = Kind.STRING
    min: int = 0
    max: int | None = None
    patterns: tuple[ir.Node, ...] = ()
    excluded: frozenset[str] = frozenset()
    name: str = "string"
    grammars: tuple[tuple[Sentences, bool], ...] = ()


@dataclass(slots=True, eq=False)
class Contains:
    """Between `min` and `max` of the items from index `start` on are in `term`."""

    term: Term
    min: int = 1
    max: int | None = None
    start: int = 0


@dataclass(slots=True, eq=False)
class Arrays:
    """`repeats` is the negation of `unique`. `evaluated` holds prefix lengths and the terms of items."""

    kind: ClassVar[Kind] = Kind.ARRAY
    prefix: tuple[Term, ...] = ()
    rest: Term = TRUE
    min: int = 0
    max: int | None = None
    contains: tuple[Contains, ...] = ()
    unique: bool = False
    repeats: bool = False
    evaluated: tuple[int | Term, ...] = ()
    location: Location | None = None

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class Keys(NamedTuple):
    """The keys that match `pattern` and none of `unless`."""

    pattern: ir.Node = ir.ANYTHING
    unless: tuple[ir.Node, ...] = ()


ALL_KEYS = Keys()


@dataclass(slots=True, eq=False)
class Witness:
    """Some member has one of `keys` other than `names`, and a value in `term`."""

    keys: Keys
    names: frozenset[str]
    term: Term


@dataclass(slots=True, eq=False)
class Objects:
    """`properties` says all about the value of a name, and has every required one.

    Any other key takes the values that all the `families` with that key allow. `declared` and `listed`
    are the names in the `properties` and `required` keywords, and only set the order of the keys.
    `restated` is a second order: that of a `properties` which follows branches that mention its keys.
    `evaluated` holds names and patterns.

    `offered` and `closes` restrict nothing until `closed` is called. The first holds the names and patterns
    of the keys that the schema asks for, besides the declared and listed ones.
    """

    kind: ClassVar[Kind] = Kind.OBJECT
    properties: dict[str, Term] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    families: tuple[tuple[Keys, Term], ...] = ()
    declared: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()
    min: int = 0
    max: int | None = None
    witnesses: tuple[Witness, ...] = ()
    evaluated: tuple[str | ir.Node, ...] = ()
    location: Location | None = None
    restated: tuple[str, ...] = ()
    offered: tuple[str | ir.Node, ...] = ()
    closes: bool = False
    """Whether the schema lists its keys. One that does not, such as that of a plain dict, stays open."""
    ordered: bool = False
    """Whether all the names keep their order, whatever `key_order` says."""

    def copy(self) -> Objects:
        """Many times quicker than `dataclasses.replace`."""
        return Objects(*_FIELDS_OF_OBJECTS(self))


_FIELDS_OF_OBJECTS = attrgetter(*[one.name for one in fields(Objects)])


Shape: TypeAlias = Constants | Numbers | Strings | Arrays | Objects
Form: TypeAlias = tuple[Shape, ...]
CONTAINERS = (Arrays, Objects)

NULL = Constants(Kind.NULL, {None: None})
BOOLEANS = Constants(Kind.BOOLEAN, {True: None, False: None})
NUMBERS = Numbers()
INTEGERS = Numbers(step=1, integer=True)
STRINGS = Strings()
ARRAYS = Arrays()
OBJECTS = Objects()

EVERYTHING: Form = (NULL, BOOLEANS, NUMBERS, STRINGS, ARRAYS, OBJECTS)
"""Indexed by `Kind`."""
TRUE.inner = TRUE.outer = EVERYTHING

TYPES: Mapping[str, Shape] = {
    "null": NULL,
    "boolean": BOOLEANS,
    "number": NUMBERS,
    "integer": INTEGERS,
    "string": STRINGS,
    "array": ARRAYS,
    "object": OBJECTS,
}


def where_kind(kind: Kind, *shapes: Shape) -> Form:
    """The form of a keyword that restricts one kind of value to `shapes` and lets the others pass."""
    return (*EVERYTHING[:kind], *shapes, *EVERYTHING[kind + 1 :])


def lesser(first: int | None, second: int | None) -> int | None:
    """The tighter of two upper bounds, where None is no bound."""
    return second if first is None else first if second is None else min(first, second)
