r"""Parses ECMA-262 patterns, over code points as with the `u` flag.

Schemas in the wild are rarely that strict. So this also takes what the standard's web annex takes
(a bare `{` or `]`, `\-`, `[\w-.]`, octal escapes), and what is an error under `u` but has one plain
meaning in other dialects: `(?P<name>`, `(?i)`, `\A`, `\Z`, `\z`, `\x{..}`, `(?>` and `++`.
"""

from __future__ import annotations

import re

from ...errors import ConstraintError, error_in_text
from .. import charset, ir
from ..budget import NODE_COST, Budget
from ..charset import CharSet
from . import tree, unicode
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
_PROPERTY_COST = 100 * NODE_COST
_PROPERTY_SEARCH_COST = 200_000

_PLAIN_RUN = re.compile(r"[^\\^$.|?*+()\[{\ud800-\udfff]+(?![?*+{])")
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,?)([0-9]*)\})([?+]?)")
_GROUP = re.compile(
    r"\((?:\?(?:(?P<look><?[=!])|(?P<atomic>>)|P?<[^>=!]+>|(?P<on>[imsu]*)(?:-(?P<off>[ims]+))?(?P<end>[:)]))|(?!\?))"
)
_CAPTURE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|(\((?!\?)|\(\?P?<(?![=!]))", re.DOTALL)
_REFERENCE = re.compile(r"\\(?:([1-9][0-9]{0,8})|k<)")
_ESCAPE = re.compile(
    r"""\\(?: u(?P<high>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})
            | (?P<hex>x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | [ux]\{[0-9a-fA-F]+\})
            | (?P<octal>[0-3][0-7]{0,2} | [4-7][0-7]?)
            | c(?P<control>[a-zA-Z])
            | (?P<property>[pP](?:\{[\w=& -]+\} | [CLMNPSZ]))
            | (?P<other>.))""",
    re.VERBOSE | re.DOTALL,
)


def parse_ecma(pattern: str, budget: Budget) -> Tree:
    budget.check_size(pattern)
    budget.spend(len(pattern) * NODE_COST)
    return _Parser(pattern, budget).parse()


class _Parser:
    def __init__(self, pattern: str, budget: Budget) -> None:
        self._pattern = pattern
        self._budget = budget
        self._at = 0
        self._flags: frozenset[str] = frozenset()
        self._captures: int | None = None

    def parse(self) -> Tree:
        result = self._alternatives(0)
        if self._at < len(self._pattern):
            raise self._error("this ')' closes no group")
        return result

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
        self._budget.check_depth(depth, self._pattern, start)
        opening = self._take(_GROUP)
        if not opening:
            if self._pattern.startswith("(?P=", start):
                raise self._reference_error()
            raise self._error("unknown kind of group")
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
        if reference := _REFERENCE.match(self._pattern, self._at):
            if self._captures is None:
                self._captures = sum(map(bool, _CAPTURE.findall(self._pattern)))
            if int(reference[1] or 1) <= self._captures:
                raise self._reference_error()
        member = self._member()
        return self._character(member) if isinstance(member, int) else tree.Class(member)

    def _reference_error(self) -> ConstraintError:
        return self._error("back-references are not supported; write out the alternatives")

    def _character(self, code: int) -> Tree:
        if "i" in self._flags:
            return tree.Class(unicode.character_ignoring_case(code, code < 0x80))
        return tree.character(code)

    def _fold(self, chars: CharSet) -> CharSet:
        if "i" not in self._flags or not chars:
            return chars
        self._budget.spend(unicode.CASE_FOLD_COST)
        self._budget.spend(sum(min(last - first, 0xFFFF) + NODE_COST for first, last in chars))
        source = "".join(unicode.range_source(first, last) for first, last in chars)
        return unicode.ignoring_case(f"[{source}]", chars, ascii_only=chars[-1][1] < 0x80)

    def _class(self) -> Tree:
        start = self._at
        negated = self._pattern.startswith("[^", start)
        self._at += 1 + negated
        ranges: list[tuple[int, int]] = []
        while (char := self._peek()) != "]":
            if not char:
                raise self._error("this '[' is never closed", start)
            ranges += self._range()
        self._at += 1
        self._budget.spend(len(ranges) * 4)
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
        """One character, or the set that an escape stands for."""
        if self._peek() != "\\":
            self._at += 1
            return ord(self._pattern[self._at - 1])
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
        if escape["property"]:
            return self._property(escape["property"], escape.start())
        other = escape["other"]
        return _SHORTHANDS.get(other) or _CONTROLS.get(other) or ord(other)

    def _property(self, spelling: str, offset: int) -> CharSet:
        name = spelling[1:].strip("{}")
        self._budget.spend(_PROPERTY_COST)
        if not unicode.is_category(name):
            self._budget.spend_once(name, _PROPERTY_SEARCH_COST)
        try:
            chars = unicode.property_chars(name)
        except LookupError as error:
            raise self._error(str(error), offset) from None
        return charset.complement(chars) if spelling[0] == "P" else chars


def _as_set(member: int | CharSet) -> CharSet:
    return ((member, member),) if isinstance(member, int) else member
