"""The keyword `x-outlines`: a constraint, or a JSON document, inside a string.

A regex, a choice and a quote are patterns, which meet every other keyword exactly. A grammar is written as
rules where nothing else restricts its string. Elsewhere it has to become a pattern, or is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from outlines_structured.constraints import Concat, Constraint, FreeText, OneOf, Repeat
from outlines_structured.constraints.codec import from_json
from outlines_structured.constraints.notes import prefixed
from outlines_structured.constraints.quote import QUOTED
from outlines_structured.constraints.schema_keywords import IN_STRING
from outlines_structured.errors import ConstraintError, LimitError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, reachable, through_rules
from outlines_structured.grammar.meter import NODE_COST
from outlines_structured.lazy import lazy

from ..parts import json_string_part
from ..reading import Reading
from .context import Context
from .locations import Location, error_at, limit_at
from .references import Resource, Target
from .shapes import STRINGS, Sentences, Strings

_NAME = f"string ({IN_STRING})"
_UNCHECKED = "the JSON inside this string is checked only when the text is parsed"
_NO_NEGATION = "where not, oneOf or if needs a string that breaks this, none is allowed"
_NO_DOCUMENT = (
    "Quoted has no text to quote here: only the methods of Model give it one, in the schema of an answer; "
    "elsewhere use Annotated[str, Quote(document)]"
)
_FAILURE_COST = 200_000


class InsideItself(Exception):
    """A document holds a string that holds such a document again."""


class Contents:
    def __init__(
        self, context: Context, reading: Reading, read_json: Callable[[Target], ir.Grammar], *, nested: bool
    ) -> None:
        """`nested` is for a schema that is itself inside a string."""
        self._context = context
        self._reading = reading
        self._read_json = read_json
        self._nested = nested
        self._known: dict[Constraint, tuple[Strings, Strings]] = {}

    def strings(
        self, keyword: dict[str, Any], location: Location, resource: Resource
    ) -> tuple[Strings, Strings]:
        """The inner and the outer shape."""
        if "json" in keyword:
            return self._documents(keyword, location, resource)
        if QUOTED in keyword:
            raise ConstraintError(_NO_DOCUMENT)
        constraint = from_json(keyword, in_string=True)
        if constraint not in self._known:
            self._known[constraint] = self._texts(constraint, location)
        return self._known[constraint]

    def _texts(self, constraint: Constraint, location: Location) -> tuple[Strings, Strings]:
        grammar = self._reading.grammar(constraint)
        if isinstance(constraint, Concat | OneOf | Repeat | FreeText):
            grammar = _plain(self._context, grammar)  # without the scopes of its parts
        self._note(location, grammar.notes)
        body = grammar.start.body
        is_plain = isinstance(body, ir.Terminal) and body.encoding is ir.Encoding.PLAIN
        if isinstance(body, ir.Terminal) and is_plain and not (body.max_tokens or grammar.ignore):
            shape = Strings(patterns=(body.pattern,), name=_NAME)
        else:
            shape = Strings(name=_NAME, grammars=((_Sentences(self._context, grammar, location), True),))
        if not grammar.notes:
            return shape, shape
        self._context.narrow(location, _NO_NEGATION)  # a note may say that sentences are missing
        return shape, STRINGS

    def _documents(
        self, keyword: dict[str, Any], location: Location, resource: Resource
    ) -> tuple[Strings, Strings]:
        if unknown := keyword.keys() - {"json", "if_regular"}:
            raise ConstraintError(f"json has no option {min(unknown)[:40]!r}")
        try:
            grammar = self._read_json(Target(keyword["json"], (location, "json"), resource))
            pattern = _as_pattern(_plain(self._context, grammar, for_regex=True))
        except (ConstraintError, InsideItself) as error:
            if isinstance(error, InsideItself) and self._nested:
                raise
            self._context.charge(_FAILURE_COST)
            if keyword.get("if_regular") is not True:
                if isinstance(error, ConstraintError):
                    raise
                raise ConstraintError("the JSON inside this string holds this string again") from None
            self._context.note(location, _UNCHECKED)
            return STRINGS, STRINGS
        self._note(location, grammar.notes)
        if "if_regular" not in keyword:
            self._context.narrow(location, _NO_NEGATION)
        return Strings(patterns=(pattern,), name=_NAME), STRINGS

    def _note(self, location: Location, notes: Sequence[str]) -> None:
        for note in prefixed("inside the string, ", notes):
            self._context.note(location, note)


class _Sentences(Sentences):
    def __init__(self, context: Context, grammar: ir.Grammar, location: Location) -> None:
        self._context = context
        self._grammar = grammar
        self._location = location
        self.rule = json_string_part(grammar, context.meter)

    @lazy
    def pattern(self) -> ir.Node:
        try:
            plain = _plain(self._context, self._grammar, for_regex=True)
            if narrowed := [note for note in plain.notes if note not in self._grammar.notes]:
                raise ConstraintError(narrowed[0])
            return _as_pattern(plain)
        except LimitError as error:
            raise limit_at(self._location, str(error)) from None
        except ConstraintError as error:
            raise error_at(
                self._location,
                f"the grammar of {IN_STRING} is no regular language ({error}), so it must be all that "
                "restricts its string: it cannot meet minLength, maxLength, pattern, format, enum, const, "
                "another grammar, uniqueItems or propertyNames, nor be excluded by not, oneOf or if",
            ) from None


def _plain(context: Context, grammar: ir.Grammar, *, for_regex: bool = False) -> ir.Grammar:
    from outlines_structured.grammar.export.plain import to_plain  # few schemas need all that

    plain = to_plain(grammar, context.solver, for_regex=for_regex)
    context.charge(5 * NODE_COST * (len(reachable(grammar.start)) + len(reachable(plain.start))))
    return plain


def _as_pattern(plain: ir.Grammar) -> ir.Node:
    from outlines_structured.grammar.export.plain.nodes import CycleError, fold, with_children

    def inlined(node: Part, parts: list[ir.Node]) -> ir.Node:
        return parts[0] if isinstance(node, ir.Rule | ir.Terminal) else with_children(node, parts)

    try:
        return fold(plain.start, inlined, through_rules)
    except CycleError:
        raise ConstraintError("it is recursive") from None
