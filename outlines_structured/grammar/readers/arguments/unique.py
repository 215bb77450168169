"""Keeps an array with uniqueItems from running out of values once its items are respelled.

The engine withholds a comma only when a distinct terminal that is used up comes right after it. Where a
marker stands between the two, or values were lost, the number of items has to be bounded instead.
"""

from __future__ import annotations

from math import inf

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir

from .compact import constants, distinct_terminals, is_any_text, is_text
from .spelling import Spelling

_MANY = 2048


def bounded(body: ir.Node, spelling: Spelling, *, raw: bool, tagged: bool = False) -> ir.Node:
    """The compact body of an array. Markers come before its strings if `raw`, and before all if `tagged`."""
    terminals = dict.fromkeys(distinct_terminals(body))
    strings = [terminal for terminal in terminals if terminal.encoding == ir.Encoding.JSON_STRING]
    if not strings and not tagged:
        return body
    before = {terminal: _count(terminal.pattern, spelling) for terminal in terminals}
    after = before | {
        one: _count(spelling.raw_pattern(one) if raw else spelling.filtered(one.pattern), spelling)
        for one in strings
        if before[one] < inf
    }
    total = sum(after.values())
    is_at_risk = any(after[one] < (inf if raw else before[one]) for one in strings)
    if not is_at_risk and not (tagged and 0 < total < inf):
        return body
    capped = _capped(body, int(total)) if total < inf else None
    if capped is None or (raw and len(terminals) > 1):
        raise ConstraintError(
            "in this style, uniqueItems over few values needs one type, and no prefixItems or contains"
        )
    spelling.is_narrowed = True
    return capped


def _count(pattern: ir.Node, spelling: Spelling) -> float:
    """Infinite for more values than a text will use up. A number has several spellings."""
    if isinstance(pattern, ir.Repeat) and is_any_text(pattern):
        return 1 if pattern.max == 0 else inf
    listed = constants(pattern)
    texts = spelling.solver.examples(pattern, _MANY) if listed is None else listed
    spelling.meter.charge(10 * len(texts))
    return inf if listed is None and len(texts) == _MANY else len(set(map(_as_the_engine_compares, texts)))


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
