"""Unicode classes, worked out on first use by asking `re` and `unicodedata`, so that they agree with them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import import_module
from itertools import chain, groupby

import numpy as np

from outlines_structured.characters import charset
from outlines_structured.characters.charset import MAX_CHAR, CharSet

_CATEGORY_ALIASES = {
    "Letter": "L",
    "Uppercase_Letter": "Lu",
    "Lowercase_Letter": "Ll",
    "Mark": "M",
    "Number": "N",
    "Decimal_Number": "Nd",
    "digit": "Nd",
    "Punctuation": "P",
    "punct": "P",
    "Symbol": "S",
    "Separator": "Z",
}
_BLOCK = 256
_PLANE = 0x10000
CASE_FOLD_COST = 2000
"""The steps that `ignoring_case` takes."""
_SCAN_ENDS = {"s": 0x10000, "d": 0x20000, "w": 0x40000}
"""Unicode keeps spaces to its first plane, digits and cased letters to two, and ideographs to four."""
_BEYOND_ASCII = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}
"""The other characters that `re` takes for a case of an ASCII letter."""


def _every_character(end: int = MAX_CHAR + 1) -> str:
    return np.arange(end, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _ranges(runs: Iterable[re.Match[str]]) -> CharSet:
    return tuple((run.start(), run.end() - 1) for run in runs)


@cache
def shorthand(letter: str, ascii_only: bool) -> CharSet:
    r"""What `\d`, `\s`, `\w` or one of their capitals means to `re`."""
    if letter.isupper():
        return charset.complement(shorthand(letter.lower(), ascii_only))
    characters = _every_character(0x80 if ascii_only else _SCAN_ENDS[letter])
    return _ranges(re.finditer(rf"\{letter}\{letter}*", characters, re.ASCII if ascii_only else 0))


def with_shorthands(chars: CharSet, letters: str, negated: bool, ascii_only: bool) -> CharSet:
    r"""A class of `chars` and of shorthands such as `\d`."""
    if not chars and len(letters) == 1:
        return shorthand(letters.swapcase() if negated else letters, ascii_only)
    for letter in letters:
        chars = charset.normalize(chars + shorthand(letter, ascii_only))
    return charset.complement(chars) if negated else chars


@lru_cache(maxsize=1024)
def ascii_ignoring_case(chars: CharSet, ascii_only: bool) -> CharSet:
    """`ignoring_case` for ASCII, without the search for all cased characters."""
    letters = {char.lower() for a, b in chars for char in map(chr, range(a, b + 1)) if char.isalpha()}
    cases = (char + char.upper() + ("" if ascii_only else _BEYOND_ASCII.get(char, "")) for char in letters)
    return charset.normalize(chars + charset.of("".join(cases)))


@cache
def _cased() -> tuple[str, CharSet]:
    """The characters that have another case, as a text and as a set."""
    everything = _every_character(_SCAN_ENDS["d"])
    blocks = (everything[start : start + _BLOCK] for start in range(0, len(everything), _BLOCK))
    candidates = "".join(block for block in blocks if block.lower() != block.upper())
    cased = "".join(char for char in candidates if char.lower() != char.upper())
    return cased, charset.of(cased)


@lru_cache(maxsize=1024)
def ignoring_case(source: str, chars: CharSet, ascii_only: bool) -> CharSet:
    """What the class `source`, which means `chars`, means to `re` under IGNORECASE."""
    cased_text, cased = _cased()
    matched = re.findall(source, cased_text, re.IGNORECASE | (re.ASCII if ascii_only else 0))
    return charset.normalize(charset.subtract(chars, cased) + charset.of(matched))


def character_ignoring_case(code: int, ascii_only: bool) -> CharSet:
    return _cases_of(code, ascii_only) if chr(code).lower() != chr(code).upper() else ((code, code),)


@cache  # only some thousands of characters have cases
def _cases_of(code: int, ascii_only: bool) -> CharSet:
    if code < 0x80:
        return ascii_ignoring_case(((code, code),), ascii_only)
    return ignoring_case(range_source(code, code), ((code, code),), ascii_only)


def range_source(first: int, last: int) -> str:
    """A range as it is written inside a class."""
    return rf"\U{first:08x}" if first == last else rf"\U{first:08x}-\U{last:08x}"


@cache
def _categories() -> dict[str, list[tuple[int, int]]]:
    """The ranges of each general category, under its two letters and under the first alone."""
    categories: dict[str, list[tuple[int, int]]] = {}
    everything = _every_character()
    start = 0
    planes = (everything[first : first + _PLANE] for first in range(0, len(everything), _PLANE))
    for name, length in chain.from_iterable(map(_category_runs, planes)):
        end = start + length
        for key in (name, name[0]):
            categories.setdefault(key, []).append((start, end - 1))
        start = end
    return categories


def _category_runs(plane: str) -> list[tuple[str, int]]:
    """Most planes are unassigned or private, but for their last two characters."""
    if ord(plane[0]) >= _SCAN_ENDS["w"] and unicodedata.category(plane[1]) in ("Cn", "Co"):
        return [(unicodedata.category(plane[1]), _PLANE - 2), ("Cn", 2)]
    return [(name, len(list(run))) for name, run in groupby(map(unicodedata.category, plane))]


def _category(name: str) -> str:
    name = name.removeprefix("General_Category=").removeprefix("gc=")
    return _CATEGORY_ALIASES.get(name, name)


def is_category(name: str) -> bool:
    """Any other property takes a search through all characters."""
    return _category(name) in _categories()


@lru_cache(maxsize=256)
def property_chars(name: str) -> CharSet:
    r"""What `\p{name}` means. Raises `LookupError` with the cause."""
    if is_category(name):
        return charset.normalize(_categories()[_category(name)])
    try:
        regex = import_module("regex")
    except ImportError:
        raise LookupError(f"the Unicode property {name!r} needs a package: pip install regex") from None
    try:
        return _ranges(regex.finditer(rf"\p{{{name}}}+", _every_character()))
    except regex.error:
        raise LookupError(f"unknown Unicode property {name!r}") from None
