"""Objects as the arguments of a style, and values as nested tags.

An object stays one `ir.Members`, so any order costs nothing. Its key is the bare KEY: what comes before that
is in the opening and the comma, and what depends on the value's type is in the value.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace

from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.escapes import CONTROLS, Escapes, chars, chars_but
from outlines_structured.lazy import lazy

from .compact import PUNCTUATION, by_type, constants, is_array, is_spliced_object, is_text
from .notations import NOTATIONS, further_words
from .spelling import Spelling, Symbol, as_key, as_symbol, without
from .unique import bounded

_INTEGER = ir.Seq([ir.Repeat(ir.Text("-"), 0, 1), ir.Repeat(chars("0123456789"), 1)])
_CONTAINERS = ("array", "object")


class ArgumentWriter:
    def __init__(self, spelling: Spelling) -> None:
        self._spelling, self._style = spelling, spelling.style
        self._is_nested = self._style.values == ("tags",)
        self._notations = [NOTATIONS[name](spelling) for name in self._style.values if name != "tags"]
        self._space = spelling.gap if self._style.spaced else ir.EMPTY
        self._key_escapes = Escapes({char: [text] for char, text in self._style.key_escapes}, spelling.meter)
        self._values: dict[tuple[ir.Node, str], Symbol] = {}
        self._containers: dict[ir.Node, ir.Rule] = {}
        self._item_nodes: dict[ir.Node, ir.Node] = {}
        self._symbols: dict[tuple[str | ir.Node, ...], ir.Node] = {}

    def whole(self, start: ir.Rule) -> ir.Node:
        style = self._style
        choices = list(by_type(start))
        objects = [node for type_, node in choices if type_ == "object"]
        if objects and style.key_close:
            inside = alt(map(self._container, objects))
        else:
            inside = alt(self._value(type_, node, padded=False) for type_, node in choices)
        return seq([self._symbol(style.open), inside, self._symbol(style.close)])

    def _symbol(self, *parts: str | ir.Node) -> ir.Node:
        if parts not in self._symbols:
            symbol = self._spelling.symbol(*parts)
            self._symbols[parts] = ir.EMPTY if is_text(symbol, "") else symbol
        return self._symbols[parts]

    def _pad(self, place: str) -> ir.Node:
        return self._spelling.gap if place in self._style.padded else ir.EMPTY

    def _container(self, rule: ir.Node) -> ir.Rule:
        """An object, an array, or the rest of an array."""
        assert isinstance(rule, ir.Rule)
        if rule not in self._containers:
            self._containers[rule] = self._spelling.rule(rule.name, lambda: self._body(rule.body))
        return self._containers[rule]

    def _body(self, body: ir.Node | ir.Members) -> ir.Node | ir.Members:
        if isinstance(body, ir.Members):
            return self._members(body)
        if not is_array(body):
            return self._items(body)
        return self._array(bounded(body, self._spelling, raw=True, tagged=True))

    @lazy
    def _marks(self) -> list[Symbol]:
        style, space, symbol = self._style, self._space, self._spelling.symbol
        comma = [space, style.separator, space] if style.separator else [space]
        return [
            symbol(space),
            symbol(space, style.key_open),
            symbol(style.key_close, self._pad("keys")),
            symbol(*comma, style.key_open),
        ]

    def _members(self, body: ir.Members) -> ir.Members:
        space, opening, colon, comma = self._marks
        if len(body.named) > 1 and any(member.required for member in body.named):
            self._spelling.may_lack_arguments = True
        named, others = ([self._member(one) for one in group] for group in (body.named, body.others))
        members = replace(
            body, named=named, others=others, empty=space, open=opening, colon=colon, comma=comma, close=space
        )
        return self._spelling.with_supply(members)

    def _member(self, member: ir.Member) -> ir.Member:
        key = self._key(member.key)
        closer = self._closer(key)
        if (member.value, closer) not in self._values:
            value = self._tagged(by_type(member.value), closer)
            self._values[member.value, closer] = as_symbol(value, "value")
        return replace(member, key=as_key(key), value=self._values[member.value, closer])

    def _key(self, key: ir.Node) -> ir.Node:
        style, spelling = self._style, self._spelling
        if isinstance(key, ir.Text):
            return spelling.named_key(json.loads(key.text), style.key_close, is_opened=bool(style.key_open))
        assert isinstance(key, ir.Terminal)
        if style.after_closing_key is None:
            pattern = self._key_escapes.spell(ir.And([key.pattern, self._any_key]))
            pattern = without(pattern, [*spelling.excludes, *style.excludes, style.key_close[0]])
            return replace(key, pattern=pattern, encoding=ir.Encoding.PLAIN, runs_on=True)
        if names := constants(key.pattern):
            return self._key(ir.Text(json.dumps(names[0]))) if len(names) == 1 else ir.NOTHING
        spelling.narrow("only keys that the schema names, since this style writes each key twice")
        return ir.NOTHING

    @lazy
    def _any_key(self) -> ir.Node:
        escaped = dict(self._style.key_escapes)
        unclear = "".join(char for char in CONTROLS + '<>"' if char not in escaped)
        return ir.Repeat(chars_but(unclear), 1) if self._style.key_open else self._spelling.unopened_key

    def _closer(self, key: ir.Node) -> str:
        style = self._style
        if style.after_closing_key is None or not isinstance(key, ir.Text):
            return style.value_close
        return style.value_close + key.text + style.after_closing_key

    def _tagged(self, choices: Iterable[tuple[str, ir.Node]], closer: str, opener: str = "") -> ir.Node:
        """`opener TYPE value_open VALUE closer`."""
        style = self._style
        choices = list(choices)
        is_untyped = len({type_ for type_, _ in choices}) > 1
        groups: dict[tuple[str, ir.Node], list[ir.Node]] = {}
        for type_, node in choices:
            self._spelling.meter.charge(20 + len(style.types))
            pad = ir.EMPTY if type_ == "string" and style.raw_strings else self._pad("values")
            value = self._value(type_, node, padded="strings" in style.padded)
            if style.types and type_ not in dict(style.types):
                self._spelling.narrow(f"no {type_} that this style has no literal for")
            for name, literal in style.types or [(type_, "")]:
                is_integer = name == "integer" or (name == "untyped integer" and is_untyped)
                if name == type_:
                    groups.setdefault((literal, pad), []).append(value)
                elif type_ == "number" and is_integer and isinstance(node, ir.Terminal):
                    whole = replace(node, pattern=ir.And([node.pattern, _INTEGER]))
                    groups.setdefault((literal, pad), []).append(whole)
        return alt(
            seq(
                [
                    self._symbol(opener + literal + style.value_open, pad),
                    alt(values),
                    self._symbol(pad, closer),
                ]
            )
            for (literal, pad), values in groups.items()
        )

    def _value(self, type_: str, node: ir.Node, *, padded: bool) -> ir.Node:
        """A VALUE, for an alternative of `by_type`."""
        if type_ in _CONTAINERS:
            if not self._is_nested:
                return alt(notation.copy(node) for notation in self._notations)
            if isinstance(node, ir.Rule):
                return self._container(node)
            return self._spliced_object(node) if type_ == "object" else self._array(node)
        if type_ == "string" and self._style.raw_strings:
            return self._spelling.raw_string(node, padded=padded)
        spellings = [notation.scalar(type_, node) for notation in self._notations] or [node]
        if self._style.python_words and self._style.values != ("bare",):  # which has them at every depth
            spellings += further_words(type_, node)
        return alt(dict.fromkeys(spellings))

    def _array(self, body: ir.Node) -> ir.Node:
        """Tags have no brackets and no commas, so the items are all that is left."""
        if isinstance(body, ir.Alt):
            return alt(map(self._array, body.items))
        if isinstance(body, ir.Seq):
            return seq([*map(self._items, body.items), self._symbol(self._pad("items"))])
        return ir.EMPTY

    def _items(self, node: ir.Node) -> ir.Node:
        self._spelling.meter.charge()
        match node:
            case ir.Text(text) if text in PUNCTUATION:
                return ir.EMPTY
            case ir.Seq() if is_spliced_object(node):
                return self._item([("object", node)])
            case ir.Seq([first, *_]) if is_text(first, "["):
                return self._item([("array", node)])
            case ir.Seq(items):
                return seq(map(self._items, items))
            case ir.Alt(items):
                return alt(map(self._items, items))
            case ir.Repeat(item, least, most):
                return repeat(self._items(item), least, most)
            case ir.Rule(body=body) if _goes_on(body):
                return self._container(node)
        if node not in self._item_nodes:
            self._item_nodes[node] = self._item(by_type(node))
        return self._item_nodes[node]

    def _item(self, choices: Iterable[tuple[str, ir.Node]]) -> ir.Node:
        style = self._style
        return seq(
            [self._symbol(self._pad("items")), self._tagged(choices, style.item_close, style.item_open)]
        )

    def _spliced_object(self, node: ir.Node) -> ir.Node:
        assert isinstance(node, ir.Seq)
        head, key, _, value, tail = node.items
        _, opening, colon, _ = self._marks
        name = self._key(key)
        member = seq([opening, name, colon, self._tagged(by_type(value), self._closer(name))])
        return seq(
            [self._container(head) if isinstance(head, ir.Rule) else ir.EMPTY, member, self._container(tail)]
        )


def _goes_on(body: ir.Node | ir.Members) -> bool:
    """Whether a rule is the rest of an array, and not a value."""
    if isinstance(body, ir.Alt):
        return any(not isinstance(item, ir.Rule) and _goes_on(item) for item in body.items)
    if isinstance(body, ir.Seq):
        return not body.items or _goes_on(body.items[0])
    return isinstance(body, ir.Repeat) or is_text(body, ",", "]")
