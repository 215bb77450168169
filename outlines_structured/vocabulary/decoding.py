"""The one way from tokens to text. A special token stands as its name."""

from __future__ import annotations

import codecs

from .encoding import split_references
from .vocabulary import Vocabulary


def spelling_of(vocabulary: Vocabulary, token: int) -> bytes:
    return vocabulary.tokens[token] or vocabulary.derived(_special_names).get(token, b"")


def spelled(vocabulary: Vocabulary, data: bytes) -> bytes:
    """Bytes with a name in place of each reference. That of an end-of-sequence token is left out."""
    return b"".join(
        spelling_of(vocabulary, piece) if isinstance(piece, int) else piece
        for piece in split_references(data)
        if piece not in vocabulary.eos_token_ids
    )


def text_of(vocabulary: Vocabulary, data: bytes) -> str:
    return spelled(vocabulary, data).decode(errors="replace")


def _special_names(vocabulary: Vocabulary) -> dict[int, bytes]:
    return {id_: name.encode() for name, id_ in vocabulary.special_ids.items()}


class TextDecoder:
    """Takes tokens one by one. In a new text, the first drops its space if the tokenizer's decoder does."""

    def __init__(self, vocabulary: Vocabulary, *, is_new_text: bool) -> None:
        self.unfinished = b""
        """The start of a character, which waits for its rest."""
        self._vocabulary = vocabulary
        self._is_first = is_new_text

    def read(self, token: int, skip: int = 0) -> tuple[bytes, str]:
        """The token's bytes after the first `skip`, and the characters that they finish."""
        data = spelling_of(self._vocabulary, token)[skip:]
        if self._is_first and not skip:
            data = self._vocabulary.first_texts.get(token, data)
        self._is_first = False
        pending = self.unfinished + data
        text, size = codecs.utf_8_decode(pending, "replace", False)
        self.unfinished = pending[size:]
        return data, text

    def copy(self) -> TextDecoder:
        other = TextDecoder(self._vocabulary, is_new_text=self._is_first)
        other.unfinished = self.unfinished
        return other
