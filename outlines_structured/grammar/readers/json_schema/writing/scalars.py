"""The terminals of null, booleans, numbers and strings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain, islice
from json.encoder import encode_basestring
from typing import Any

from outlines_structured.grammar import ir

from ..algebra.scalars import Scalars, string_pattern
from ..context import Context
from ..shapes import Constants, Kind, Numbers, Strings
from ..string_formats import ENDLESS_FORMATS
from .numerals import has_plenty, number_terminal, spellings

_WORDS = {None: "null", True: "true", False: "false"}
_NAMED_MEMBERS = 5


def _texts(shape: Constants, *, exponent: bool = True) -> Iterable[str]:
    if shape.kind is Kind.STRING:
        return map(encode_basestring, shape.values)
    if shape.kind is Kind.NUMBER:
        return (text for value in shape.values for text in spellings(value, shape.integer, exponent))
    return (_WORDS[value] for value in shape.values)


def constants_symbol(shapes: Sequence[Constants]) -> ir.Text | ir.Terminal:
    texts = list(chain.from_iterable(map(_texts, shapes)))
    if len(texts) == 1:
        return ir.Text(texts[0])
    name = " or ".join(texts) if len(texts) <= _NAMED_MEMBERS else "a member of the enum"
    return ir.Terminal(ir.Alt(list(map(ir.Text, texts))), name=name)


def scalar_symbol(shape: Scalars) -> ir.Text | ir.Terminal:
    if isinstance(shape, Strings):
        return ir.Terminal(string_pattern(shape), ir.Encoding.JSON_STRING, shape.name)
    return number_terminal(shape) if isinstance(shape, Numbers) else constants_symbol((shape,))


def distinct_terminal(shape: Scalars) -> ir.Terminal:
    if isinstance(shape, Numbers):
        return number_terminal(shape, distinct=True)
    if shape.kind is Kind.STRING:
        return ir.Terminal(
            string_pattern(shape), ir.Encoding.JSON_STRING, "string (uniqueItems)", distinct=True
        )
    assert isinstance(shape, Constants)
    texts = ir.Alt([ir.Text(text) for text in _texts(shape, exponent=False)])
    return ir.Terminal(texts, name=f"{shape.kind.name.lower()} (uniqueItems)", distinct=True)


def is_endless(shape: Scalars) -> bool:
    """Whether a shape plainly has more values than any text can use up."""
    if isinstance(shape, Strings):
        if shape in ENDLESS_FORMATS:
            return True
        return not (shape.patterns or shape.grammars) and (shape.max is None or shape.max > 1)
    return isinstance(shape, Numbers) and has_plenty(shape)


def sample(context: Context, shapes: Iterable[Scalars], limit: int) -> list[tuple[Kind, Any]]:
    """`limit` different values that the distinct terminals of these shapes take, or all of them."""
    found: dict[tuple[Kind, Any], None] = {}
    for shape in shapes:
        values: Iterable[Any]
        if isinstance(shape, Constants):
            values = islice(shape.values, limit)
        elif isinstance(shape, Strings):
            context.charge(40 * limit)
            values = context.examples(string_pattern(shape), limit)
        else:
            context.charge(150 * limit)
            # A whole number has two spellings, and zero has four.
            values = map(Fraction, context.solver.examples(distinct_terminal(shape).pattern, 2 * limit + 2))
        found.update(((shape.kind, value), None) for value in values)
    return list(found)[:limit]


def count_values(context: Context, shapes: Sequence[Scalars], limit: int) -> int:
    """How many values the shapes have, or `limit` if that is less."""
    return limit if any(map(is_endless, shapes)) else len(sample(context, shapes, limit))
