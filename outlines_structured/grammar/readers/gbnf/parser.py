"""Parses GBNF into rules whose bodies still hold bare `Chars`.

It takes what llama.cpp takes, and a little that llama.cpp refuses though its meaning is plain: a line
that starts with `|`, `_` in names, `{,n}`, a backslash before any punctuation, and `\\d`, `\\w` and `\\s`.

It also takes xgrammar's EBNF, wherever llama.cpp would refuse it. So `a.b` is one name only if a rule has
that name, and `\\x` never takes a third digit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from string import ascii_letters, digits, whitespace

from outlines_structured.characters import charset
from outlines_structured.constraints.notes import NoEffect
from outlines_structured.errors import ConstraintError, LimitError, error_in_text
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter
from outlines_structured.lazy import lazy

from ..dispatch import text_dispatch
from ..markers import Markers
from .regex_macro import read_regex_macro

_BLANKS = re.compile(r"(?:[ \t\ufeff]++|#[^\r\n]*+)*+")
_BLANK_LINES = re.compile(r"(?:[ \t\ufeff\r\n]++|#[^\r\n]*+)*+")
_DOTTED_NAME = re.compile(r"[A-Za-z0-9_.-]++")
_HEAD = re.compile(rf"{_DOTTED_NAME.pattern}(?:\[[^\]\n]*+\])?{_BLANK_LINES.pattern}[:=]")
"""The start of a definition, even of a malformed one."""
_LANDMARK = re.compile(
    rf"""\#[^\r\n]*+ | "(?:[^"\\]++|\\.)*+"? | \[(?:[^\]\\]++|\\.)*+\]?
       | (?P<name>{_DOTTED_NAME.pattern})(?:(?:\[[^\]\n]*+\])?(?:\s++|\#[^\r\n]*+)*+(?P<defined>::=))?""",
    re.VERBOSE | re.DOTALL,
)
_TOKEN = re.compile(r"(?P<not>!?)(?:<\[(?P<id>[0-9]{1,9})\]>|(?P<name><(?!\[)[^>\r\n]++>))")
_MACROS = ("Regex", "Substring", "TagDispatch", "Token", "ExcludeToken", "TokenTagDispatch")
_REGEX_OPENING = re.compile(r'\(\s*+(?=")')
_REGEX_OPTION = re.compile(r'\s*+(?:,\s*+(?:json_string\s*+=\s*+(true|false)|flags\s*+=\s*+"([isu]*+)")|\))')
_RULE_OPTION = re.compile(r'\s*+(?P<name>\w++)(?:\s*+=\s*+(?:"(?:[^"\\\n]|\\.)*+"|[\w.+-]++))?\s*+[,\]]')
_DISPATCH_OPTION = re.compile(r"(\w++)\s*+=\s*+(true|false)?")
_LITERAL = re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL)
_CLASS = re.compile(r"\[(\^?)((?:[^\]\\]++|\\.)*+)\]", re.DOTALL)
_ESCAPE = r"\\(?:x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_HEX_DIGIT = re.compile(r"[0-9a-fA-F]")
_LITERAL_PIECE = re.compile(rf"{_ESCAPE}|[^\\\ud800-\udfff]+|.", re.DOTALL)
_CLASS_RANGE = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_COUNTS = re.compile(r"\{\s*+([0-9]*+)\s*+(,?)\s*+(-1|[0-9]*+)\s*+\}")
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CONTROLS = {"t": "\t", "r": "\r", "n": "\n"}
_XGRAMMAR_CONTROLS = {"0": "\0", "a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "v": "\v"}
_SHORTHANDS = {
    rf"\{letter}": charset.of(members)
    for letter, members in (("d", digits), ("w", ascii_letters + digits + "_"), ("s", whitespace))
}
_SHORTHANDS |= {name.upper(): charset.complement(chars) for name, chars in _SHORTHANDS.items()}
_HINT_ENDS_RULE = "a look-ahead hint (= ...) must be the last thing in its rule"
_SYMBOL_COST = 4 * NODE_COST


class Parser:
    def __init__(self, text: str, meter: Meter, markers: Markers) -> None:
        self.defined: dict[ir.Rule, int] = {}
        """The offset of each definition."""
        self.lazy: set[ir.Rule] = set()
        self.notes: dict[str, None] = {}
        self._text = text
        self._markers = markers
        self._meter = meter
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

    def _note_xgrammar(self, what: str) -> None:
        self.notes[f"as in xgrammar, {what}"] = None

    @lazy
    def _defined_names(self) -> set[str]:
        """Those further on too."""
        self._meter.charge(len(self._text))
        return {found["name"] for found in _LANDMARK.finditer(self._text) if found["defined"]}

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
        rule = self._rule(self._take(_DOTTED_NAME, "expected the name of a rule")[0])
        if "." in rule.name:
            self._note_xgrammar("a dot is part of the name of a rule")
        self.lazy.discard(rule)
        if self._text.startswith("[", self._at):
            self._options(rule)
        self._skip(_BLANK_LINES)
        if not self._text.startswith("::=", self._at):
            raise self._error(f"expected '::=' after {rule.name!r}", start + len(rule.name))
        self._at += 3
        if rule in self.defined:
            self.notes[
                NoEffect(f"the rule {rule.name!r} is defined again; as in llama.cpp, the last one counts")
            ] = None
        self.defined[rule] = start
        rule.body = self._alternatives(0)
        if self._text.startswith("(=", self._at):
            self._note_xgrammar("(= ...) is a hint of what follows a rule, and changes no text")
            self._group("(=", 0)
            if self._next_in_rule(0) not in ("", ")"):
                raise self._error(_HINT_ENDS_RULE)
        if self._skip(_BLANKS) == ")":
            raise self._error("this ')' closes no group")

    def _options(self, rule: ir.Rule) -> None:
        self._at += 1
        while True:
            option = self._take(_RULE_OPTION, "expected an option of a rule, such as lazy, and then ']'")
            if option["name"] == "lazy":
                self._note_xgrammar("a [lazy] rule ends at its first match")
                self.lazy.add(rule)
            elif not option["name"].startswith(("capture", "temperature")):
                cause = f"the option {option['name']} of a rule is not supported, though lazy is"
                raise self._error(cause, option.start("name"))
            if option[0].endswith("]"):
                return

    def _next_in_rule(self, depth: int) -> str:
        """Skips to the next character of this rule and returns it, or "" if there is none."""
        char = self._skip(_BLANK_LINES if depth else _BLANKS)
        if char not in ("\r", "\n"):
            return char
        char = self._skip(_BLANK_LINES)
        if _HEAD.match(self._text, self._at):
            return ""
        if char not in ("", "|") and not self._text.startswith("(=", self._at):
            self._note_xgrammar("a rule goes on in the next line without a '|'")
        return char

    def _alternatives(self, depth: int) -> ir.Node:
        rows = []
        while True:
            self._meter.charge()
            self._skip(_BLANK_LINES)
            rows.append(self._sequence(depth))
            if not self._text.startswith("|", self._at):
                return alt(rows)
            self._at += 1

    def _sequence(self, depth: int) -> ir.Node:
        items: list[ir.Node] = []
        stacked = 0
        while (char := self._next_in_rule(depth)) not in ("", "|", ")"):
            if char == "(" and self._text.startswith("(=", self._at):
                if depth:
                    raise self._error(_HINT_ENDS_RULE)
                break
            self._meter.charge(_SYMBOL_COST)
            if char not in "*+?{":
                items.append(self._symbol(char, depth))
                stacked = 0
            elif items:
                self._meter.check_depth(depth + stacked, self._text, self._at)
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
        if high == "-1" and low and comma:
            self._note_xgrammar("{m,-1} has no upper bound")
            high = ""
        if not (low or high) or high == "-1" or (high and not comma):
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
        if (shorthand := self._text[start : start + 2]) in _SHORTHANDS:
            self._at += 2
            return ir.Chars(self._shorthand(shorthand))
        if char == "(":
            return self._group("(", depth)
        if self._text.startswith(("<", "!<"), start):
            return self._token()
        if self._text.startswith("::=", start):
            raise self._error("the rule before this one is unfinished: look for a '(' or a trailing '|'")
        return self._name_or_dot(char)

    def _token(self) -> ir.Node:
        start, markers = self._at, self._markers
        found = self._take(_TOKEN, "expected a token, as in <think> or <[1000]>")
        token = int(found["id"]) if found["id"] else found["name"]
        try:
            if not found["not"]:
                return markers.token(token)
            id_ = markers.token_id(token)
            return markers.tokens_but([(id_, id_)], found[0])
        except ConstraintError as error:
            if isinstance(error, LimitError):
                raise
            raise error.in_text(self._text, start) from None

    def _group(self, opening: str, depth: int) -> ir.Node:
        start = self._at
        self._meter.check_depth(depth + 1, self._text, start)
        self._at += len(opening)
        group = self._alternatives(depth + 1)
        if self._skip(_BLANK_LINES) != ")":
            raise self._error("this '(' is never closed", start)
        self._at += 1
        return group

    def _name_or_dot(self, char: str) -> ir.Node:
        start = self._at
        name = self._take(_DOTTED_NAME, f"unexpected {char!r}")[0]
        if name == "." or ("." in name and name not in self._defined_names):
            self._meter.charge(len(name))
            name = name.partition(".")[0]
            self._at = start + max(len(name), 1)
        if name in _MACROS and self._text.startswith("(", self._at) and name not in self._defined_names:
            if name == "Regex":
                return self._regex_macro(start)
            if name == "TagDispatch":
                return self._tag_dispatch()
            raise self._error(f"xgrammar's macro {name}(...) is not supported; write it as rules", start)
        return self._rule(name) if name else ir.ANY_CHAR

    def _items(self) -> Iterator[str]:
        """Goes through `(a, b)`, and gives the first character of each item for the caller to read."""
        if self._skip(_BLANK_LINES) != "(":
            raise self._error("expected '('")
        self._at += 1
        while (char := self._skip(_BLANK_LINES)) != ")":
            self._meter.charge(_SYMBOL_COST)
            yield char
            if self._skip(_BLANK_LINES) == ",":
                self._at += 1
            elif not self._text.startswith(")", self._at):
                raise self._error("expected ',' or ')'")
        self._at += 1

    def _marker(self) -> str:
        start = self._at
        literal = self._literal() if self._text.startswith('"', start) else None
        if not isinstance(literal, ir.Text):
            raise self._error("expected a text in quotes that is not empty", start)
        return literal.text

    def _tag_dispatch(self) -> ir.Node:
        rules: dict[str, list[ir.Node]] = {}
        excludes, loop = [], True
        for char in self._items():
            start = self._at
            if char == "(":
                pair = [
                    self._rule(self._take(_DOTTED_NAME, "expected a rule")[0]) if number else self._marker()
                    for number, _ in enumerate(self._items())
                ]
                match pair:
                    case [str(trigger), ir.Rule() as rule]:
                        rules.setdefault(trigger, []).append(rule)
                        continue
                raise self._error('expected a trigger and a rule, as in ("<call>", call)', start)
            name, flag = self._take(
                _DISPATCH_OPTION, "expected a trigger with its rule, or an option"
            ).groups()
            texts = [] if flag else [self._marker() for _ in self._items()]
            if name == "loop_after_dispatch" and flag:
                loop = flag == "true"
            elif name == "excludes" and not flag:
                excludes = texts
            elif texts or (name, flag) not in (("stop_eos", "true"), ("stop_str", None)):  # older defaults
                raise self._error("TagDispatch has the options loop_after_dispatch and excludes", start)
        self._note_xgrammar("TagDispatch(...) is free text in which a trigger starts its rule")
        calls = {text: seq([self._markers.literal(text), alt(nodes)]) for text, nodes in rules.items()}
        return text_dispatch(calls, excludes, self._markers, loop=loop)

    def _regex_macro(self, start: int) -> ir.Node:
        self._take(_REGEX_OPENING, "expected a regex in quotes")
        literal = self._literal()
        pattern, json_string = literal.text if isinstance(literal, ir.Text) else "", False
        while (option := self._take(_REGEX_OPTION, "expected json_string=, flags= or ')'")).lastindex:
            if option[1]:
                json_string = option[1] == "true"
            elif option[2]:
                pattern = f"(?{option[2]}){pattern}"
        try:
            node = read_regex_macro(pattern, json_string, self._meter)
        except LimitError:
            raise
        except ConstraintError as error:
            raise self._error(f"in this regex, {str(error).splitlines()[0]}", start) from None
        self._note_xgrammar("Regex(...) is the texts that the regex matches")
        self.notes |= dict.fromkeys(f"in a Regex(...), {note}" for note in self._meter.take_notes())
        return node

    def _literal(self) -> ir.Node:
        span = self._take(_LITERAL, "this literal is never closed").span(1)
        pieces = []
        for piece in _LITERAL_PIECE.finditer(self._text, *span):
            self._meter.charge(NODE_COST + len(piece[0]))
            pieces.append(self._unescape(piece, 0))
            if charset.is_surrogate(ord(pieces[-1][0])):
                raise self._error("a surrogate is no character; write the code point with \\U", piece.start())
        return ir.Text("".join(pieces)) if pieces else ir.EMPTY

    def _class(self) -> ir.Node:
        found = self._take(_CLASS, "this '[' is never closed")
        if found[0] == "[^]":
            self._note_xgrammar("[^] is any character")
        elif not found[2]:
            raise self._error("the class is empty; write a ']' in it as \\]", found.start())
        ranges: list[tuple[int, int]] = []
        for member in _CLASS_RANGE.finditer(self._text, *found.span(2)):
            self._meter.charge()
            if member[1] in _SHORTHANDS or member[2] in _SHORTHANDS:  # no range, so a dash is a dash
                for group in (1, 2) if member[2] else (1,):
                    spelling = member[group]
                    is_set = spelling in _SHORTHANDS
                    ranges += (
                        self._shorthand(spelling) if is_set else charset.of(self._unescape(member, group))
                    )
                ranges += charset.of("-" if member[2] else "")
                continue
            first, last = ord(self._unescape(member, 1)), ord(self._unescape(member, 2 if member[2] else 1))
            if first <= last:  # to llama.cpp a backward range is empty
                ranges.append((first, last))
        chars = charset.normalize(ranges)
        return ir.Chars(charset.complement(chars) if found[1] else chars)

    def _shorthand(self, spelling: str) -> charset.CharSet:
        self.notes[rf"{spelling.lower()} is read as in a regex, for ASCII alone; llama.cpp refuses it"] = None
        return _SHORTHANDS[spelling]

    def _unescape(self, found: re.Match[str], group: int) -> str:
        spelling = found[group]
        if spelling[0] != "\\":
            return spelling
        if len(spelling) > 2:
            return chr(self._code_point(found, group))
        if spelling[1] in _XGRAMMAR_CONTROLS:
            control = _XGRAMMAR_CONTROLS[spelling[1]]
            self._note_xgrammar(f"{spelling} is U+{ord(control):04X}")
            return control
        if spelling in _SHORTHANDS:
            raise self._error(f"{spelling} cannot stand in quotes; write [{spelling}]", found.start(group))
        if spelling[1].isalnum() and spelling[1] not in _CONTROLS:
            known = r"\n, \r, \t, \0, \a, \b, \e, \f, \v, \xXX, \uXXXX, \UXXXXXXXX and escaped punctuation"
            raise self._error(f"unknown escape {spelling}; GBNF has {known}", found.start(group))
        return _CONTROLS.get(spelling[1], spelling[1])

    def _code_point(self, found: re.Match[str], group: int) -> int:
        spelling = found[group]
        if len(spelling) == 3:
            self._note_xgrammar(r"\x may have one digit")
        elif spelling[1] == "x" and _HEX_DIGIT.match(self._text, found.end(group)):
            self.notes[r"as in llama.cpp, \x takes two digits; xgrammar would take the next one too"] = None
        code = int(spelling[2:], 16)
        if code > ir.MAX_CHAR:
            raise self._error("there is no such character", found.start(group))
        return code
