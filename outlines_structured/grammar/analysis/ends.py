"""An end-of-sequence token ends the text, so a grammar must not demand more after naming one."""

from __future__ import annotations

from collections.abc import Container, Iterator

from ...errors import ConstraintError
from .. import ir
from .graph import Part, between_terminals, finishable


def check_ends(start: ir.Rule, ends: Container[Part], solver: ir.Solver) -> None:
    def parts_of(node: Part) -> list[Part]:
        """A terminal or an object that cannot be empty gets a part that cannot."""
        if not isinstance(node, ir.Terminal | ir.Members):
            return list(between_terminals(node))
        is_text = isinstance(node, ir.Terminal) and node.encoding in (ir.Encoding.PLAIN, ir.Encoding.ESCAPED)
        return (
            []
            if is_text and isinstance(node, ir.Terminal) and solver.matches(node.pattern, "")
            else [ir.NOTHING]
        )

    nullable = finishable(start, lambda leaf: isinstance(leaf, ir.Text) and not leaf.text, parts_of)

    def inner(node: Part, is_followed: bool) -> Iterator[tuple[Part, bool]]:
        if isinstance(node, ir.Repeat):
            is_followed |= node.min > 1 and node.item not in nullable
        for part in reversed(parts_of(node)):
            yield part, is_followed
            is_followed |= isinstance(node, ir.Seq) and part not in nullable

    uses: list[tuple[Part, bool]] = [(start, False)]  # a node, and whether some text must follow it there
    seen = set(uses)
    for node, is_followed in uses:
        if is_followed and isinstance(node, ir.Terminal) and node in ends:
            raise ConstraintError(f"the token {node.name} ends the text, but more must follow it here")
        fresh = {*inner(node, is_followed)} - seen
        seen |= fresh
        uses += fresh
