"""The HTTP side: routes, the API key, the size of a body, streams, and clients that leave or stall."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeAlias

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from ..generation.scheduler import Updates
from ..protocols.anthropic.body import MessagesBody
from ..protocols.anthropic.events import MessageWriter
from ..protocols.body import Body
from ..protocols.errors import ApiError, as_api_error
from ..protocols.openai.chat_body import ChatBody, CompletionBody
from ..protocols.openai.choices import ChatWriter, CompletionWriter
from ..protocols.openai.responses import ResponsesWriter
from ..protocols.openai.responses_body import ResponsesBody
from ..protocols.request import Request
from ..protocols.writer import Json, Started, Update, Writer
from .service import OffLoop, Service

_NewWriter: TypeAlias = Callable[[Any, Started], Writer]

_CLIENT_LEFT = 499  # nginx's status for it
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
}
_CLIENT_HEADERS = (
    "openai-organization",
    "openai-project",
    "anthropic-user-profile-id",
    "anthropic-workspace-id",
)
KEEP_ALIVE_SECONDS = 2.0
_LEAST_UPLOAD_RATE = 32 << 10  # bytes a second


def create_app(service: Service) -> FastAPI:
    settings, card = service.settings, _model_card(service)

    async def check_key(request: HttpRequest) -> None:
        wanted = (settings.api_key or "").encode()
        if wanted and not any(secrets.compare_digest(it.encode("latin-1"), wanted) for it in _keys(request)):
            raise ApiError("the API key is missing or wrong", status=401, code="invalid_api_key")

    api = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    def add_route(path: str, kind: type[Body], new_writer: _NewWriter | None) -> None:
        @api.post(path)
        async def exchange() -> Response:
            return _Exchange(service, kind, new_writer)

    add_route("/chat/completions", ChatBody, ChatWriter)
    add_route("/completions", CompletionBody, CompletionWriter)
    add_route("/responses", ResponsesBody, ResponsesWriter)
    add_route("/messages", MessagesBody, MessageWriter)
    add_route("/messages/count_tokens", MessagesBody, None)

    @api.get("/models")
    async def models() -> Response:
        page = {"has_more": False, "first_id": card["id"], "last_id": card["id"]}
        return JSONResponse({"object": "list", "data": [card], **page})

    @api.get("/models/{name:path}")
    async def model(name: str) -> Response:
        service.check_model(name)
        return JSONResponse(card)

    app = FastAPI(openapi_url=None, lifespan=lambda _: service.running())
    app.include_router(api)

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(ApiError)
    async def api_error(request: HttpRequest, error: ApiError) -> Response:
        return _error_response(request, error)

    @app.exception_handler(HTTPException)
    async def http_error(request: HttpRequest, error: HTTPException) -> Response:
        message = f"{error.detail}: {request.method} {request.url.path}"
        return _error_response(request, ApiError(message, status=error.status_code))

    return app


def _model_card(service: Service) -> Json:
    """With OpenAI's and Anthropic's fields, and the context length under each name that clients read."""
    name, now = service.settings.model_name, datetime.now(UTC).replace(microsecond=0)
    return {
        **{"id": name, "object": "model", "created": int(now.timestamp()), "owned_by": "outlines-structured"},
        **{"type": "model", "display_name": name, "created_at": now.isoformat(), "lifecycle": "active"},
        **dict.fromkeys(("context_length", "max_model_len", "max_input_tokens"), service.context_length),
    }


def _keys(request: HttpRequest) -> list[str]:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = (token if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", ""))
    return list(dict.fromkeys(filter(None, given)))


class _Exchange(Response):
    """Reads a request and answers it. As a response, it can hold its places until all is sent.

    Without a writer it only counts the tokens of the prompt.
    """

    def __init__(self, service: Service, kind: type[Body], new_writer: _NewWriter | None) -> None:
        super().__init__()
        self._service = service
        self._kind = kind
        self._new_writer = new_writer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, http, settings = time.monotonic(), HttpRequest(scope, receive), self._service.settings

        async def send_in_time(message: Message) -> None:
            try:
                # Not `wait_for`: in Python 3.11 it loses a cancellation that comes as the send ends.
                async with asyncio.timeout(settings.client_seconds):
                    await send(message)
            except TimeoutError:  # it has stopped reading
                raise ClientDisconnect from None

        try:
            data = await _read_body(http, self._service.max_body_bytes, settings.client_seconds)
            await self._answer_unless_left(data, http, send_in_time)
        except ClientDisconnect:
            self.status_code = _CLIENT_LEFT
        except Exception as error:
            response = _error_response(http, as_api_error(error))
            self.status_code = response.status_code
            await response(scope, receive, send)
        self._service.metrics.requests.labels(self.status_code).inc()
        if self.status_code == 200:
            self._service.metrics.request_seconds.observe(time.monotonic() - began)

    async def _answer_unless_left(self, data: bytes, http: HttpRequest, send: Send) -> None:
        answer = asyncio.create_task(self._answer(data, http, send))
        left = asyncio.ensure_future(http.receive())  # after the body, only a disconnect can come
        try:
            await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
        finally:
            left.cancel()
            answer.cancel()
            await asyncio.wait([answer])
        if answer.cancelled():
            raise ClientDisconnect
        answer.result()

    async def _answer(self, data: bytes, http: HttpRequest, send: Send) -> None:
        off_loop = self._service.threads_for(len(data))
        body, request = await off_loop(lambda: self._read(data, http))
        if self._new_writer is None:
            text = json.dumps({"input_tokens": await self._service.count_tokens(request, off_loop)})
        else:
            async with self._service.generate(request, off_loop) as (started, updates):
                writer = await off_loop(partial(self._new_writer, body, started))
                if body.stream:
                    await StreamingResponse(
                        self._stream(writer, updates, off_loop),
                        headers={"Cache-Control": "no-cache"},
                        media_type="text/event-stream",
                    ).stream_response(send)
                    return
                while not updates.is_done:
                    writer.events(await updates.next())
            text = await off_loop(lambda: json.dumps(writer.whole()))
        await Response(text, media_type="application/json")(http.scope, http.receive, send)

    def _read(self, data: bytes, http: HttpRequest) -> tuple[Body, Request]:
        body = self._kind.parse(data)
        self._service.check_model(body.model)
        client = (*(http.headers.get(name, "") for name in _CLIENT_HEADERS), "\n".join(_keys(http)))
        return body, body.request(self._service.settings.defaults, client)

    async def _stream(
        self, writer: Writer, updates: Updates[Update], off_loop: OffLoop
    ) -> AsyncIterator[str]:
        def frames(events: list[Json]) -> str:
            return "".join(map(writer.frame, events))

        # The first and the last events may repeat much of the request.
        yield await off_loop(lambda: frames(writer.first_events()))
        try:
            silences = 0
            while not updates.is_done:
                try:
                    async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                        update = await updates.next()
                except TimeoutError:
                    silences += 1
                    yield writer.keep_alive(silences)
                else:
                    silences = 0
                    yield frames(writer.events(update))
            last = writer.last_events()
        except Exception as error:  # the status line is out already
            failure = as_api_error(error)
            self.status_code = failure.status
            last = writer.failure_events(failure)
        yield await off_loop(lambda: frames(last)) + writer.end_of_stream


async def _read_body(request: HttpRequest, limit: int, seconds: float) -> bytes:
    """It may pause for `seconds`, and be that much behind the least rate."""
    too_large = ApiError(f"the request body has over {limit} bytes", status=413, code="request_too_large")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data, now = bytearray(), asyncio.get_running_loop().time
    began = now()
    try:
        async with asyncio.timeout(seconds) as deadline:
            async for part in request.stream():
                data += part
                if len(data) > limit:
                    raise too_large
                deadline.reschedule(min(now(), began + len(data) / _LEAST_UPLOAD_RATE) + seconds)
    except TimeoutError:
        raise ApiError(
            "the request body did not arrive in time", status=408, code="request_timeout"
        ) from None
    return bytes(data)


def _error_response(request: HttpRequest, error: ApiError) -> Response:
    is_anthropic = request.url.path.startswith("/v1/messages") or "anthropic-version" in request.headers
    body = error.for_anthropic() if is_anthropic else error.for_openai()
    return JSONResponse(body, error.status, _ERROR_HEADERS.get(error.status))
