"""Respells JSON that a model wrote as it would write plain text: without escapes, or without its end."""

from __future__ import annotations

import json
import re

from ..cursor import Cursor
from ..rewriting import Rewriter, Steps

_PIECE = re.compile(
    rb"""(?P<fine>[^"\\\x00-\x1f]+ | \\["\\/bfnrt] | \\u[0-9a-fA-F]{4} | \\(?:u[0-9a-fA-F]{0,3})?\Z)
       | (?P<end>"(?=[ \t]*(?:[,:}\]\r\n]|\Z) | [ \t]+["/]).*)
       | \\' | .""",
    re.VERBOSE | re.DOTALL,
)
_OPEN_ESCAPE = re.compile(rb"(?<!\\)(?:\\\\)*+(\\(?:u[0-9a-fA-F]{0,3})?)\Z")
_LONGEST_ESCAPE = len(r"\u0000")


def mend(job: Rewriter, favourite: int) -> Steps[bool]:
    """Writes the twin of a forbidden token, if it has one."""
    place, text = job.cursor.place, job.cursor.text
    scanner, data = place.scanner, job.vocabulary.tokens[favourite]
    if scanner and favourite in job.vocabulary.eos_token_ids:
        brackets = b"".join(b"]" if isinstance(step, int) else b"}" for step in reversed(scanner.path))
        closers = b'"' * scanner.in_string + brackets
        return bool(closers) and (yield from job.replace(place.size, closers))
    at = undecided_from(job.cursor)
    tail = bytes(text[at:]) + data
    if scanner is None:  # JSON may stand inside a grammar, or among other parts
        is_string = b"\\" in tail and job.guide.takes(b"\\\\"[place.size - at :])
    else:
        is_string = at < place.size or (scanner.in_string and scanner.start is not None)
    if scanner and at < place.size and not scanner.in_string and data.startswith(b" "):
        is_string = text.count(b'\\"', job.cursor.values[-1].start) % 2 == 1  # it closes an inner quotation
    return is_string and escaped(tail) != tail and (yield from job.replace(at, escaped(tail)))


def undecided_from(cursor: Cursor) -> int:
    """Where an unfinished escape or a closing quote begins. What either means shows only in the next token.

    If the text ends with neither, this is its length.
    """
    text, scanner, values = cursor.text, cursor.place.scanner, cursor.values
    if text.endswith(b'"'):
        return len(text) - bool(scanner and values and values[-1].end == len(text))
    if b"\\" not in text[-_LONGEST_ESCAPE:] or (scanner and scanner.start is None):
        return len(text)
    found = _OPEN_ESCAPE.search(text, len(text[:-_LONGEST_ESCAPE].rstrip(b"\\")))
    return found.start(1) if found else len(text)


def escaped(data: bytes) -> bytes:
    r"""With `\\d` for `\d`, `\n` for a line break, and `\"` for a quote that the text goes on after.

    `data` begins inside a string, and not inside an escape.
    """

    def mend(piece: re.Match[bytes]) -> bytes:
        if piece["fine"] or piece["end"]:
            return piece[0]
        return b"'" if piece[0] == rb"\'" else json.dumps(piece[0].decode())[1:-1].encode()

    return _PIECE.sub(mend, data)
