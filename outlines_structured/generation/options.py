"""The options of one generation, and their checks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypedDict

from ..errors import GenerationError


class RequestError(GenerationError, ValueError):
    """A prompt or an option is wrong. `option` names which."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class UnknownOptionError(RequestError, TypeError):
    """No option has this name. It is a `TypeError` too, as for any unknown keyword argument."""


class Keywords(TypedDict, total=False):
    """`Options`, as the keyword arguments of `generate` and `stream`."""

    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    seed: int | None
    stop: str | Sequence[str]
    drafts: bool
    enforce: bool
    close_by_limit: bool
    start_after: str | None
    chat: bool


@dataclass(frozen=True, kw_only=True)
class Options:
    """See docs/generation.md for the meaning of each."""

    max_tokens: int | None = 1024
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: str | Sequence[str] = ()
    drafts: bool = True
    enforce: bool = True
    close_by_limit: bool = False
    start_after: str | None = None
    chat: bool = True

    def __post_init__(self) -> None:
        self._check_number("max_tokens", Integral, 1, math.inf, "a positive integer")
        self._check_number("temperature", Real, 0, 1e6, "a number from 0 up")
        self._check_number("top_p", Real, 0, 1, "a number from 0 to 1")
        self._check_number("top_k", Integral, 0, math.inf, "an integer from 0 up")
        self._check_number("seed", Integral, -math.inf, math.inf, "an integer")
        if not isinstance(self.stop, Sequence) or not all(map(_is_text, self.stop_texts)):
            raise RequestError("stop must be a non-empty string or a list of them", "stop")
        if self.start_after is not None and not _is_text(self.start_after):
            raise RequestError("start_after must be a non-empty string", "start_after")

    @property
    def stop_texts(self) -> tuple[str, ...]:
        return (self.stop,) if isinstance(self.stop, str) else tuple(self.stop)

    @property
    def sampling_temperature(self) -> float:
        """0 means greedy. That is the default, unless an option is given that only sampling has use for."""
        if self.temperature is None:
            return 0.0 if self.top_p is None and self.top_k is None and self.seed is None else 1.0
        # Dividing by less than this overflows, and the choice is as good as greedy anyway.
        return float(self.temperature) if self.temperature >= 1e-5 and self.top_p != 0 else 0.0

    def _check_number(self, name: str, kind: type, low: float, high: float, wanted: str) -> None:
        value = getattr(self, name)
        is_kind = isinstance(value, kind) and not isinstance(value, bool)
        if value is not None and not (is_kind and low <= value <= high):
            raise RequestError(f"{name} must be {wanted}, not {value!r}", name)


OPTION_NAMES = tuple(field.name for field in fields(Options))


def read_options(keywords: Mapping[str, Any], *others: str) -> Options:
    """`others` are the names that the caller takes itself, one of which may have been meant."""
    for name in keywords:
        if name not in OPTION_NAMES:
            known = [*OPTION_NAMES, *others]
            nearest = get_close_matches(name.lower(), known, 1, cutoff=0.4)
            hint = f" did you mean {nearest[0]!r}? The" if nearest else " the"
            raise UnknownOptionError(
                f"unknown option {name!r};{hint} known ones are {', '.join(known)}", name
            )
    return Options(**keywords)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and is_encodable(value)


def is_encodable(text: str) -> bool:
    """False for a text with a lone surrogate, which JSON can carry and UTF-8 cannot."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
