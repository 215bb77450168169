"""Keeps an overruled model from tokens that win only because all that it meant is forbidden.

Such a token fills a place and says nothing, or something false: more whitespace, an escape for a plain
letter, or a minus sign.
"""

from __future__ import annotations

import re

from ...vocabulary import Vocabulary
from ..cursor import Cursor
from ..guides import Enforcer
from ..rewriting import Rewriter

_IDLING = re.compile(rb"(?:\t [ \t]*\t|\n\s*\n\s*\n)[ \t]*\Z")  # no layout has these
_NEEDED_ESCAPES = (rb"\\", rb"\"", rb"\n", rb"\r", rb"\t")
_MINUS = re.compile(rb"[\s\"\[:]*-")
_LOOK_BACK = 16  # bytes


def avoid_fillers(job: Rewriter, favourite: int) -> None:
    """Before the mask's own choice in JSON, in the place of a forbidden `favourite`."""
    scanner, guide, vocabulary = job.cursor.place.scanner, job.guide, job.vocabulary
    if scanner is None or scanner.end is not None or not isinstance(guide, Enforcer):
        return
    wanted, before = vocabulary.tokens[favourite], job.cursor.text[-_LOOK_BACK:]
    if scanner.in_string:
        if not (
            scanner.in_escape or any(map(guide.takes, _NEEDED_ESCAPES))
        ):  # it would spell `0` as `\u0030`
            guide.avoid(*vocabulary.text_encoder.tokens_that_extend(b"\\"), *job.encode(b"\\"))
        return
    if before[-1:].isspace() and not wanted[:1].isspace():
        avoid_blanks(job)
    # " -" is often a token where " 1" is none, so it wins wherever the model wants a space and a word.
    if scanner.start is None and wanted.strip() and not _MINUS.match(wanted):
        guide.avoid(*vocabulary.derived(_minus_tokens))


def is_idling(cursor: Cursor) -> bool:
    """Whether the model writes whitespace only because it likes nothing else that the mask allows."""
    scanner, before = cursor.place.scanner, cursor.text[-_LOOK_BACK:]
    return scanner is not None and not scanner.in_string and _IDLING.search(before) is not None


def avoid_blanks(job: Rewriter) -> None:
    assert isinstance(job.guide, Enforcer)
    job.guide.avoid(*job.vocabulary.derived(_blank_tokens))


def _blank_tokens(vocabulary: Vocabulary) -> list[int]:
    return [token for token, data in enumerate(vocabulary.tokens) if data.isspace()]


def _minus_tokens(vocabulary: Vocabulary) -> list[int]:
    return [token for token, data in enumerate(vocabulary.tokens) if data.strip() == b"-"]
