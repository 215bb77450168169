"""Parses the text of a Lark grammar, in the dialect of the `lark` package or in that of llguidance.

The dialects share their structure and differ in their words, so each has its own pattern for a word, and a
construct of llguidance's begins with a word that the other never yields. Parsing is much of a grammar's
start: the classes here are plain ones, and a word is told by its first character.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import islice
from string import ascii_letters
from typing import Literal, NoReturn, TypeAlias

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar.meter import NODE_COST, Meter

from .parameters import Function, read_function

Kind: TypeAlias = Literal[
    "name", "literal", "range", "template", "choice", "sequence", "repeat", "alias",
    "&", "~", "token", "%json", "%regex", "%lark", "::", "%if",
]  # fmt: skip

_WORD = r"""(?:[ \t]++|\s*+(?://|\#)[^\n]*+|\\[ ]*+\n)*+
    (_?[a-z](?:%(lower)s)*+ | _?[A-Z](?:%(upper)s)*+ | "(?:[^"\\\n]++|\\.)*+"i? | \r?\n\s*+\|?
     | /(?:[^/\\]++|\\[\s\S])++/[imslux]*+ | \.\. | -> | %(more)s | [\s\S])"""
_LARK_WORD = _WORD % {
    "lower": "[_a-z0-9]",
    "upper": "[_A-Z0-9]",
    "more": r"[+-]?\d++ | %(?:ignore|import|override|extend|declare|\w++)",
}
_LLGUIDANCE_WORD = _WORD % {
    "lower": "[_a-z0-9]|-(?!>)",
    "upper": "[_A-Z0-9]|-(?!>)",
    "more": r"""[+-]?[0-9]++(?:\.(?!\.)[0-9]*+)?(?:[eE][+-]?[0-9]++)? | %if\b[\w \t(),:\[\]]*+ | %\w++
        | <[^<>\s]++> | @[\w-]++ | ::\w++(?:\([^()\n]*+\))?""",
}
_NAME_STARTS = frozenset(ascii_letters + "_")
_SEQUENCE_ENDS = frozenset("|\n\r)]}&-")
_SUFFIX_STARTS = frozenset("?*+~{")
_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_INTERRUPTS = frozenset(("%json", "%regex", "%llguidance", "%int_ranges", '"', "/"))
"""A JSON value follows each directive. A bare quote or slash is never closed, so nothing after it counts."""
UNSUPPORTED = {
    "%int_ranges": "%int_ranges is not supported",
    "@": "references to other grammars are not supported; write them in place, with %lark or %json",
}
NUMBER = "::"
"""The one parameter of a parametric rule, which is otherwise a template like any other."""
_CHARACTER_COST = 2
_WORD_COST = 2 * NODE_COST
_WORDS_A_CHARGE = 4096


class Source:
    """The text of one grammar. `path` is empty for the user's own, and names an imported one."""

    def __init__(self, text: str, path: str = "") -> None:
        self.text = text
        self.path = path

    def error(
        self, offset: int, cause: str, kind: type[ConstraintError] = ConstraintError
    ) -> ConstraintError:
        cause = f"in {self.path}: {cause}" if self.path else cause
        return kind(cause).in_text(self.text, min(offset, len(self.text)))

    def placed(self, error: ConstraintError, offset: int, within: str = "") -> ConstraintError:
        """The error of another reader, moved to this offset. It keeps its type."""
        return self.error(offset, within + str(error).splitlines()[0], type(error))


class Expression:
    """`text` is as written, but that of a repeat is its operator in a regex. `at` is the offset."""

    __slots__ = ("at", "counts", "function", "items", "kind", "statements", "text")
    counts: tuple[int, int | None]
    """Only of a repeat."""
    statements: list[Statement]
    """Only of a `%lark`."""
    function: Function
    """Only of a `::`, whose item is a name, and of an `%if`, whose item is an alternative."""

    def __init__(self, kind: Kind, at: int, text: str = "", items: Sequence[Expression] = ()) -> None:
        self.kind = kind
        self.at = at
        self.text = text
        self.items = items


class Statement:
    """A definition has a `directive` of "", "%override" or "%extend". An import has its path as `names`."""

    parameters: Sequence[str] = ()
    options: Sequence[tuple[Expression, Expression | None]] = ()
    """llguidance's `rule[name, name=value]`."""
    aliases: Sequence[tuple[str, str]] = ()
    """What an import takes, and under which name."""
    is_relative = False

    def __init__(self, directive: str, names: list[Expression], body: Expression | None = None) -> None:
        self.directive = directive
        self.names = names
        self.body = body


def is_terminal(name: str) -> bool:
    return name.lstrip("_")[0].isupper()


def parse(source: Source, meter: Meter, *, llguidance: bool) -> list[Statement]:
    meter.check_size(source.text)
    meter.charge(len(source.text) * _CHARACTER_COST)
    return _Parser(source, meter, llguidance).statements(0)


class _Parser:
    def __init__(self, source: Source, meter: Meter, llguidance: bool) -> None:
        self._source = source
        self._meter = meter
        self._llguidance = llguidance
        self._words: list[str] = []
        self._offsets: list[int] = []
        self._next = 0
        # A byte order mark becomes a blank, so that offsets stay as they are.
        text = (" " + source.text[1:] if source.text.startswith("\ufeff") else source.text) + "\n"
        pattern = re.compile(_LLGUIDANCE_WORD if llguidance else _LARK_WORD, re.VERBOSE)
        offset: int | None = 0
        while offset is not None:
            offset = self._scan(pattern, text, offset)
        self._words += ["\n", ""]  # a last backslash may have taken the line break
        self._offsets += [len(text)] * 2

    def _scan(self, pattern: re.Pattern[str], text: str, offset: int) -> int | None:
        """Adds some words, and tells where to go on. A JSON value is one word."""
        words, offsets, resume = self._words, self._offsets, None
        earlier = len(words)
        for found in islice(pattern.finditer(text, offset), _WORDS_A_CHARGE):
            words.append(word := found[1])
            offsets.append(found.start(1))
            if word in _INTERRUPTS:
                resume = self._scan_json(text, found.end()) if self._llguidance and word[0] == "%" else None
                break
        else:
            resume = offsets[-1] + len(words[-1]) if len(words) - earlier == _WORDS_A_CHARGE else None
        self._meter.charge((len(words) - earlier) * _WORD_COST)
        return resume

    def _scan_json(self, text: str, offset: int) -> int:
        while text[offset : offset + 1].isspace():
            offset += 1
        try:
            end = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode(text, offset)[1]
        except json.JSONDecodeError as error:
            raise self._source.error(error.pos, f"the JSON of {self._words[-1]}: {error.msg}") from None
        self._words.append(text[offset:end])
        self._offsets.append(offset)
        return end

    def _fail(self, hint: str = "") -> NoReturn:
        word = self._words[self._next]
        refusal = self._llguidance and len(word) > 1 and UNSUPPORTED.get("@" if word[0] == "@" else word)
        if word in ('"', "/"):
            cause = f"this {'regex' if word == '/' else 'string'} is never closed"
        elif word.strip():
            cause = f"unexpected {word.strip()[:40]!r}{hint and '; '}{hint}"
        else:
            cause = f"unexpected end of the line{hint and '; '}{hint}"
        raise self._source.error(self._offsets[self._next], refusal or cause)

    def _take(self, word: str) -> bool:
        is_next = self._words[self._next] == word
        self._next += is_next
        return is_next

    def _close(self, bracket: str) -> None:
        if not self._take(bracket):
            self._fail(f"is a {bracket!r} missing?")

    def _word(self, kind: Kind) -> Expression:
        self._next += 1
        return Expression(kind, self._offsets[self._next - 1], self._words[self._next - 1])

    def _name(self, hint: str = "expected a name") -> Expression:
        word = self._words[self._next]
        if word[:1] not in _NAME_STARTS or word == "_":
            self._fail(hint)
        return self._word("name")

    def _names(self, closer: str) -> list[Expression]:
        names = [self._name()]
        while self._take(","):
            names.append(self._name())
        self._close(closer)
        return names

    def _rule_names(self, names: list[Expression]) -> list[str]:
        for name in names:
            if is_terminal(name.text):
                raise self._source.error(name.at, f"unexpected {name.text!r}; expected a name in lower case")
        return [name.text for name in names]

    def _is_number(self, ahead: int = 0) -> bool:
        return self._words[self._next + ahead].lstrip("+-").isdecimal()

    def _number(self) -> int:
        if not self._is_number():
            self._fail("expected a whole number")
        number = self._word("literal")
        if len(number.text) > 9:
            raise self._source.error(number.at, "a count may have at most nine digits")
        return int(number.text)

    def statements(self, depth: int) -> list[Statement]:
        statements = []
        while (word := self._words[self._next]) and not (depth and word == "}"):
            if word.isspace() and word[-1] != "|" and "\n" in word:
                self._next += 1
                continue
            statements.append(self._directive(word, depth) if word[0] == "%" else self._definition("", depth))
            word = self._words[self._next]
            if not (word.isspace() or (depth and word == "}")):
                self._fail()
        return statements

    def _directive(self, word: str, depth: int) -> Statement:
        known = ("%ignore", "%import", "%override", "%extend", "%declare")
        if word not in known and not (self._llguidance and word == "%llguidance"):
            self._fail()
        self._next += 1
        if word == "%ignore":
            return Statement(word, [], self._choice(depth))
        if word == "%llguidance":
            return Statement(word, [], self._word("literal"))
        if word == "%import":
            return self._import()
        if word != "%declare":
            return self._definition(word, depth)
        names = [self._name()]
        while not self._words[self._next].isspace():
            names.append(self._name())
        return Statement(word, names)

    def _import(self) -> Statement:
        statement = Statement("%import", [])
        statement.is_relative = self._take(".")
        path = statement.names
        while not path or self._take("."):
            path.append(self._name())
        if self._take("("):
            statement.aliases = [(name.text, name.text) for name in self._names(")")]
            return statement
        name = path.pop()
        if not path:
            cause = f"say what to import from {name.text}, as in: %import {name.text}.NAME"
            raise self._source.error(name.at, cause)
        statement.aliases = [(name.text, (self._name() if self._take("->") else name).text)]
        return statement

    def _definition(self, directive: str, depth: int) -> Statement:
        """Priorities and modifiers only choose and shape the parse tree, so they are dropped."""
        while self._words[self._next] in ("?", "!"):
            self._next += 1
        name = self._name("expected a definition, or '|' to go on with the last one")
        statement = Statement(directive, [name])
        if not self._take(":"):
            is_rule = not is_terminal(name.text)
            if is_rule and self._take("{"):
                statement.parameters = self._rule_names(self._names("}"))
            elif is_rule and self._take("::_"):
                statement.parameters = [NUMBER]
            if self._take("."):
                if not self._is_number():
                    self._fail("expected a priority")
                self._next += 1
            if is_rule and self._llguidance and self._take("["):
                statement.options = self._options()
            if not self._take(":"):
                self._fail("expected ':' after the name")
        statement.body = self._choice(depth)
        return statement

    def _options(self) -> list[tuple[Expression, Expression | None]]:
        options = []
        while not self._take("]"):
            name, value = self._name("expected an option, such as lazy"), None
            if self._take("="):
                is_number = self._words[self._next].lstrip("+-")[:1].isdecimal()
                value = self._word("literal") if is_number else self._value(0)
            options.append((name, value))
            if not self._take(",") and self._words[self._next] != "]":
                self._fail("is a ']' missing?")
        return options

    def _choice(self, depth: int) -> Expression:
        words, at = self._words, self._offsets[self._next]
        options = []
        while True:
            option = self._sequence(depth)
            if self._llguidance and words[self._next] == "&":
                option = Expression("&", self._offsets[self._next], "", parts := [option])
                while self._take("&"):
                    parts.append(self._sequence(depth))
            if words[self._next] == "->":
                self._next += 1
                self._rule_names([self._name()])
                option = Expression("alias", option.at, "", [option])
            if self._llguidance and words[self._next].startswith("%if"):
                option = self._with_function("%if", option)
            options.append(option)
            if words[self._next][-1] != "|":
                return Expression("choice", at, "", options)
            self._next += 1

    def _with_function(self, kind: Literal["::", "%if"], item: Expression) -> Expression:
        word = self._word(kind)
        self._meter.charge(len(word.text) * NODE_COST)
        try:
            word.function = read_function(word.text.removeprefix(kind), is_condition=kind == "%if")
        except ConstraintError as error:
            raise self._source.placed(error, word.at) from None
        word.items = [item]
        return word

    def _sequence(self, depth: int) -> Expression:
        words, offsets, here = self._words, self._offsets, self._next
        at = offsets[here]
        items = []
        while (first := (word := words[here])[0]) not in _SEQUENCE_ENDS:
            if first in _NAME_STARTS and words[here + 1] != "{" and word != "_":
                item = Expression("name", offsets[here], word)
                here += 1
                if words[here].startswith("::"):
                    self._next = here
                    item = self._with_function("::", item)
                    here = self._next
            elif first == "%" and self._llguidance and word.startswith("%if"):
                break
            else:
                self._next = here
                item = self._atom(depth)
                here = self._next
            if words[here] in _SUFFIX_STARTS:
                self._next = here
                item = self._repeated(item)
                here = self._next
            items.append(item)
        self._next = here
        return items[0] if len(items) == 1 else Expression("sequence", at, "", items)

    def _repeated(self, item: Expression) -> Expression:
        word, at = self._words[self._next], self._offsets[self._next]
        if (word == "~" and not self._is_number(1)) if self._llguidance else word == "{":
            return item
        self._next += 1
        most: int | None
        if word in _COUNTS:
            least, most = _COUNTS[word]
        elif word == "~":
            least = self._number()
            is_range = self._take("..")
            most = self._number() if is_range else least
            word = f"{{{least},{most}}}" if is_range else f"{{{least}}}"
        else:
            least = most = 0 if self._words[self._next] == "," else self._number()
            if self._take(","):
                most = self._number() if self._is_number() else None
            self._close("}")
        if least < 0 or (most is not None and most < least):
            raise self._source.error(at, "the counts are negative or out of order")
        repeat = Expression("repeat", item.at, word, [item])
        repeat.counts = least, most
        return repeat

    def _deeper(self, depth: int) -> int:
        """Takes the word that opens a level."""
        self._meter.check_depth(depth + 1, self._source.text, self._offsets[self._next])
        self._next += 1
        return depth + 1

    def _atom(self, depth: int) -> Expression:
        word = self._words[self._next]
        if word == "(":
            group = self._choice(self._deeper(depth))
            self._close(")")
            return group
        if word == "[":
            group = self._choice(self._deeper(depth))
            self._close("]")
            optional = Expression("repeat", group.at, "?", [group])
            optional.counts = 0, 1
            return optional
        if word == "~" and self._llguidance:
            return Expression("~", self._offsets[self._next], "", [self._atom(self._deeper(depth))])
        return self._value(depth)

    def _value(self, depth: int) -> Expression:
        word = self._words[self._next]
        if len(word) > 1 and word[0] in '"/':
            literal = self._word("literal")
            if word[0] == "/" or not self._take(".."):
                return literal
            if self._words[self._next] == '"' or self._words[self._next][0] != '"':
                self._fail("expected the other end of the range")
            last = self._word("literal")
            return Expression("range", literal.at, f"{word}..{last.text}", [literal, last])
        if self._llguidance and (special := self._special_value(word, depth)):
            return special
        name = self._name("")
        if self._words[self._next] != "{" or is_terminal(word):
            return name
        if self._llguidance and (self._is_number(1) or self._words[self._next + 1] == ","):
            return name
        depth = self._deeper(depth)
        values = [self._value(depth)]
        while self._take(","):
            values.append(self._value(depth))
        self._close("}")
        return Expression("template", name.at, "", [name, *values])

    def _special_value(self, word: str, depth: int) -> Expression | None:
        if word[0] == "<" and len(word) > 1:
            return self._word("token")
        if word in ("%json", "%regex"):
            self._next += 1
            return self._word("%json" if word == "%json" else "%regex")
        if word != "%lark":
            return None
        nested = self._word("%lark")
        if self._words[self._next] != "{":
            self._fail("expected '{' after %lark")
        nested.statements = self.statements(self._deeper(depth))
        self._close("}")
        return nested
