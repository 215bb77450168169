"""From a request to running jobs: admission, the prompt, the grammar and the options."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

from ..chat import Tools
from ..constraints import Constraint
from ..errors import ConstraintError
from ..generation.call_or_answer import open_answer
from ..generation.model import make_job, samples, turn_of
from ..generation.options import Options
from ..generation.runtimes.base import Runtime
from ..interface import CompiledGrammar
from .compile_pool import CompilePool
from .conversation import encode_request
from .errors import ApiError, as_api_error
from .formats import refusal
from .metrics import Metrics
from .reading import Reading, Update
from .request import Request
from .scheduler import Scheduler
from .settings import Settings

_T = TypeVar("_T")
_LARGE_BYTES = 64 << 10


class OffLoop(Protocol):
    """Runs the work of one request in a thread."""

    def __call__(self, work: Callable[[], _T], /) -> Awaitable[_T]: ...


class Service:
    """Use it from the event loop only."""

    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self.settings = settings
        self.scheduler = Scheduler(runtime, settings.max_batch)
        self.metrics = Metrics(self.scheduler)
        self._runtime = runtime
        self._compiler = CompilePool(runtime.vocabulary, settings)
        self._thread_for_large = ThreadPoolExecutor(1, "large-bodies")
        self._admitted = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._compiler.start()
        self.scheduler.start()
        try:
            yield
        finally:
            await asyncio.to_thread(self.scheduler.stop)
            await self._compiler.stop()
            self._thread_for_large.shutdown(wait=False)

    def check_model(self, name: str | None) -> None:
        if name not in (None, self.settings.model_name):
            message = f"this server has only the model {self.settings.model_name!r}, not {name!r:.200}"
            raise ApiError(message, "model", status=404, code="model_not_found")

    def threads_for(self, body_bytes: int) -> OffLoop:
        """Large bodies share one thread: each further one would hold the interpreter lock in its turn."""
        executor = self._thread_for_large if body_bytes > _LARGE_BYTES else None
        return partial(asyncio.get_running_loop().run_in_executor, executor)

    @asynccontextmanager
    async def generate(self, request: Request, off_loop: OffLoop) -> AsyncIterator[AsyncIterator[Update]]:
        """Whatever is wrong with a request is raised on entry. Leaving cancels it, and frees its places."""
        self._admit(request.places)
        try:
            async with aclosing(self._updates(await self._readings(request, off_loop))) as updates:
                yield updates
        finally:
            self._admitted -= request.places

    def _admit(self, places: int) -> None:
        capacity = self.settings.max_batch + self.settings.max_queue
        if places > capacity:
            raise ApiError(f"the request asks for {places} choices, and the server holds {capacity}", "n")
        if self._admitted + places > capacity:
            raise ApiError("the server's queue is full; try again soon", status=429, code="queue_full")
        self._admitted += places

    async def _readings(self, request: Request, off_loop: OffLoop) -> list[Reading]:
        wanted, options = request.format, request.options
        answer: Constraint | None = None
        if wanted:
            with _blamed_on(wanted.param, enforce=wanted.enforce):
                answer = await off_loop(wanted.build)
        prompted = await off_loop(partial(encode_request, self._runtime, request, answer))
        turn = prompted.turn
        compiled = await self._grammar(request, answer, turn, off_loop)
        whole = turn_of((turn or answer) if compiled else None, options)
        choosable = open_answer(whole, options)
        alone = None if choosable is None else await self._compiler.compile(choosable, "native")
        if options.generation_config:
            options = options.with_settings(self._runtime.generation_settings())

        def read(prompt: list[int], own: Options) -> Reading:
            return Reading(make_job(self._runtime, prompt, own, whole, compiled, alone), self._runtime)

        return await off_loop(
            lambda: [
                read(prompt, own)
                for prompt in prompted.prompts
                for own in samples(_seeded(request, options, prompt), request.n)
            ]
        )

    async def _grammar(
        self, request: Request, answer: Constraint | None, turn: Tools | None, off_loop: OffLoop
    ) -> CompiledGrammar | None:
        wanted = request.format

        async def compile_(constraint: Constraint, param: str, backend: str) -> CompiledGrammar | None:
            with _blamed_on(param, enforce=request.options.enforce), self.metrics.compile_seconds.time():
                await off_loop(constraint.source_text)  # the pool would expand a shorthand on the loop
                return await self._compiler.compile(constraint, backend)
            return None

        if turn:
            try:
                return await compile_(turn, "tools", "native")
            except ApiError:
                if wanted and answer is not None:  # the fault may be in this part
                    await compile_(answer, wanted.param, "native")
                raise
        if wanted and answer is not None:
            return await compile_(answer, wanted.param, self.settings.backend if wanted.enforce else "native")
        return None

    async def _updates(self, readings: list[Reading]) -> AsyncGenerator[Update, None]:
        async with aclosing(self.scheduler.generate(readings)) as updates:
            async for update in updates:
                if update.result:
                    self.metrics.count(update.result.stats)
                yield update


@contextmanager
def _blamed_on(param: str, *, enforce: bool = True) -> Iterator[None]:
    """A grammar that is not enforced may be bad."""
    try:
        yield
    except Exception as error:
        failure = refusal(param, error) if isinstance(error, ConstraintError) else as_api_error(error)
        if enforce:
            raise failure from None


def _seeded(request: Request, options: Options, prompt: list[int]) -> Options:
    """A temperature without a seed asks for chance. Otherwise the prompt gives a seed, so that it repeats."""
    is_drawn = options.sampling_temperature or (options.temperature is None and request.n > 1)
    if options.seed is not None or request.options.temperature or not is_drawn:
        return options
    return replace(options, seed=zlib.crc32(repr(prompt).encode()))
