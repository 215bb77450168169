"""Errors in the shape that OpenAI's clients read."""

from __future__ import annotations

import logging
from typing import Any

from ..errors import Error, MatcherError
from ..generation.options import RequestError

_log = logging.getLogger(__name__)
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}


class ApiError(Error):
    def __init__(
        self, message: str, param: str | None = None, *, status: int = 400, code: str | None = None
    ) -> None:
        # A message may quote the request, lone surrogates included.
        super().__init__(_printable(message))
        self.param = param and _printable(param)
        self.status = status
        self.code = code

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def as_api_error(error: Exception) -> ApiError:
    """What to tell the client. A fault of our own goes to the log instead."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RequestError):
        return ApiError(str(error), error.option)
    if isinstance(error, MatcherError):
        return ApiError(f"the grammar cannot be followed any further: {error}")
    _log.error("a request failed", exc_info=error)
    return ApiError("the server failed at this request; its log says why", status=500)


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
