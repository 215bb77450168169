"""Mends a prompt that ends inside a token.

"The opposite of hot is " ends with a token for the space alone, which a model has seen only before text that
has no token with a space, such as "icing". So the model is asked what it would have written in the place of
the prompt's last tokens. If it prefers a longer token that begins with their text, the answer begins with the
rest of that token.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...interface.text import as_mask
from ...tensors import adapter_for
from ...vocabulary import Vocabulary
from ..rewriting import Rewriter, Steps
from ..runtimes.base import Logits

_MOST_TOKENS = 3
_MOST_CHOICES = 256
_LEAST = 1e-30
_MARGIN = math.log(10)  # by which a longer token has to win, unless the prompt ends with a space


@dataclass(frozen=True)
class Tail:
    """The last tokens of a prompt."""

    count: int
    data: bytes
    longer: NDArray[np.intp]
    """The tokens that begin with `data`, and go on."""

    @property
    def margin(self) -> float:
        return 0.0 if self.data.endswith(b" ") else _MARGIN

    def fitting(
        self, scores: NDArray[np.float32], tokens: Sequence[bytes], fits: Callable[[bytes], bool]
    ) -> list[int]:
        """The likeliest of the longer tokens whose rest fits, the likeliest first."""
        starts: dict[bytes, bool] = {}
        found: list[int] = []
        for token in self.longer[np.argsort(-scores[self.longer], kind="stable")].tolist():
            rest = tokens[token][len(self.data) :]
            if rest[:1] not in starts:  # a prompt that ends before a space does not end inside a word
                starts[rest[:1]] = (self.data.isspace() or not rest[:1].isspace()) and fits(rest[:1])
            if starts[rest[:1]] and fits(rest):
                found.append(token)
                if len(found) == _MOST_CHOICES:
                    break
        return found


def open_tails(prompt: Sequence[int], vocabulary: Vocabulary) -> list[Tail]:
    """The ends of a prompt that some token goes on from, the longest first. The first token always stays."""
    tails, data = [], b""
    for count in range(1, min(_MOST_TOKENS, len(prompt) - 1) + 1):
        if not (text := vocabulary.tokens[prompt[-count]]):
            break
        data = text + data
        if longer := vocabulary.text_encoder.tokens_that_extend(data):
            tails.append(Tail(count, data, np.array(longer, np.intp)))
    return tails[::-1]


def heal(job: Rewriter, tails: list[Tail]) -> Steps[None]:
    """The job's view lacks the longest tail, which is `known`. It gets that, or a longer token."""
    vocabulary, read = job.vocabulary, list(job.known)
    before: list[Logits] = []
    while job.known:
        before.append((yield from job.look()))
        job.show([job.known.pop(0)])
    scores = [job.runtime.arrays.log_softmax(job.penalties.apply(own)) for own in before]
    kept = [float(row[token]) for row, token in zip(scores, read, strict=True)]
    allowed = math.log(max(job.allowed_share((yield from job.look())), _LEAST))
    best: tuple[float, Tail, list[int]] = 0.0, tails[0], []
    for tail in tails:
        if fitting := tail.fitting(scores[-tail.count], vocabulary.tokens, job.guide.takes):
            gain = float(scores[-tail.count][fitting[0]]) - sum(kept[-tail.count :]) - allowed - tail.margin
            best = (gain, tail, fitting) if gain > best[0] else best
    _, tail, fitting = best
    if not fitting:
        return
    chosen = np.zeros(-(-vocabulary.vocab_size // 32) * 32, bool)
    chosen[fitting] = True
    own = before[-tail.count]
    logits = job.penalties.apply(own)
    token = job.sample(adapter_for(logits).apply_bitmask(logits[None], as_mask(chosen)[None])[0])
    if job.guide.follow(job.encode(vocabulary.tokens[token][len(tail.data) :]), job.max_tokens - 1):
        job.start_inside(tail.count, token, len(tail.data), job.logprob(own, token))
