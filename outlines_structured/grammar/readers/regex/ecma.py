r"""Parses ECMA-262 patterns, over code points as with the `u` flag.

Schemas in the wild are rarely that strict. So this also takes what the standard's web annex takes
(a bare `{` or `]`, `\-`, `[\w-.]`, octal escapes), and what is an error under `u` but has one plain
meaning in other dialects: `(?P<name>`, `(?i)`, `\A`, `\Z`, `\z`, `\x{..}`, `(?>` and `++`.
It departs from the standard in one place: `[[:digit:]]` holds a POSIX class, as its author meant.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from outlines_structured.characters import charset, unicode
from outlines_structured.characters.charset import CharSet
from outlines_structured.characters.regex_scanner import ECMA, POSIX_CLASS, Scanner
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import NODE_COST, Meter
from outlines_structured.lazy import lazy

from . import named_sets, tree
from .references import expand_references
from .tree import Tree

_LINE_BREAKS = charset.of("\n\r\u2028\u2029")
_DOT = tree.Class(charset.complement(_LINE_BREAKS))
_SPACE = charset.normalize(
    (*charset.of("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff"), *_LINE_BREAKS, (0x2000, 0x200A))
)
_SHORTHANDS = {letter: unicode.shorthand(letter, ascii_only=True) for letter in "dDwW"}
_SHORTHANDS |= {"s": _SPACE, "S": charset.complement(_SPACE)}
_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "b": 8}
_ANCHORS = {
    "^": tree.TEXT_START,
    "$": tree.TEXT_END,
    "A": tree.TEXT_START,
    "Z": tree.TEXT_END,
    "z": tree.TEXT_END,
    "b": tree.word_boundary(_SHORTHANDS["w"], negated=False),
    "B": tree.word_boundary(_SHORTHANDS["w"], negated=True),
}
_MAY_REFER = re.compile(r"\\[1-9]|\\k<|\(\?P=")


def parse_ecma(pattern: str, meter: Meter, flags: str = "") -> Tree:
    meter.check_size(pattern)
    meter.charge(len(pattern) * NODE_COST)
    return _Parser(pattern, meter, flags).parse()


class _Parser(Scanner):
    def __init__(self, pattern: str, meter: Meter, flags: str) -> None:
        super().__init__(pattern, ECMA, flags)
        self._meter = meter
        self._keeps_groups = bool(_MAY_REFER.search(pattern))
        self._groups_opened = 0
        self._first_references: dict[int, int] = {}  # by group, the offset

    def parse(self) -> Tree:
        result = self._alternatives()
        if self.peek():
            raise self.error("this ')' closes no group")
        if not self._keeps_groups:
            return result
        return expand_references(result, self._meter, self._reference_error, ecma=True)

    @lazy
    def _group_names(self) -> list[str | None]:
        """Of all capturing groups, since a reference may come before its group."""
        return [token["name"] for token in Scanner(self.pattern, ECMA).tokens() if _captures(token)]

    def _alternatives(self) -> Tree:
        rows: list[list[Tree]] = [[]]
        while self.peek() != ")" and (token := self.token()):
            if token.lastgroup == "bar":
                rows.append([])
            else:
                rows[-1].append(self._quantified(self._item(token)))
        return tree.concat(rows[0]) if len(rows) == 1 else tree.Branch([tree.concat(row) for row in rows])

    def _quantified(self, item: Tree) -> Tree:
        found = self.take(ECMA.repeat)
        if not found:
            return item
        least, most = self.counts(found, ir.MAX_COUNT)
        if found["mode"] == "+":
            return tree.possessive(item, least, most)
        return tree.Loop(item, least, most, found["mode"] == "?")

    def _item(self, token: re.Match[str]) -> Tree:
        match token.lastgroup:
            case "text" if len(token[0]) > 1 and "i" not in self.flags:
                return tree.Literal(token[0])
            case "text" if token[0] != "\\":
                return tree.concat(map(self._character, map(ord, token[0])))
            case "open":
                return self._group(token)
            case "klass":
                return self._class(token.start())
            case "repeat":
                raise self.error("nothing to repeat", token.start())
            case "dot":
                return tree.ANY_CHAR if "s" in self.flags else _DOT
            case "anchor" if token[0] in "^$" and "m" in self.flags:
                return (tree.line_start if token[0] == "^" else tree.line_end)(_LINE_BREAKS)
            case "anchor":
                return _ANCHORS[token[0][-1]]
            case "reference" if int(token["number"] or 1) <= len(self._group_names):
                return self._reference(token)
            case "reference" if token[0][0] == "(":
                raise self.error("unknown kind of group", token.start())
        self.at = token.start()  # without such a group, the web annex reads a reference as characters
        member = self._member()
        return self._character(member) if isinstance(member, int) else tree.Class(member)

    def _group(self, opening: re.Match[str]) -> Tree:
        start = opening.start()
        self._meter.check_depth(self.depth, self.pattern, start)
        is_unknown = opening[0] == "(" and self.peek() == "?"
        if is_unknown or (
            opening["end"] and (opening["on"].strip("imsu") or (opening["off"] or "").strip("ims"))
        ):
            raise self.error("unknown kind of group", start)
        if opening["end"] == ")":
            return tree.EMPTY
        self._groups_opened += _captures(opening)
        number = self._groups_opened
        item = self._alternatives()
        if not self.token():
            raise self.error("this '(' is never closed", start)
        if look := opening["look"]:
            return tree.Look(item, behind=look[0] == "<", negated=look[-1] == "!")
        if _captures(opening) and self._keeps_groups:
            return tree.Group(number, item)
        return tree.Atomic(item) if opening["atomic"] else item

    def _reference(self, found: re.Match[str]) -> Tree:
        if found["number"]:
            numbers = [int(found["number"])]
        else:  # groups in different alternatives may share a name, and then all but one are empty
            self._meter.charge(len(self._group_names))
            numbers = [
                number for number, name in enumerate(self._group_names, 1) if name == found["referred"]
            ]
        if not numbers:
            raise self.error(f"no group is named {found['referred']!r}", found.start())
        for number in numbers:
            self._first_references.setdefault(number, found.start())
        return tree.concat(tree.Reference(number, self._character) for number in numbers)

    def _reference_error(self, number: int, cause: str) -> ConstraintError:
        return self.error(cause, self._first_references[number])

    @property
    def _character(self) -> Callable[[int], Tree]:
        """What a character matches under the present flags."""
        return _in_either_case if "i" in self.flags else tree.character

    def _fold(self, chars: CharSet) -> CharSet:
        if "i" not in self.flags or not chars:
            return chars
        return named_sets.in_either_case(chars, chars[-1][1] < 0x80, self._meter)

    def _class(self, start: int) -> Tree:
        named_sets.note_bare_posix_class(self.pattern, start, self._meter)
        negated = self.pattern.startswith("[^", start)
        self.at += negated
        ranges: list[tuple[int, int]] = []
        while (char := self.peek()) != "]":
            if not char:
                raise self.error("this '[' is never closed", start)
            ranges += self._range()
        self.at += 1
        self._meter.charge(len(ranges) * 4)
        chars = self._fold(charset.normalize(ranges))
        return tree.Class(charset.complement(chars) if negated else chars)

    def _range(self) -> CharSet:
        start = self.at
        first = self._member()
        if self.peek() != "-" or self.pattern[self.at + 1 : self.at + 2] in ("]", ""):
            return _as_set(first)
        self.at += 1
        last = self._member()
        if not (isinstance(first, int) and isinstance(last, int)):
            return _as_set(first) + _as_set(ord("-")) + _as_set(last)
        if first > last:
            raise self.error("the range is out of order", start)
        return ((first, last),)

    def _member(self) -> int | CharSet:
        """One character, or the set that an escape or a POSIX class stands for."""
        char = self.peek()
        if char == "[" and (posix := self.take(POSIX_CLASS)):
            chars = self._named(named_sets.posix_class, posix["posix"], posix.start())
            if posix["not"] and "i" in self.flags:  # or folding the complement would bring letters back
                chars = named_sets.in_either_case(chars, False, self._meter)
            return charset.complement(chars) if posix["not"] else chars
        if char != "\\":
            self.at += 1
            return ord(char)
        escape = self.take(ECMA.escape)
        if not escape:
            raise self.error("the pattern ends in a backslash")
        if escape["lead"]:
            return ord(bytes.fromhex(escape["lead"] + escape["trail"]).decode("utf-16-be"))
        if escape["hex"]:
            code = int(escape["hex"][1:].strip("{}"), 16)
            if code > ir.MAX_CHAR:
                raise self.error("there is no such character", escape.start())
            return code
        if escape["octal"]:
            return int(escape["octal"], 8)
        if escape["control"]:
            return ord(escape["control"]) % 32
        if spelling := escape["property"]:
            chars = self._named(named_sets.unicode_property, spelling[1:].strip("{}"), escape.start())
            return charset.complement(chars) if spelling[0] == "P" else chars
        other = escape["other"]
        return _SHORTHANDS.get(other) or _CONTROLS.get(other) or ord(other)

    def _named(self, look_up: Callable[[str, Meter], CharSet], name: str, offset: int) -> CharSet:
        try:
            return look_up(name, self._meter)
        except LookupError as error:
            raise self.error(str(error), offset) from None


def _captures(token: re.Match[str]) -> bool:
    return token.lastgroup == "open" and (token[0] == "(" or bool(token["name"]))


def _in_either_case(code: int) -> Tree:
    return tree.Class(unicode.character_ignoring_case(code, code < 0x80))


def _as_set(member: int | CharSet) -> CharSet:
    return ((member, member),) if isinstance(member, int) else member
