"""Prints a plain grammar without recursion as a regex in the syntax of Rust's regex crate."""

from __future__ import annotations

from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part, through_rules
from outlines_structured.grammar.export.plain.ebnf import write_count
from outlines_structured.grammar.export.plain.nodes import fold, scalar_ranges


def unrolled_size(node: ir.Node) -> int:
    """How many characters and classes it has with each repeat written out. `CycleError` if it recurses."""

    def size(part: Part, sizes: list[int]) -> int:
        if isinstance(part, ir.Repeat):
            return sizes[0] * (part.max or part.min + 1)
        return max(len(part.text) if isinstance(part, ir.Text) else sum(sizes), 1)

    return fold(node, size, through_rules)


def write_regex(node: ir.Node) -> str:
    """Check `unrolled_size` first: a shared node is written out at each use."""
    return fold(node, _write, through_rules)


def _write(node: Part, parts: list[str]) -> str:
    match node:
        case ir.Text():
            return "".join(_escape(ord(char)) for char in node.text)
        case ir.Chars():
            return f"[{''.join(map(_write_range, scalar_ranges(node.ranges)))}]"
        case ir.Alt():
            return f"(?:{'|'.join(parts)})"
        case ir.Repeat():
            grouped = isinstance(node.item, ir.Chars | ir.Alt)
            return (parts[0] if grouped else f"(?:{parts[0]})") + write_count(node)
    return "".join(parts)


def _write_range(chars: tuple[int, int]) -> str:
    return "-".join(map(_escape, dict.fromkeys(chars)))


def _escape(code: int) -> str:
    return chr(code) if code < 0x80 and chr(code).isalnum() else f"\\u{{{code:x}}}"
