r"""Rewrites for `re` the syntax that people bring from other dialects.

That is `[[:digit:]]`, `\p{...}`, `(?<name>...)` and `\k<name>`. A named set is written out as ranges.
The flag `a` keeps a set to ASCII, and `i` must add the other case to a set before the set is negated.
"""

from __future__ import annotations

import re
from bisect import bisect_right

from outlines_structured.characters import charset
from outlines_structured.characters.regex_scanner import POSIX_CLASS, PYTHON, PYTHON_PROPERTY, Scanner
from outlines_structured.errors import ConstraintError, error_in_text
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import NODE_COST, Meter

from . import named_sets

_MAY_BORROW = re.compile(r"\[:|\\[pPk]|\(\?<[^=!]")
_IN_CLASS = rf"""(?xs)
       (?P<hyphen>-?)(?P<set>\\{PYTHON_PROPERTY} | {POSIX_CLASS.pattern}) | \\. | (?P<close>\])
       | (?P<operator>&& | (?:--|~~)(?=\[|\\[pP]))"""
"""Few regexes need it, so it is compiled on first use."""
_CLASS_OPENING = re.compile(r"\^?+\]?")
_BEYOND_ASCII = ((0x80, ir.MAX_CHAR),)


class Rewritten:
    """`text` is for `re`, and `pattern` is what the user wrote."""

    def __init__(self, pattern: str, meter: Meter) -> None:
        self.pattern = pattern
        self._meter = meter
        self._pieces: list[str] = []
        self._seams = [(0, 0)]  # after each replacement, the offsets in `text` and in `pattern`
        if _MAY_BORROW.search(pattern):
            self._scanner = Scanner(pattern, PYTHON)
            self._scan()
        self.text = "".join(self._pieces) + pattern[self._seams[-1][1] :]

    def origin(self, offset: int) -> int:
        """Where in `pattern` an offset in `text` is."""
        in_text, in_pattern = self._seams[bisect_right(self._seams, offset, key=lambda seam: seam[0]) - 1]
        return min(in_pattern + offset - in_text, len(self.pattern))

    def error(self, offset: int, cause: str) -> ConstraintError:
        """For an offset in `text`."""
        return error_in_text(self.pattern, self.origin(offset), cause)

    def _replace(self, found: re.Match[str], replacement: str) -> None:
        in_text, in_pattern = self._seams[-1]
        self._pieces.append(self.pattern[in_pattern : found.start()] + replacement)
        self._seams.append((in_text + len(self._pieces[-1]), found.end()))

    def _scan(self) -> None:
        scanner = self._scanner
        while token := scanner.token():
            if token["p"]:
                self._replace(token, f"[{self._members(token)}]")
            elif token.lastgroup == "klass":
                named_sets.note_bare_posix_class(self.pattern, token.start(), self._meter)
                scanner.take(_CLASS_OPENING)
                scanner.at = self._scan_class(scanner.at)
            elif token["referred"] and token[0][0] == "\\":
                self._meter.notes.append(r"\k<name> is read as (?P=name)")
                self._replace(token, f"(?P={token['referred']})")
            elif token["name"] and token[0][2] == "<":
                self._meter.notes.append("(?<name>...) is read as (?P<name>...)")
                self._replace(token, f"(?P{token[0][2:]}")

    def _scan_class(self, at: int) -> int:
        """From the first member to the end of the class."""
        operator, has_set = None, False
        while (found := re.compile(_IN_CLASS).search(self.pattern, at)) and not found["close"]:
            at = found.end()
            if found["set"]:  # no range ends in a set, so a hyphen before one is itself
                self._replace(found, re.escape(found["hyphen"]) + self._members(found))
                has_set = True
            elif found["operator"]:
                operator = found
            if operator and has_set:
                cause = (
                    f"{operator[0]} between sets is not supported; use a look-ahead, as in (?![aeiou])[a-z]"
                )
                raise error_in_text(self.pattern, operator.start(), cause)
        return found.end() if found else len(self.pattern)

    def _members(self, found: re.Match[str]) -> str:
        """A named set, as it is written inside a class."""
        flags = self._scanner.flags
        try:
            if found["p"]:
                name = found["property"] or found["category"]
                negated = (found["p"] == "P") != bool(found["caret"])
                chars = named_sets.unicode_property(name, self._meter)
                self._meter.notes.append(
                    rf"\p{{{name}}} is read as the Unicode property, which re does not know"
                )
            else:
                negated = bool(found["not"])
                chars = named_sets.posix_class(found["posix"], self._meter)
        except LookupError as error:
            raise error_in_text(self.pattern, found.start(), str(error)) from None
        if "a" in flags:
            chars = charset.subtract(chars, _BEYOND_ASCII)
        if "i" in flags:
            chars = named_sets.in_either_case(chars, "a" in flags, self._meter)
        # A class cannot be empty, but no text holds a surrogate.
        chars = (charset.complement(chars) if negated else chars) or charset.SURROGATES
        self._meter.charge(len(chars) * 2 * NODE_COST)
        return "".join(f"{re.escape(chr(first))}-{re.escape(chr(last))}" for first, last in chars)
