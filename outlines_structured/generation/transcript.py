"""The text of a generation, as its tokens arrive."""

from __future__ import annotations

import codecs

from ..constraints import Constraint
from ..constraints.composition import may_name_tokens
from ..vocabulary.encoding import reference_to, split_references
from .options import Options
from .runtimes.base import Runtime


class Transcript:
    """Parts the reasoning from the answer, ends at a stop text, and never gives out half a character."""

    def __init__(self, runtime: Runtime, options: Options, constraint: Constraint | None) -> None:
        """If the constraint may name special tokens, they stand in the text as their names."""
        vocabulary = runtime.vocabulary
        self.text = ""
        self.data = bytearray()
        """The text as a matcher reads it, with a reference for each special token."""
        self.hit_stop = False
        self.is_new_text = bool(runtime.decoder_start) or (options.chat and runtime.has_chat_template)
        """Not the continuation of a raw prompt, so the first token may drop its space."""
        self._keeps_special = constraint is not None and may_name_tokens(constraint)
        self._tokens = vocabulary.tokens
        self.first_texts = vocabulary.first_texts if self.is_new_text else {}
        self._first_token: int | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._taken = 0
        self._stops = options.stop_texts
        self._longest_stop = max(map(len, self._stops), default=0)
        self._marker = (options.start_after or "").encode()
        self._reasoning = bytearray()
        self.in_answer = not self._marker
        self._special_names = (
            {id_: name.encode() for name, id_ in vocabulary.special_ids.items()}
            if self._marker or self._keeps_special
            else {}
        )

    @property
    def reasoning(self) -> str | None:
        if not self._marker:
            return None
        has_space = self._first_token in self.first_texts
        data = self._reasoning.removeprefix(b" ") if has_space else self._reasoning
        return codecs.getincrementaldecoder("utf-8")(errors="replace").decode(data)

    def answer_bytes(self, token: int) -> bytes:
        """Note a token, and return what it has for the answer, which `write` then takes."""
        if self._first_token is None:
            self._first_token = token
            if self.in_answer and token in self.first_texts:
                return self.first_texts[token]
        if self.in_answer:
            is_kept = self._keeps_special and token in self._special_names
            return self._tokens[token] or (reference_to(token) if is_kept else b"")
        searched = max(0, len(self._reasoning) - len(self._marker))
        self._reasoning += self._tokens[token] or self._special_names.get(token, b"")
        at = self._reasoning.find(self._marker, searched)
        if at < 0:
            return b""
        self.in_answer = True
        rest = bytes(self._reasoning[at + len(self._marker) :])
        del self._reasoning[at:]
        return rest

    def spell(self, data: bytes) -> bytes:
        """With names in the place of references."""
        if not self._keeps_special:
            return data
        pieces = split_references(data)
        return b"".join(self._special_names.get(it, b"") if isinstance(it, int) else it for it in pieces)

    def write(self, data: bytes) -> None:
        self.data += data
        searched = max(0, len(self.text) - self._longest_stop)
        self.text += self._decoder.decode(self.spell(data))
        found = [at for stop in self._stops if (at := self.text.find(stop, searched)) >= 0]
        if found:
            self.text, self.hit_stop = self.text[: min(found)], True

    def take(self, *, final: bool) -> str:
        """The text since the last call, less an end that may yet turn out to be a stop text."""
        end = len(self.text)
        if not final:
            starts = range(max(self._taken, end - self._longest_stop + 1), end)
            end = next(
                (at for at in starts if any(stop.startswith(self.text[at:]) for stop in self._stops)), end
            )
        piece, self._taken = self.text[self._taken : end], end
        return piece
