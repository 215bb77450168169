"""The two ways in which tokenizers write arbitrary bytes as text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Mapping, Sequence

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def _byte_level_alphabet() -> str:
    """GPT-2's character for each byte: itself where it is visible, else the next one from U+0100."""
    spares = map(chr, range(0x100, 0x200))
    return "".join(c if c.isprintable() and c != " " else next(spares) for c in map(chr, range(0x100)))


_BYTE_OF_CHARACTER = {ord(character): byte for byte, character in enumerate(_byte_level_alphabet())}


def byte_level_bytes(piece: str) -> bytes:
    """A piece of byte-level BPE. One with a character outside the alphabet was added as plain text."""
    try:
        return codecs.charmap_encode(piece, "strict", _BYTE_OF_CHARACTER)[0]
    except UnicodeEncodeError:
        return piece.encode()


def byte_fallback_bytes(piece: str) -> bytes:
    """A piece of text, or one byte written as `<0x0A>`."""
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.encode()


def sentencepiece_bytes(piece: str) -> bytes:
    return byte_fallback_bytes(piece.replace("▁", " "))


def sentencepiece_first_texts(
    ids: Mapping[str, int], tokens: Sequence[bytes], decode: Callable[[list[str]], str]
) -> dict[int, bytes]:
    """`TokenTable.first_texts`. Only a `▁` is dropped, not the byte `<0x20>`, and not by every model."""
    spaced = {piece: id_ for piece, id_ in ids.items() if piece.startswith("▁") and tokens[id_]}
    word = next((piece for piece in spaced if piece[1:].isalpha()), None)
    if word is None or decode([word]).startswith(" "):
        return {}
    return {id_: tokens[id_][1:] for id_ in spaced.values()}
