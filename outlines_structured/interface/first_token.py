"""The first token of a text, for the tokenizers whose decoder drops the space before the first word.

There `▁no` reads `no` at the start of a text and ` no` anywhere else, so a text that does begin with a space
takes two. Grammars and engines know nothing of this: a *literal* matcher reads every token as it stands in
`Vocabulary.tokens`. `FirstTokenMatcher` gives one the first token as the decoder reads it, and then only
passes calls on. So one compiled grammar serves both a new text and a continuation, where the space is real.
"""

from __future__ import annotations

import operator
from contextlib import suppress
from itertools import takewhile

import numpy as np

from ..errors import MatcherError
from ..vocabulary import Vocabulary
from ..vocabulary.encoding import reference_to
from .byte_matcher import ByteMatcher
from .lead_in import LeadInMatcher
from .matcher import Bitmask, Matcher
from .text import Beginnings, accept_text, allowed_tokens, as_mask, can_begin, names_a_token


class FirstTokenMatcher(LeadInMatcher):
    def __init__(self, literal: Matcher, vocabulary: Vocabulary, first_mask: list[Bitmask]) -> None:
        """`first_mask` is shared by the matchers of a grammar, and is empty until one has worked it out."""
        super().__init__(literal)
        self._vocabulary = vocabulary
        self._first_mask = first_mask

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        if self.accepted:
            return self.inner.fill_bitmask(bitmask, row)
        with suppress(MatcherError):  # all that fits may be tokens with a space
            self.inner.fill_bitmask(bitmask, row)  # for its checks of the arguments
        if not self._first_mask:
            self._first_mask.append(self._work_out_mask())
        np.asarray(bitmask)[row, : len(self._first_mask[0])] = self._first_mask[0]

    def accept_token(self, token_id: int) -> bool:
        text = None if self.accepted else self._vocabulary.first_texts.get(operator.index(token_id))
        if text is None or self._is_named(token_id):
            accepted = self.inner.accept_token(token_id)
        else:
            accepted = accept_text(self.inner, self._vocabulary, text)
        self.accepted += accepted
        self.lead_in |= accepted
        return accepted

    @property
    def is_complete(self) -> bool:
        return self.inner.is_complete

    def forced_tokens(self) -> list[int]:
        forced = self.inner.forced_tokens()
        vocabulary = self._vocabulary
        if self.accepted or not forced or not vocabulary.tokens[forced[0]] or self._is_named(forced[0]):
            return forced
        text = b"".join(takewhile(bool, (vocabulary.tokens[id_] for id_ in forced)))
        forced = vocabulary.forced_tokens(
            (), b" " + text, lambda data: can_begin(self.inner, vocabulary, data[1:])
        )
        # Some decoders take more than the one space out of the first token, or leave a byte token's in.
        is_as_meant = forced and vocabulary.first_texts.get(forced[0]) == vocabulary.tokens[forced[0]][1:]
        return forced if is_as_meant else []

    def _is_named(self, token_id: int) -> bool:
        """Whether the grammar can begin with this very token, which is then no text with a space to drop."""
        return isinstance(self.inner, ByteMatcher) and self.inner.can_continue(reference_to(int(token_id)))

    def _work_out_mask(self) -> Bitmask:
        allowed = allowed_tokens(self.inner, self._vocabulary)
        ids = list(self._vocabulary.first_texts)
        named = list(filter(self._is_named, ids)) if names_a_token(self.inner) else []
        allowed[ids] = self._vocabulary.derived(_first_texts).that_fit(self.inner)
        allowed[named] = True
        if not allowed.any():
            raise MatcherError("no token of the vocabulary can begin the text")
        return as_mask(allowed)


def _first_texts(vocabulary: Vocabulary) -> Beginnings:
    return Beginnings(vocabulary, list(vocabulary.first_texts.values()))
