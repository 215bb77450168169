"""Finds the texts that are most like another, by BM25.

The terms are runs of four bytes of the words in lower case. Those need no stemmer and no word list for any
language, and forgive typing errors. On Banking77 they find the right label more often than whole words do.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..extras import import_extra

_TERM_BYTES = 4
_MOST_TERMS = 128  # of a long text only the rarest count, which keeps a search short
_COVERED_WEIGHT = 0.3
_NOT_A_WORD = re.compile(r"\W+")


class Index:
    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self._ids: dict[bytes, int] = {}
        corpus = [[self._ids.setdefault(term, len(self._ids)) for term in _terms(text)] for text in texts]
        self._bm25 = import_extra("bm25s", "model").BM25()
        self._bm25.index((corpus, self._ids), create_empty_token=False, show_progress=False)
        self._text_counts = np.diff(self._bm25.scores["indptr"])  # of each term

    def scores(self, text: str) -> NDArray[np.float32]:
        """How alike each text is. 0 for one that shares no term."""
        return self._scores(self._query(text))

    def covering(self, text: str, count: int) -> list[int]:
        """The best text first. For each further one, the terms that earlier ones had count less.

        So a text with a date and a name gets examples of both, and not four of the date.
        """
        open_terms = set(self._query(text))
        scores = self._scores(sorted(open_terms))
        chosen: list[int] = []
        for _ in range(min(count, len(self.texts))):
            chosen.append(best := int(scores.argmax()))
            covered = open_terms.intersection(map(self._ids.__getitem__, _terms(self.texts[best])))
            open_terms -= covered
            scores -= (1 - _COVERED_WEIGHT) * self._scores(sorted(covered))
            scores[best] = -np.inf
        return chosen

    def _query(self, text: str) -> list[int]:
        known = sorted({self._ids[term] for term in _terms(text) if term in self._ids})
        rarest = np.argsort(self._text_counts[known], kind="stable")[:_MOST_TERMS]
        return [known[at] for at in rarest]

    def _scores(self, terms: list[int]) -> NDArray[np.float32]:
        scores: NDArray[np.float32] = self._bm25.get_scores_from_ids(terms)
        return scores


def _terms(text: str) -> list[bytes]:
    """Never empty."""
    data = _NOT_A_WORD.sub(" ", f" {text.casefold()} ").encode().ljust(_TERM_BYTES)
    return [data[at : at + _TERM_BYTES] for at in range(len(data) - _TERM_BYTES + 1)]
