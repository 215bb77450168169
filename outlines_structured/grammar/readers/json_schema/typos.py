"""Spots misspelt keywords and type names, which the standard would let pass as meaning anything."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

from outlines_structured.constraints.schema_keywords import KEYWORDS

from .shapes import TYPES

_LONGEST_KEYWORD = max(map(len, KEYWORDS))
_SHORTEST_CHECKED = 4


def _less_one_letter(word: str) -> Iterator[str]:
    return (word[:index] + word[index + 1 :] for index in range(len(word) + 1))


@cache
def _keywords_by_variant() -> dict[str, str]:
    keywords = sorted(keyword for keyword in KEYWORDS if len(keyword) >= _SHORTEST_CHECKED)
    return {variant: keyword for keyword in keywords for variant in _less_one_letter(keyword.lower())}


def meant_keyword(key: str) -> str | None:
    """The keyword that an unknown key is one slip away from. A leading `_` turns a keyword off on purpose."""
    return _meant_keyword(key) if len(key) <= _LONGEST_KEYWORD + 1 and key[:1] != "_" else None


@lru_cache(maxsize=1024)
def _meant_keyword(key: str) -> str | None:
    keywords = _keywords_by_variant()
    return next((keywords[variant] for variant in _less_one_letter(key.lower()) if variant in keywords), None)


def unknown_type(name: Any) -> str:
    """The message for a bad value of `type`."""
    if not isinstance(name, str):
        return f"type must be one of {', '.join(TYPES)} in quotes, or an array of them"
    close = get_close_matches(name[:20].lower(), TYPES, 1)
    remedy = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(TYPES)}"
    return f"{name[:40]!r} is not a type; {remedy}"
