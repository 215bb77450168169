"""Reshapes the loops in terminals, so that xgrammar can cache their masks.

xgrammar caches what a token does inside one rule. A token that runs past the end of the rule is tried
again at every step, and in `'"' char* '"'` nearly every token runs past the end of `char`: a step takes
a tenth of a second. In right-linear rules, where each one ends by calling the next, no rule ends before
the terminal does. (Its `Regex` macro is as fast, but wrong: it takes `b` for `(ab+)?`.)

Each such rule costs one pass over the vocabulary, so a long count cannot be written out. xgrammar is
quick at counting only a negated character class, which a JSON character with its escapes is not. So a
string with a long bound loses its escapes, as it does in xgrammar's own reading of a schema.
"""

from __future__ import annotations

from functools import cache

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, above_terminals
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.export.plain.ebnf import NegatedChars
from outlines_structured.grammar.export.plain.nodes import fold, rewrite, with_children
from outlines_structured.grammar.meter import stack_as_limit

from .._wrapper import is_wide

_LONG_COUNT = 32
_MAX_RULES = 2000


def with_cacheable_loops(grammar: ir.Grammar) -> ir.Grammar:
    reshaper = _Reshaper()
    with stack_as_limit():
        start = rewrite(grammar.start, reshaper.reshape, above_terminals)
    return ir.Grammar(start, notes=[*grammar.notes, *dict.fromkeys(reshaper.notes)])


class _Reshaper:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self._rules: dict[Part, int] = {}
        self._named = cache(ir.Terminal)
        self._before = cache(self._build)
        self._countdowns: dict[tuple[ir.Node, ir.Node], list[ir.Node]] = {}

    def reshape(self, node: Part, parts: list[ir.Node]) -> ir.Node:
        if not isinstance(node, ir.Terminal):
            return with_children(node, parts)
        if 1 < fold(node.pattern, _count_rules, done=self._rules) <= _MAX_RULES:
            return _rule(self._before(node.pattern, ir.EMPTY))
        return node

    def _build(self, node: ir.Node, rest: ir.Node) -> ir.Node:
        """`node` and then `rest`, with `rest` at the end of each alternative."""
        if isinstance(node, ir.Text | ir.Chars):
            return seq([node, _rule(rest)])
        if not self._rules[node]:
            return seq([self._named(node), _rule(rest)])
        if isinstance(node, ir.Seq):
            for item in reversed(node.items):
                rest = self._before(item, rest)
            return rest
        rest = _rule(rest)
        if isinstance(node, ir.Alt):
            return alt(self._before(item, rest) for item in node.items)
        assert isinstance(node, ir.Repeat), node
        if chars := _long_count_of(node):
            if chars is not node.item:
                self.notes.append(f"minLength, maxLength: a bound above {_LONG_COUNT} leaves out escapes")
            if node.max is None:
                rest = self._at_most(node.item, None, rest)
            run = repeat(ir.Terminal(NegatedChars(chars.ranges)), node.min, node.max or node.min)
            return seq([run, rest])
        rest = self._at_most(node.item, None if node.max is None else node.max - node.min, rest)
        for _ in range(node.min):
            rest = self._before(node.item, rest)
        return rest

    def _at_most(self, item: ir.Node, count: int | None, rest: ir.Node) -> ir.Node:
        if count is None:
            loop = ir.Rule("loop", ir.NOTHING)
            loop.body = alt([self._before(item, loop), rest])
            return loop
        countdown = self._countdowns.setdefault((item, rest), [rest])
        while len(countdown) <= count:
            countdown.append(_rule(alt([self._before(item, countdown[-1]), rest])))
        return countdown[count]


def _long_count_of(node: ir.Repeat) -> ir.Chars | None:
    """The class that a long count repeats, alone or beside its escapes."""
    match node.item:
        case (ir.Chars() as chars) | ir.Alt([ir.Chars() as chars, ir.Seq([ir.Text("\\"), *_])]):
            return chars if (node.max or node.min) > _LONG_COUNT else None
    return None


def _rule(node: ir.Node) -> ir.Node:
    return node if isinstance(node, ir.Rule | ir.Text) or node is ir.EMPTY else ir.Rule("step", node)


def _count_rules(node: Part, rules: list[int]) -> int:
    """About how many rules the right-linear form has. 0 for a part that few tokens can enter."""
    if isinstance(node, ir.Chars):
        return is_wide(node.ranges)
    if isinstance(node, ir.Repeat):
        return rules[0] * (2 if _long_count_of(node) else node.max or node.min + 2)
    return sum(rules)
