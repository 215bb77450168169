"""Compiles a JSON Schema in one native call, if the reader in `reader/` takes it."""

from __future__ import annotations

from collections.abc import Iterable

from outlines_structured.constraints import JsonSchema
from outlines_structured.constraints.json_schema import KEY_ORDERS
from outlines_structured.constraints.notes import below
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import Meter
from outlines_structured.grammar.readers.json_schema import fragments
from outlines_structured.limits import Limits

from . import _engine

PlacedNotes = Iterable[tuple[str, tuple[str, ...]]]
"""The pointer to each fragment that has notes, and those notes."""

_MOST_READERS = 4
_FRAGMENTS_IN_A_COMPILE = 16
"""One fragment may take this part of `Limits.compile_work`, since its schema may have to be read again."""


class Answers:
    """What the native reader asks of Python, for the schemas that have the options of this one."""

    def __init__(self, options: JsonSchema, limits: Limits) -> None:
        self._options = options
        self._limits = limits

    role = staticmethod(fragments.role_of)

    def spelling(self) -> list[list[ir.Node]]:
        return fragments.spelling(str(self._options.whitespace), self._options.max_digits)

    def fragment(self, text: str, dialect: str) -> fragments.Fragment | None:
        meter = Meter(self._limits)
        meter.work_left //= _FRAGMENTS_IN_A_COMPILE
        return fragments.read_fragment(text, dialect, self._options, _engine.Solver(meter))


class SkeletonReaders:
    """A native reader for each of the last few sets of options."""

    def __init__(self, engine: _engine.Engine, limits: Limits) -> None:
        self._engine = engine
        self._limits = limits
        # A character takes up to four bytes, and `JsonSchema` leaves a huge text in its loose spelling.
        self._longest_text = min(limits.source_bytes // 4, Limits.source_bytes)
        self._readers: dict[object, _engine.SchemaReader] = {}

    def compile(self, schema: JsonSchema) -> tuple[_engine.CompiledGrammar, PlacedNotes] | None:
        """None leaves the schema to the full reader."""
        text = schema.text
        if schema.closed_objects or schema.references or len(text) > self._longest_text:
            return None
        key = schema.key_order, schema.whitespace, schema.max_digits, schema.strict
        reader = self._readers.get(key)
        if reader is None:
            if not isinstance(schema.whitespace, str):  # an indent takes rules for each depth
                return None
            if len(self._readers) >= _MOST_READERS:
                self._readers.clear()
            reader = self._readers[key] = self._new_reader(schema)
        return reader.compile(text)

    def _new_reader(self, like: JsonSchema) -> _engine.SchemaReader:
        options = JsonSchema(
            True,
            key_order=like.key_order,
            whitespace=like.whitespace,
            strict=like.strict,
            max_digits=like.max_digits,
        )
        answers, key_order = Answers(options, self._limits), KEY_ORDERS.index(like.key_order)
        return _engine.SchemaReader(self._engine, answers, key_order, self._limits.nesting)


def notes_of(placed: PlacedNotes) -> tuple[str, ...]:
    return tuple(dict.fromkeys(below(pointer, note) for pointer, notes in placed for note in notes))
