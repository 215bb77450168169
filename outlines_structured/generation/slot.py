"""What a constraint takes at the place where a value begins, asked of a matcher of any backend."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from string import ascii_letters, digits

from ..errors import MatcherError
from ..interface import Matcher
from ..interface.text import can_continue
from ..vocabulary import Vocabulary

_BARE = re.compile(r"-?\d[\d.eE+-]*|true|false|null")
NONSENSE = " zqx xzq qxz"
"""Only a free text can go on with this."""

_TRUTHS = (("true", "false"), ("yes", "no"), ("Yes", "No"))
_WORDS = ("qzx", "Qzx", "QZX")


class Slot:
    """Texts are given as a person would write them. In JSON, the slot adds the quotes and the escapes.

    Args:
        matcher: It stands at the last border between tokens before the value.
        lead: The bytes from that border to the value.
        closers: The value is whole if one of these may follow it. With none, if the text may end.
    """

    def __init__(
        self,
        matcher: Matcher,
        vocabulary: Vocabulary,
        lead: bytes,
        closers: Sequence[bytes],
        *,
        is_json: bool,
    ) -> None:
        self.is_json = is_json
        self._matcher = matcher
        self._vocabulary = vocabulary
        self.lead = lead
        self.is_root = not closers
        self._closers = closers

    def fits(self, data: bytes) -> bool:
        """Whether a value can begin with these very bytes."""
        return self._probe(data, ())

    def is_whole(self, data: bytes) -> bool:
        if self._closers:
            return any(self.fits(data + closer) for closer in self._closers)
        return self.fits(data) and self._probe(data, self._vocabulary.eos_token_ids[:1])

    def begins(self, text: str) -> bool:
        """Whether a value can begin with this text."""
        return self.fits(text.encode()) or (self.is_json and self.fits(_quoted(text)[:-1]))

    def spell(self, text: str) -> bytes | None:
        """The value that is this text, if the constraint has one."""
        if not self.is_json:
            ways = [text.encode()]
        else:
            ways = [text.encode(), _quoted(text)] if _BARE.fullmatch(text) else [_quoted(text)]
        return next(filter(self.is_whole, ways), None)

    def is_last_word(self, data: bytes) -> bool:
        """Whether these bytes are a whole value, to which no word could be added."""
        return self.is_whole(data) and not self.takes_more_words(data.decode(errors="replace"))

    def takes_more_words(self, after: str) -> bool:
        return self.fits(_quoted(f"{after} ")[:-1] if self.is_json else f"{after} ".encode())

    def takes_any_word(self, after: str = "") -> bool:
        return any(self.begins(after + word) for word in _WORDS)

    @property
    def takes_prose(self) -> bool:
        """Then the model can say in the value itself whatever it has to say."""
        return any(self.begins(word + NONSENSE) for word in _WORDS)

    @property
    def takes_truths(self) -> bool:
        return any(self.spell(yes) and self.spell(no) for yes, no in _TRUTHS) and not self.takes_any_word()

    @property
    def takes_container(self) -> bool:
        return self.is_json and (self.fits(b"[") or self.fits(b"{"))

    @property
    def takes_only_numbers(self) -> bool:
        """`null`, `true` and `false` aside."""
        quote = b'"' if self.is_json else b""
        return any(map(self.begins, digits)) and not any(
            self.fits(quote + it.encode()) for it in ascii_letters
        )

    def _probe(self, data: bytes, after: Sequence[int]) -> bool:
        try:
            return can_continue(self._matcher, self._vocabulary, self.lead + data, after)
        except MatcherError:  # a limit, which the text itself may never meet
            return False


def _quoted(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode()
