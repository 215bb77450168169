"""Runs of whole words of a document."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated, Any, TypeAlias

from ..errors import ConstraintError
from .base import Constraint, require_text, with_text_keyword

_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff"
)
"""The scripts that put no spaces between words, from Thai to Han. Each of their letters counts as a word."""
_ZERO_WIDTH_SPACE = "\u200b"


def pieces(text: str) -> list[str]:
    """The words and the other characters of a text, each with the whitespace before it."""
    # `\w` lacks accents, vowel signs and joiners, which belong to the character before them.
    others = sorted({*text} - {_ZERO_WIDTH_SPACE})
    marks = "".join(char for char in others if unicodedata.category(char) in ("Mn", "Mc", "Me", "Cf"))
    marked = f"[{marks}]*+" if marks else ""
    letters = rf"[^\W{_UNSPACED}]++{marked}"
    word = rf"{letters}(?:(?:['\u2019]|(?<=\d)[.,](?=\d))?{letters})*+"
    return re.findall(rf"\s*+(?:{word}|\S{marked})", text.rstrip())


def is_word(piece: str) -> bool:
    first = piece.lstrip()[0]
    return first.isalnum() or first == "_"


def can_open(piece: str) -> bool:
    """Whether a quote can begin with a piece. The full stop that ends a word cannot."""
    return piece[0].isspace() or is_word(piece)


@dataclass(frozen=True, repr=False)
class Quote(Constraint):
    """A run of whole words that stands in a document, letter for letter."""

    saved_as = "Quote"

    document: str

    def __post_init__(self) -> None:
        require_text(self.document, "the document of a Quote")
        if not re.search(r"\w", self.document):
            raise ConstraintError("the document of a Quote has no word to quote")

    def __repr__(self) -> str:
        return f"Quote({self.document[:60]!r}{'...' if len(self.document) > 60 else ''})"

    def source_text(self) -> str:
        return self.document

    def document_pieces(self) -> list[str]:
        """With a space in front, so that the first piece can open a quote. A byte-order mark is a space."""
        return pieces(" " + re.sub("^\ufeff", " ", self.document))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Each `(start, end)` at which the document has this quote, in order. Empty if it is no quote."""
        require_text(text, "a quote")
        wanted, have = pieces(text), self.document_pieces()
        if text != text.strip() or not wanted or (len(wanted) == 1 and not is_word(text)):
            return []
        ends = list(accumulate(map(len, have), initial=-1))
        return [
            (ends[at] - len(wanted[0]), ends[at] - len(wanted[0]) + len(text))
            for at in _occurrences(wanted[1:], have)
            if at and can_open(have[at - 1]) and have[at - 1].lstrip() == wanted[0]
        ]

    def around(self, start: int, end: int) -> str:
        """The shortest quote that has all the words of `document[start:end]`."""
        have = self.document_pieces()
        ends = list(accumulate(map(len, have), initial=-1))
        openers = [ends[at] for at, piece in enumerate(have) if can_open(piece)]
        first = max((at for at in openers if at <= start), default=0)
        return self.document[max(first, 0) : next((at for at in ends if at >= end), None)].strip()


class _QuotedMark:
    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        return with_text_keyword(handler(core), {QUOTED: True}, "Quoted")

    def __repr__(self) -> str:
        return "quoted"


QUOTED = "quoted"
"""The key of `x-outlines` for a quote whose document is not known yet."""

Quoted: TypeAlias = Annotated[str, _QuotedMark()]
"""A str that is a `Quote` of the text at hand: the user's last message, or the piece of a document."""


def _occurrences(wanted: list[str], have: list[str]) -> list[int]:
    """Knuth, Morris and Pratt's search, which takes linear time in a repetitive document too."""
    joined = [*wanted, "", *have]  # no piece is empty
    borders = [0] * len(joined)
    for at in range(1, len(joined)):
        length = borders[at - 1]
        while length and joined[at] != joined[length]:
            length = borders[length - 1]
        borders[at] = length + (joined[at] == joined[length])
    count = len(wanted)
    return [at - 2 * count for at in range(2 * count, len(joined)) if borders[at] == count or not count]
