"""Finds the members of a JSON text that is still being written. Offsets count bytes."""

from __future__ import annotations

from collections.abc import Sequence

from ..json_scanner import JsonScanner


def finished_members(text: bytes) -> tuple[int, str]:
    """Where the last finished member of the outermost container ends, and that container closed there.

    Without such a member it is `(0, "")`.
    """
    for span in reversed(JsonScanner().feed(text)):
        depth = span.pointer.count("/")
        closers = text[span.end :].partition(b",")[0]
        ends = [0, *(at for at, byte in enumerate(closers, 1) if byte in b"]}")]
        if 0 < depth <= len(ends):
            end = span.end + ends[depth - 1]
            return end, text[:end].decode() + ("}" if text.lstrip().startswith(b"{") else "]")
    return 0, ""


def start_of(text: bytes, path: Sequence[str | int]) -> int:
    """Where the value at a path begins. The text has to have it."""
    scanner, wanted = JsonScanner(), tuple(path)
    for at in range(len(text)):
        if scanner.path == wanted and text[at] not in b": \t\r\n":
            return at
        scanner.feed(text[at : at + 1])
    raise LookupError(path)
