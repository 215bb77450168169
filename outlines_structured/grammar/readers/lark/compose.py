"""Composes the one regex that `lark` would make for a terminal.

The order of alternatives decides where a match ends, and `lark` sorts them by width. So its own
methods join the pieces; only the walk over definitions is ours.
"""

from __future__ import annotations

from lark import Token
from lark.exceptions import GrammarError
from lark.lexer import Pattern, PatternRE
from lark.load_grammar import PrepareLiterals, TerminalTreeToPattern
from lark.utils import get_regexp_width

from outlines_structured.errors import ConstraintError, LimitError
from outlines_structured.grammar.meter import Meter

from ..regex.borrowed import Rewritten
from .definitions import Definition, Scope
from .syntax import Syntax

_LITERALS: Syntax = PrepareLiterals()
_JOINER: Syntax = TerminalTreeToPattern()


def first_token(tree: Syntax) -> Token | int:
    """A place for an error in `tree`."""
    token: Token | int = next(tree.scan_values(lambda value: isinstance(value, Token)), 0)
    return token


def counts(expression: Syntax, scope: Scope) -> tuple[int, int | None]:
    """The bounds of `x?`, `x*`, `x+`, `x~n` or `x~m..n`."""
    _, operator, *numbers = expression.children
    if not numbers:
        return int(operator == "+"), 1 if operator == "?" else None
    if any(len(number) > 9 for number in numbers):
        raise scope.source.error(operator, "a count may have at most nine digits")
    least, most = int(numbers[0]), int(numbers[-1])
    if not 0 <= least <= most:
        raise scope.source.error(operator, "the counts are negative or out of order")
    return least, most


class Composer:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._patterns: dict[Definition, Pattern | None] = {}  # None while under way

    def definition(self, definition: Definition) -> Pattern:
        name, source = definition.name, definition.scope.source
        if definition not in self._patterns:
            if not definition.bodies:
                raise declared_error(definition)
            self._patterns[definition] = None
            *extensions, (body, scope) = definition.bodies
            options = [self.pattern(*extension) for extension in extensions]
            options += [self.pattern(option, scope) for option in body.children]
            self._patterns[definition] = self._join("expansions", options, body, scope)
        pattern = self._patterns[definition]
        if pattern is None:
            raise source.error(name, f"the terminal {name} contains itself; only a rule can")
        return pattern

    def pattern(self, tree: Syntax, scope: Scope) -> Pattern:
        self._meter.charge()
        first: Syntax = tree.children[0] if tree.children else None
        match tree.data:
            case "value":
                return self.pattern(first, scope)
            case "terminal":
                return self.definition(_find_terminal(first, scope))
            case "literal" | "range":
                return _literal(tree, scope)
            case "expr":
                counts(tree, scope)
                return self._join("expr", [self.pattern(first, scope), *tree.children[1:]], tree, scope)
            case "expansions" | "expansion" | "maybe":
                parts = [self.pattern(child, scope) for child in tree.children]
                return self._join(tree.data, parts, tree, scope)
        what = "an alias" if tree.data == "alias" else "a rule"
        raise scope.source.error(first_token(tree), f"a terminal cannot contain {what}")

    def _join(self, method: str, parts: list[Syntax], tree: Syntax, scope: Scope) -> Pattern:
        if len(parts) > 1:  # sorting alternatives parses each of them again
            length = sum(len(part.value) for part in parts)
            self._meter.charge(length * (10 if method == "expansions" else 1))
        try:
            if method == "expansions" and len(parts) > 1:
                for part in parts:
                    self._measure(part)
            pattern: Pattern = getattr(_JOINER, method)(parts)
        except (RecursionError, LimitError):
            raise
        except Exception as error:  # which kind depends on whether the `regex` package is installed
            raise scope.source.error(first_token(tree), f"a regex here is malformed: {error}") from None
        return pattern

    def _measure(self, pattern: Pattern) -> None:
        """`lark` asks `re` for the width of an alternative, and `re` knows no borrowed syntax."""
        source = Rewritten(pattern.to_regexp(), self._meter)
        self._meter.take_notes()  # they come again when the whole terminal is read
        if isinstance(pattern, PatternRE) and source.text != source.pattern:
            pattern._width = get_regexp_width(source.text)


def _find_terminal(name: Token, scope: Scope) -> Definition:
    definition = scope.definitions.get(scope.full_name(name))
    if definition is None:
        raise scope.source.error(name, f"the terminal {str(name)!r} is used but not defined")
    return definition


def declared_error(definition: Definition) -> ConstraintError:
    return definition.scope.source.error(
        definition.name,
        f"%declare is not supported, nor is indentation: {definition.name} would need a post-lexer; "
        "give it a pattern",
    )


def _literal(tree: Syntax, scope: Scope) -> Pattern:
    try:
        pattern: Pattern = getattr(_LITERALS, tree.data)(*tree.children).children[0]
    except AssertionError:
        raise scope.source.error(tree.children[0], "each end of a range must be one character") from None
    except (GrammarError, ValueError) as error:
        cause = "malformed escape" if len(error.args) > 1 else str(error)
        raise scope.source.error(tree.children[0], cause) from None
    return pattern
