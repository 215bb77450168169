"""Numbered words that no template and no caller's text holds, by which a text is found again in a prompt."""

from __future__ import annotations

import re
import secrets

_STEM = f"zq{secrets.token_hex(3)}"
_WORD = re.compile(rf"{_STEM}x(\d+)x", re.IGNORECASE)


def word(number: int) -> str:
    return f"{_STEM}x{number}x"


def words_in(text: str) -> list[int]:
    """Their numbers, in the order in which they stand."""
    return [int(number) for number in _WORD.findall(text)]
