"""What a generation returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from ..constraints import Constraint
from ..errors import Error
from ..interface.values import parse

FinishReason: TypeAlias = Literal["stop", "length"]


@dataclass(frozen=True)
class Stats:
    """The work done for one prompt."""

    prompt_tokens: int
    tokens: int
    """Generated: the reasoning, the text, and the end-of-sequence token if the model had to choose it."""
    forward_passes: int
    """Those that this prompt took part in, reading the prompt included."""
    drafted: int
    accepted: int
    """Of the drafted tokens, those that the model chose too."""
    cached_tokens: int = 0
    """Of the prompt's tokens, those that came from the prompt cache."""


@dataclass(frozen=True)
class Logprob:
    """A token, and the natural logarithm of the probability that the model gave it, before the mask."""

    token: str
    token_id: int
    bytes: bytes
    """A token may hold part of a character, which `token` shows as U+FFFD."""
    logprob: float
    top: tuple[Logprob, ...] = ()
    """The likeliest tokens in its place, allowed or not, the likeliest first."""


@dataclass(frozen=True)
class Result:
    """The answer to one prompt."""

    text: str
    finish_reason: FinishReason
    """"length" if `max_tokens` or the context ended the text, or made it close early; otherwise "stop"."""
    stats: Stats
    reasoning: str | None = None
    """What the model thought before its answer, if anything."""
    _sentence: str | None = field(default=None, repr=False)
    _constraint: Constraint | None = field(default=None, repr=False)
    logprobs: list[Logprob] | None = field(default=None, repr=False, hash=False)
    """With `logprobs`, one for each of `stats.tokens`."""
    confidence: dict[str, float] | None = field(default=None, repr=False, hash=False)
    """With `confidence`, the probability of each value, by its JSON Pointer."""
    _data: bytes | None = field(default=None, repr=False, compare=False)
    """For a constraint that is made of parts, the sentence with its special tokens as references."""
    _parsed: tuple[Any] | Error | None = field(default=None, repr=False, compare=False)
    """The value, or why there is none, where the text alone does not give it."""
    stop_text: str | None = field(default=None, repr=False)
    """The one of `stop` that ended the text."""

    @cached_property
    def value(self) -> Any:
        """The parsed JSON, parts or reply, or else the text. None unless the text is whole and fits.

        Raises `GenerationError` if a validator of a Pydantic class, which no grammar can see, objects.
        """
        if isinstance(self._parsed, Error):
            raise self._parsed
        if self._parsed is not None:
            return self._parsed[0]
        if self._sentence is None or self._constraint is None:
            return self._sentence
        return parse(self._constraint, self._sentence)
