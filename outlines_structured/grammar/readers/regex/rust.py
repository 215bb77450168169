"""Reads the syntax of Rust's `regex` crate as llguidance uses it: a set of texts, with no preferred match.

There is no look-around and no back-reference, and an anchor may stand only where it changes nothing.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache

from outlines_structured.characters import charset, unicode
from outlines_structured.characters.charset import CharSet
from outlines_structured.errors import ConstraintError, error_in_text
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

from . import named_sets

_BLANKS = re.compile(r"(?:\s++|#[^\n]*+)*+")
_GROUP = re.compile(r"\((?:\?(?:P?<[^\W\d][\w.\[\]]*+>|([a-zA-Z]*+)(?:-([a-zA-Z]++))?([:)])))?")
_COUNTS = re.compile(r"\{\s*+([0-9]{1,9})\s*+(?:(,)\s*+([0-9]{1,9})?\s*+)?\}")
_CODE = re.compile(r"[xuU]\{([0-9a-fA-F]{1,8})\}|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})")
_PROPERTY = re.compile(r"[pP](?:\{([\w=:!&. -]++)\}|([A-Za-z]))")
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CONTROLS = dict(zip("aftnrv", b"\a\f\t\n\r\v", strict=True))
_TURKISH_I: CharSet = ((0x130, 0x131),)
_MORE_LETTERS = (
    (0x200C, 0x200D),
    (0x24B6, 0x24E9),
    (0x1F130, 0x1F149),
    (0x1F150, 0x1F169),
    (0x1F170, 0x1F189),
)
r"""In `\w`, though their category is no letter's."""
_CHARACTER_COST = 3 * NODE_COST


def read_rust_regex(pattern: str, flags: str, meter: Meter, text: str, offset: int) -> ir.Node:
    """The pattern stands at `offset` in `text`, which is where errors point."""
    meter.charge(len(pattern) * _CHARACTER_COST)
    return _Parser(pattern, meter, text, offset).parse(flags)


def text_in_either_case(text: str, meter: Meter) -> ir.Node:
    meter.charge(len(text) * _CHARACTER_COST)
    return seq([ir.Chars(_in_either_case(charset.of(char), False, meter)) for char in text])


def _in_either_case(chars: CharSet, ascii_only: bool, meter: Meter) -> CharSet:
    """Unlike `re`, Rust takes the Turkish dotted and dotless i for letters of their own."""
    if not chars or chars[-1][1] < 0x80:
        cases = unicode.ascii_ignoring_case(chars, ascii_only)
    else:
        cases = named_sets.in_either_case(charset.subtract(chars, _TURKISH_I), ascii_only, meter)
    return charset.normalize(charset.subtract(cases, _TURKISH_I) + chars)


@cache
def _shorthand(letter: str, ascii_only: bool) -> CharSet:
    chars = unicode.shorthand(letter, ascii_only)
    if letter == "s":
        return charset.subtract(chars, ((0x1C, 0x1F),))
    if letter == "d" or ascii_only:
        return chars
    categories = map(unicode.property_chars, ("L", "M", "Nd", "Nl", "Pc"))
    return charset.normalize(sum(categories, _MORE_LETTERS))


class _Parser:
    def __init__(self, pattern: str, meter: Meter, text: str, offset: int) -> None:
        self._pattern = pattern
        self._meter = meter
        self._text = text
        self._offset = offset
        self._at = 0
        self._flags = {"u"}
        self._end_anchor: int | None = None

    def parse(self, flags: str) -> ir.Node:
        self._set_flags(flags, "")
        node = self._alternatives(0, is_first=True)
        if self._peek():
            raise self._error("this ')' closes no group")
        return node

    def _error(self, cause: str, offset: int | None = None) -> ConstraintError:
        return error_in_text(self._text, self._offset + (self._at if offset is None else offset), cause)

    def _match(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        found = expected.match(self._pattern, self._at)
        self._at = found.end() if found else self._at
        return found

    def _peek(self) -> str:
        if "x" in self._flags:
            self._match(_BLANKS)
        return self._pattern[self._at : self._at + 1]

    def _take(self, *texts: str) -> str:
        self._peek()
        text = next((text for text in texts if self._pattern.startswith(text, self._at)), "")
        self._at += len(text)
        return text

    def _set_flags(self, on: str, off: str) -> None:
        if unknown := set(on + off) - set("imsxuUR"):
            raise self._error(f"unknown flag {min(unknown)}")
        self._flags = self._flags.union(on).difference(off)

    def _check_depth(self, depth: int) -> None:
        if depth > self._meter.limits.nesting:
            self._meter.check_depth(depth, self._text, self._offset + self._at)

    def _alternatives(self, depth: int, is_first: bool) -> ir.Node:
        options: list[ir.Node] = []
        end_anchor = None
        while not options or self._take("|"):
            self._end_anchor = None
            options.append(self._sequence(depth, is_first))
            end_anchor = end_anchor if self._end_anchor is None else self._end_anchor
        self._end_anchor = end_anchor
        return alt(options)

    def _sequence(self, depth: int, is_first: bool) -> ir.Node:
        items: list[ir.Node] = []
        while self._peek() not in ("", "|", ")"):
            start = self._at
            if anchor := self._take("^", r"\A", "$", r"\z"):
                is_start = anchor in ("^", r"\A")
                if (len(anchor) == 1 and "m" in self._flags) or (is_start and (items or not is_first)):
                    raise self._error("an anchor can stand only at an end of the regex", start)
                self._end_anchor = self._end_anchor if is_start else start
                continue
            if self._end_anchor is not None:
                raise self._error("an anchor can stand only at an end of the regex", self._end_anchor)
            if item := self._atom(depth, is_first and not items):
                items.append(self._repeated(item, depth))
        texts = [item.text for item in items if isinstance(item, ir.Text)]
        if len(texts) == len(items) > 1:
            return ir.Text("".join(texts))
        return seq(items)

    def _repeated(self, item: ir.Node, depth: int) -> ir.Node:
        while (char := self._peek()) in ("*", "+", "?", "{"):
            self._check_depth(depth := depth + 1)
            start = self._at
            counts: tuple[int, int | None]
            if char in _QUANTIFIERS:
                counts = _QUANTIFIERS[self._take(char)]
            elif found := self._match(_COUNTS):
                counts = int(found[1]), int(found[3]) if found[3] else None if found[2] else int(found[1])
            else:
                raise self._error(r"expected {n}, {m,} or {m,n}; a brace itself is \{")
            if counts[1] is not None and counts[1] < counts[0]:
                raise self._error("the counts are out of order", start)
            self._take("?")  # a lazy loop has the same texts
            item = repeat(item, *counts)
        return item

    def _atom(self, depth: int, is_first: bool) -> ir.Node | None:
        char = self._peek()
        if char == "(":
            return self._group(depth + 1, is_first)
        if char in "*+?{":
            raise self._error("nothing to repeat")
        if char == "[":
            return ir.Chars(self._class(depth + 1))
        if self._take("."):
            breaks = "" if "s" in self._flags else "\r\n" if "R" in self._flags else "\n"
            return ir.Chars(charset.complement(charset.of(breaks)))
        member = self._member()
        if not isinstance(member, int):
            return ir.Chars(member)
        chars = self._folded(((member, member),))
        return ir.Text(chr(member)) if chars == ((member, member),) else ir.Chars(chars)

    def _group(self, depth: int, is_first: bool) -> ir.Node | None:
        """None if it only sets flags."""
        self._check_depth(depth)
        start, outer = self._at, self._flags
        opening = self._match(_GROUP)
        assert opening
        if opening[0] == "(" and self._pattern.startswith("?", self._at):
            raise self._error("llguidance's regexes have no look-around, nor this kind of group", start)
        self._set_flags(opening[1] or "", opening[2] or "")
        if opening[3] == ")":
            return None
        node = self._alternatives(depth, is_first)
        if not self._take(")"):
            raise self._error("this '(' is never closed", start)
        self._flags = outer
        return node

    def _folded(self, chars: CharSet, *, negated: bool = False) -> CharSet:
        self._meter.charge(len(chars) * 4)
        if "i" in self._flags:
            chars = _in_either_case(chars, "u" not in self._flags, self._meter)
        return charset.complement(chars) if negated else chars

    def _class(self, depth: int) -> CharSet:
        self._check_depth(depth)
        start = self._at
        self._at += 1
        negated = bool(self._take("^"))
        chars = self._union(depth, start, charset.of(self._take("]")))
        while operator := self._take("&&", "--", "~~"):
            other = self._union(depth, start, ())
            self._meter.charge(4 * (len(chars) + len(other)))
            only_here = charset.subtract(chars, other)
            if operator == "~~":
                chars = charset.normalize(only_here + charset.subtract(other, chars))
            else:
                chars = only_here if operator == "--" else charset.subtract(chars, only_here)
        self._at += 1
        return charset.complement(chars) if negated else chars

    def _union(self, depth: int, start: int, members: CharSet) -> CharSet:
        ranges = list(members)
        sets: list[tuple[int, int]] = []
        while (
            self._pattern[start : self._at].rstrip("-") in ("[", "[^") and len(ranges) < 2 and self._take("-")
        ):
            ranges.append((0x2D, 0x2D))
        while (char := self._peek()) != "]" and not self._pattern.startswith(("&&", "--", "~~"), self._at):
            if not char:
                raise self._error("this '[' is never closed", start)
            first = self._inner_class(depth) if char == "[" else self._member()
            if not isinstance(first, int):
                self._meter.charge(4 * len(first))
                sets += first
                continue
            last: int | CharSet = first
            if self._peek() == "-" and not self._pattern.startswith(("-]", "--"), self._at):
                self._at += 1
                last = self._member() if self._peek() else first
            if not isinstance(last, int) or last < first:
                raise self._error("a range goes from a character to a later one", self._at - 1)
            ranges.append((first, last))
        return charset.normalize([*self._folded(charset.normalize(ranges)), *sets])

    def _inner_class(self, depth: int) -> CharSet:
        if found := named_sets.POSIX_CLASS.match(self._pattern, self._at):
            with suppress(LookupError):  # then it is a class of those characters
                chars = named_sets.posix_class(found["posix"], self._meter)
                self._meter.notes.pop()  # this dialect has it
                self._at = found.end()
                return self._folded(charset.normalize(chars), negated=bool(found["not"]))
        return self._class(depth + 1)

    def _member(self) -> int | CharSet:
        """A character, or a set by its name."""
        start = self._at
        self._at += 1
        if self._pattern[start] != "\\":
            return self._scalar(ord(self._pattern[start]), start)
        if found := self._match(_CODE):
            return self._scalar(int(found[found.lastindex or 0], 16), start)
        if found := self._match(_PROPERTY):
            return self._property(found[1] or found[2], found[0][0] == "P", start)
        letter = self._pattern[self._at : self._at + 1]
        self._at += 1
        if letter in ("d", "s", "w", "D", "S", "W"):
            chars = _shorthand(letter.lower(), "u" not in self._flags)
            self._meter.charge(len(chars))
            return charset.complement(chars) if letter.isupper() else chars
        if letter in ("b", "B", "<", ">"):
            raise self._error(rf"llguidance's regexes have no word boundaries, such as \{letter}", start)
        if letter not in _CONTROLS and (letter.isalnum() or not letter):
            raise self._error(rf"unknown escape \{letter}", start)
        return _CONTROLS.get(letter) or self._scalar(ord(letter), start)

    def _scalar(self, code: int, offset: int) -> int:
        if code > ir.MAX_CHAR or charset.is_surrogate(code):
            raise self._error("there is no such character", offset)
        return code

    def _property(self, name: str, negated: bool, offset: int) -> CharSet:
        negated ^= "!=" in name
        name = name.replace("!=", "=").replace(":", "=").replace(" ", "")
        try:
            chars = named_sets.unicode_property(name.capitalize() if len(name) < 3 else name, self._meter)
        except LookupError as error:
            raise self._error(str(error), offset) from None
        return self._folded(chars, negated=negated)
