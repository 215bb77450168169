"""From any constraint to the `ir`. Each reader is imported when it is first needed."""

from __future__ import annotations

from outlines_structured.constraints import (
    Choice,
    Constraint,
    Gbnf,
    JsonObject,
    JsonSchema,
    Lark,
    Regex,
    source_text,
)
from outlines_structured.errors import ConstraintError
from outlines_structured.limits import Limits

from .. import ir
from ..meter import Meter, stack_as_limit


def read_constraint(constraint: Constraint, solver: ir.Solver, limits: Limits) -> ir.Grammar:
    if not isinstance(constraint, Constraint):
        raise ConstraintError(
            f"expected a JsonSchema, JsonObject, Regex, Choice, Lark or Gbnf, not {type(constraint).__name__}"
        )
    meter = Meter(limits)
    meter.check_size(source_text(constraint))
    match constraint:
        case JsonSchema() | JsonObject():
            from .json_schema import read_json_schema

            return read_json_schema(constraint, solver, meter)
        case Regex(pattern):
            from .regex import read_python_regex

            return _one_terminal(read_python_regex(pattern, meter), "the regex", *meter.take_notes())
        case Choice():
            return _one_terminal(_read_choice(constraint.options), "one of the choices")
        case Lark():
            from .lark import read_lark

            with stack_as_limit():
                return read_lark(constraint, meter)
        case Gbnf(text):
            from .gbnf import read_gbnf

            with stack_as_limit():
                return read_gbnf(text, meter)


def _one_terminal(pattern: ir.Node, name: str, *notes: str) -> ir.Grammar:
    return ir.Grammar(ir.Rule("root", ir.Terminal(pattern, name=name)), notes=notes)


def _read_choice(options: tuple[str, ...]) -> ir.Node:
    for number, option in enumerate(options):
        try:
            option.encode()
        except UnicodeEncodeError:
            raise ConstraintError(f"option {number} of the Choice holds a lone surrogate") from None
    return ir.Alt([ir.Text(option) for option in dict.fromkeys(options)])
