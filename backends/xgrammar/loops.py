"""Reshapes terminals, with no change of language, so that xgrammar can cache their masks.

xgrammar caches what a token does inside one rule. A token that runs past the end of the rule is tried
again at every step, and in `'"' char* '"'` nearly every token runs past the end of `char`: a step takes
a tenth of a second. In right-linear rules, where each one ends by calling the next, no rule ends before
the terminal does. (Its `Regex` macro is as fast, but wrong: it takes `b` for `(ab+)?`.)
"""

from __future__ import annotations

from functools import cache

from outlines_structured.grammar import ir
from outlines_structured.grammar.budget import stack_as_limit
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.graph import Part, above_terminals
from outlines_structured.grammar.plain.nodes import fold, rewrite, with_children

from .._wrapper import is_wide

_BLOCK = 128
"""A longer count is made of blocks of this many. The few steps at the end of each block are slow."""

_MAX_STEPS = 2000


def with_right_linear_loops(start: ir.Rule) -> ir.Rule:
    with stack_as_limit():
        return rewrite(start, _Linearizer().reshape, above_terminals)


class _Linearizer:
    def __init__(self) -> None:
        self._steps: dict[Part, int] = {}
        self._whole = cache(ir.Terminal)
        self._before = cache(self._build)
        self._countdowns: dict[tuple[ir.Node, ir.Node], list[ir.Node]] = {}

    def reshape(self, node: Part, parts: list[ir.Node]) -> ir.Node:
        if not isinstance(node, ir.Terminal):
            return with_children(node, parts)
        if 1 < fold(node.pattern, _count_steps, done=self._steps) <= _MAX_STEPS:
            return _rule(self._before(node.pattern, ir.EMPTY))
        return node

    def _build(self, node: ir.Node, rest: ir.Node) -> ir.Node:
        """`node` and then `rest`, with `rest` at the end of each alternative."""
        if isinstance(node, ir.Text | ir.Chars):
            return seq([node, _rule(rest)])
        if not self._steps[node]:
            return seq([self._whole(node), _rule(rest)])
        if isinstance(node, ir.Seq):
            for item in reversed(node.items):
                rest = self._before(item, rest)
            return rest
        if isinstance(node, ir.Alt):
            rest = _rule(rest)
            return alt(self._before(item, rest) for item in node.items)
        assert isinstance(node, ir.Repeat), node
        rest = self._at_most(node.item, None if node.max is None else node.max - node.min, rest)
        blocks, single = divmod(node.min, _BLOCK)
        return seq([self._blocks(node.item, blocks, blocks), self._exactly(node.item, single, rest)])

    def _exactly(self, item: ir.Node, count: int, rest: ir.Node) -> ir.Node:
        for _ in range(count):
            rest = self._before(item, rest)
        return _rule(rest)

    def _blocks(self, item: ir.Node, least: int, most: int) -> ir.Node:
        return repeat(self._exactly(item, _BLOCK, ir.EMPTY), least, most) if most else ir.EMPTY

    def _at_most(self, item: ir.Node, count: int | None, rest: ir.Node) -> ir.Node:
        if count is None:
            loop = ir.Rule("loop", ir.NOTHING)
            loop.body = alt([self._before(item, loop), rest])
            return loop
        if count >= _BLOCK:
            blocks, single = divmod(count, _BLOCK)
            shorter = seq([self._blocks(item, 0, blocks - 1), self._at_most(item, _BLOCK - 1, rest)])
            return alt(
                [shorter, seq([self._blocks(item, blocks, blocks), self._at_most(item, single, rest)])]
            )
        countdown = self._countdowns.setdefault((item, rest), [_rule(rest)])
        while len(countdown) <= count:
            countdown.append(_rule(alt([self._before(item, countdown[-1]), countdown[0]])))
        return countdown[count]


def _rule(node: ir.Node) -> ir.Node:
    return node if isinstance(node, ir.Rule | ir.Text) or node is ir.EMPTY else ir.Rule("step", node)


def _count_steps(node: Part, steps: list[int]) -> int:
    """About how many rules the right-linear form has. 0 for a part that few tokens can enter."""
    if isinstance(node, ir.Chars):
        return is_wide(node.ranges)
    if isinstance(node, ir.Repeat):
        return steps[0] * min(node.max or node.min + 2, 3 * _BLOCK)
    return sum(steps)
