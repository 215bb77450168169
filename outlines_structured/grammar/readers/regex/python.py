"""Parses Python's dialect. The parser is that of `re` itself, so that the two cannot disagree.

What people bring from other dialects is first rewritten for it, in `borrowed`.
"""

from __future__ import annotations

import re
from functools import cache, partial
from importlib import import_module
from typing import Any

from outlines_structured.characters import charset, unicode
from outlines_structured.characters.regex_scanner import PYTHON, Scanner
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar.meter import Meter

from . import tree
from .borrowed import Rewritten
from .tree import Tree

_re_parser: Any = import_module("re._parser")  # has no stubs

# As plain numbers, since each operation on an `re.RegexFlag` is a call.
_ASCII, _DOTALL, _IGNORECASE, _MULTILINE, _UNICODE = map(int, (re.A, re.S, re.I, re.M, re.U))
_CHARACTER_COST = 20
_NEWLINE = charset.of("\n")
_NOT_NEWLINE = tree.Class(charset.complement(_NEWLINE))
_SHORTHANDS = {
    "CATEGORY_DIGIT": "d",
    "CATEGORY_NOT_DIGIT": "D",
    "CATEGORY_SPACE": "s",
    "CATEGORY_NOT_SPACE": "S",
    "CATEGORY_WORD": "w",
    "CATEGORY_NOT_WORD": "W",
}
_MAY_REFER = r"\\[1-9]|\(\?P="


def parse_python(pattern: str, meter: Meter) -> Tree:
    return _Converter(*_parse(pattern, meter), meter).convert()


def width_of(pattern: str, meter: Meter) -> tuple[int, int]:
    """The least and the most length of a match, as `re` works them out. It leaves no notes."""
    earlier_notes = len(meter.notes)
    width: tuple[int, int] = _parse(pattern, meter)[1].getwidth()
    del meter.notes[earlier_notes:]
    return width


def _parse(pattern: str, meter: Meter) -> tuple[Rewritten, Any]:
    meter.check_size(pattern)
    meter.charge(len(pattern) * _CHARACTER_COST)
    if "|" in pattern:  # `re` takes quadratic time to pull a common prefix out of alternatives
        meter.charge(max(map(len, pattern.split("|"))) ** 2 // 200)
    source = Rewritten(pattern, meter)
    _check_nesting(source, meter)
    try:
        return source, _re_parser.parse(source.text)
    except re.error as error:
        raise source.error(error.pos or 0, error.msg) from None
    except (OverflowError, ValueError) as error:
        raise source.error(0, str(error)) from None


def _check_nesting(source: Rewritten, meter: Meter) -> None:
    if source.pattern.count("(") <= meter.limits.nesting:
        return
    scanner = Scanner(source.text, PYTHON)
    for token in scanner.tokens():
        meter.check_depth(scanner.depth, source.pattern, source.origin(token.start()))


class _Converter:
    """From the (operator, argument) pairs of `re` to a `Tree`, with the flags applied."""

    def __init__(self, source: Rewritten, parsed: Any, meter: Meter) -> None:
        self._source = source
        self._parsed = parsed
        self._meter = meter
        self._keeps_groups = parsed.state.groups > 1 and bool(re.search(_MAY_REFER, source.text))
        self._look_behinds = 0

    def convert(self) -> Tree:
        converted = self.sequence(self._parsed, self._parsed.state.flags)
        if self._keeps_groups:
            from .references import expand_references

            return expand_references(converted, self._meter, self._reference_error, ecma=False)
        return converted

    def sequence(self, pairs: Any, flags: int) -> Tree:
        items = []
        for operator, argument in pairs.data:
            items.append(self._item(operator.name, argument, flags))
        return tree.concat(items)

    def _item(self, operator: str, argument: Any, flags: int) -> Tree:
        match operator:
            case "LITERAL":
                return self._literal(argument, flags)
            case "NOT_LITERAL":
                return self._class([(_re_parser.NEGATE, None), (_re_parser.LITERAL, argument)], flags)
            case "IN":
                return self._class(argument, flags)
            case "ANY":
                return tree.ANY_CHAR if flags & _DOTALL else _NOT_NEWLINE
            case "BRANCH":
                return tree.Branch([self.sequence(item, flags) for item in argument[1]])
            case "SUBPATTERN":
                number, added, removed, item = argument
                if added & _UNICODE:
                    removed |= _ASCII
                inner = self.sequence(item, (flags | added) & ~removed)
                return tree.Group(number, inner) if number and self._keeps_groups else inner
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, item = argument
                most = None if most == _re_parser.MAXREPEAT else most
                if operator == "POSSESSIVE_REPEAT":
                    return tree.possessive(self.sequence(item, flags), least, most)
                return tree.Loop(self.sequence(item, flags), least, most, lazy=operator == "MIN_REPEAT")
            case "ATOMIC_GROUP":
                return tree.Atomic(self.sequence(argument, flags))
            case "ASSERT" | "ASSERT_NOT":
                direction, item = argument
                if direction < 0:
                    self._check_look_behind(item)
                return tree.Look(self.sequence(item, flags), direction < 0, operator == "ASSERT_NOT")
            case "AT":
                return _anchor(argument.name, flags)
            case "FAILURE":
                return tree.Class(())
            case "GROUPREF":
                return tree.Reference(argument, partial(_referred_character, flags=flags))
            case "GROUPREF_EXISTS":
                cause = "conditional back-references are not supported; write out the alternatives"
                raise self._error(cause, "(?(")
        raise ConstraintError(f"the regex construct {operator} is not supported")

    def _literal(self, code: int, flags: int) -> Tree:
        if flags & _IGNORECASE:
            chars = unicode.character_ignoring_case(code, bool(flags & _ASCII))
            if chars != ((code, code),):
                return tree.Class(chars)
        return tree.character(code)

    def _class(self, members: Any, flags: int) -> Tree:
        ascii_only = bool(flags & _ASCII)
        negated = members[0][0].name == "NEGATE"
        ranges: list[tuple[int, int]] = []
        letters = []
        for operator, argument in members[negated:]:
            if operator.name == "CATEGORY":
                letters.append(_SHORTHANDS[argument.name])
            else:
                ranges.append(argument if operator.name == "RANGE" else (argument, argument))
        written = charset.normalize(ranges)
        folds = bool(flags & _IGNORECASE and written)
        if folds and written[-1][1] < 0x80:
            written, folds = unicode.ascii_ignoring_case(written, ascii_only), False
        chars = unicode.with_shorthands(written, "".join(sorted(set(letters))), negated, ascii_only)
        self._meter.charge((len(members) + len(chars)) * 4)
        if folds:  # `re` folds a range one character at a time
            self._meter.charge(unicode.CASE_FOLD_COST + sum(min(b - a, 0xFFFF) for a, b in ranges))
            source = "".join([*(rf"\{x}" for x in letters), *(unicode.range_source(*r) for r in ranges)])
            chars = unicode.ignoring_case(f"[{'^' * negated}{source}]", chars, ascii_only)
        return tree.Class(chars)

    def _check_look_behind(self, item: Any) -> None:
        shortest, longest = item.getwidth()
        if shortest != longest:
            raise self._error("a look-behind needs a fixed width", ("(?<=", "(?<!"), skip=self._look_behinds)
        self._look_behinds += 1

    def _error(self, cause: str, openings: str | tuple[str, ...], skip: int = 0) -> ConstraintError:
        """An error at a token that begins in such a way: the pairs of `re` do not know their place."""
        text = self._source.text
        offsets = [
            it.start() for it in Scanner(text, PYTHON).tokens() if text.startswith(openings, it.start())
        ]
        return self._source.error(offsets[skip] if skip < len(offsets) else 0, cause)

    def _reference_error(self, number: int, cause: str) -> ConstraintError:
        names = self._parsed.state.groupdict
        offsets = (
            token.start()
            for token in Scanner(self._source.text, PYTHON).tokens()
            if number in (int(token["number"] or 0), names.get(token["referred"]))
        )
        return self._source.error(next(offsets, 0), cause)


def _referred_character(code: int, flags: int) -> Tree:
    """Ignoring case, `re` compares a reference in lower case, which matches less than a literal does."""
    if not flags & _IGNORECASE:
        return tree.character(code)
    cases = unicode.character_ignoring_case(code, bool(flags & _ASCII))
    others = (chr(other) for first, last in cases for other in range(first, last + 1))
    return tree.Class(charset.of(other for other in others if other.lower()[0] == chr(code).lower()[0]))


@cache
def _anchor(name: str, flags: int) -> Tree:
    match name:
        case "AT_BEGINNING" if flags & _MULTILINE:
            return tree.line_start(_NEWLINE)
        case "AT_BEGINNING" | "AT_BEGINNING_STRING":
            return tree.TEXT_START
        case "AT_END":
            return tree.line_end(_NEWLINE) if flags & _MULTILINE else tree.LAST_LINE_END
        case "AT_END_STRING":
            return tree.TEXT_END
    negated = name == "AT_NON_BOUNDARY"
    boundary = tree.word_boundary(unicode.shorthand("w", bool(flags & _ASCII)), negated=negated)
    if negated and not re.match(r"\B", ""):  # before Python 3.14
        beside_text = [tree.Look(tree.ANY_CHAR, behind, negated=False) for behind in (False, True)]
        return tree.Concat([boundary, tree.Branch(beside_text)])
    return boundary
