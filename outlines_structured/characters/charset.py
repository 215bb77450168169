"""Sets of characters, as sorted inclusive ranges that neither overlap nor touch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

MAX_CHAR = 0x10FFFF

CharSet: TypeAlias = tuple[tuple[int, int], ...]

SURROGATES: CharSet = ((0xD800, 0xDFFF),)


def normalize(ranges: Iterable[tuple[int, int]]) -> CharSet:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if not merged or first > merged[-1][1] + 1:
            merged.append((first, last))
        elif last > merged[-1][1]:
            merged[-1] = (merged[-1][0], last)
    return tuple(merged)


def of(characters: Iterable[str]) -> CharSet:
    return normalize((code, code) for code in map(ord, characters))


def complement(chars: CharSet) -> CharSet:
    firsts = [0, *(last + 1 for _, last in chars)]
    lasts = [*(first - 1 for first, _ in chars), MAX_CHAR]
    return tuple((first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last)


def subtract(chars: CharSet, removed: CharSet) -> CharSet:
    return complement(normalize(complement(chars) + removed))


def overlap(left: CharSet, right: CharSet) -> bool:
    i = j = 0
    while i < len(left) and j < len(right):
        if left[i][1] < right[j][0]:
            i += 1
        elif right[j][1] < left[i][0]:
            j += 1
        else:
            return True
    return False


def is_surrogate(code: int) -> bool:
    return 0xD800 <= code <= 0xDFFF
