"""What the nearest examples say about a text's label, as a weight for each label.

The model is shown only a few examples. Many more can vote. But shared words tell topics apart far better
than irony, so the examples first vote on each other, and are trusted only as far as that goes well.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..generation.probabilities import likeliest
from .retrieval import Index

_VOTERS = 16
_SHARPNESS = 4  # a voter that is half as alike as the nearest has a sixteenth of its say
_TRIALS = 100
_TRUSTS = np.linspace(0, 0.98, 50)


class Votes:
    def __init__(self, index: Index, labels: list[int], label_count: int) -> None:
        """`labels` has the number of each example's label."""
        self._index = index
        self._labels = np.array(labels)
        self._count = label_count
        tried = np.unique(np.linspace(0, len(labels) - 1, _TRIALS).astype(int))
        right = np.array([self._shares_for_example(at)[labels[at]] for at in tried])
        likelihoods = np.log(np.outer(_TRUSTS, right) + (1 - _TRUSTS)[:, None] / label_count).sum(axis=1)
        self._trust = float(_TRUSTS[likelihoods.argmax()])

    def weights(self, text: str) -> list[float]:
        """They sum to 1, and none is 0."""
        shares = self._shares(self._index.scores(text))
        return [float(it) for it in self._trust * shares + (1 - self._trust) / self._count]

    def _shares_for_example(self, number: int) -> NDArray[np.float64]:
        """Without its own vote, and those of its copies."""
        scores = self._index.scores(self._index.texts[number])
        scores[scores == scores[number]] = 0
        return self._shares(scores)

    def _shares(self, scores: NDArray[np.float32]) -> NDArray[np.float64]:
        voters = likeliest(scores, _VOTERS)
        votes = np.bincount(self._labels[voters], scores[voters].astype(float) ** _SHARPNESS, self._count)
        return votes / votes.sum() if votes.any() else np.full(self._count, 1 / self._count)
