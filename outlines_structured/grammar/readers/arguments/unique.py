"""Keeps an array with uniqueItems from running out of values once its items are respelled.

The engine withholds a comma only when a distinct terminal that is used up comes right after it. Where a
marker stands between the two, or values were lost, the number of items has to be bounded instead.
"""

from __future__ import annotations

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir

from .compact import distinct_terminals, is_any_text, is_text
from .spelling import Spelling

_MANY = 1024


def bounded(body: ir.Node, spelling: Spelling, *, raw: bool, tagged: bool = False) -> ir.Node:
    """The compact body of an array. Markers come before its strings if `raw`, and before all if `tagged`."""
    counts, is_at_risk = {}, False
    for terminal in dict.fromkeys(distinct_terminals(body)):
        is_string = terminal.encoding == ir.Encoding.JSON_STRING
        pattern = terminal.pattern
        if is_string:
            pattern = spelling.raw_pattern(pattern) if raw else spelling.filtered(pattern)
        counts[terminal] = _MANY if is_any_text(terminal.pattern) else _count(pattern, spelling)
        if is_string and counts[terminal] < _MANY:
            is_at_risk |= raw or counts[terminal] < _count(terminal.pattern, spelling)
    total = sum(counts.values())
    if not is_at_risk and not (tagged and 0 < total < _MANY):
        return body
    capped = _capped(body, total) if total < _MANY else None
    if capped is None or (raw and len(counts) > 1):
        raise ConstraintError(
            "in this style, uniqueItems over few values needs one type, and no prefixItems or contains"
        )
    spelling.is_narrowed = True
    return capped


def _count(pattern: ir.Node, spelling: Spelling) -> int:
    """A number has several spellings, which count as one value."""
    texts = spelling.solver.examples(pattern, 2 * _MANY + 2)
    spelling.meter.charge(10 * len(texts))
    return min(len({_as_the_engine_compares(text) for text in texts}), _MANY)


def _as_the_engine_compares(text: str) -> str:
    if text.strip("-.0123456789") or not text.strip("-."):
        return text
    text = text.rstrip("0").removesuffix(".") if "." in text else text
    return "0" if text == "-0" else text


def _capped(body: ir.Node, most: int) -> ir.Node | None:
    """With at most so many items, if the body is a plain list."""
    match body:
        case ir.Alt([empty, filled]) if is_text(empty, "[]"):
            capped = _capped(filled, most)
            return None if capped is None else ir.Alt([empty, capped])
        case ir.Seq([_, ir.Seq([first, ir.Seq([_, item])]), _]) if first is item:
            return body if most >= 2 else ir.NOTHING
        case ir.Seq([opening, ir.Seq([first, ir.Repeat(ir.Seq([_, item])) as more]), closing]) if (
            first is item
        ):
            most = most - 1 if more.max is None else min(most - 1, more.max)
            if most < more.min:
                return ir.NOTHING
            return ir.Seq([opening, ir.Seq([first, ir.Repeat(more.item, more.min, most)]), closing])
    return None
