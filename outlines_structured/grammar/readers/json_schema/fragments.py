"""Answers the questions of the reader in C++, which reads only the plain skeleton of a schema.

That reader is in backends/native/reader. It knows no drafts, patterns, formats or numerals. It asks here what
an unfamiliar key can do, and has any other subschema read on its own, as a *fragment*.
"""

from __future__ import annotations

import json
from enum import IntEnum
from typing import NamedTuple

from outlines_structured.constraints import Constraint, JsonSchema
from outlines_structured.constraints.schema_keywords import (
    ANNOTATIONS,
    DRAFT_4,
    DRAFT_2020,
    IN_STRING,
    KEYWORDS,
    NOTES,
    SUBSCHEMA_MAPS,
    SUBSCHEMAS,
)
from outlines_structured.constraints.schema_text import Verbatim
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import stack_as_limit

from ..reading import Reading
from . import has_dynamic_references, schema_term
from .dialects import ANY_DRAFT, dialect_named
from .shapes import EVERYTHING, INTEGERS, NUMBERS, Kind
from .typos import meant_keyword
from .writing.grammar import GrammarWriter
from .writing.layout import punctuation
from .writing.shared import shared_symbols

_COMMON_KEYWORDS = (DRAFT_4 & DRAFT_2020) - SUBSCHEMAS - SUBSCHEMA_MAPS
_SELF_CONTAINED_NOTES = ("at #/format: ", "at #/$schema: ")
"""Other notes may depend on the rest of the schema, or come at another place in the order."""


class Role(IntEnum):
    """What a key of a subschema can do."""

    ANNOTATION = 0
    KEYWORD = 1
    COMMON_KEYWORD = 2
    """It means the same in every draft, and holds no subschema."""
    DOUBTFUL = 3
    """It may leave a note, or change more than its own subschema."""


def role_of(key: str) -> Role:
    if key in ANNOTATIONS or key in ("$id", "id", "$schema"):
        return Role.ANNOTATION
    if key in (IN_STRING, NOTES, "propertyOrdering", "x-guidance"):
        return Role.DOUBTFUL
    if key in KEYWORDS:
        return Role.COMMON_KEYWORD if key in _COMMON_KEYWORDS else Role.KEYWORD
    return Role.DOUBTFUL if meant_keyword(key) else Role.ANNOTATION


def spelling(whitespace: str, max_digits: int | None) -> list[list[ir.Node]]:
    """The punctuation, any number and any integer."""
    marks, symbols = punctuation(whitespace, 0), shared_symbols(whitespace, max_digits)
    return [
        [*marks.array, *marks.object, marks.colon, marks.comma],
        [symbols[NUMBERS,]],
        [symbols[INTEGERS,]],
    ]


class Fragment(NamedTuple):
    symbol: ir.Node
    whole: int
    """A bit for each `Kind` of which it has all values."""
    partial: int
    """The same for those of which it has some."""
    work: int
    notes: tuple[str, ...]


def read_fragment(text: str, dialect: str, options: JsonSchema, solver: ir.Solver) -> Fragment | None:
    """None unless the subschema means the same wherever it stands. `dialect` is its `$schema` as JSON, or "".

    An error is no fragment either. Reading the whole schema will raise it, if the subschema is needed.
    """
    if '"$ref"' in text or has_dynamic_references(text):
        return None
    if dialect.startswith('"') and dialect_named(json.loads(dialect)) is not ANY_DRAFT:
        text = f'{{"$schema":{dialect},{text[1:]}'
    work_left = solver.meter.work_left
    try:
        schema = JsonSchema(Verbatim(text), strict=options.strict)
        with stack_as_limit(), schema_term(schema, _Alone(solver, None)) as (logic, root):
            form = logic.form(root)
            grammar = GrammarWriter(logic, options).grammar(root)
    except ConstraintError:
        return None
    start = grammar.start
    if start.scope != ir.Scope.INHERITED or not all(
        n.startswith(_SELF_CONTAINED_NOTES) for n in grammar.notes
    ):
        return None
    whole = {shape.kind for shape in form if shape is EVERYTHING[shape.kind]}
    partial = {shape.kind for shape in form if shape is not EVERYTHING[shape.kind]}
    if root.inner is not root.outer:  # a format has more strings than are written
        partial.add(Kind.STRING)
    symbol = start.body if isinstance(start.body, ir.Text | ir.Terminal) else start
    work = work_left - solver.meter.work_left
    return Fragment(symbol, _bits(whole), _bits(partial), work, tuple(grammar.notes))


def _bits(kinds: set[Kind]) -> int:
    return sum(1 << kind for kind in kinds)


class _Alone(Reading):
    """A fragment holds no other constraint."""

    def grammar(self, constraint: Constraint) -> ir.Grammar:
        raise ConstraintError("a constraint inside a fragment")

    def part(self, constraint: Constraint) -> tuple[ir.Node, list[str]]:
        raise ConstraintError("a constraint inside a fragment")
