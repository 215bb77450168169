"""Reads the constraints of constraints/composition.py."""

from __future__ import annotations

from ...constraints import Concat, FreeText, OneOf, Repeat, Token
from ...constraints.composition import Part
from ...errors import ConstraintError, LimitError
from .. import ir
from ..build import alt, repeat, seq
from .reading import Reading

Composed = Concat | OneOf | Repeat | FreeText | Token


def read_composition(constraint: Composed, reading: Reading) -> ir.Grammar:
    reader = _Reader(reading)
    body = reader.node(constraint, "", 0)
    return ir.Grammar(ir.Rule("root", ir.Seq([body]), ir.Scope.NONE), notes=reader.notes)


class _Reader:
    def __init__(self, reading: Reading) -> None:
        self.notes: list[str] = []
        self._reading = reading

    def node(self, part: Part, path: str, depth: int) -> ir.Node:
        """`path` says where the part stands, as in `Concat[1] > OneOf[0]`."""
        self._reading.meter.charge()
        if depth > (limit := self._reading.meter.limits.nesting):
            raise LimitError(f"parts nest more than {limit} deep; flatten them or raise Limits.nesting")

        def inner(one: Part, index: int | str) -> ir.Node:
            return self.node(one, f"{path}{path and ' > '}{type(part).__name__}[{index}]", depth + 1)

        match part:
            case Concat(parts):
                return seq([inner(one, index) for index, one in enumerate(parts)])
            case OneOf(parts):
                return alt([inner(one, index) for index, one in enumerate(parts)])
            case Repeat(item, least, most, separator):
                return separated(inner(item, "part"), inner(separator, "separator"), least, most)
        try:
            return self._leaf(part, path)
        except ConstraintError as error:
            if path:
                error.args = (f"in {path}: {error}",)
            raise

    def _leaf(self, part: Part, path: str) -> ir.Node:
        markers = self._reading.markers
        match part:
            case str():
                return markers.literal(part)
            case Token(token):
                return markers.token(token)
            case FreeText(None, excludes, max_tokens):
                return markers.free_text(excludes, max_tokens=max_tokens)
            case FreeText(str(until), excludes, max_tokens):
                return markers.text_until(until, excludes, max_tokens)
        node, notes = self._reading.part(part)
        self._reading.meter.charge(sum(map(len, notes)) + len(notes) * len(path))
        self.notes += [f"in {path}: {note}" for note in notes]
        return node


def separated(item: ir.Node, separator: ir.Node, least: int, most: int | None) -> ir.Node:
    """From `least` to `most` items, with the separator between them."""
    item = ir.Rule("an item", ir.Seq([item]))  # so that repeats within repeats do not multiply the body
    if separator is ir.EMPTY or most == 0:
        return repeat(item, least, most)
    later = ir.Rule("an item", ir.Seq([separator, item]))  # the engine counts one symbol without unrolling it
    more = repeat(later, max(least - 1, 0), None if most is None else most - 1)
    return repeat(seq([item, more]), min(least, 1), 1)
