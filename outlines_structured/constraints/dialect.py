"""Tells Lark from GBNF."""

from __future__ import annotations

import re

from .texts import Gbnf, Lark

# Only comments can precede the first definition, so no literal is ever mistaken for its `::=`.
# A Lark comment is skipped too, for the sake of a better message about a GBNF grammar that has one.
_GBNF_OPENING = re.compile(
    r"(?:[\s\ufeff]++|(?:#|//)[^\n\r]*+)*+"
    r"[\w<>.-]++(?:\[[^\]\n]*+\])?(?:\s++|#[^\n\r]*+)*+::="
)


def grammar_constraint(text: str) -> Lark | Gbnf:
    """The constraint for a grammar in either dialect."""
    return Gbnf(text) if isinstance(text, str) and _GBNF_OPENING.match(text) else Lark(text)
