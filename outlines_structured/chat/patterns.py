"""The literals of a format as patterns, and how they are found in a text that is still growing.

A pattern is a text in which `GAP` stands for any whitespace, and `WORD` for the name of a tool.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ..constraints.turns import GAP, WORD
from .formats import MARKER

NO, UNDECIDED = -1, -2
"""What `match` gives in place of an offset."""

_PIECE = re.compile(rf"(\s*)({MARKER.pattern}|\S|\Z)")
_SPACE = re.compile(r"[ \t\r\n]*")


def loosened(literal: str) -> str:
    """With a gap around each marker and between the signs of JSON, and in place of a tag's line break."""
    if not literal.strip():
        return literal
    pattern, is_after_sign = "", False
    for (_, left), (space, right) in pairwise([("", ""), *_PIECE.findall(literal)]):
        is_sign = right in ("{", "}", "[", "]", ",") or (left, right) == ('"', ":")
        in_json = (is_after_sign or left in ('"', "")) and (is_sign or right in ('"', ""))
        in_json = in_json and (bool(space) or right not in (",", ":"))
        is_beside_tag = space and (left in (">", ")", ",") or right == "<")
        is_gap = len(left) > 1 or len(right) > 1 or (in_json and (is_sign or is_after_sign)) or is_beside_tag
        pattern += (GAP if is_gap else space) + right
        is_after_sign = is_sign
        if not right:
            break
    return pattern


def skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def match(pattern: str, text: str, at: int = 0, names: Sequence[str] = ()) -> int:
    """Where a pattern that begins at an offset ends. `UNDECIDED` if the text ends before it is known.

    Whitespace at the end of the pattern is not waited for.
    """
    before, word, after = pattern.partition(WORD)
    for number, piece in enumerate(before.split(GAP)):
        at = skip_space(text, at) if number else at
        if not text.startswith(piece, at):
            return UNDECIDED if piece.startswith(text[at : at + len(piece)]) else NO
        at += len(piece)
    if not word:
        return at
    ends = {
        match(name + after, text, at) for name in names if name[0] == text[at : at + 1] or at == len(text)
    }
    return UNDECIDED if UNDECIDED in ends else max(ends, default=NO)


def start_of_partial(text: str, markers: Iterable[str]) -> int:
    """Where the text begins to spell one of the markers that it does not finish; else its length."""
    start = len(text)
    for marker in markers:
        at = text.find(marker[0], max(0, len(text) - len(marker) + 1), start)
        while at >= 0 and not marker.startswith(text[at:]):
            at = text.find(marker[0], at + 1, start)
        start = at if at >= 0 else start
    return start


def find_first(text: str, markers: Sequence[str]) -> int:
    """Where the first of the markers stands; -1 if none does."""
    found = re.search("|".join(map(re.escape, markers)), text) if markers else None
    return found.start() if found else -1
