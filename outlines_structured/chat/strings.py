"""The escapes in quoted strings, as models write them: a backslash that begins none stands for itself.

So `\\d` in a regex stays a backslash and a `d`, as it does in Python.
"""

from __future__ import annotations

import json
import re

_HEX = "[0-9a-fA-F]"
_JSON_ESCAPE = re.compile(rf'(\\["\\/bfnrt]|\\u{_HEX}{{4}})|(\\(?:u{_HEX}{{0,3}})?\Z)|\\')
_PAIR = rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_PIECE = re.compile(
    rf"{_PAIR}|\\(?:u{_HEX}{{4}}|U00{_HEX}{{6}}|x{_HEX}{{2}}|[0-7]{{1,3}}|.)|[\"']", re.DOTALL
)
_LONGEST_ESCAPE = 12
_SHORT = {"\n": "", **dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True))}


def mend_escapes(text: str) -> tuple[str, str]:
    """A piece of JSON with each stray backslash doubled, and apart from it an escape that is unfinished."""
    unfinished = ""

    def mend(found: re.Match[str]) -> str:
        nonlocal unfinished
        unfinished = found[2] or ""
        return found[1] or ("" if unfinished else "\\\\")

    return _JSON_ESCAPE.sub(mend, text), unfinished


def read_quoted(text: str, start: int, quote: str, *, is_json: bool) -> tuple[str, int, bool]:
    """What is certain of a string from an offset inside it, where that ends, and whether the string does."""
    pieces, at = [], start
    for found in _PIECE.finditer(text, start):
        pieces.append(text[at : found.start()])
        if found[0] == quote:
            return "".join(pieces), found.end(), True
        if (
            len(found[0]) > 1
            and len(text) - found.start() < _LONGEST_ESCAPE
            and quote not in text[found.end() :]
        ):
            return "".join(pieces), found.start(), False
        pieces.append(_unescaped(found[0], is_json=is_json))
        at = found.end()
    rest = text[at:].removesuffix("\\")
    return "".join([*pieces, rest]), at + len(rest), False


def _unescaped(escape: str, *, is_json: bool) -> str:
    kind, digits = escape[1:2], escape[2:]
    if kind == "u" and digits:
        return str(json.loads(f'"{escape}"'))
    if kind in ("x", "U") and digits and int(digits, 16) <= 0x10FFFF:
        return chr(int(digits, 16))
    if kind in tuple("01234567"):
        return chr(int(escape[1:], 8))
    return "/" if is_json and kind == "/" else _SHORT.get(kind, escape)
