"""What the replies of OpenAI's routes share."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from pydantic_core import from_json

from outlines_structured.chat.declarations import CUSTOM_INPUT
from outlines_structured.generation.probabilities import finite
from outlines_structured.generation.result import Logprob

from ..writer import Json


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


def token_logprobs(tokens: Iterable[Logprob]) -> list[Json]:
    def entry(token: Logprob) -> Json:
        return {"token": token.token, "logprob": finite(token), "bytes": list(token.bytes)}

    return [{**entry(token), "top_logprobs": [entry(it) for it in token.top]} for token in tokens]
