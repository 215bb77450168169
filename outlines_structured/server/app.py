"""The HTTP side: routes, the API key, the size of a body, streams and clients that leave."""

from __future__ import annotations

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeAlias

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from .bodies import Body, ChatBody, CompletionBody, parse_body
from .choices import ChatReply, CompletionReply
from .errors import ApiError, as_api_error
from .reading import Update
from .replies import Json, Reply
from .request import Request, translate
from .responses import ResponsesReply
from .responses_body import ResponsesBody
from .service import OffLoop, Service

_NewReply: TypeAlias = Callable[[Any, Request, str], Reply]

_CLIENT_LEFT = 499  # nginx's status for it
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def create_app(service: Service) -> FastAPI:
    settings = service.settings
    card = {
        "id": settings.model_name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "outlines-structured",
    }

    async def check_key(request: HttpRequest) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        given = key.encode("latin-1") if scheme.lower() == "bearer" else b""
        if settings.api_key and not secrets.compare_digest(given, settings.api_key.encode()):
            raise ApiError("the API key is missing or wrong", status=401, code="invalid_api_key")

    api = APIRouter(prefix="/v1", dependencies=[Depends(check_key)])

    @api.post("/chat/completions")
    async def chat_completions() -> Response:
        return _Exchange(service, ChatBody, ChatReply)

    @api.post("/completions")
    async def completions() -> Response:
        return _Exchange(service, CompletionBody, CompletionReply)

    @api.post("/responses")
    async def responses() -> Response:
        return _Exchange(service, ResponsesBody, ResponsesReply)

    @api.get("/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [card]})

    @api.get("/models/{name:path}")
    async def model(name: str) -> Response:
        service.check_model(name)
        return JSONResponse(card)

    app = FastAPI(openapi_url=None, lifespan=lambda _: service.running())
    app.include_router(api)

    @app.get("/health")
    async def health() -> Response:
        alive = service.scheduler.is_alive
        return JSONResponse({"status": "ok" if alive else "failed"}, 200 if alive else 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(ApiError)
    async def api_error(request: HttpRequest, error: ApiError) -> Response:
        return _error_response(error)

    @app.exception_handler(HTTPException)
    async def http_error(request: HttpRequest, error: HTTPException) -> Response:
        message = f"{error.detail}: {request.method} {request.url.path}"
        return _error_response(ApiError(message, status=error.status_code))

    return app


class _Exchange(Response):
    """Reads a request to generate and answers it. As a response, it can hold its places until all is sent."""

    def __init__(self, service: Service, kind: type[Body], new_reply: _NewReply) -> None:
        super().__init__()
        self._service = service
        self._kind = kind
        self._new_reply = new_reply

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()
        try:
            data = await _read_body(HttpRequest(scope, receive), self._service.settings.max_body_bytes)
            await self._answer_unless_left(data, scope, receive, send)
        except ClientDisconnect:
            self.status_code = _CLIENT_LEFT
        except Exception as error:
            response = _error_response(as_api_error(error))
            self.status_code = response.status_code
            await response(scope, receive, send)
        self._service.metrics.requests.labels(self.status_code).inc()
        if self.status_code == 200:
            self._service.metrics.request_seconds.observe(time.monotonic() - began)

    async def _answer_unless_left(self, data: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        answer = asyncio.create_task(self._answer(data, scope, receive, send))
        left = asyncio.ensure_future(receive())  # after the body, only a disconnect can come
        try:
            await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
        finally:
            left.cancel()
            answer.cancel()
            await asyncio.wait([answer])
        if answer.cancelled():
            raise ClientDisconnect
        answer.result()

    async def _answer(self, data: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        off_loop = self._service.threads_for(len(data))
        body, request, reply = await off_loop(lambda: self._read(data))
        async with self._service.generate(request, off_loop) as updates:
            if body.stream:
                await StreamingResponse(
                    self._stream(reply, updates, off_loop),
                    headers={"Cache-Control": "no-cache"},
                    media_type="text/event-stream",
                ).stream_response(send)
                return
            async for update in updates:
                reply.events(update)
        text = await off_loop(lambda: json.dumps(reply.whole()))
        await Response(text, media_type="application/json")(scope, receive, send)

    def _read(self, data: bytes) -> tuple[Body, Request, Reply]:
        body = parse_body(self._kind, data)
        self._service.check_model(body.model)
        request = translate(body)
        return body, request, self._new_reply(body, request, self._service.settings.model_name)

    async def _stream(
        self, reply: Reply, updates: AsyncIterator[Update], off_loop: OffLoop
    ) -> AsyncIterator[str]:
        def frames(events: list[Json]) -> str:
            return "".join(map(reply.frame, events))

        # The first and the last events may repeat much of the request.
        yield await off_loop(lambda: frames(reply.first_events()))
        try:
            async for update in updates:
                yield frames(reply.events(update))
            last = reply.last_events()
        except Exception as error:  # the status line is out already
            failure = as_api_error(error)
            self.status_code = failure.status
            last = reply.failure_events(failure)
        yield await off_loop(lambda: frames(last)) + reply.end_of_stream


async def _read_body(request: HttpRequest, limit: int) -> bytes:
    too_large = ApiError(f"the request body has over {limit} bytes", status=413, code="request_too_large")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    data = bytearray()
    async for part in request.stream():
        data += part
        if len(data) > limit:
            raise too_large
    return bytes(data)


def _error_response(error: ApiError) -> Response:
    return JSONResponse(error.body(), error.status, _ERROR_HEADERS.get(error.status))
