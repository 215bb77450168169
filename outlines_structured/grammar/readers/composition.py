"""Reads the constraints of constraints/composition.py."""

from __future__ import annotations

from ...constraints import Concat, Constraint, FreeText, OneOf, Repeat, Shorthand, Token
from ...constraints.composition import Part
from ...constraints.notes import prefixed
from ...constraints.turns import Recurring
from ...errors import ConstraintError, LimitError
from .. import ir
from ..analysis.regular import as_pattern, is_plain
from ..build import alt, repeat, seq
from .reading import Reading

Composed = Concat | OneOf | Repeat | FreeText | Token
_LARGEST_FUSED = 200
"""In nodes. With a separator an item is written twice, so without a bound a deep nest would explode."""


def read_composition(constraint: Composed | Shorthand, reading: Reading) -> ir.Grammar:
    expansion = _expanded(constraint)
    if not isinstance(expansion, Composed):
        return reading.grammar(expansion)
    reader = _Reader(reading)
    body = reader.node(expansion, "", 0, is_expanded=expansion is not constraint)
    return ir.Grammar(ir.Rule("root", ir.Seq([body]), ir.Scope.NONE), notes=list(reader.notes))


def _expanded(constraint: Constraint) -> Constraint:
    return _expanded(constraint.expand()) if isinstance(constraint, Shorthand) else constraint


class _Reader:
    def __init__(self, reading: Reading) -> None:
        self.notes: dict[str, None] = {}
        self._reading = reading

    def node(self, part: Part, path: str, depth: int, *, is_expanded: bool) -> ir.Node:
        """`path` says where the part stands, as in `Concat[1] > OneOf[0]`.

        It ends at a `Shorthand`, since the user did not write the parts of its expansion.
        """
        self._reading.meter.charge()
        if depth > (limit := self._reading.meter.limits.nesting):
            raise LimitError(f"parts nest more than {limit} deep; flatten them or raise Limits.nesting")

        def inner(one: Part, index: int | str) -> ir.Node:
            place = path if is_expanded else f"{path}{path and ' > '}{type(part).__name__}[{index}]"
            return self.node(one, place, depth + 1, is_expanded=is_expanded)

        match part:
            case Concat(parts):
                return seq([inner(one, index) for index, one in enumerate(parts)])
            case OneOf(parts):
                return alt([inner(one, index) for index, one in enumerate(parts)])
            case Repeat(item, least, most, separator):
                nodes = inner(item, "part"), inner(separator, "separator")
                # The calls of a turn are never plain, and finding that out would slow every start.
                return separated(*nodes, least, most, may_fuse=not is_expanded)
        try:
            if not isinstance(part, Shorthand) or type(part) is Recurring:
                return self._leaf(part, path)
            expansion = part.expand()
        except ConstraintError as error:
            raise error.inside(path and f"in {path}") from None
        return self.node(expansion, path, depth, is_expanded=True)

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
        if notes:
            self._reading.meter.charge(sum(map(len, notes)) + len(notes) * len(path))
            self.notes |= dict.fromkeys(prefixed(path and f"in {path}: ", notes))
        return node


def separated(
    item: ir.Node, separator: ir.Node, least: int, most: int | None, *, may_fuse: bool = True
) -> ir.Node:
    """From `least` to `most` items, with the separator between them."""
    if (
        may_fuse
        and (most is None or most > 1)
        and is_plain(item, _LARGEST_FUSED)
        and is_plain(separator, _LARGEST_FUSED)
    ):
        first = as_pattern(item)  # one terminal, which costs what the same regex does
        pattern = _joined(first, seq([as_pattern(separator), first]), least, most)
        return ir.Terminal(pattern, name="an item", runs_on=True)
    item = ir.Rule("an item", ir.Seq([item]))  # so that repeats within repeats do not multiply the body
    if separator is ir.EMPTY or most == 0:
        return _apart(repeat(item, least, most), most)
    later = ir.Rule("an item", ir.Seq([separator, item]))  # the engine counts one symbol without unrolling it
    return _apart(_joined(item, later, least, most), most)


def _apart(items: ir.Node, most: int | None) -> ir.Node:
    """At the end of a rule, the counts of different ways to cut a text into items join into one range."""
    return items if most is None or most <= 1 else ir.Rule("the items", items)


def _joined(first: ir.Node, later: ir.Node, least: int, most: int | None) -> ir.Node:
    if later is first:
        return repeat(first, least, most)
    more = repeat(later, max(least - 1, 0), None if most is None else most - 1)
    return repeat(seq([first, more]), min(least, 1), 1)
