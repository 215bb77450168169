"""Composes the one regex that `lark` would make for a terminal.

The text of that regex is the meaning, quirks included: pieces in a row are joined without brackets, and
alternatives are sorted by their width, which decides where a match ends.
"""

from __future__ import annotations

import re

from outlines_structured.errors import ConstraintError, LimitError
from outlines_structured.grammar.meter import Meter

from ..regex.python import width_of
from .definitions import Definition, Namespace
from .syntax import Expression

_ESCAPE = r'(?s)\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|\\"|.)'
_UNESCAPED = {"\\n": "\n", "\\f": "\f", "\\t": "\t", "\\r": "\r", '\\"': '"', '\\\\"': '\\"'}


class Pattern:
    """A regex, or with `is_text` a string. `width` is the least and the most length, where that is known."""

    __slots__ = ("flags", "is_text", "value", "width")

    def __init__(self, value: str, flags: str = "", *, is_text: bool = False) -> None:
        self.value = value
        self.flags = flags
        self.is_text = is_text
        self.width = (len(value), len(value)) if is_text else None

    def regex(self) -> str:
        regex = re.escape(self.value) if self.is_text else self.value
        for flag in self.flags:
            regex = f"(?{flag}:{regex})"
        return regex


class Composer:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._patterns: dict[Definition, Pattern | None] = {}  # None while under way

    def definition(self, definition: Definition) -> Pattern:
        if definition not in self._patterns:
            if not definition.bodies:
                raise definition.declared_error()
            self._patterns[definition] = None
            *extensions, (body, scope) = definition.bodies
            options = [self.pattern(*extension) for extension in extensions]
            options += [self.pattern(option, scope) for option in body.items]
            self._patterns[definition] = self._either(options, body, scope)
        pattern = self._patterns[definition]
        if pattern is None:
            raise definition.recursion_error()
        return pattern

    def pattern(self, expression: Expression, scope: Namespace) -> Pattern:
        self._meter.charge()
        kind = expression.kind
        if kind == "literal":
            return _literal(expression, scope)
        if kind == "name":
            return self.definition(scope.terminal(expression))
        if kind == "range":
            return _range(expression, scope)
        if kind in ("alias", "template"):
            what = "an alias" if kind == "alias" else "a rule"
            raise scope.source.error(expression.at, f"a terminal cannot contain {what}")
        parts = [self.pattern(item, scope) for item in expression.items]
        if kind == "choice":
            return self._either(parts, expression, scope)
        self._meter.charge(sum([len(part.value) for part in parts]))
        if kind == "repeat":
            return Pattern(f"(?:{parts[0].regex()}){expression.text}", parts[0].flags)
        return Pattern("".join([part.regex() for part in parts]))

    def _either(self, options: list[Pattern], place: Expression, scope: Namespace) -> Pattern:
        if len(options) == 1:
            return options[0]
        self._meter.charge(sum([len(option.value) for option in options]))
        try:
            options.sort(key=self._rank)
        except LimitError:
            raise
        except ConstraintError as error:
            raise scope.source.placed(error, place.at, "a regex here is malformed: ") from None
        return Pattern(f"(?:{'|'.join([option.regex() for option in options])})")

    def _rank(self, option: Pattern) -> tuple[int, int, int]:
        if option.width is None:
            option.width = width_of(option.regex(), self._meter)
        return -option.width[1], -option.width[0], -len(option.value)


def _literal(literal: Expression, scope: Namespace) -> Pattern:
    quote = literal.text[0]
    inside, _, flags = literal.text[1:].rpartition(quote)
    if "\n" in inside and "x" not in flags:
        raise scope.source.error(literal.at, "a regex can hold a line break only with the flag x")
    if not inside:
        raise scope.source.error(literal.at, "Empty terminals are not allowed; leave the alternative empty")
    if "\\" in inside:
        inside = _unescaped(inside, literal, scope)
        inside = inside.replace("\\\\", "\\") if quote == '"' else inside
    return Pattern(inside, "".join(set(flags)), is_text=quote == '"')


def _range(expression: Expression, scope: Namespace) -> Pattern:
    first, last = (end.text[1:-1] for end in expression.items)
    if any(len(_unescaped(end, expression, scope)) != 1 for end in (first, last)):
        raise scope.source.error(expression.at, "each end of a range must be one character")
    pattern = Pattern(f"[{first}-{last}]")
    pattern.width = 1, 1
    return pattern


def _unescaped(text: str, place: Expression, scope: Namespace) -> str:
    """`lark` works out some escapes before `re` sees them, and leaves the backslash of the others."""

    def character(escape: re.Match[str]) -> str:
        if escape[0][1] not in "xuU":
            return _UNESCAPED.get(escape[0], escape[0])
        return chr(int(escape[0][2:], 16))

    try:
        return re.sub(_ESCAPE, character, text)
    except (ValueError, OverflowError):
        raise scope.source.error(place.at, "malformed escape") from None
