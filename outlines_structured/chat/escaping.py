"""Keeps a caller's text from becoming control tokens.

A control token is one that only the chat template may write, such as `<|im_end|>` or `<tool_call>`. Before
the template runs, a *break* is put into each such name in the caller's texts, so that neither the template
nor the tokenizer sees the name. The breaks come out again when the rendered text is encoded, and what stood
around them is spelled with ordinary tokens. A text without such a name is encoded as the tokenizer would.
"""

from __future__ import annotations

import re
import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import accumulate, groupby
from typing import Any

from ..vocabulary import Vocabulary
from .options import is_encodable
from .templates import Encoding

# Digits pass unchanged through whatever a template does to a text: JSON, `repr`, a change of case.
_BREAK = f"9{secrets.randbelow(10**24):024d}7"
_WORD_JOINER = "\u2060"


class Escaper:
    def __init__(self, encoding: Encoding, markers: Iterable[str] = ()) -> None:
        """`markers` are further names that the template may act on, as it splits a text at `</think>`."""
        control_ids, self._normalize = encoding.control_ids, encoding.normalize
        self._control_ids = frozenset(control_ids.values())
        self._controls = _Names(control_ids)
        self._names = _Names({*control_ids, *markers})

    def escape(self, value: Any) -> Any:
        """A copy of JSON data, with breaks in its strings and keys."""
        if isinstance(value, str):
            escaped = self._escape_text(value)
            # A tokenizer that folds full-width letters, or drops invisible ones, can make a name of others.
            if self._normalize and is_encodable(value) and any(self._controls.find(self._normalize(escaped))):
                return self._escape_text(self._normalize(value))
            return escaped
        if isinstance(value, Mapping):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        return [self.escape(item) for item in value] if isinstance(value, list | tuple) else value

    def _escape_text(self, text: str) -> str:
        # The break in the middle also hides a part of the name, such as the switch `/think` in `</think>`.
        places = {at for start, end in self._names.find(text) for at in (start + 1, (start + end) // 2)}
        # A name can also be completed by the next text, or by the angle brackets that a key is put in.
        if self._names.may_go_on(bare := text.rstrip()):
            places.add(len(bare))
        if not text.isidentifier() and self._names.length_at(f"<{text[: self._names.longest]}>", 0):
            places.add(0)
        return _with_breaks(text, places) if places else text

    def as_text(self, rendered: str) -> str:
        """For a caller who encodes it: an invisible character stands in each name of a control token."""
        return self._needed_breaks(rendered).replace(_BREAK, _WORD_JOINER)

    def as_ids(
        self, rendered: str, tokenize: Callable[[str], list[int]], read_vocabulary: Callable[[], Vocabulary]
    ) -> list[int]:
        """The ids of the text without its breaks. `tokenize` takes each name for its token."""
        text = self._needed_breaks(rendered)
        ids = tokenize(text)
        if _BREAK not in text:
            return ids
        vocabulary = read_vocabulary()  # which takes far longer than a prompt, and few need it

        def is_text(id_: int) -> bool:
            return (
                id_ not in self._control_ids and id_ < vocabulary.vocab_size and vocabulary.tokens[id_] != b""
            )

        respelled: list[int] = []
        for of_text, group in groupby(ids, is_text):
            run = list(group)
            data = b"".join(vocabulary.tokens[id_] for id_ in run) if of_text else b""
            whole = data.replace(_BREAK.encode(), b"")
            respelled += run if whole == data else self._spell(whole, vocabulary)
        return respelled

    def _spell(self, data: bytes, vocabulary: Vocabulary) -> Iterator[int]:
        """The vocabulary never uses a special token for a text, but it does use other added tokens."""
        for id_ in vocabulary.encode(data):
            name = vocabulary.tokens[id_]
            if id_ in self._control_ids and len(name) > 1:
                yield from self._spell(name[:-1], vocabulary)
                yield from self._spell(name[-1:], vocabulary)
            else:
                yield id_

    def _needed_breaks(self, rendered: str) -> str:
        """The text with only the first break inside each name of a control token."""
        if _BREAK not in rendered:
            return rendered
        pieces = rendered.split(_BREAK)
        text, places = "".join(pieces), list(accumulate(map(len, pieces[:-1])))
        needed = {
            place
            for start, end in self._controls.find(text)
            for place in places[bisect_right(places, start) : bisect_left(places, end)][:1]
        }
        return _with_breaks(text, needed)


def unescape(text: str) -> str:
    return text.replace(_BREAK, "")


def _with_breaks(text: str, places: Collection[int]) -> str:
    ordered = sorted(places)
    return _BREAK.join(text[start:end] for start, end in zip([0, *ordered], [*ordered, None], strict=True))


class _Names:
    """Finds any of some thousand names in a text, which a regex of them all would do slowly."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {name for name in names if len(name) > 1}
        self._sorted = sorted(self._names)
        self.longest = max(map(len, self._names), default=0)
        self._lengths = {
            start: sorted(set(map(len, group)), reverse=True)
            for start, group in groupby(self._sorted, lambda name: name[:2])
        }
        self._first = re.compile("|".join({re.escape(start[0]) for start in self._lengths}) or "(?!)")

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """The span of the longest name at each place. Spans may overlap."""
        for found in self._first.finditer(text):
            if length := self.length_at(text, found.start()):
                yield found.start(), found.start() + length

    def length_at(self, text: str, at: int) -> int:
        for length in self._lengths.get(text[at : at + 2], ()):
            if at + length <= len(text) and text[at : at + length] in self._names:
                return length
        return 0

    def may_go_on(self, text: str) -> bool:
        """Whether the text ends with the start of a name. A last word is not taken for one."""
        for found in self._first.finditer(text, max(0, len(text) - self.longest)):
            tail = text[found.start() :]
            after = bisect_right(self._sorted, tail)
            if not tail.isalnum() and after < len(self._sorted) and self._sorted[after].startswith(tail):
                return True
        return False
