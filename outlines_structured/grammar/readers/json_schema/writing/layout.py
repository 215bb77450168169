"""Whitespace, folded into the punctuation. Every schema uses the same few terminals."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple

from outlines_structured.grammar import ir
from outlines_structured.grammar.json_whitespace import GAP

MAX_INDENT_DEPTH = 64
"""A fixed indent needs rules for each depth, so it has to stop somewhere."""


class Brackets(NamedTuple):
    empty: ir.Text | ir.Terminal
    open: ir.Text | ir.Terminal
    close: ir.Text | ir.Terminal


class Punctuation(NamedTuple):
    array: Brackets
    object: Brackets
    colon: ir.Text | ir.Terminal
    comma: ir.Text | ir.Terminal


def _spaced(template: str) -> ir.Terminal:
    parts = [GAP if char == " " else ir.Text(char) for char in template]
    return ir.Terminal(ir.Seq(parts), name=f"'{template.replace(' ', '')}'")


@cache
def _flexible() -> Punctuation:
    array, object_ = (
        Brackets(_spaced(f"{a} {b}"), _spaced(f"{a} "), _spaced(f" {b}")) for a, b in ("[]", "{}")
    )
    return Punctuation(array, object_, _spaced(" : "), _spaced(" , "))


@lru_cache(maxsize=4 * MAX_INDENT_DEPTH)
def _fixed(inside: str, outside: str, colon: str) -> Punctuation:
    array, object_ = (
        Brackets(ir.Text(a + b), ir.Text(a + inside), ir.Text(outside + b)) for a, b in ("[]", "{}")
    )
    return Punctuation(array, object_, ir.Text(colon), ir.Text("," + inside))


def punctuation(whitespace: str | int, depth: int) -> Punctuation:
    """For a container inside `depth` others. An indent is laid out as by `json.dumps`."""
    if isinstance(whitespace, int):
        return _fixed("\n" + " " * (whitespace * (depth + 1)), "\n" + " " * (whitespace * depth), ": ")
    return _flexible() if whitespace == "flexible" else _fixed("", "", ":")
