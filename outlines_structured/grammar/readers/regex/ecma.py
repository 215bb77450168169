r"""Parses ECMA-262 patterns, over code points as with the `u` flag.

Schemas in the wild are rarely that strict. So this also takes what the standard's web annex takes
(a bare `{` or `]`, `\-`, `[\w-.]`, octal escapes), and what is an error under `u` but has one plain
meaning in other dialects: `(?P<name>`, `(?i)`, `\A`, `\Z`, `\z`, `\x{..}`, `(?>` and `++`.
It departs from the standard in one place: `[[:digit:]]` holds a POSIX class, as its author meant.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property

from outlines_structured.characters import charset, unicode
from outlines_structured.characters.charset import CharSet
from outlines_structured.errors import ConstraintError, error_in_text
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import NODE_COST, Meter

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
_ESCAPED_ANCHORS = {
    "A": tree.TEXT_START,
    "Z": tree.TEXT_END,
    "z": tree.TEXT_END,
    "b": tree.word_boundary(_SHORTHANDS["w"], negated=False),
    "B": tree.word_boundary(_SHORTHANDS["w"], negated=True),
}
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}

_PLAIN_RUN = re.compile(r"[^\\^$.|?*+()\[{\ud800-\udfff]+(?![?*+{])")
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,?)([0-9]*)\})([?+]?)")
_GROUP = re.compile(
    r"\((?:\?(?:(?P<look><?[=!])|(?P<atomic>>)|P?<(?P<name>[^>=!]+)>|(?P<on>[imsu]*)(?:-(?P<off>[ims]+))?(?P<end>[:)]))|(?!\?))"
)
_CAPTURE = re.compile(
    rf"""\\. | \[(?:\\.|{named_sets.POSIX_CLASS.pattern}|[^\]\\])*+\]?
       | (?P<capture>\((?!\?) | \(\?P?<(?![=!])(?P<name>[^>=!]*+))""",
    re.VERBOSE | re.DOTALL,
)
_REFERENCE = re.compile(
    r"\\(?P<number>[1-9][0-9]{0,8}) | (?:\\k<|\(\?P=)(?P<name>[^<>()]*+)[>)]?", re.VERBOSE
)
_ESCAPE = re.compile(
    r"""\\(?: u(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})
            | (?P<hex>x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | [ux]\{[0-9a-fA-F]+\})
            | (?P<octal>[0-3][0-7]{0,2} | [4-7][0-7]?)
            | c(?P<control>[a-zA-Z])
            | (?P<property>[pP](?:\{[\w=& -]+\} | [CLMNPSZ]))
            | (?P<other>.))""",
    re.VERBOSE | re.DOTALL,
)


def parse_ecma(pattern: str, meter: Meter, flags: str = "") -> Tree:
    meter.check_size(pattern)
    meter.charge(len(pattern) * NODE_COST)
    return _Parser(pattern, meter, flags).parse()


class _Parser:
    def __init__(self, pattern: str, meter: Meter, flags: str) -> None:
        self._pattern = pattern
        self._meter = meter
        self._at = 0
        self._flags = frozenset(flags)
        self._keeps_groups = bool(_REFERENCE.search(pattern))
        self._groups_opened = 0
        self._first_references: dict[int, int] = {}  # by group, the offset

    def parse(self) -> Tree:
        result = self._alternatives(0)
        if self._at < len(self._pattern):
            raise self._error("this ')' closes no group")
        if not self._keeps_groups:
            return result
        return expand_references(result, self._meter, self._reference_error, ecma=True)

    @cached_property
    def _group_names(self) -> list[str | None]:
        """Of all capturing groups, since a reference may come before its group."""
        return [found["name"] for found in _CAPTURE.finditer(self._pattern) if found["capture"]]

    def _error(self, cause: str, offset: int | None = None) -> ConstraintError:
        return error_in_text(self._pattern, self._at if offset is None else offset, cause)

    def _peek(self) -> str:
        return self._pattern[self._at : self._at + 1]

    def _take(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        found = expected.match(self._pattern, self._at)
        if found:
            self._at = found.end()
        return found

    def _alternatives(self, depth: int) -> Tree:
        rows: list[list[Tree]] = [[]]
        while (char := self._peek()) not in ("", ")"):
            if char == "|":
                self._at += 1
                rows.append([])
            elif "i" not in self._flags and (run := self._take(_PLAIN_RUN)):
                rows[-1].append(tree.Literal(run[0]))
            else:
                rows[-1].append(self._quantified(self._group(depth + 1) if char == "(" else self._atom(char)))
        return tree.concat(rows[0]) if len(rows) == 1 else tree.Branch([tree.concat(row) for row in rows])

    def _quantified(self, item: Tree) -> Tree:
        found = self._take(_QUANTIFIER)
        if not found:
            return item
        sign, low, comma, high, mode = found.groups()
        if sign:
            least, most = _QUANTIFIERS[sign]
        else:
            least = self._count(low, found.start())
            most = self._count(high, found.start()) if high else None if comma else least
            if most is not None and most < least:
                raise self._error("the counts are out of order", found.start())
        return (
            tree.possessive(item, least, most) if mode == "+" else tree.Loop(item, least, most, mode == "?")
        )

    def _count(self, digits: str, offset: int) -> int:
        if len(digits) > 20 or int(digits) > ir.MAX_COUNT:
            raise self._error(f"a count may be at most {ir.MAX_COUNT}", offset)
        return int(digits)

    def _group(self, depth: int) -> Tree:
        start, outer_flags = self._at, self._flags
        self._meter.check_depth(depth, self._pattern, start)
        opening = self._take(_GROUP)
        if not opening:
            if reference := self._reference():
                return reference
            raise self._error("unknown kind of group")
        captures = opening[0] == "(" or bool(opening["name"])
        self._groups_opened += captures
        number = self._groups_opened
        self._flags = outer_flags.union(opening["on"] or "").difference(opening["off"] or "")
        if opening["end"] == ")":  # the flags hold until the enclosing group ends
            return tree.EMPTY
        item = self._alternatives(depth)
        if not self._peek():
            raise self._error("this '(' is never closed", start)
        self._at += 1
        self._flags = outer_flags
        if look := opening["look"]:
            return tree.Look(item, behind=look[0] == "<", negated=look[-1] == "!")
        if captures and self._keeps_groups:
            return tree.Group(number, item)
        return tree.Atomic(item) if opening["atomic"] else item

    def _atom(self, char: str) -> Tree:
        if char == "[":
            return self._class()
        if char == "\\":
            return self._escaped_atom()
        if _QUANTIFIER.match(self._pattern, self._at):
            raise self._error("nothing to repeat")
        self._at += 1
        if char == ".":
            return tree.ANY_CHAR if "s" in self._flags else _DOT
        if char == "^":
            return tree.line_start(_LINE_BREAKS) if "m" in self._flags else tree.TEXT_START
        if char == "$":
            return tree.line_end(_LINE_BREAKS) if "m" in self._flags else tree.TEXT_END
        return self._character(ord(char))

    def _escaped_atom(self) -> Tree:
        if anchor := _ESCAPED_ANCHORS.get(self._pattern[self._at + 1 : self._at + 2]):
            self._at += 2
            return anchor
        if reference := self._reference():
            return reference
        member = self._member()
        return self._character(member) if isinstance(member, int) else tree.Class(member)

    def _reference(self) -> Tree | None:
        """Without such a group, the web annex reads the escape as characters."""
        found = _REFERENCE.match(self._pattern, self._at)
        if not found or int(found["number"] or 1) > len(self._group_names):
            return None
        if found["number"]:
            numbers = [int(found["number"])]
        else:  # groups in different alternatives may share a name, and then all but one are empty
            self._meter.charge(len(self._group_names))
            numbers = [number for number, name in enumerate(self._group_names, 1) if name == found["name"]]
        if not numbers:
            raise self._error(f"no group is named {found['name']!r}")
        for number in numbers:
            self._first_references.setdefault(number, self._at)
        self._at = found.end()
        return tree.concat(tree.Reference(number, self._character) for number in numbers)

    def _reference_error(self, number: int, cause: str) -> ConstraintError:
        return self._error(cause, self._first_references[number])

    @property
    def _character(self) -> Callable[[int], Tree]:
        """What a character matches under the present flags."""
        return _in_either_case if "i" in self._flags else tree.character

    def _fold(self, chars: CharSet) -> CharSet:
        if "i" not in self._flags or not chars:
            return chars
        return named_sets.in_either_case(chars, chars[-1][1] < 0x80, self._meter)

    def _class(self) -> Tree:
        start = self._at
        named_sets.note_bare_posix_class(self._pattern, start, self._meter)
        negated = self._pattern.startswith("[^", start)
        self._at += 1 + negated
        ranges: list[tuple[int, int]] = []
        while (char := self._peek()) != "]":
            if not char:
                raise self._error("this '[' is never closed", start)
            ranges += self._range()
        self._at += 1
        self._meter.charge(len(ranges) * 4)
        chars = self._fold(charset.normalize(ranges))
        return tree.Class(charset.complement(chars) if negated else chars)

    def _range(self) -> CharSet:
        start = self._at
        first = self._member()
        if self._peek() != "-" or self._pattern[self._at + 1 : self._at + 2] in ("]", ""):
            return _as_set(first)
        self._at += 1
        last = self._member()
        if not (isinstance(first, int) and isinstance(last, int)):
            return _as_set(first) + _as_set(ord("-")) + _as_set(last)
        if first > last:
            raise self._error("the range is out of order", start)
        return ((first, last),)

    def _member(self) -> int | CharSet:
        """One character, or the set that an escape or a POSIX class stands for."""
        char = self._peek()
        if char == "[" and (posix := self._take(named_sets.POSIX_CLASS)):
            chars = self._named(named_sets.posix_class, posix["posix"], posix.start())
            if posix["not"] and "i" in self._flags:  # or folding the complement would bring letters back
                chars = named_sets.in_either_case(chars, False, self._meter)
            return charset.complement(chars) if posix["not"] else chars
        if char != "\\":
            self._at += 1
            return ord(char)
        escape = self._take(_ESCAPE)
        if not escape:
            raise self._error("the pattern ends in a backslash")
        if escape["high"]:
            return ord(bytes.fromhex(escape["high"] + escape["low"]).decode("utf-16-be"))
        if escape["hex"]:
            code = int(escape["hex"][1:].strip("{}"), 16)
            if code > ir.MAX_CHAR:
                raise self._error("there is no such character", escape.start())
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
            raise self._error(str(error), offset) from None


def _in_either_case(code: int) -> Tree:
    return tree.Class(unicode.character_ignoring_case(code, code < 0x80))


def _as_set(member: int | CharSet) -> CharSet:
    return ((member, member),) if isinstance(member, int) else member
