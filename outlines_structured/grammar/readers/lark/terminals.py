"""Makes `ir` terminals that end where those of Lark's Earley parser do.

With its `dynamic` lexer, a terminal ends where `re.match` on the whole text does. Its
`dynamic_complete` lexer also tries `re.match` on each shorter piece of that match, except for ignored
terminals. So there a text is a terminal's when `re.match` on that text alone takes all of it.
"""

from __future__ import annotations

from functools import lru_cache

from outlines_structured.characters.unicode import character_ignoring_case
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import has_assertion
from outlines_structured.grammar.build import repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

from ..regex import tree
from ..regex.lower import Lowering, shortest_match
from ..regex.python import parse_python
from .compose import Composer, Pattern
from .definitions import Definition, Namespace
from .syntax import Expression, Source


class Terminals:
    """The `Symbols` of the `lark` dialect. `declared` is what the names of a `%declare` may stand for."""

    def __init__(self, greedy: bool, declared: dict[str, ir.Terminal], meter: Meter) -> None:
        self.notes: list[str] = []
        self._greedy = greedy
        self._declared = declared
        self._meter = meter
        self._composer = Composer(meter)
        self._lowering = Lowering(meter)
        self._written: dict[str, ir.Node] = {}
        self._named: dict[Definition, ir.Node] = {}
        self._made: dict[tuple[str, str, bool, bool], tuple[ir.Terminal, bool]] = {}

    def named(self, definition: Definition) -> ir.Node:
        if not definition.bodies and definition.name in self._declared:
            return self._declared[definition.name]
        if definition not in self._named:
            pattern, source = self._composer.definition(definition), definition.scope.source
            self._named[definition] = self._symbol(pattern, definition.name, source, definition.at)
        return self._named[definition]

    def written(self, expression: Expression, scope: Namespace) -> ir.Node:
        spelling = expression.text
        if spelling not in self._written:
            pattern = self._composer.pattern(expression, scope)
            self._written[spelling] = self._symbol(pattern, spelling, scope.source, expression.at)
        return self._written[spelling]

    def with_options(self, definition: Definition) -> None:
        """This dialect has no options."""

    def ignored(self, body: Expression, scope: Namespace) -> ir.Terminal:
        first = body
        while first.items and first.kind != "range":
            first = first.items[0]
        return self._make(self._composer.pattern(body, scope), first.text, True, scope.source, first.at)[0]

    def every_match(self, definition: Definition) -> ir.Node:
        """All the texts that the regex of a terminal matches, whichever `re` would prefer."""
        self.named(definition)  # its errors have their place
        parsed = parse_python(self._composer.definition(definition).regex(), self._meter)
        self._meter.take_notes()
        return self._lowering.every_match(parsed)

    def _symbol(self, pattern: Pattern, name: str, source: Source, at: int) -> ir.Node:
        terminal, may_be_empty = self._make(pattern, name, self._greedy, source, at)
        if not may_be_empty:
            return terminal
        self.notes.append(f"{name} can be empty, which lark refuses; here it is optional")
        return repeat(terminal, 0, 1)

    def _make(
        self, pattern: Pattern, name: str, greedy: bool, source: Source, at: int
    ) -> tuple[ir.Terminal, bool]:
        """The terminal, and whether the pattern may match the empty text too."""
        key = pattern.value, pattern.flags, pattern.is_text, greedy
        if key in self._made:
            return self._made[key]
        if pattern.is_text and pattern.value.isascii():
            self._made[key] = ir.Terminal(self._string(pattern), ir.Encoding.PLAIN, name), False
            return self._made[key]
        try:
            parsed = parse_python(pattern.regex(), self._meter)
        except ConstraintError as error:
            if error.line is None:
                raise
            raise source.placed(error, at, f"in the regex of {name}, ") from None
        self.notes += [f"in the regex of {name}, {note}" for note in self._meter.take_notes()]
        self._made[key] = self._terminal(parsed, name, greedy), not shortest_match(parsed)
        return self._made[key]

    def _string(self, pattern: Pattern) -> ir.Node:
        """Most terminals are keywords and punctuation, which need no regex."""
        if not pattern.flags:
            return ir.Text(pattern.value)
        self._meter.charge(len(pattern.value) * NODE_COST)
        return seq(map(_in_either_case, pattern.value))

    def _terminal(self, parsed: tree.Tree, name: str, greedy: bool) -> ir.Terminal:
        if not greedy and _looks_outside(parsed, 0):
            self.notes.append(f"{name} looks at the text around it, so it stays greedy")
            greedy = True
        pattern = self._lowering.preferred_match(parsed, ends_text=not greedy)
        in_context = greedy and has_assertion(pattern)
        return ir.Terminal(pattern, ir.Encoding.IN_CONTEXT if in_context else ir.Encoding.PLAIN, name)


@lru_cache(maxsize=1024)
def _in_either_case(character: str) -> ir.Node:
    return ir.Chars(character_ignoring_case(ord(character), False))


def _looks_outside(node: tree.Tree, before: int) -> bool:
    """Whether an assertion may see past the ends of a match, given the least length `before` this node."""
    match node:
        case tree.Concat(items):
            for item in items:
                if _looks_outside(item, before):
                    return True
                before += shortest_match(item)
        case tree.Branch(items):
            return any(_looks_outside(item, before) for item in items)
        case tree.Loop(item) | tree.Atomic(item):
            return _looks_outside(item, before)
        case tree.Look(item, behind):
            width = shortest_match(item)
            return not behind or width > before or _looks_outside(item, before - width)
    return isinstance(node, tree.Anchor)
