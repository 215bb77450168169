"""Parses the text of a Lark grammar, with the parser that the `lark` package uses for that."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, TypeAlias

from lark import Token, UnexpectedCharacters, UnexpectedToken
from lark.load_grammar import _get_parser

from outlines_structured.errors import ConstraintError, error_in_text
from outlines_structured.grammar.meter import Meter

Syntax: TypeAlias = Any
"""A `lark.Tree`. What its children are depends on its `data`, which types cannot say."""

_CHARACTER_COST = 5
_TOKEN_COST = 200
_TOKEN = re.compile(r"\w+|[^\w\s\"]")  # roughly
_LANDMARK = re.compile(
    r"""(?://|\#)[^\n]* | (?P<literal> "(?:[^"\\\n]++|\\.)*+" | /(?:[^/\\]++|\\[\s\S])*+/ )
      | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<unclosed>["/])
    """,
    re.VERBOSE,
)
_LINE_BREAKS = re.compile(r"((?:\r?\n){20,}+)\s*+")
_CLOSERS = {"_RPAR": "')'", "_RBRA": "']'", "_RBRACE": "'}'"}


@dataclass(frozen=True)
class Source:
    """The text of one grammar. `path` is empty for the user's own, and names an imported one."""

    text: str
    path: str = ""

    def error(self, place: Token | int, cause: str) -> ConstraintError:
        offset = place if isinstance(place, int) else place.start_pos or 0
        return error_in_text(self.text, offset, f"in {self.path}: {cause}" if self.path else cause)


def parse_statements(source: Source, meter: Meter) -> list[Syntax]:
    meter.check_size(source.text)
    meter.charge(len(source.text) * _CHARACTER_COST)
    _check_brackets(source, meter)
    for _ in _TOKEN.finditer(source.text):
        meter.charge(_TOKEN_COST)
    for run in _LINE_BREAKS.finditer(source.text):  # `lark` reads the blanks again for each of the breaks
        meter.charge(len(run[1]) * len(run[0]) // 10)
    # A byte order mark becomes a blank, so that offsets stay as they are.
    text = " " + source.text[1:] if source.text.startswith("\ufeff") else source.text
    try:
        statements: list[Syntax] = _get_parser().parse(text + "\n", "start").children  # type: ignore[no-untyped-call]
    except UnexpectedCharacters as error:
        offset = error.pos_in_stream or 0
        directive = re.match(r"%\w+", text[offset : offset + 40])
        raise source.error(offset, f"unexpected {directive[0] if directive else error.char!r}") from None
    except UnexpectedToken as error:
        raise source.error(min(error.token.start_pos or 0, len(text)), _explain(error)) from None
    return statements


def _check_brackets(source: Source, meter: Meter) -> None:
    """Also finds open literals, on which the lexer of `lark` can backtrack for ever."""
    depth = 0
    for landmark in _LANDMARK.finditer(source.text):
        if landmark.lastgroup == "unclosed":
            kind = "string" if landmark[0] == '"' else "regex"
            raise source.error(landmark.start(), f"this {kind} is never closed")
        if literal := landmark["literal"]:
            is_blank = not literal[1:-1].strip()  # then `_TOKEN` does not see it
            meter.charge(2 * _CHARACTER_COST * len(literal) + _TOKEN_COST * is_blank)
        depth += (landmark.lastgroup == "open") - (landmark.lastgroup == "close")
        meter.check_depth(depth, source.text, landmark.start())


def _explain(error: UnexpectedToken) -> str:
    found = "end of the line" if error.token.type in ("_NL", "$END") else repr(str(error.token).strip()[:40])
    accepted = error.accepts or error.expected
    if "_COLON" in accepted:
        return f"unexpected {found}; expected ':' after the name"
    for kind, closer in _CLOSERS.items():
        if kind in accepted:
            return f"unexpected {found}; is a {closer} missing?"
    if "_IMPORT" in accepted:
        return f"unexpected {found}; expected a definition, or '|' to go on with the last one"
    return f"unexpected {found}"
