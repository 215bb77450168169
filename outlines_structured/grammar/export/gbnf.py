"""Writes any grammar as GBNF that llama.cpp can follow, never adding a sentence unasked."""

from __future__ import annotations

import re
from dataclasses import replace

from outlines_structured.characters import charset

from .. import ir
from ..analysis.graph import Part, above_terminals, reachable
from ..meter import stack_as_limit
from .plain import InexpressibleError, to_plain
from .plain.ebnf import escape, write_ebnf
from .plain.nodes import Tokens, fold, with_children
from .plain.recursion import without_left_recursion
from .tidy import tidy

_ONE_KEY = (
    "GBNF cannot keep keys from repeating, so an object takes at most one key of each kind that the schema "
    "does not name; strict=False (--no-strict) allows any number, repeats included"
)
_REPEATS = "keys that the schema does not name may repeat"
_TOKEN_NAME = re.compile(r"<(?!\[)[^>\s]*>")
_MOST_TOKENS = 1000


def write_gbnf(grammar: ir.Grammar, solver: ir.Solver, *, keys_may_repeat: bool) -> tuple[str, list[str]]:
    """The text, and the notes on where its language differs. They also open the text, as comments."""
    notes = []
    if any(isinstance(node, ir.Members) and node.others for node in reachable(grammar.start)):
        notes.append(_REPEATS if keys_may_repeat else _ONE_KEY)
        if not keys_may_repeat:
            grammar = replace(grammar, start=_with_single_keys(grammar.start))
    with stack_as_limit():
        try:
            plain = to_plain(grammar, solver)
        except InexpressibleError as error:
            raise InexpressibleError(f"GBNF cannot say this: {error}") from None
        start = without_left_recursion(plain.start, solver.meter)
    notes += plain.notes
    comments = "".join(f"# {line}\n" for note in notes for line in f"note: {note}".splitlines())
    return comments + write_ebnf(tidy(start), _write_tokens, _write_class), notes


def _with_single_keys(start: ir.Rule) -> ir.Rule:
    """A copy of the rules in which each family of keys counts as one more named key."""
    copies = {rule: replace(rule) for rule in reachable(start) if isinstance(rule, ir.Rule)}
    done: dict[Part, ir.Node] = dict(copies.items())

    def relink(node: Part, parts: list[ir.Node]) -> ir.Node:
        return node if isinstance(node, ir.Terminal) else with_children(node, parts)

    def member(old: ir.Member) -> ir.Member:
        return replace(old, value=copies[old.value]) if isinstance(old.value, ir.Rule) else old

    for copy in copies.values():
        body = copy.body
        if not isinstance(body, ir.Members):
            copy.body = fold(body, relink, above_terminals, done)
            continue
        # The keys of a required family may belong to any other family too.
        required = [other for other in body.others if other.required]
        if len(required) > 1:
            raise InexpressibleError("GBNF cannot keep two required keys apart that the schema does not name")
        come_last = any(named.ordered for named in body.named)
        singles = [replace(other, ordered=come_last) for other in required or body.others]
        copy.body = replace(body, named=[*map(member, (*body.named, *singles))], others=())
    return copies[start]


def _write_tokens(tokens: Tokens) -> str:
    if not tokens.ranges:
        if _TOKEN_NAME.fullmatch(tokens.name):
            return tokens.name
        raise InexpressibleError(
            f"GBNF cannot name the token {tokens.name!r}, only one like <name>; give its id"
        )
    if sum(last - first + 1 for first, last in tokens.ranges) > _MOST_TOKENS:
        raise InexpressibleError(
            f"GBNF has no ranges of tokens, and {tokens.name} is over {_MOST_TOKENS} of them"
        )
    references = [f"<[{id_}]>" for first, last in tokens.ranges for id_ in range(first, last + 1)]
    return references[0] if len(references) == 1 else f"({' | '.join(references)})"


def _write_class(chars: ir.Chars) -> str:
    """Negated if it reaches the end of Unicode. llama.cpp has no short escape for `-`, so that goes last."""
    members = charset.subtract(charset.normalize(chars.ranges), charset.SURROGATES)
    others = charset.complement(charset.normalize(members + charset.SURROGATES))
    if not others:
        return "."
    negated = others[-1][1] < ir.MAX_CHAR
    ranges = others if negated else members
    dash = "-" if (ord("-"), ord("-")) in ranges else ""
    written = [
        ("" if last == first + 1 else "-").join(_class_member(code) for code in dict.fromkeys((first, last)))
        for first, last in ranges
        if (first, last) != (ord("-"), ord("-"))
    ]
    return f"[{'^' * negated}{''.join(written)}{dash}]"


def _class_member(code: int) -> str:
    char = chr(code)
    return {"[": "\\[", "]": "\\]", '"': '"'}.get(char) or escape(char, special="^-")
