"""An answer as it is written: in pieces of text, or as the value so far."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from typing import Any

from ..chat.turn import Turn
from ..constraints import JsonObject, JsonSchema
from ..errors import GenerationError, RequestError
from ..extras import import_extra
from ..interface.values import has_parts
from ..json_scanner import JsonScanner
from ..lazy import lazy
from .loop import Loop
from .result import Result
from .runner import Generation, Runner
from .scheduler import Scheduler

_NOTHING: Any = object()


class Stream(Iterator[str]):
    """The pieces of an answer. They join up to `result.text`, and none splits a character."""

    def __init__(self, runner: Runner, job: Generation) -> None:
        self._runner = runner
        self._job = job
        self._pieces: list[str] = []
        self._loop: Loop[Generation] = Loop(runner.runtime)
        self._loop.add(job)

    def __next__(self) -> str:
        while not (piece := self._job.take_text()):
            if self._job.is_done:
                self.result  # noqa: B018 (it raises what went wrong)
                raise StopIteration
            self._loop.step()
        self._pieces.append(piece)
        return piece

    def partials(self) -> Iterator[Any]:
        """The value so far as JSON data, each time that it grows. A number comes once it is whole."""
        value = _GrowingValue(self._job.turn, self._pieces)
        for piece in self:
            yield from value.feed(piece)
        yield from value.close(self.result)

    @lazy
    def result(self) -> Result:
        """Generates whatever is left first."""
        while not self._job.is_done:
            self._loop.step()
        return self._runner.result(self._job)


class AsyncStream(AsyncIterator[str]):
    """`Stream`, for `async for`. To await it generates whatever is left, and gives the result."""

    def __init__(self, runner: Runner, scheduler: Scheduler, make_job: Callable[[], Generation]) -> None:
        self._runner = runner
        self._scheduler = scheduler
        self._make_job = make_job
        self._job: Generation | None = None
        self._pieces: list[str] = []
        self._result: Result | None = None
        self._updates: AsyncGenerator[tuple[str, Result | None], None] | None = None

    async def __anext__(self) -> str:
        self._updates = self._updates or _follow(self._runner, self._scheduler, await self._started())
        async for piece, self._result in self._updates:  # noqa: B020
            if piece:
                self._pieces.append(piece)
                return piece
        raise StopAsyncIteration

    async def partials(self) -> AsyncIterator[Any]:
        """As `Stream.partials`."""
        value = _GrowingValue((await self._started()).turn, self._pieces)
        async for piece in self:
            for partial in value.feed(piece):
                yield partial
        for partial in value.close(self.result):
            yield partial

    @property
    def result(self) -> Result:
        """Once the stream has been read to its end."""
        if self._result is None:
            raise GenerationError(
                "the stream has not been read to its end; use `await stream` for the result"
            )
        return self._result

    async def aclose(self) -> None:
        """Stop generating, and free the place in the batch. To drop the stream does the same."""
        if self._updates:
            await self._updates.aclose()

    def __await__(self) -> Generator[Any, None, Result]:
        return self._finish().__await__()

    async def _finish(self) -> Result:
        async for _ in self:
            pass
        return self.result

    async def _started(self) -> Generation:
        if self._job is None:
            self._job = await asyncio.to_thread(self._make_job)  # a compile may take long
        return self._job


async def _follow(
    runner: Runner, scheduler: Scheduler, job: Generation
) -> AsyncGenerator[tuple[str, Result | None], None]:
    """It does not refer to its stream, so that a stream that is dropped closes it at once."""

    def read(_: int, job: Generation, done: bool) -> tuple[str, Result | None] | None:
        result, piece = runner.result(job) if done else None, job.take_text()
        return (piece, result) if piece or done else None

    if piece := job.take_text():  # which also tells the job that it is streamed
        yield piece, None
    with scheduler.generate([job], read) as updates:
        while not updates.is_done:
            yield await updates.next()


class _GrowingValue:
    """The value of a JSON text that is being written. That of any other text is the text."""

    def __init__(self, turn: Turn, pieces: list[str]) -> None:
        if turn.tools is not None or (turn.answer is not None and has_parts(turn.answer)):
            raise RequestError("partials() follows JSON or a plain text, and not tools or parts")
        self._scanner = JsonScanner() if isinstance(turn.answer, JsonSchema | JsonObject) else None
        self._data = bytearray()
        self._given = _NOTHING
        self._add("".join([turn.begun or "", *pieces]))

    def feed(self, piece: str) -> Iterator[Any]:
        self._add(piece)
        scanner = self._scanner
        # A number or a word may yet turn into another.
        return self._give(scanner.start if scanner and not scanner.in_string else None)

    def close(self, result: Result) -> Iterator[Any]:
        return self._give(None) if result.finish_reason == "stop" else self.feed("")

    def _add(self, piece: str) -> None:
        self._data += (data := piece.encode())
        if self._scanner:
            self._scanner.feed(data)

    def _give(self, end: int | None) -> Iterator[Any]:
        data = bytes(self._data[:end])
        if not data.strip():
            return
        value = self._parse(data)
        if value != self._given:
            self._given = value
            yield self._parse(data)  # the caller's own, to change at will

    def _parse(self, data: bytes) -> Any:
        if self._scanner is None:
            return data.decode()
        try:
            return import_extra("pydantic_core", "pydantic").from_json(data, allow_partial="trailing-strings")
        except ValueError as error:
            raise GenerationError(f"the text so far is not the beginning of JSON: {error}") from error
