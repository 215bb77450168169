"""What the replies of all routes have in common."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeAlias

from ..chat import Delta
from ..generation.result import Logprob, Result
from .errors import ApiError
from .request import Request

Json: TypeAlias = dict[str, Any]


class Started(NamedTuple):
    """What is known of a request before its first token."""

    request: Request
    model_name: str
    prompt_tokens: int
    notes: Sequence[str]
    """Those of its constraint."""

    @property
    def extensions(self) -> Json:
        """Our own fields of the reply."""
        return {"notes": list(self.notes)} if self.notes else {}


@dataclass(frozen=True)
class Update:
    """More of one choice. The last one has the result."""

    index: int
    deltas: list[Delta]
    logprobs: list[Logprob]
    """If they are asked for, those of the new tokens. One that ends the sequence is left out."""
    reasoning_tokens: int
    """So far."""
    result: Result | None


class Writer(ABC):
    """Writes one reply. It takes every update through `events`, streamed or not; then `whole` is ready."""

    end_of_stream = ""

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
        """As a server-sent event, which has a name if it has a type."""
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    def keep_alive(self, count: int) -> str:
        """What a stream sends while there is nothing to tell, so that no client or proxy gives up on it.

        `count` says how many have come in a row, this one included.
        """
        return ": keep-alive\n\n"


def extensions_of(result: Result) -> Json:
    """Our own fields of one answer."""
    fields: Json = {"overruled": list(map(asdict, result.overruled))} if result.overruled else {}
    return fields if result.confidence is None else {**fields, "confidence": result.confidence}
