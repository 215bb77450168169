"""From logits to a token. Biases and penalties come before the mask; the rest comes after it."""

from __future__ import annotations

import math
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from .options import Options
from .runtimes.arrays import Array, Arrays

Sampler: TypeAlias = Callable[[Array], int]
"""Draws one token from `[vocab_size]` logits, with a random state of its own."""


def make_sampler(arrays: Arrays, options: Options) -> Sampler:
    """Applies temperature, top-k, top-p and min-p, in that order."""
    temperature = options.sampling_temperature
    if not temperature:
        return lambda logits: int(logits.argmax())
    draw = arrays.drawer(secrets.randbits(63) if options.seed is None else int(options.seed) % 2**63)
    top_k = int(options.top_k) if options.top_k else None
    top_p = None if options.top_p == 1 else options.top_p

    def sample(logits: Array) -> int:
        scores = arrays.truncate(arrays.floats(logits) / temperature, top_k, top_p)
        if options.min_p:
            scores = arrays.without(scores, scores < scores.max() + math.log(options.min_p))
        return draw(scores)

    return sample


class Penalties:
    """`logit_bias` and the three penalties, for one sequence. They touch only the logits that they change."""

    def __init__(self, arrays: Arrays, options: Options, prompt: Sequence[int]) -> None:
        self._arrays = arrays
        self._biases = options.biases
        self._repetition = float(options.repetition_penalty or 1)
        self._presence = float(options.presence_penalty or 0)
        self._frequency = float(options.frequency_penalty or 0)
        self._seen = set(prompt) if self._repetition != 1 else set()
        self._counts: Counter[int] = Counter()

    def note(self, token: int) -> None:
        if self._repetition != 1:
            self._seen.add(token)
        if self._presence or self._frequency:
            self._counts[token] += 1

    def apply(self, logits: Array) -> Array:
        if not (self._seen or self._counts or self._biases):
            return logits
        arrays = self._arrays
        scores = arrays.floats(logits)
        if self._seen:
            ids = arrays.from_numpy(np.fromiter(self._seen, np.int64), scores)
            seen = scores[ids]
            scores[ids] = seen * ((seen > 0) / self._repetition + (seen <= 0) * self._repetition)
        costs = {token: -self._presence - self._frequency * count for token, count in self._counts.items()}
        return with_offsets(arrays, with_offsets(arrays, scores, costs), self._biases)


def with_offsets(arrays: Arrays, scores: Array, offsets: Mapping[int, float]) -> Array:
    """Adds to the scores of some tokens, in place."""
    if offsets:
        ids = arrays.from_numpy(np.fromiter(offsets, np.int64), scores)
        scores[ids] = scores[ids] + arrays.from_numpy(np.fromiter(offsets.values(), np.float32), scores)
    return scores
