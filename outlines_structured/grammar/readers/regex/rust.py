"""Reads the syntax of Rust's `regex` crate as llguidance uses it: a set of texts, with no preferred match.

There is no look-around and no back-reference, and an anchor may stand only where it changes nothing.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache

from outlines_structured.characters import charset, unicode
from outlines_structured.characters.charset import CharSet
from outlines_structured.characters.regex_scanner import POSIX_CLASS, RUST, Scanner
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

from . import named_sets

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
    return _Parser(pattern, meter, (text, offset)).parse(flags)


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


class _Parser(Scanner):
    def __init__(self, pattern: str, meter: Meter, place: tuple[str, int]) -> None:
        super().__init__(pattern, RUST, place=place)
        self._meter = meter
        self._end_anchor: int | None = None

    def parse(self, flags: str) -> ir.Node:
        self._check_flags(flags)
        self.flags = frozenset(flags + "u")
        node = self._alternatives(is_first=True)
        if self.peek():
            raise self.error("this ')' closes no group")
        return node

    def _take(self, *texts: str) -> str:
        self.peek()
        text = next((text for text in texts if self.pattern.startswith(text, self.at)), "")
        self.at += len(text)
        return text

    def _check_flags(self, flags: str) -> None:
        if unknown := set(flags) - set("imsxuUR"):
            raise self.error(f"unknown flag {min(unknown)}")

    def _check_depth(self, depth: int, offset: int) -> None:
        self._meter.check_depth(depth, self.place[0], self.place[1] + offset)

    def _alternatives(self, is_first: bool) -> ir.Node:
        options: list[ir.Node] = []
        end_anchor = None
        while not options or self._take("|"):
            self._end_anchor = None
            options.append(self._sequence(is_first))
            end_anchor = end_anchor if self._end_anchor is None else self._end_anchor
        self._end_anchor = end_anchor
        return alt(options)

    def _sequence(self, is_first: bool) -> ir.Node:
        items: list[ir.Node] = []
        while self.peek() not in ("|", ")") and (token := self.token()):
            if token.lastgroup == "anchor" and token[0] in ("^", r"\A", "$", r"\z"):
                is_start = token[0] in ("^", r"\A")
                if (len(token[0]) == 1 and "m" in self.flags) or (is_start and (items or not is_first)):
                    raise self.error("an anchor can stand only at an end of the regex", token.start())
                self._end_anchor = self._end_anchor if is_start else token.start()
            elif self._end_anchor is not None:
                raise self.error("an anchor can stand only at an end of the regex", self._end_anchor)
            elif item := self._item(token, is_first and not items):
                items.append(self._repeated(item))
        texts = [item.text for item in items if isinstance(item, ir.Text)]
        if len(texts) == len(items) > 1:
            return ir.Text("".join(texts))
        return seq(items)

    def _repeated(self, item: ir.Node) -> ir.Node:
        """A lazy loop has the same texts as any other."""
        depth = self.depth
        while self.peek() and (found := self.take(RUST.repeat)):
            self._check_depth(depth := depth + 1, found.start())
            item = repeat(item, *self.counts(found, ir.MAX_COUNT))
        return item

    def _item(self, token: re.Match[str], is_first: bool) -> ir.Node | None:
        """None for a group that only sets flags."""
        match token.lastgroup:
            case "open":
                return self._group(token, is_first)
            case "repeat":
                raise self.error("nothing to repeat", token.start())
            case "text" if token[0] == "{":
                raise self.error(r"expected {n}, {m,} or {m,n}; a brace itself is \{", token.start())
            case "text" if len(token[0]) > 1 and "i" not in self.flags:
                return ir.Text(token[0])
            case "dot":
                breaks = "" if "s" in self.flags else "\r\n" if "R" in self.flags else "\n"
                return ir.Chars(charset.complement(charset.of(breaks)))
        self.at = token.start()
        if token.lastgroup == "klass":
            return ir.Chars(self._class(self.depth + 1))
        items: list[ir.Node] = []
        while self.at < token.end():
            member = self._member()
            chars = self._folded(((member, member),)) if isinstance(member, int) else member
            is_one = isinstance(member, int) and chars == ((member, member),)
            items.append(ir.Text(chr(chars[0][0])) if is_one else ir.Chars(chars))
        return seq(items)

    def _group(self, opening: re.Match[str], is_first: bool) -> ir.Node | None:
        start = opening.start()
        self._check_depth(self.depth, start)
        if (
            opening["look"]
            or opening["atomic"]
            or (opening[0] == "(" and self.pattern.startswith("?", self.at))
        ):
            raise self.error("llguidance's regexes have no look-around, nor this kind of group", start)
        self._check_flags((opening["on"] or "") + (opening["off"] or ""))
        if opening["end"] == ")":
            return None
        node = self._alternatives(is_first)
        if not self.token():
            raise self.error("this '(' is never closed", start)
        return node

    def _folded(self, chars: CharSet, *, negated: bool = False) -> CharSet:
        self._meter.charge(len(chars) * 4)
        if "i" in self.flags:
            chars = _in_either_case(chars, "u" not in self.flags, self._meter)
        return charset.complement(chars) if negated else chars

    def _class(self, depth: int) -> CharSet:
        self._check_depth(depth, self.at)
        start = self.at
        self.at += 1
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
        self.at += 1
        return charset.complement(chars) if negated else chars

    def _union(self, depth: int, start: int, members: CharSet) -> CharSet:
        ranges = list(members)
        sets: list[tuple[int, int]] = []
        while (
            self.pattern[start : self.at].rstrip("-") in ("[", "[^") and len(ranges) < 2 and self._take("-")
        ):
            ranges.append((0x2D, 0x2D))
        while (char := self.peek()) != "]" and not self.pattern.startswith(("&&", "--", "~~"), self.at):
            if not char:
                raise self.error("this '[' is never closed", start)
            first = self._inner_class(depth) if char == "[" else self._member()
            if not isinstance(first, int):
                self._meter.charge(4 * len(first))
                sets += first
                continue
            last: int | CharSet = first
            if self.peek() == "-" and not self.pattern.startswith(("-]", "--"), self.at):
                self.at += 1
                last = self._member() if self.peek() else first
            if not isinstance(last, int) or last < first:
                raise self.error("a range goes from a character to a later one", self.at - 1)
            ranges.append((first, last))
        return charset.normalize([*self._folded(charset.normalize(ranges)), *sets])

    def _inner_class(self, depth: int) -> CharSet:
        if found := POSIX_CLASS.match(self.pattern, self.at):
            with suppress(LookupError):  # then it is a class of those characters
                chars = named_sets.posix_class(found["posix"], self._meter)
                self._meter.notes.pop()  # this dialect has it
                self.at = found.end()
                return self._folded(charset.normalize(chars), negated=bool(found["not"]))
        return self._class(depth + 1)

    def _member(self) -> int | CharSet:
        """A character, or a set by its name."""
        start = self.at
        if self.pattern[start] != "\\":
            self.at += 1
            return self._scalar(ord(self.pattern[start]), start)
        if not (escape := self.take(RUST.escape)):
            raise self.error("the regex ends in a backslash")
        if escape["hex"]:
            return self._scalar(int(escape["hex"][1:].strip("{}"), 16), start)
        if spelling := escape["property"]:
            return self._property(spelling[1:].strip("{}"), spelling[0] == "P", start)
        letter = escape["other"]
        if letter in ("d", "s", "w", "D", "S", "W"):
            chars = _shorthand(letter.lower(), "u" not in self.flags)
            self._meter.charge(len(chars))
            return charset.complement(chars) if letter.isupper() else chars
        if letter in ("b", "B", "<", ">"):
            raise self.error(rf"llguidance's regexes have no word boundaries, such as \{letter}", start)
        if letter not in _CONTROLS and letter.isalnum():
            raise self.error(rf"unknown escape \{letter}", start)
        return _CONTROLS.get(letter) or self._scalar(ord(letter), start)

    def _scalar(self, code: int, offset: int) -> int:
        if code > ir.MAX_CHAR or charset.is_surrogate(code):
            raise self.error("there is no such character", offset)
        return code

    def _property(self, name: str, negated: bool, offset: int) -> CharSet:
        negated ^= "!=" in name
        name = name.replace("!=", "=").replace(":", "=").replace(" ", "")
        try:
            chars = named_sets.unicode_property(name.capitalize() if len(name) < 3 else name, self._meter)
        except LookupError as error:
            raise self.error(str(error), offset) from None
        return self._folded(chars, negated=negated)
