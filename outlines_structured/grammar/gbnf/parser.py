"""Parses GBNF into rules whose bodies still hold bare `Chars`.

It takes what llama.cpp takes, and a little that llama.cpp refuses though its meaning is plain: a line
that starts with `|`, `_` in names, `{,n}`, and a backslash before any punctuation.
"""

from __future__ import annotations

import re

from ...errors import ConstraintError, error_in_text
from .. import charset, ir
from ..budget import NODE_COST, Budget
from ..build import alt, repeat, seq

_BLANKS = re.compile(r"(?:[ \t\ufeff]++|#[^\r\n]*+)*+")
_BLANK_LINES = re.compile(r"(?:[ \t\ufeff\r\n]++|#[^\r\n]*+)*+")
_NAME = re.compile(r"[A-Za-z0-9_-]+")
_LITERAL = re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL)
_CLASS = re.compile(r"\[(\^?)((?:[^\]\\]++|\\.)*+)\]", re.DOTALL)
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_LITERAL_PIECE = re.compile(rf"{_ESCAPE}|[^\\\ud800-\udfff]+|.", re.DOTALL)
_CLASS_RANGE = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_COUNTS = re.compile(r"\{\s*+([0-9]*+)\s*+(,?)\s*+([0-9]*+)\s*+\}")
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CONTROLS = {"t": "\t", "r": "\r", "n": "\n"}
_SYMBOL_COST = 4 * NODE_COST


class Parser:
    def __init__(self, text: str, budget: Budget) -> None:
        self.defined: dict[ir.Rule, int] = {}
        """The offset of each definition."""
        self.notes: list[str] = []
        self._text = text
        self._budget = budget
        self._at = 0
        self._rules: dict[str, ir.Rule] = {}
        self._first_use: dict[ir.Rule, int] = {}

    def parse(self) -> ir.Rule:
        """The rule `root`."""
        while self._skip(_BLANK_LINES):
            self._definition()
        for rule, offset in self._first_use.items():
            if rule not in self.defined:
                raise self._error(f"the rule {rule.name!r} is used but not defined", offset)
        if "root" not in self._rules:
            raise self._error("the grammar has no rule 'root', which is where GBNF starts", 0)
        return self._rules["root"]

    def _error(self, cause: str, offset: int | None = None) -> ConstraintError:
        return error_in_text(self._text, self._at if offset is None else offset, cause)

    def _take(self, expected: re.Pattern[str], otherwise: str) -> re.Match[str]:
        found = expected.match(self._text, self._at)
        if not found:
            raise self._error(otherwise)
        self._at = found.end()
        return found

    def _skip(self, blanks: re.Pattern[str]) -> str:
        """Returns the next character, or "" at the end."""
        self._take(blanks, "")
        return self._text[self._at : self._at + 1]

    def _rule(self, name: str) -> ir.Rule:
        if name not in self._rules:
            self._rules[name] = ir.Rule(name, ir.NOTHING)
            self._first_use[self._rules[name]] = self._at - len(name)
        return self._rules[name]

    def _definition(self) -> None:
        start = self._at
        hint = "a rule goes on over several lines only inside brackets or next to a '|'"
        rule = self._rule(self._take(_NAME, f"expected the name of a rule; {hint}")[0])
        self._skip(_BLANK_LINES)
        if not self._text.startswith("::=", self._at):
            raise self._error(f"expected '::=' after {rule.name!r}; {hint}", start + len(rule.name))
        self._at += 3
        if rule in self.defined:
            self.notes.append(
                f"the rule {rule.name!r} is defined again; as in llama.cpp, the last one counts"
            )
        self.defined[rule] = start
        rule.body = self._alternatives(0)
        if self._skip(_BLANKS) == ")":
            raise self._error("this ')' closes no group")

    def _alternatives(self, depth: int) -> ir.Node:
        rows = []
        while True:
            self._budget.spend()
            self._skip(_BLANK_LINES)
            rows.append(self._sequence(depth))
            line_end = self._at
            if self._skip(_BLANK_LINES) != "|":
                self._at = line_end
                return alt(rows)
            self._at += 1

    def _sequence(self, depth: int) -> ir.Node:
        items: list[ir.Node] = []
        stacked = 0
        while (char := self._skip(_BLANK_LINES if depth else _BLANKS)) not in ("", "|", ")", "\r", "\n"):
            self._budget.spend(_SYMBOL_COST)
            if char not in "*+?{":
                items.append(self._symbol(char, depth))
                stacked = 0
            elif items:
                self._budget.check_depth(depth + stacked, self._text, self._at)
                items[-1] = repeat(items[-1], *self._quantifier(char))
                stacked += 1
            else:
                raise self._error("nothing to repeat")
        return seq(items)

    def _quantifier(self, char: str) -> tuple[int, int | None]:
        start = self._at
        if char in _QUANTIFIERS:
            self._at += 1
            return _QUANTIFIERS[char]
        malformed = "expected {n}, {m,} or {m,n}"
        low, comma, high = self._take(_COUNTS, malformed).groups()
        if not (low or high) or (high and not comma):
            raise self._error(malformed, start)
        if any(len(digits) > 20 or int(digits or 0) > ir.MAX_COUNT for digits in (low, high)):
            raise self._error(f"a count may be at most {ir.MAX_COUNT}", start)
        least = int(low or 0)
        if high and int(high) < least:
            raise self._error("the counts are out of order", start)
        return least, int(high) if high else None if comma else least

    def _symbol(self, char: str, depth: int) -> ir.Node:
        start = self._at
        if char == '"':
            return self._literal()
        if char == "[":
            return self._class()
        if char == ".":
            self._at += 1
            return ir.ANY_CHAR
        if char == "(":
            self._budget.check_depth(depth + 1, self._text, start)
            self._at += 1
            group = self._alternatives(depth + 1)
            if self._skip(_BLANK_LINES) != ")":
                raise self._error("this '(' is never closed", start)
            self._at += 1
            return group
        if self._text.startswith(("<", "!<"), start):
            raise self._error("references to tokens, such as <think>, are not supported; quote the text")
        if self._text.startswith("::=", start):
            raise self._error("the rule before this one is unfinished: look for a '(' or a trailing '|'")
        return self._rule(self._take(_NAME, f"unexpected {char!r}")[0])

    def _literal(self) -> ir.Node:
        span = self._take(_LITERAL, "this literal is never closed").span(1)
        pieces = []
        for piece in _LITERAL_PIECE.finditer(self._text, *span):
            self._budget.spend(NODE_COST + len(piece[0]))
            pieces.append(self._unescape(piece, 0))
            if charset.is_surrogate(ord(pieces[-1][0])):
                raise self._error("a surrogate is no character; write the code point with \\U", piece.start())
        return ir.Text("".join(pieces)) if pieces else ir.EMPTY

    def _class(self) -> ir.Node:
        found = self._take(_CLASS, "this '[' is never closed")
        if not found[2]:
            raise self._error("the class is empty; write a ']' in it as \\]", found.start())
        ranges = []
        for member in _CLASS_RANGE.finditer(self._text, *found.span(2)):
            self._budget.spend()
            first, last = ord(self._unescape(member, 1)), ord(self._unescape(member, 2 if member[2] else 1))
            if first <= last:  # to llama.cpp a backward range is empty
                ranges.append((first, last))
        chars = charset.normalize(ranges)
        return ir.Chars(charset.complement(chars) if found[1] else chars)

    def _unescape(self, found: re.Match[str], group: int) -> str:
        spelling = found[group]
        if spelling[0] != "\\":
            return spelling
        if len(spelling) > 2:
            return chr(self._code_point(found, group))
        if spelling[1].isalnum() and spelling[1] not in _CONTROLS:
            known = r"\n, \r, \t, \xXX, \uXXXX, \UXXXXXXXX and escaped punctuation"
            raise self._error(f"unknown escape {spelling}; GBNF has {known}", found.start(group))
        return _CONTROLS.get(spelling[1], spelling[1])

    def _code_point(self, found: re.Match[str], group: int) -> int:
        code = int(found[group][2:], 16)
        if code > ir.MAX_CHAR:
            raise self._error("there is no such character", found.start(group))
        return code
