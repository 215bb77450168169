"""What the writers of one `Arguments` share: literals, whitespace, raw strings and unwritten rules."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from outlines_structured.constraints.arguments import CLOSERS, WHITESPACE, Arguments
from outlines_structured.grammar import ir
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.escapes import CONTROLS, chars, chars_but
from outlines_structured.grammar.json_whitespace import GAP

from ..reading import Reading
from .compact import constants, has_regex, is_any_text, string_grammar

_KEYWORD = ir.Repeat(chars_but(CONTROLS + " \"'<>()[]{},:="), 1)
_NEVER_BARE = CONTROLS + '"{}:'
_BARE_KEY = ir.Seq(
    [
        chars_but(_NEVER_BARE + CLOSERS + " ',"),
        ir.Repeat(ir.Seq([ir.Repeat(ir.Text(" ")), chars_but(_NEVER_BARE + " ")])),
    ]
)

_UNESCAPED = {ir.Encoding.ESCAPED: ir.Encoding.PLAIN, ir.Encoding.ESCAPED_IN_CONTEXT: ir.Encoding.IN_CONTEXT}

Symbol = ir.Text | ir.Terminal | ir.Rule
Spell = Callable[[ir.Node], ir.Node]


def without(pattern: ir.Node, banned: Sequence[str]) -> ir.Node:
    """The texts of a pattern that hold none of these."""
    if not banned:
        return pattern
    if (texts := constants(pattern)) is not None:
        return alt(ir.Text(text) for text in texts if not any(one in text for one in banned))
    clean = ir.Not(ir.Seq([ir.ANYTHING, ir.Alt([ir.Text(one) for one in banned]), ir.ANYTHING]))
    return clean if pattern is ir.ANYTHING else ir.And([pattern, clean])


class Spelling:
    def __init__(self, constraint: Arguments, reading: Reading) -> None:
        self.style, self.excludes = constraint.style, constraint.excludes
        self.meter, self.solver = reading.meter, reading.solver
        self.notes: dict[str, None] = {}
        self.is_narrowed = bool(self.excludes)
        """Whether a value that the schema demands may have been lost."""
        self.may_lack_arguments = False
        """Whether a model could try to end the call after a string, while an argument is still required."""
        most = constraint.max_whitespace
        self.gap = repeat(chars(WHITESPACE), 0, most)
        """The pattern of whitespace between tags."""
        own_gap = ir.EMPTY if constraint.schema.whitespace == "compact" else GAP
        self.inner_gap = own_gap if most is None else self.gap
        """The same, inside brackets."""
        self._markers = reading.markers
        self._literals: dict[str, ir.Node] = {}
        self._respelled: dict[tuple[ir.Node, Spell], ir.Node] = {}
        self._unwritten: deque[tuple[ir.Rule, Callable[[], ir.Node | ir.Members]]] = deque()
        self._markers.free_text([*self.excludes, *self.style.excludes])  # checks them, and pays for them

    def rule(self, name: str, body: Callable[[], ir.Node | ir.Members]) -> ir.Rule:
        """A rule whose body is written by `finish`, so that neither cycles nor depth cost any stack."""
        rule = ir.Rule(name, ir.NOTHING)
        self._unwritten.append((rule, body))
        return rule

    def finish(self) -> None:
        while self._unwritten:
            self.meter.charge()
            rule, body = self._unwritten.popleft()
            rule.body = body()

    def narrow(self, how: str) -> None:
        self.is_narrowed = True
        self.notes[f"narrowed: {how}"] = None

    def literal(self, text: str) -> ir.Node:
        if text not in self._literals:
            self._literals[text] = self._markers.literal(text)
        return self._literals[text]

    def symbol(self, *parts: str | ir.Node) -> Symbol:
        """Literals and patterns of whitespace in a row. That is one terminal, unless a token is named."""
        nodes = [self.literal(part) if isinstance(part, str) else part for part in parts]
        name = repr("".join(part for part in parts if isinstance(part, str)))[: ir.LONGEST_NAME]
        kept = [(part, node) for part, node in zip(parts, nodes, strict=True) if node is not ir.EMPTY]
        if any(isinstance(part, str) and not isinstance(node, ir.Text) for part, node in kept):
            body = [node if isinstance(part, str) else ir.Terminal(node, name="space") for part, node in kept]
            return ir.Rule(name, ir.Seq(body))
        if all(isinstance(part, str) for part, _ in kept):
            return ir.Text("".join(str(part) for part, _ in kept))
        return ir.Terminal(seq(nodes), name=name)

    def filtered(self, pattern: ir.Node) -> ir.Node:
        """Without `excludes`, which do not reach a string that has a pattern of its own."""
        self.meter.charge(len(self.excludes) * (1 + len(constants(pattern) or ())))
        return pattern if has_regex(pattern) else without(pattern, self.excludes)

    def raw_pattern(self, string: ir.Terminal, wrapped: str = "") -> ir.Node:
        """The engine keeps no record of an empty terminal, so a distinct string must not be empty."""
        pattern = self._before_end(string.pattern, wrapped)
        if not string.distinct or not self.solver.matches(pattern, ""):
            return pattern
        self.narrow("for uniqueItems, no raw string is empty")
        if (texts := constants(pattern)) is not None:
            return alt(ir.Text(text) for text in texts if text)
        return ir.And([pattern, ir.Repeat(ir.ANY_CHAR, 1)])

    def _before_end(self, pattern: ir.Node, wrapped: str) -> ir.Node:
        """The strings of a pattern that can stand raw: the first end that follows is their own.

        `wrapped` is the closer of the wrapper that they stand in, if they do.
        """
        style = self.style
        end, closer = wrapped + style.string_end, wrapped + (style.quote or style.value_close)
        banned = [*style.excludes, *([style.item_close.strip()] if style.item_close else [])]
        is_plain, pattern = is_any_text(pattern), self.filtered(pattern)
        if (texts := constants(pattern)) is not None:
            self.meter.charge(sum(map(len, texts)) * (1 + len(banned)))
            after = "|".join(map(re.escape, style.followers))
            ending = re.compile(re.escape(end) + (f"[{WHITESPACE}]*(?:{after})" if after else ""))
            ends = (ending.search(text + closer) for text in texts)
            kept = [
                text for text, end in zip(texts, ends, strict=True) if not end or end.start() >= len(text)
            ]
            pattern = without(alt(map(ir.Text, kept)), banned)
            if len(constants(pattern) or ()) < len(texts):
                self.narrow(f"no string that holds a marker such as {end!r}")
            return pattern
        free = self._free_text(banned, end, closer)
        if pattern is ir.ANYTHING:
            return free
        raw = ir.And([pattern, free])
        if not is_plain and self.solver.is_empty(raw):
            self.narrow(f"no string that holds a marker such as {end!r}")
            return ir.NOTHING
        return raw

    def _free_text(self, banned: list[str], end: str, closer: str) -> ir.Node:
        style = self.style
        if not style.followers:
            free = self._markers.free_text(banned, before=closer, stops=[end])
            assert isinstance(free, ir.Terminal)
            return free.pattern
        followers = alt(map(ir.Text, style.followers))
        endings: list[ir.Node] = [ir.Seq([ir.Text(end), ir.Repeat(chars(WHITESPACE)), followers])]
        last: list[ir.Node] = []
        if style.margin and self.may_lack_arguments:
            # Or the mask would refuse only the last character of an early end, and the string would run on.
            line = style.margin + end
            endings.append(ir.Text(f"{line}{style.margin}</"))
            last = [ir.Text(line), ir.Text(line + style.margin)]
        inside = ir.Seq([ir.Alt([*endings, *map(ir.Text, banned)]), ir.ANYTHING])
        return ir.Not(ir.Seq([ir.ANYTHING, ir.Alt([inside, *last])]))

    def raw_string(self, string: ir.Node, *, padded: bool = False) -> ir.Node:
        """For a string of `by_type`, with its quotes, its margins or its wrapper."""
        style = self.style
        opener, closer = style.wrapper or ("", "")
        if not isinstance(string, ir.Terminal):
            inside = self.respelled(string_grammar(string) or string, self._raw_terminal)
            edge = self.literal(style.quote or style.margin)
            wrapped = [seq([self.literal(opener), inside, self.literal(closer)])] if opener else []
            return alt([seq([edge, inside, edge]), *wrapped])
        raw = _plain(string, self.raw_pattern(string))
        if style.margin and string.pattern is not ir.ANYTHING:  # which takes its margins as any other text
            return self._with_margins(raw)
        if opener:
            inside = _plain(string, self.raw_pattern(string, closer))
            return alt(
                [_unless(raw, start=opener), seq([self.literal(opener), inside, self.literal(closer)])]
            )
        quote, pattern = self.literal(style.quote), raw.pattern
        inside = raw
        if padded and string.pattern is not ir.ANYTHING:
            blank, gap = chars(WHITESPACE), self.symbol(self.gap)
            edges = ir.Alt([ir.Seq([blank, ir.ANYTHING]), ir.Seq([ir.ANYTHING, blank])])
            trimmed = replace(raw, pattern=ir.And([pattern, ir.Not(edges)]))
            texts = constants(pattern)
            if texts is not None and all(text == text.strip(WHITESPACE) for text in texts):
                inside = seq([gap, raw, gap])
            else:
                inside = alt([raw, seq([gap, trimmed, gap])])
        return seq([quote, inside, quote])

    def _with_margins(self, raw: ir.Terminal) -> ir.Node:
        """A margin may be left out, unless the string's own line break would then be taken for it."""
        margin = self.style.margin
        edge, texts = ir.Text(margin), constants(raw.pattern)
        if texts is not None and all(text == text.strip(margin) for text in texts):
            return seq([repeat(edge, 0, 1), raw, repeat(edge, 0, 1)])
        return alt(
            seq(
                [
                    self.literal(start),
                    _unless(raw, start=margin * (not start), end=margin * (not end)),
                    self.literal(end),
                ]
            )
            for start in (margin, "")
            for end in (margin, "")
        )

    def _raw_terminal(self, pattern: ir.Node) -> ir.Node:
        return without(pattern, [self.style.string_end, *self.style.excludes])

    def respelled(self, node: ir.Node, spell: Spell) -> ir.Node:
        """A grammar that was written for a JSON string, with each terminal's pattern as `spell` writes it."""
        key = (node, spell)
        if key not in self._respelled:
            self.meter.charge()
            copy: ir.Node
            match node:
                case ir.Rule(name, body, scope):
                    assert not isinstance(body, ir.Members)
                    copy = self.rule(name, lambda: self.respelled(body, spell))
                    copy.scope = scope
                case ir.Terminal(pattern, encoding):
                    copy = replace(node, pattern=spell(pattern), encoding=_UNESCAPED[encoding])
                case ir.Seq(items) | ir.Alt(items):
                    copy = type(node)([self.respelled(item, spell) for item in items])
                case ir.Repeat(item, least, most):
                    copy = ir.Repeat(self.respelled(item, spell), least, most)
                case _:
                    raise AssertionError(f"{type(node).__name__} is no part of a grammar in a string")
            self._respelled[key] = copy
        return self._respelled[key]

    @property
    def unopened_key(self) -> ir.Node:
        """A key that the schema does not name, where no literal opens it. It never looks quoted."""
        return without(_BARE_KEY, [self.style.quote]) if self.style.values == ("bare",) else _KEYWORD

    def named_key(self, key: str, end: str, *, is_opened: bool) -> ir.Node:
        """The key as it is written before `end`, or nothing if it could not be read back."""
        self.meter.charge(len(key) * (1 + len(self.excludes)))
        escapes = dict(self.style.key_escapes)
        text = "".join(escapes.get(char, char) for char in key) if escapes else key
        is_clear = is_opened or (text == text.strip(WHITESPACE) and text[:1] not in CLOSERS)
        is_banned = any(one in text for one in (*self.excludes, *self.style.excludes))
        may_hold_end = end == ":" and not is_opened and not re.search(r'[",{}\[<\n]', text)
        if is_clear and not is_banned and (may_hold_end or (text + end).find(end) == len(text)):
            return ir.Text(text)
        self.narrow(f"the key {key[: ir.LONGEST_NAME]!r} cannot be written in this style")
        return ir.NOTHING

    def with_supply(self, members: ir.Members) -> ir.Members:
        """With the keys counted again, of which fewer may be left to reach minProperties."""
        if members.min > sum(member.required for member in (*members.named, *members.others)):
            keys = [member.key for member in members.others if not member.required]
            self.meter.charge(40 * members.min * len(keys))
            patterns = [key.pattern for key in keys if isinstance(key, ir.Terminal)]
            supply = sum(len(self.solver.examples(pattern, members.min)) for pattern in patterns)
            if supply < (members.min if members.supply is None else members.supply):
                members.supply = supply
        return members


def _plain(string: ir.Terminal, pattern: ir.Node) -> ir.Terminal:
    return replace(string, pattern=pattern, encoding=ir.Encoding.PLAIN, runs_on=constants(pattern) is None)


def _unless(string: ir.Terminal, start: str = "", end: str = "") -> ir.Terminal:
    """Without the texts that begin or end so."""
    edges = [ir.Seq([ir.Text(start), ir.ANYTHING])] * bool(start)
    edges += [ir.Seq([ir.ANYTHING, ir.Text(end)])] * bool(end)
    return replace(string, pattern=ir.And([string.pattern, ir.Not(ir.Alt(edges))])) if edges else string


def as_key(node: ir.Node) -> ir.Text | ir.Terminal:
    return node if isinstance(node, ir.Text | ir.Terminal) else ir.Terminal(node, name="key")


def as_symbol(node: ir.Node, name: str) -> Symbol:
    return node if isinstance(node, ir.Text | ir.Terminal | ir.Rule) else ir.Rule(name, node)
