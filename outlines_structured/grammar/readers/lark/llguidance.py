"""Reads llguidance's dialect. Its terminals, or *lexemes*, are plain sets of texts: `lexer` ends them."""

from __future__ import annotations

import json
import re
from itertools import groupby
from typing import Any, NamedTuple

from outlines_structured.characters import charset
from outlines_structured.constraints import Lark
from outlines_structured.constraints.notes import prefixed
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST

from ..parts import text_part
from ..reading import Reading
from ..regex.rust import read_rust_regex, text_in_either_case
from .definitions import Definition, Loader, Namespace
from .inline_json import read_inline_json
from .lexer import Lexer
from .prefixes import SOMETHING, Prefixes, substrings
from .product import NULLABLE, FirstSets
from .rules import RuleBuilder
from .syntax import Expression, Source, Statement, is_terminal

_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|.)")
_TOKEN_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_WITHOUT_EFFECT = ("capture", "stop_capture", "temperature")
_ONLY_IN_RULES = {"token": "a token", "alias": "an alias", "template": "a rule", "::": "a rule", "%if": "%if"}
_SUBSTRINGS = "%regex takes one of substring_chunks (a list of strings), substring_words and substring_chars"


def read_llguidance(
    constraint: Lark, source: Source, statements: list[Statement], reading: Reading
) -> ir.Grammar:
    reader = _Reader(constraint, reading)
    return ir.Grammar(reader.grammar(source, statements, constraint.start), notes=list(reader.notes))


class _Stop(NamedTuple):
    """A rule with a fixed `stop=`. Its body has the stop, and `without` is the body that has not."""

    rule: ir.Rule
    text: str
    without: ir.Node


class _Reader:
    """The `Symbols` of this dialect."""

    def __init__(self, constraint: Lark, reading: Reading) -> None:
        self.notes: dict[str, None] = {}
        self._reading = reading
        self._meter = reading.meter
        self._greedy = constraint.lexer == "greedy"
        self._loader = Loader(constraint.import_paths, reading.meter, llguidance=True)
        self._prefixes = Prefixes(reading.solver, reading.meter)
        self._patterns: dict[Definition, ir.Node | None] = {}  # None while under way
        self._literals: dict[str, ir.Node] = {}
        self._lexemes: dict[ir.Node, ir.Node] = {}
        self._lazy: set[ir.Terminal] = set()
        self._unhurried: set[ir.Terminal] = set()
        """The lexemes that may end although they could go on."""
        self._stops: list[_Stop] = []
        self._ignores = False

    def grammar(self, source: Source, statements: list[Statement], start_name: str) -> ir.Rule:
        outer, self._ignores = self._ignores, _ignores(statements)
        start, scope = self._rules(source, statements, start_name)
        self._ignores = outer
        self._share_stops(start)
        options: dict[str, Any] = {}
        ignored = []
        for statement in statements:
            if statement.body and statement.directive == "%llguidance":
                options |= _json_object(statement.body, source)
            elif statement.body and statement.directive == "%ignore":
                ignored.append(self._pattern(statement.body, scope))
        skip = self._terminal(alt(ignored), "ignored text") if ignored else None
        skips_first = options.get("allow_initial_skip") is True
        lexer = Lexer(start, skip, self._prefixes, self._reading.solver, self._meter)
        skips_once = options.get("ignore_once") is True
        start = lexer.grammar(
            self._lazy, self._unhurried, greedy=self._greedy, skips_first=skips_first, skips_once=skips_once
        )
        self.notes |= dict.fromkeys(lexer.notes)
        return start

    def _rules(
        self, source: Source, statements: list[Statement], start_name: str
    ) -> tuple[ir.Rule, Namespace]:
        scope = self._loader.load(Namespace(source), statements)
        start, stuck = RuleBuilder(scope, self, self._meter).build(start_name, checks_unused=False)
        self.notes |= dict.fromkeys(stuck)
        return start, scope

    def named(self, definition: Definition) -> ir.Node:
        return self._lexeme(self._definition(definition), definition.name)

    def written(self, expression: Expression, scope: Namespace) -> ir.Node:
        if expression.kind in ("&", "~"):
            cause = f"{expression.kind} works only in a terminal, whose name is in upper case"
            raise scope.source.error(expression.at, cause)
        if expression.kind not in ("%lark", "%json", "token"):
            return self._lexeme(self._pattern(expression, scope), expression.text)
        try:
            if expression.kind == "%lark":
                return self._nested(expression.statements, scope.source)
            return self._token(expression.text) if expression.kind == "token" else self._json(expression.text)
        except ConstraintError as error:
            if expression.kind == "%lark" and error.line:
                raise
            within = "" if expression.kind == "token" else f"in this {expression.kind}, "
            raise scope.source.placed(error, expression.at, within) from None

    def _nested(self, statements: list[Statement], source: Source) -> ir.Node:
        if not self._ignores and not _ignores(statements):  # then the two share a lexer
            return self._rules(source, statements, "start")[0]
        return text_part(ir.Grammar(self.grammar(source, statements, "start")), self._meter)

    def _json(self, text: str) -> ir.Node:
        node, notes = read_inline_json(text, self._reading)
        self.notes |= dict.fromkeys(prefixed("in a %json, ", notes))
        return node

    def _token(self, text: str) -> ir.Node:
        markers = self._reading.markers
        if not (text.startswith("<[") and text.endswith("]>")):
            return markers.token(text)
        if text == "<[*]>":
            return markers.tokens_but([], text)
        ranges = []
        for piece in filter(None, text[2:-2].removeprefix("^").split(",")):
            found = _TOKEN_RANGE.fullmatch(piece)
            if not found or int(found[1]) > int(found[2] or found[1]):
                raise ConstraintError(f"{piece[:40]!r} is no token id, nor a range such as 10-20")
            ranges.append((int(found[1]), int(found[2] or found[1])))
        if not ranges:
            raise ConstraintError("expected token ids, as in <[10,20-30]>")
        return (markers.tokens_but if text[2] == "^" else markers.tokens)(ranges, text)

    def with_options(self, definition: Definition) -> ir.Node | None:
        scope = definition.scope
        is_lazy, suffix, max_tokens, is_stop = False, None, None, False
        for name, value in definition.options:
            if name.text == "lazy" and not value:
                is_lazy = True
            elif name.text in ("suffix", "stop") and value and suffix is None:
                suffix, is_stop = self._pattern(value, scope), name.text == "stop"
                is_lazy |= suffix is not ir.EMPTY
            elif name.text == "max_tokens" and value and re.fullmatch("[0-9]{1,9}", value.text):
                max_tokens = int(value.text)
            elif name.text not in _WITHOUT_EFFECT:
                known = ", ".join(
                    ["lazy", "suffix=TERMINAL or stop=TERMINAL", "max_tokens=NUMBER", *_WITHOUT_EFFECT]
                )
                raise scope.source.error(
                    name.at, f"unknown or malformed option {name.text}; there are {known}"
                )
        if not (is_lazy or suffix or max_tokens is not None):
            is_heated = any(name.text == "temperature" for name, _ in definition.options)
            if not is_heated or not all(_is_regular(body) for body, _ in definition.bodies):
                return None
        if not all(_is_regular(body) for body, _ in definition.bodies):
            raise definition.error("lazy, suffix, stop and max_tokens need a rule that holds only terminals")
        text = alt([self._pattern(*body) for body in definition.bodies])
        pattern = seq([text, suffix or ir.EMPTY])
        if max_tokens is not None:
            node = self._bounded(definition, pattern, is_lazy, max_tokens)
        else:  # `stop=""` lets the model end the text where it likes
            node = self._lexeme(ir.Seq([pattern]), definition.name, is_lazy=is_lazy, is_unhurried=is_stop)
        if not (is_stop and isinstance(suffix, ir.Text)):
            return node
        rule, without = ir.Rule(definition.name, ir.Seq([node])), ir.EMPTY
        if max_tokens != 0:
            before = self._before_first(text, suffix.text)
            without = ir.Seq(
                [self._lexeme(before, definition.name, max_tokens=max_tokens, is_unhurried=True)]
            )
        self._stops.append(_Stop(rule, suffix.text, without))
        return ir.Seq([rule])

    def _share_stops(self, start: ir.Rule) -> None:
        """Where all that can follow a stop begins with the same text, llguidance has that text only once."""
        if not self._stops:
            return
        first = FirstSets(start, self._meter)
        follows = first.follows(at_the_end=NULLABLE)
        for stop in [stop for stop in self._stops if stop.rule in follows]:
            self._stops.remove(stop)
            again = ir.Seq([ir.Text(stop.text), ir.ANYTHING])
            self._meter.charge(len(first.bits))
            following = [leaf for leaf, bit in first.bits.items() if bit & follows[stop.rule]]
            if not follows[stop.rule] & NULLABLE and all(
                isinstance(leaf, ir.Terminal)
                and leaf.encoding is ir.Encoding.PLAIN
                and self._prefixes.includes(again, leaf.pattern)
                for leaf in following
            ):
                stop.rule.body = stop.without

    def _bounded(self, definition: Definition, pattern: ir.Node, is_lazy: bool, max_tokens: int) -> ir.Node:
        """llguidance cuts the text off wherever it is. Here it always fits, so it must be able to end."""
        marker: ir.Node = ir.EMPTY
        can_end = False
        if is_lazy and isinstance(pattern, ir.Seq) and pattern.items:
            *body, last = pattern.items
            if isinstance(last, ir.Text):
                text, is_lazy = seq(body), False
                pattern, marker = self._before_first(text, last.text), self._lexeme(last, definition.name)
                # A text that ends in a part of the marker needs one more character, which the engine allows.
                more = (ir.Seq([text, ir.Text(char)]) for char in " .a0" if char not in last.text)
                can_end = self._ends_anywhere(text) and any(self._prefixes.includes(text, it) for it in more)
        if not (can_end or self._ends_anywhere(pattern)):
            raise definition.error(
                "max_tokens needs a terminal that can end anywhere, as /[a-z]*/ can; "
                "a fixed suffix may follow"
            )
        if not max_tokens:
            return marker
        lexeme = self._lexeme(ir.Seq([pattern]), definition.name, is_lazy=is_lazy, max_tokens=max_tokens)
        return seq([lexeme, marker])

    def _ends_anywhere(self, pattern: ir.Node) -> bool:
        return self._prefixes.includes(pattern, self._prefixes.of(pattern))

    def _before_first(self, text: ir.Node, marker: str) -> ir.Node:
        """The texts after which the marker would appear for the first time."""
        free = self._reading.markers.free_text(before=marker, stops=[marker])
        assert isinstance(free, ir.Terminal)
        return ir.And([text, free.pattern])

    def _lexeme(
        self,
        pattern: ir.Node,
        name: str,
        *,
        is_lazy: bool = False,
        is_unhurried: bool = False,
        max_tokens: int | None = None,
    ) -> ir.Node:
        if pattern is ir.EMPTY:
            return pattern
        if pattern not in self._lexemes:
            terminal = self._lexemes[pattern] = self._terminal(pattern, name)
            terminal.max_tokens = max_tokens
            if is_lazy:
                self._lazy.add(terminal)
            elif is_unhurried or max_tokens is not None:
                self._unhurried.add(terminal)
            if terminal.pattern is not pattern:
                self._lexemes[pattern] = repeat(terminal, 0, 1)
        return self._lexemes[pattern]

    def _terminal(self, pattern: ir.Node, name: str) -> ir.Terminal:
        """Without the empty text."""
        some = ir.And([pattern, SOMETHING]) if self._prefixes.is_nullable(pattern) else pattern
        return ir.Terminal(some, name=name[: ir.LONGEST_NAME])

    def _definition(self, definition: Definition) -> ir.Node:
        if definition not in self._patterns:
            if not definition.bodies:
                raise definition.declared_error()
            self._patterns[definition] = None
            self._patterns[definition] = alt([self._pattern(*body) for body in definition.bodies])
        pattern = self._patterns[definition]
        if pattern is None:
            raise definition.recursion_error()
        return pattern

    def _pattern(self, expression: Expression, scope: Namespace) -> ir.Node:
        self._meter.charge()
        kind, source = expression.kind, scope.source
        if kind == "name":
            return self._definition(scope.terminal(expression))
        if kind in ("literal", "range", "%regex"):
            if expression.text not in self._literals:
                self._literals[expression.text] = self._literal(expression, source)
            return self._literals[expression.text]
        if kind in _ONLY_IN_RULES or kind[0] == "%":
            raise source.error(expression.at, f"a terminal cannot contain {_ONLY_IN_RULES.get(kind, kind)}")
        parts = [self._pattern(item, scope) for item in expression.items]
        if kind == "repeat":
            return repeat(parts[0], *expression.counts)
        if kind in ("&", "~"):
            return ir.And(parts) if kind == "&" else ir.Not(parts[0])
        return alt(parts) if kind == "choice" else seq(parts)

    def _literal(self, literal: Expression, source: Source) -> ir.Node:
        if literal.kind == "%regex":
            chunks = _chunks(literal, source)
            self._meter.charge(len(chunks) * 10 * NODE_COST)
            return substrings(chunks)
        if literal.kind == "range":
            first, last = (_string(end, source) for end in literal.items)
            if len(first) != 1 or len(last) != 1 or first > last:
                raise source.error(literal.at, "each end of a range must be one character, the lower first")
            return ir.Chars(((ord(first), ord(last)),))
        if literal.text[0] == '"':
            text = _string(literal, source)
            if text and literal.text[-1] == "i":
                return text_in_either_case(text, self._meter)
            return ir.Text(text) if text else ir.EMPTY
        if literal.text[0] != "/":
            raise source.error(literal.at, "expected a string, a regex or the name of a terminal")
        regex, _, flags = literal.text[1:].rpartition("/")
        return read_rust_regex(regex, flags, self._meter, source.text, literal.at + 1)


def _ignores(statements: list[Statement]) -> bool:
    return any(statement.directive == "%ignore" for statement in statements)


def _is_regular(expression: Expression) -> bool:
    if expression.kind == "name":
        return is_terminal(expression.text)
    is_foreign = expression.kind in (*_ONLY_IN_RULES, "%json", "%lark")
    return not is_foreign and all(map(_is_regular, expression.items))


def _string(literal: Expression, source: Source) -> str:
    r"""As in JSON, and with `\xXX`."""
    spelling = _ESCAPE.sub(lambda found: rf"\u00{found[1]}" if found[1] else found[0], literal.text)
    try:
        text: str = json.loads(spelling.removesuffix("i"), strict=False)
    except json.JSONDecodeError:
        raise source.error(literal.at, r"malformed escape; a string has those of JSON, and \xXX") from None
    return _scalars(text, literal, source)


def _scalars(text: str, place: Expression, source: Source) -> str:
    if not text.isascii() and charset.overlap(charset.of(text), charset.SURROGATES):
        raise source.error(place.at, "a lone surrogate is no character")
    return text


def _json_object(value: Expression, source: Source) -> dict[str, Any]:
    found = json.loads(value.text, parse_int=float)
    if not isinstance(found, dict):
        raise source.error(value.at, "expected a JSON object")
    return found


def _chunks(value: Expression, source: Source) -> list[str]:
    match list(_json_object(value, source).items()):
        case [("substring_chunks", list(chunks))] if all(isinstance(chunk, str) for chunk in chunks):
            pass
        case [("substring_chars", str(text))]:
            chunks = list(text)
        case [("substring_words", str(text))]:
            kinds = groupby(text, lambda char: (char.isspace(), char.isalnum() or char == "_"))
            chunks = ["".join(run) for _, run in kinds]
        case _:
            raise source.error(value.at, _SUBSTRINGS)
    _scalars("".join(chunks), value, source)
    return chunks
