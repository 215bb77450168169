"""Values in brackets: JSON with other whitespace or with exclusions, Python, and bare JSON."""

from __future__ import annotations

import json
from dataclasses import replace
from json.encoder import encode_basestring

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.escapes import JSON_CHAR, chars_but
from outlines_structured.lazy import lazy

from .compact import PUNCTUATION, by_type, constants, is_any_text, is_array, is_spliced_object, string_grammar
from .python_strings import PythonStrings
from .spelling import Spelling, as_key, as_symbol, without
from .unique import bounded

PYTHON_WORDS = {"true": "True", "false": "False", "null": "None"}
_SPACED = {"[": "[ ", "]": " ]", "[]": "[ ]", "{": "{ ", "}": " }", "{}": "{ }", ",": " , ", ":": " : "}


def python_words(terminal: ir.Terminal) -> ir.Terminal:
    """For the booleans or the null of `by_type`."""
    words = [PYTHON_WORDS[text] for text in constants(terminal.pattern) or ()]
    return replace(terminal, pattern=ir.Alt([ir.Text(word) for word in words]), name=" or ".join(words))


def further_words(type_: str, node: ir.Node) -> list[ir.Node]:
    """Python's spelling of a scalar of `by_type`, if it has one. A distinct one keeps to one spelling."""
    is_word = type_ in ("boolean", "null")
    return [python_words(node)] if is_word and isinstance(node, ir.Terminal) and not node.distinct else []


class Json:
    """Copies the nodes of compact JSON. The other notations differ from it in their scalars and keys."""

    _has_raw_strings = False

    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self._copies: dict[ir.Node, ir.Node] = {}
        self._marks: dict[str, ir.Text | ir.Terminal] = {}

    def scalar(self, type_: str, node: ir.Node) -> ir.Node:
        """For a scalar of `by_type`."""
        if type_ != "string" or not isinstance(node, ir.Terminal):
            return node
        spelling, pattern = self._spelling, node.pattern
        if not node.distinct and (texts := constants(pattern)) is not None:
            spelled = without(
                ir.Alt([ir.Text(encode_basestring(text)[1:-1]) for text in texts]), spelling.excludes
            )
        elif (
            not node.distinct
            and spelling.excludes
            and isinstance(pattern, ir.Repeat)
            and is_any_text(pattern)
        ):
            spelled = without(ir.Repeat(JSON_CHAR, pattern.min, pattern.max), spelling.excludes)
        else:
            return replace(node, pattern=spelling.filtered(pattern))
        return ir.Terminal(seq([ir.Text('"'), spelled, ir.Text('"')]), name=node.name)

    def copy(self, node: ir.Node) -> ir.Node:
        if node not in self._copies:
            self._spelling.meter.charge()
            self._copies[node] = self._rewrite(node)
        return self._copies[node]

    def _named_key(self, key: str) -> ir.Node:
        text = encode_basestring(key)
        return ir.NOTHING if any(one in text[1:-1] for one in self._spelling.excludes) else ir.Text(text)

    def _other_keys(self, keys: ir.Terminal) -> ir.Node:
        return replace(keys, pattern=without(keys.pattern, self._spelling.excludes))

    def _key(self, key: ir.Node) -> ir.Text | ir.Terminal:
        if isinstance(key, ir.Text):
            return as_key(self._named_key(json.loads(key.text)))
        assert isinstance(key, ir.Terminal)
        return as_key(self._other_keys(key))

    def _mark(self, mark: ir.Node) -> ir.Text | ir.Terminal:
        assert isinstance(mark, ir.Text)
        if mark.text not in self._marks:
            gap = self._spelling.inner_gap
            parts = [gap if char == " " else ir.Text(char) for char in _SPACED[mark.text]]
            self._marks[mark.text] = (
                mark if gap is ir.EMPTY else ir.Terminal(ir.Seq(parts), name=f"'{mark.text}'")
            )
        return self._marks[mark.text]

    def _rewrite(self, node: ir.Node) -> ir.Node:
        match node:
            case ir.Text(text) if text in PUNCTUATION:
                return self._mark(node)
            case ir.Seq(items) if is_spliced_object(node):
                return seq([self.copy(items[0]), self._key(items[1]), *map(self.copy, items[2:])])
            case ir.Seq(items):
                return seq(map(self.copy, items))
            case ir.Alt(items):
                return alt(map(self.copy, items))
            case ir.Repeat(item, least, most):
                return repeat(self.copy(item), least, most)
            case ir.Rule(name, body) if not string_grammar(node):
                return self._spelling.rule(name, lambda: self._body(body))
        return alt(self.scalar(type_, scalar) for type_, scalar in by_type(node))

    def _body(self, body: ir.Node | ir.Members) -> ir.Node | ir.Members:
        spelling = self._spelling
        if not isinstance(body, ir.Members):
            if (self._has_raw_strings or spelling.excludes) and is_array(body):
                body = bounded(body, spelling, raw=self._has_raw_strings)
            return self.copy(body)
        named, others = (
            [
                replace(one, key=self._key(one.key), value=as_symbol(self.copy(one.value), "value"))
                for one in group
            ]
            for group in (body.named, body.others)
        )
        marks = map(self._mark, (body.empty, body.open, body.colon, body.comma, body.close))
        empty, opening, colon, comma, close = marks
        members = replace(
            body, named=named, others=others, empty=empty, open=opening, colon=colon, comma=comma, close=close
        )
        return spelling.with_supply(members)


class Python(Json):
    """Where values must differ, each string has one spelling: that of `repr`."""

    @lazy
    def _quotes(self) -> list[PythonStrings]:
        meter, is_loose = self._spelling.meter, self._spelling.style.loose_escapes
        return [PythonStrings(quote, meter, is_loose=is_loose) for quote in "'\""]

    def scalar(self, type_: str, node: ir.Node) -> ir.Node:
        if inside := string_grammar(node):
            respelled = self._spelling.respelled
            return alt(
                seq([one.quote, respelled(inside, one.spell_terminal), one.quote]) for one in self._quotes
            )
        if type_ == "number" or not isinstance(node, ir.Terminal):
            return node
        return (
            self._string(node, self._spelling.filtered(node.pattern))
            if type_ == "string"
            else python_words(node)
        )

    def _named_key(self, key: str) -> ir.Node:
        return self.scalar("string", ir.Terminal(ir.Text(key), name=repr(key)[: ir.LONGEST_NAME]))

    def _other_keys(self, keys: ir.Terminal) -> ir.Node:
        return self._string(keys, without(keys.pattern, self._spelling.excludes))

    def _string(self, string: ir.Terminal, pattern: ir.Node) -> ir.Terminal:
        single, double = self._quotes
        if string.distinct:
            doubled = ir.Seq([ir.Repeat(chars_but("\"'")), ir.Text("'"), ir.Repeat(chars_but('"'))])
            insides = [
                single.canonical.spell(ir.And([pattern, ir.Not(doubled)])),
                double.canonical.spell(ir.And([pattern, doubled])),
            ]
        else:
            insides = [single.spell(pattern), double.spell(pattern)]
        spelled = [
            ir.Seq([one.quote, inside, one.quote]) for one, inside in zip(self._quotes, insides, strict=True)
        ]
        return replace(string, pattern=ir.Alt(spelled), encoding=ir.Encoding.PLAIN)


class Bare(Json):
    _has_raw_strings = True

    def scalar(self, type_: str, node: ir.Node) -> ir.Node:
        if type_ == "string":
            return self._spelling.raw_string(node)
        return alt([node, *further_words(type_, node)]) if self._spelling.style.python_words else node

    def _named_key(self, key: str) -> ir.Node:
        return self._spelling.named_key(key, ":", is_opened=False)

    def _other_keys(self, keys: ir.Terminal) -> ir.Node:
        pattern = without(ir.And([keys.pattern, self._spelling.unopened_key]), self._spelling.excludes)
        return replace(keys, pattern=pattern, encoding=ir.Encoding.PLAIN, runs_on=True)


NOTATIONS = {"json": Json, "python": Python, "bare": Bare}
