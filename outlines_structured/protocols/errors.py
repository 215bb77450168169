"""What a client is told of an error, in the shape that its API has."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..chat.prompts import TooLongError
from ..constraints.notes import warnings_in
from ..errors import ConstraintError, Error, MatcherError, RequestError

log = logging.getLogger("outlines_structured.server")
_OPENAI_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
_ANTHROPIC_TYPES = _OPENAI_TYPES | {404: "not_found_error", 413: "request_too_large", 500: "api_error"}


class ApiError(Error):
    def __init__(
        self, message: str, param: str | None = None, *, status: int = 400, code: str | None = None
    ) -> None:
        # A message may quote the request, lone surrogates included.
        super().__init__(_printable(message))
        self.param = param and _printable(param)
        self.status = status
        self.code = code

    def for_openai(self) -> dict[str, Any]:
        kind = _OPENAI_TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def for_anthropic(self) -> dict[str, Any]:
        kind = _ANTHROPIC_TYPES.get(self.status, "invalid_request_error")
        error: dict[str, Any] = {"type": kind, "message": str(self)}
        if self.param == "thread":  # the SDK's tool runner asks for one, and at this code goes on without
            error["details"] = {"error_code": "thread_unsupported_request", "unsupported": ["thread"]}
        return {"type": "error", "error": error}


def as_api_error(error: Exception) -> ApiError:
    """What to tell the client. A fault of our own goes to the log instead."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, TooLongError):  # agents know these words and this code, and shorten the conversation
        message = f"prompt is too long: {error.tokens} tokens > {error.limit - 1} maximum ({error})"
        return ApiError(message, error.option, code="context_length_exceeded")
    if isinstance(error, RequestError):
        return ApiError(str(error), error.option)
    if isinstance(error, ConstraintError):
        return ApiError(str(error), code="invalid_grammar")
    if isinstance(error, MatcherError):
        return ApiError(f"the grammar cannot be followed any further: {error}")
    log.error("a request failed", exc_info=error)
    return ApiError("the server failed at this request; its log says why", status=500)


@contextmanager
def blamed_on(param: str) -> Iterator[None]:
    """Makes a `ConstraintError` an error of this field."""
    try:
        yield
    except ConstraintError as error:
        raise ApiError(f"{param}: {error}", param, code="invalid_grammar") from None


def log_warnings(notes: Iterable[str]) -> None:
    for note in warnings_in(notes):
        log.warning("in the constraint of a request: %.500r", str(note))


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
