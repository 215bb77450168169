"""Writes the behaviour of Lark's `PythonIndenter` into a grammar, so the engine knows nothing of indentation.

The blanks at the end of a newline terminal move to the start of the next line, where a terminal for exactly
the blanks of one column stands before whatever begins the line. The context of the `Product` is that column,
and `_INDENT x _DEDENT` is `x` at any deeper one. Its state says whether a line has begun. Ignored text is
written out after each terminal; inside brackets, the newline terminal is part of it.

Only the rules that can hold a newline are copied for each column, and the blanks stand before a rule and not
inside it wherever it surely begins with text. So the parser predicts little more than a terminal a column.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from outlines_structured.characters import charset
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, body_of
from outlines_structured.grammar.build import alt, repeat, seq

from ..reading import Reading
from .definitions import Namespace
from .keywords import reserve_keywords
from .prefixes import Prefixes
from .product import NULLABLE, FirstSets, Paths, Product, parts_of, union
from .terminals import Terminals

DEEPEST_COLUMN = 64
_TAB = 8
_BLANK = ir.Chars(charset.of(" \t"))
_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

_IN_BRACKETS = -1
"""A context. The others are columns."""
_IN_LINE, _NEW_LINE, _INDENTED, _DEDENTED, _ENDED = range(5)
"""The states. A `_DEDENT` within a line comes only at the end of the text."""


def with_indentation(
    grammar: ir.Grammar,
    scope: Namespace,
    terminals: Terminals,
    declared: dict[str, ir.Terminal],
    reading: Reading,
) -> ir.Grammar:
    definition = scope.definitions.get("_NEWLINE") or scope.definitions.get("_NL")
    if definition is None:
        raise ConstraintError("indent=True needs a newline terminal named _NEWLINE or _NL")
    newline, lines = terminals.named(definition), terminals.every_match(definition)
    if not isinstance(newline, ir.Terminal) or not any(
        reading.solver.matches(lines, text) for text in ("\n ", "\n\t", "\r\n ")
    ):
        raise definition.error(
            rf"{definition.name} must take a line break and the blanks after it, as /(\r?\n[\t ]*)+/ does"
        )
    reserve_keywords(grammar.start, {newline, *declared.values()}, reading)
    start = _Indenter(grammar, scope, newline, lines, declared, reading).start()
    return ir.Grammar(
        start, notes=[*grammar.notes, f"a line is indented by at most {DEEPEST_COLUMN} columns"]
    )


class _Indenter(Product):
    def __init__(
        self,
        grammar: ir.Grammar,
        scope: Namespace,
        newline: ir.Terminal,
        lines: ir.Node,
        declared: dict[str, ir.Terminal],
        reading: Reading,
    ) -> None:
        super().__init__(reading.meter)
        self._start, self._scope, self._newline = grammar.start, scope, newline
        self._indent, self._dedent = declared["_INDENT"], declared["_DEDENT"]
        self._first = FirstSets(grammar.start, self.meter)
        solver, prefixes = reading.solver, Prefixes(reading.solver, self.meter)
        self._takes_blank_lines = any(solver.matches(lines, end * 2) for end in ("\n", "\r\n"))
        self._line_end = ir.Terminal(ir.And([lines, ir.Seq([ir.ANYTHING, ir.Text("\n")])]), name=newline.name)
        self._skip = repeat(alt(grammar.ignore), 0, None)
        self._skip_lines = repeat(alt([*grammar.ignore, newline]), 0, None)

        # What the newline terminal would have taken cannot begin a line.
        taken = alt([_BLANK, lines]) if self._takes_blank_lines else _BLANK
        self._untaken = ir.Not(ir.Seq([taken, ir.ANYTHING]))
        margin = prefixes.first_chars(taken)
        visible = [t for t in grammar.ignore if not solver.is_empty(ir.And([t.pattern, self._untaken]))]
        self._aside = seq([alt(map(self._first_in_line, visible)), self._skip])
        texts = [leaf for leaf in self._first.bits if isinstance(leaf, ir.Terminal)]
        self._awkward = {newline, self._indent, self._dedent}
        self._awkward |= {t for t in texts if charset.overlap(prefixes.first_chars(t.pattern), margin)}
        self._awkward_bits = NULLABLE | sum(self._first.bits.get(leaf, 0) for leaf in self._awkward)
        self._by_column = self._holders()
        self._margins = _margins()
        self._blocks: dict[tuple[ir.Node, ...], ir.Rule] = {}
        self._deeper: dict[ir.Node, ir.Rule] = {}
        """The bodies that stand for a block in their column or in any deeper one."""

    def start(self) -> ir.Rule:
        paths = self.run(self._start, self._start.name, _IN_LINE, 0)
        return ir.Rule(self._start.name, ir.Seq([self._skip, alt(paths.values())]))

    def _holders(self) -> set[Part]:
        """The nodes in which a line can begin."""
        users: dict[Part, list[Part]] = {}
        for node in self._first.nodes:
            for part in parts_of(node):
                users.setdefault(part, []).append(node)
        found: set[Part] = {self._newline, self._indent, self._dedent}
        for node in (pending := list(found)):
            pending += set(users.get(node, ())) - found
            found.update(users.get(node, ()))
        return found

    def _first_in_line(self, terminal: ir.Terminal) -> ir.Terminal:
        return replace(terminal, pattern=ir.And([terminal.pattern, self._untaken]))

    def _lead(self, column: int) -> ir.Node:
        return seq([self._margins[column], repeat(self._aside, 0, 1)])

    def paths(self, node: ir.Node, state: int, context: int) -> Paths:
        if block := self._deeper.get(node):
            here = super().paths(node, state, context)
            lines = [done for end, done in here.items() if end not in (_IN_LINE, _ENDED)]
            trailing = {_ENDED: seq([alt(lines), self._margins[context]])} if lines else {}
            return union([self._beyond(block, context), here, trailing])
        if state in (_IN_LINE, _ENDED) or self._first.of(node) & self._awkward_bits:
            return super().paths(node, state, context)
        lead = self._lead(context)
        return {end: seq([lead, rest]) for end, rest in super().paths(node, _IN_LINE, context).items()}

    def rule(self, rule: ir.Rule, state: int, context: int) -> Paths:
        is_anywhere = state == _IN_LINE and context > 0 and rule not in self._by_column
        return super().rule(rule, state, 0 if is_anywhere else context)

    def leaf(self, leaf: ir.Node, state: int, context: int) -> Paths:
        assert isinstance(leaf, ir.Terminal)
        if _step(leaf) or leaf in (self._indent, self._dedent):
            raise self._unpaired(leaf)
        if state == _ENDED or (leaf is self._newline and context == _IN_BRACKETS):
            return {}
        if leaf is not self._newline:
            lead = [leaf] if state == _IN_LINE else [self._lead(context), self._first_in_line(leaf)]
            return {_IN_LINE: seq([*lead, self._skipped(context)])}
        if state == _IN_LINE:
            return {_NEW_LINE: self._line_end}
        aside = self._aside if self._takes_blank_lines else repeat(self._aside, 0, 1)
        return (
            {} if aside is ir.NOTHING else {_NEW_LINE: seq([self._margins[context], aside, self._line_end])}
        )

    def _skipped(self, context: int) -> ir.Node:
        return self._skip_lines if context == _IN_BRACKETS else self._skip

    def sequence(self, items: Sequence[ir.Node], state: int, context: int) -> Paths:
        paths: Paths = {state: ir.EMPTY}
        at = 0
        while at < len(items):
            item = items[at]
            if item is self._indent:
                end = self._partner(items, at, [(one is item) - (one is self._dedent) for one in items[at:]])
                paths = self._block(paths, tuple(items[at + 1 : end]), context)
            elif _step(item) > 0:
                end = self._partner(items, at, list(map(_step, items[at:])))
                paths = self._bracketed(paths, items[at : end + 1], context)
            else:
                end, paths = at, self.extend(paths, item, context)
            at = end + 1
        return paths

    def _partner(self, items: Sequence[ir.Node], at: int, steps: list[int]) -> int:
        self.meter.charge(len(steps) * 4)
        depth = 0
        for end, step in enumerate(steps, at):
            if (depth := depth + step) == 0:
                return end
        raise self._unpaired(items[at])

    def _bracketed(self, paths: Paths, items: Sequence[ir.Node], context: int) -> Paths:
        starts = [
            done if state == _IN_LINE else seq([done, self._lead(context)])
            for state, done in paths.items()
            if state != _ENDED
        ]
        inside = self.sequence(items[1:-1], _IN_LINE, _IN_BRACKETS).get(_IN_LINE) if starts else None
        if inside is None:
            return {}
        return {
            _IN_LINE: seq(
                [alt(starts), items[0], self._skip_lines, inside, items[-1], self._skipped(context)]
            )
        }

    def _block(self, paths: Paths, items: tuple[ir.Node, ...], column: int) -> Paths:
        if _NEW_LINE not in paths or column == _IN_BRACKETS:
            return {}
        if items not in self._blocks:
            self._blocks[items] = ir.Rule(self._calls[-1][0].name, ir.Seq(items))
            self._deeper[body_of(self._blocks[items])] = self._blocks[items]
        deeper = self._beyond(self._blocks[items], column)
        return union(
            {_ENDED if end in (_IN_LINE, _ENDED) else _DEDENTED: seq([paths[_NEW_LINE], block])}
            for end, block in deeper.items()
            if end != _INDENTED
        )

    def _beyond(self, block: ir.Rule, column: int) -> Paths:
        return self.rule(block, _INDENTED, column + 1) if column < DEEPEST_COLUMN else {}

    def _unpaired(self, leaf: ir.Node) -> ConstraintError:
        name = self._calls[-1][0].name
        what = leaf.name if isinstance(leaf, ir.Terminal) else "a bracket"
        cause = f"with indent=True, {what} needs its partner in the same alternative of {name}"
        definition = self._scope.definitions.get(name)
        return definition.error(cause) if definition else ConstraintError(cause)


def _step(node: ir.Node) -> int:
    """1 for an opening bracket or a choice of such, and -1 for a closing one."""
    if isinstance(node, ir.Alt) and len(steps := set(map(_step, node.items))) == 1:
        return steps.pop()
    is_text = isinstance(node, ir.Terminal) and isinstance(node.pattern, ir.Text)
    return _BRACKETS.get(node.pattern.text, 0) if is_text else 0  # type: ignore[union-attr]


def _margins() -> list[ir.Node]:
    """For each column, the blanks that reach it."""
    widths: list[ir.Node] = [ir.EMPTY]
    for column in range(1, DEEPEST_COLUMN + 1):
        tab = seq([ir.Text("\t"), widths[column - _TAB]]) if column >= _TAB else ir.NOTHING
        widths.append(alt([seq([ir.Text(" "), widths[-1]]), tab]))
    return [ir.EMPTY, *(ir.Terminal(width, name="indentation") for width in widths[1:])]
