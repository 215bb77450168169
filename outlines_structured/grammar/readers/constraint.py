"""From any constraint to the `ir`. Each reader is imported when it is first needed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from outlines_structured.constraints import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    Gbnf,
    JsonObject,
    JsonSchema,
    Lark,
    OneOf,
    Quote,
    Regex,
    Repeat,
    Shorthand,
    StructuralTag,
    Token,
)
from outlines_structured.constraints.arguments import Arguments
from outlines_structured.constraints.turns import Answer, Prose, Recurring, Spaced, ToolInput
from outlines_structured.errors import ConstraintError
from outlines_structured.vocabulary import Vocabulary

from .. import ir
from ..analysis.ends import check_ends
from ..analysis.graph import body_of
from ..meter import stack_as_limit
from .composition import read_composition
from .parts import json_part, text_part
from .reading import Reading
from .turns import read_answer, read_prose, read_spaced, read_tool_input

_BYTES_PER_STEP = 8


@dataclass(frozen=True)
class ReadPart:
    node: ir.Node
    notes: tuple[str, ...]
    work: int
    named_ends: frozenset[ir.Terminal]
    names_tokens: bool

    def fixed_bytes(self) -> int:
        return self.work * _BYTES_PER_STEP


class KnownParts(Protocol):
    """What was read for one vocabulary before. Agents send the same tools again in other combinations."""

    def get(self, constraint: Constraint) -> ReadPart | None: ...

    def put(self, constraint: Constraint, value: ReadPart) -> None: ...


def read_constraint(
    constraint: Constraint,
    solver: ir.Solver,
    vocabulary: Vocabulary | None = None,
    known: KnownParts | None = None,
    *,
    is_export: bool = False,
) -> ir.Grammar:
    """Without a vocabulary, tokens cannot be known by their names."""
    reading = _Reading(solver, vocabulary, known, is_export)
    with stack_as_limit():
        reading.meter.check_size(constraint.source_text())
        grammar = reading.grammar(constraint)
    grammar.names_tokens = reading.markers.were_named
    if reading.markers.named_ends:
        check_ends(grammar.start, reading.markers.named_ends, solver)
    return grammar


class _Reading(Reading):
    def __init__(
        self, solver: ir.Solver, vocabulary: Vocabulary | None, known: KnownParts | None, is_export: bool
    ) -> None:
        super().__init__(solver, vocabulary, is_export)
        self._known = known
        self._parts: dict[Constraint, ReadPart] = {}

    def grammar(self, constraint: Constraint) -> ir.Grammar:
        meter = self.meter
        match constraint:
            case JsonSchema() | JsonObject():
                from .json_schema import read_json_schema

                return read_json_schema(constraint, self)
            case Regex(pattern):
                from .regex import read_python_regex

                return _one_terminal(read_python_regex(pattern, meter), "the regex", *meter.take_notes())
            case Choice():
                return _one_terminal(_read_choice(constraint.options), "one of the choices")
            case Quote():
                from .quote import read_quote

                return _one_terminal(read_quote(constraint, meter), "a quote from the document")
            case Lark():
                from .lark import read_lark

                return read_lark(constraint, self)
            case Gbnf(text):
                from .gbnf import read_gbnf

                return read_gbnf(text, self)
            case Concat() | OneOf() | Repeat() | FreeText() | Token() | Shorthand():
                return read_composition(constraint, self)
            case StructuralTag():
                from .structural_tag import read_structural_tag

                return read_structural_tag(constraint, self)
            case Arguments():
                from .arguments import read_arguments

                return read_arguments(constraint, self)
            case Prose():
                return read_prose(constraint, self)
            case Answer():
                return read_answer(constraint, self)
            case Spaced():
                return read_spaced(constraint, self)
            case ToolInput():
                return read_tool_input(constraint, self)
        raise ConstraintError(f"{type(constraint).__name__} is not one of the library's constraints")

    def part(self, constraint: Constraint) -> tuple[ir.Node, list[str]]:
        if type(constraint) is not Recurring and isinstance(constraint, Shorthand):
            return self.part(constraint.expand())
        part = self._parts.get(constraint)
        if part is None:
            if self._known is not None and (part := self._known.get(constraint)):
                self.meter.charge(part.work)  # so that a limit does not depend on what came before
                self.markers.named_ends |= part.named_ends
                self.markers.were_named |= part.names_tokens
            else:
                part = self._read_part(constraint)
            self._parts[constraint] = part
        return part.node, list(part.notes)

    def _read_part(self, constraint: Constraint) -> ReadPart:
        work_left, markers = self.meter.work_left, self.markers
        named_before, markers.were_named = markers.were_named, False
        grammar = self.grammar(constraint)
        node: ir.Node
        if isinstance(constraint, JsonSchema | JsonObject):
            node = json_part(grammar)
        elif isinstance(constraint, Recurring):
            node = body_of(grammar.start)  # no rule of its own, so that calls share how they begin
        elif grammar.start.scope == ir.Scope.INHERITED or grammar.ignore:
            node = text_part(grammar, self.meter)
        else:
            node = grammar.start
        work = work_left - self.meter.work_left
        part = ReadPart(node, tuple(grammar.notes), work, frozenset(markers.named_ends), markers.were_named)
        markers.were_named |= named_before
        if self._known is not None:
            self._known.put(constraint, part)
        return part


def _one_terminal(pattern: ir.Node, name: str, *notes: str) -> ir.Grammar:
    return ir.Grammar(ir.Rule("root", ir.Terminal(pattern, name=name)), notes=notes)


def _read_choice(options: tuple[str, ...]) -> ir.Node:
    for number, option in enumerate(options):
        try:
            option.encode()
        except UnicodeEncodeError:
            raise ConstraintError(f"option {number} of the Choice holds a lone surrogate") from None
    return ir.Alt([ir.Text(option) for option in dict.fromkeys(options)])
