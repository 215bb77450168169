"""The model's own probabilities, before the mask: of each token, and of each value of an answer."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..json_scanner import JsonScanner
from ..vocabulary import Vocabulary
from ..vocabulary.decoding import spelling_of
from .result import Logprob

TOP_FOR_CONFIDENCE = 8
"""How many of the likeliest tokens `confidences` wants to see in each place."""

_LOWEST_LOGPROB = -9999.0
_AFTER_A_NUMBER = (b" ", b"\n", b",", b"]", b"}")


def likeliest(scores: NDArray[np.float32], count: int) -> list[int]:
    """The places of the highest scores, the highest first. Minus infinity is left out."""
    count = min(count, len(scores))
    best = np.argpartition(-scores, count - 1)[:count].tolist() if count else []
    return sorted((at for at in best if scores[at] > -np.inf), key=lambda at: (-scores[at], at))


def logprob_of(vocabulary: Vocabulary, scores: NDArray[np.float32], token: int, top: int = 0) -> Logprob:
    """`scores` are the logarithms of all probabilities. A special token is spelled by its name."""
    data = spelling_of(vocabulary, token)
    alternatives = tuple(logprob_of(vocabulary, scores, other) for other in likeliest(scores, top))
    return Logprob(data.decode(errors="replace"), token, data, float(scores[token]), alternatives)


def finite(token: Logprob) -> float:
    """Its logprob for JSON, which lacks minus infinity. The stand-in is OpenAI's."""
    return token.logprob if token.logprob > _LOWEST_LOGPROB else _LOWEST_LOGPROB


def confidences(
    tokens: Sequence[Logprob], pieces: Sequence[bytes], sentence: str | None, *, is_json: bool
) -> dict[str, float]:
    """The probability of each value, by its JSON Pointer. `pieces` is what each token adds to the answer.

    A JSON value includes the choice to start it and to end it, but not that of the punctuation after it.
    A text that is not JSON is one value. `sentence` is the part of the text that fits the constraint.
    """
    text = b"".join(pieces)
    ends = np.cumsum([len(piece) for piece in pieces]).tolist()
    offset = max(0, text.find(sentence.encode())) if sentence else 0
    limit = offset + len(sentence.encode()) if sentence else len(text)
    scanner = JsonScanner()
    scanner.offset = offset
    spans = [*scanner.feed(text[offset:limit]), *scanner.close()] if is_json else [("", offset, limit)]
    found = {}
    for pointer, start, end in spans:
        first, last = bisect_right(ends, start), bisect_left(ends, end)
        chances = [math.exp(token.logprob) for token in tokens[first : last + 1]]
        if is_json:
            beyond = ends[last] - end
            if first and ends[first - 1] == start and pieces[first - 1] == b" ":
                chances.append(math.exp(tokens[first - 1].logprob))  # it rules out a string and a null
            if text[end - 1 : end] == b'"':  # whatever follows the quote in the same token
                own = tokens[last].bytes
                chances[last - first] = _chance(tokens[last], (own[: len(own) - beyond],))
            elif text[end - 1 : end].isdigit() and not beyond and last + 1 < len(tokens):
                chances.append(_chance(tokens[last + 1], _AFTER_A_NUMBER))
        found[pointer] = min(1.0, math.prod(chances))
    return found


def _chance(token: Logprob, starts: tuple[bytes, ...]) -> float:
    """The probability of a token, and of those of its alternatives that start in one of these ways."""
    alternatives = (it for it in token.top if it.token_id != token.token_id and it.bytes.startswith(starts))
    return sum(math.exp(it.logprob) for it in (token, *alternatives))
