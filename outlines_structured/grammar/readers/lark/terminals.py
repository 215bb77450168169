"""Makes `ir` terminals that end where those of Lark's Earley parser do.

With its `dynamic` lexer, a terminal ends where `re.match` on the whole text does. Its
`dynamic_complete` lexer also tries `re.match` on each shorter piece of that match, except for ignored
terminals. So there a text is a terminal's when `re.match` on that text alone takes all of it.
"""

from __future__ import annotations

from lark import Token

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import has_assertion
from outlines_structured.grammar.meter import Meter

from ..regex import tree
from ..regex.lower import Lowering, shortest_match
from ..regex.python import parse_python
from .syntax import Source


class Terminals:
    def __init__(self, meter: Meter) -> None:
        self.notes: list[str] = []
        self._meter = meter
        self._lowering = Lowering(meter)
        self._made: dict[tuple[str, bool], tuple[ir.Terminal, bool]] = {}

    def make(
        self, regex: str, name: str, greedy: bool, source: Source, place: Token | int
    ) -> tuple[ir.Terminal, bool]:
        """The terminal, and whether the regex may match the empty text too."""
        if (regex, greedy) not in self._made:
            try:
                parsed = parse_python(regex, self._meter)
            except ConstraintError as error:
                if error.line is None:
                    raise
                located = source.error(place, f"in the regex of {name}, {str(error).splitlines()[0]}")
                raise _of_same_type(error, located) from None
            self.notes += [f"in the regex of {name}, {note}" for note in self._meter.take_notes()]
            self._made[regex, greedy] = self._terminal(parsed, name, greedy), not shortest_match(parsed)
        return self._made[regex, greedy]

    def _terminal(self, parsed: tree.Tree, name: str, greedy: bool) -> ir.Terminal:
        if not greedy and _looks_outside(parsed, 0):
            self.notes.append(f"{name} looks at the text around it, so it stays greedy")
            greedy = True
        pattern = self._lowering.preferred_match(parsed, ends_text=not greedy)
        in_context = greedy and has_assertion(pattern)
        return ir.Terminal(pattern, ir.Encoding.IN_CONTEXT if in_context else ir.Encoding.PLAIN, name)


def _of_same_type(original: ConstraintError, located: ConstraintError) -> ConstraintError:
    original.args, original.line, original.column = located.args, located.line, located.column
    return original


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
