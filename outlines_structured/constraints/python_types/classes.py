r"""Character classes: what another regex engine takes for one, and how ECMA-262 says that in few words.

The engine itself is asked which characters match. So its case folding, its set operations and its version
of Unicode need no copy here. A large class is written with general categories, and leaves out characters
that are too new for this Python to know.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
from pydantic_core import SchemaValidator, core_schema

from outlines_structured.characters import charset
from outlines_structured.characters.charset import MAX_CHAR, CharSet
from outlines_structured.characters.unicode import property_chars

_FEW_RANGES = 24
_CATEGORIES = (
    *("L", "Lu", "Ll", "Lt", "Lm", "Lo", "M", "Mn", "Mc", "Me", "N", "Nd", "Nl", "No"),
    *("P", "Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po", "S", "Sm", "Sc", "Sk", "So", "Z", "Cc", "Cf", "Co"),
)


@cache
def _blocks() -> list[str]:
    """Every character, in order, in runs that have no gap."""
    size = 0x800
    every = np.arange(MAX_CHAR + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [every[at : at + size] for at in range(0, len(every), size) if not charset.is_surrogate(at)]


@lru_cache(maxsize=1024)
def python_chars(atom: str) -> CharSet:
    runs = re.compile(f"{atom}+").findall
    return charset.normalize((ord(run[0]), ord(run[-1])) for block in _blocks() for run in runs(block))


@lru_cache(maxsize=1024)
def rust_chars(atom: str) -> CharSet:
    """Pydantic says only whether a text matches, so a run is halved until all or none of it does."""
    some, every = (
        SchemaValidator(core_schema.str_schema(pattern=regex)).isinstance_python
        for regex in (atom, f"^{atom}*$")
    )

    def runs(text: str) -> Iterator[tuple[int, int]]:
        if every(text):
            yield ord(text[0]), ord(text[-1])
        elif some(text):
            yield from runs(text[: len(text) // 2])
            yield from runs(text[len(text) // 2 :])

    return charset.normalize(run for block in _blocks() for run in runs(block))


def write_char(code: int) -> str:
    if 0x20 <= code < 0x7F:
        return f"\\{chr(code)}" if chr(code) in "\\^$.|?*+()[]{}" else chr(code)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\u{{{code:x}}}"


def _write_ranges(chars: CharSet) -> str:
    def end(code: int) -> str:
        return "\\-" if code == ord("-") else write_char(code)

    return "".join(end(first) if first == last else f"{end(first)}-{end(last)}" for first, last in chars)


def _members(chars: CharSet) -> tuple[str, bool]:
    """The inside of a class, and whether it lacks some unassigned characters."""
    if len(chars) <= _FEW_RANGES:
        return _write_ranges(chars), False
    names, rest = "", chars
    for name in _CATEGORIES:
        category = property_chars(name)
        if charset.overlap(category, rest) and not charset.subtract(category, chars):
            names += f"\\p{{{name}}}"
            rest = charset.subtract(rest, category)
    assigned = charset.subtract(rest, property_chars("Cn"))
    return names + _write_ranges(assigned), assigned != rest


def covering(chars: CharSet) -> str:
    """The inside of a class that has all of `chars`, and no other assigned character."""
    members, lacks = _members(chars)
    return members + (r"\p{Cn}" if lacks else "")


@lru_cache(maxsize=1024)
def write_class(chars: CharSet) -> str:
    """A class that has only `chars`, and all of them that are assigned."""
    others = charset.subtract(charset.complement(chars), charset.SURROGATES)
    return min(f"[{_members(chars)[0]}]", f"[^{covering(others)}]", key=len)
