"""What the answers of all routes have in common."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from pydantic_core import from_json

from ..chat.declarations import CUSTOM_INPUT
from ..generation.result import Logprob
from .errors import ApiError
from .reading import Update

Json: TypeAlias = dict[str, Any]

_NEVER = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


class Reply(ABC):
    """Takes every update through `events`, streamed or not. After the last, `whole` is ready."""

    def first_events(self) -> list[Json]:
        return []

    @abstractmethod
    def events(self, update: Update) -> list[Json]: ...

    def last_events(self) -> list[Json]:
        return []

    @abstractmethod
    def failure_events(self, error: ApiError) -> list[Json]: ...

    @abstractmethod
    def whole(self) -> Json: ...

    def frame(self, event: Json) -> str:
        """As a server-sent event."""
        return f"data: {json.dumps(event)}\n\n"

    end_of_stream = ""


class CustomInput:
    """Takes the text for a custom tool out of the call's arguments, while they are being written."""

    def __init__(self) -> None:
        self._arguments = ""
        self._taken = 0

    def read(self, more: str) -> str:
        self._arguments += more
        piece = ""
        with suppress(ValueError):  # in the middle of an escape
            piece = from_json(self._arguments, allow_partial="trailing-strings").get(CUSTOM_INPUT, "")
        piece = piece[self._taken :]
        self._taken += len(piece)
        return piece


def finite(token: Logprob) -> float:
    return token.logprob if token.logprob > _NEVER else _NEVER


def token_logprobs(tokens: Iterable[Logprob]) -> list[Json]:
    def entry(token: Logprob) -> Json:
        return {"token": token.token, "logprob": finite(token), "bytes": list(token.bytes)}

    return [{**entry(token), "top_logprobs": [entry(rival) for rival in token.top]} for token in tokens]
