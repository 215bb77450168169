"""Keeps an overruled model from tokens that win only because all that it meant is forbidden.

Such a token fills a place and says nothing, or something false: more whitespace, an escape for a plain
letter, a minus sign, or more of a value that the model has ended.
"""

from __future__ import annotations

import re

from ...vocabulary import Vocabulary
from ..cursor import Cursor
from ..guides import Enforcer
from ..rewriting import Rewriter

_IDLING = re.compile(rb"(?:\t [ \t]*\t|\n\s*\n\s*\n)[ \t]*\Z")  # no layout has these
_NEEDED_ESCAPES = (rb"\\", rb"\"", rb"\n", rb"\r", rb"\t")
_IN_NUMBER = re.compile(rb"[0-9.eE]")
_MINUS = re.compile(rb"[\s\"\[:]*-")
_LOOK_BACK = 16  # bytes


def avoid_fillers(job: Rewriter, favourite: int) -> None:
    """Before the mask's own choice in JSON, in the place of a forbidden `favourite`."""
    scanner, guide, vocabulary = job.cursor.place.scanner, job.guide, job.vocabulary
    if scanner is None or scanner.end is not None or not isinstance(guide, Enforcer):
        return
    wanted, before = vocabulary.tokens[favourite], job.cursor.text[-_LOOK_BACK:]
    if scanner.start is not None and (spans := scanner.copy().feed(wanted)):
        _keep_the_end(job, guide, wanted[: spans[0].end - scanner.offset])
    if scanner.in_string:
        needs_escapes = scanner.in_escape or any(map(guide.takes, _NEEDED_ESCAPES))
        if not needs_escapes:  # then a backslash could only spell `0` as `\u0030`
            guide.avoid(*_tokens_that_begin(vocabulary, b"\\"))
        return
    if before[-1:].isspace() and wanted[:1] not in (b" ", b"\n", b"\t", b"{", b"["):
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


def _keep_the_end(job: Rewriter, guide: Enforcer, rest: bytes) -> None:
    """The model would end its value with `rest`. If only what follows is forbidden, it still ends."""
    if not any(guide.takes(rest + closer) for closer in (b",", b"}", b"]")):
        return
    if rest:
        guide.prefer(*_tokens_that_begin(job.vocabulary, rest))
    else:
        guide.avoid(*job.vocabulary.derived(number_tokens))


def _tokens_that_begin(vocabulary: Vocabulary, data: bytes) -> list[int]:
    encoder = vocabulary.text_encoder
    exact = [it for it in encoder.longest_matches(data)[:1] if vocabulary.tokens[it] == data]
    return [*exact, *encoder.tokens_that_extend(data)]


def number_tokens(vocabulary: Vocabulary) -> list[int]:
    return [token for token, data in enumerate(vocabulary.tokens) if _IN_NUMBER.match(data)]


def _blank_tokens(vocabulary: Vocabulary) -> list[int]:
    return [token for token, data in enumerate(vocabulary.tokens) if data.isspace()]


def _minus_tokens(vocabulary: Vocabulary) -> list[int]:
    return [token for token, data in enumerate(vocabulary.tokens) if data.strip() == b"-"]
