"""From a request to running jobs: admission, the prompt, the grammar and the options."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

from ..chat.prompts import Prompt, TooLongError
from ..chat.turn import Turn
from ..constraints import Constraint
from ..generation.options import Options
from ..generation.runner import Generation, constraint_to_compile, make_job, open_answer, samples
from ..generation.runtimes.base import Runtime
from ..generation.scheduler import Read, Scheduler, Updates
from ..interface import CompiledGrammar
from ..protocols.errors import ApiError, blamed_on, log_warnings
from ..protocols.request import Request
from ..protocols.writer import Started, Update
from .compile_pool import CompilePool
from .metrics import Metrics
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
        self._preparing = 0

    @property
    def context_length(self) -> int | None:
        return self._runtime.context_length

    @property
    def max_body_bytes(self) -> int:
        sees = self._runtime.prompter.takes_images
        return self.settings.max_body_bytes_with_images if sees else self.settings.max_body_bytes

    @property
    def is_busy(self) -> bool:
        """Whether any request waits for the server, and not only for its client."""
        return bool(self._preparing or self.scheduler.running or self.scheduler.waiting)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._compiler.start()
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
    async def generate(
        self, request: Request, off_loop: OffLoop
    ) -> AsyncIterator[tuple[Started, Updates[Update]]]:
        """Whatever is wrong with a request is raised on entry. Leaving cancels it, and frees its places."""
        with self._places(request.places):
            self._preparing += 1
            try:
                started, jobs = await self._prepare(request, off_loop)
            finally:
                self._preparing -= 1
            with self.scheduler.generate(jobs, self._reader(len(jobs)), request.cache_scope) as updates:
                yield started, updates

    def _reader(self, choices: int) -> Read[Update]:
        ends, logprobs_sent = self._runtime.vocabulary.eos_token_ids, [0] * choices

        def read(index: int, job: Generation, done: bool) -> Update | None:
            result, deltas = job.result() if done else None, job.take_deltas()
            if result:
                self.metrics.count(result.stats)
            elif not deltas:
                return None
            logprobs = job.logprobs[logprobs_sent[index] :]
            logprobs_sent[index] += len(logprobs)
            logprobs = [token for token in logprobs if token.token_id not in ends]
            return Update(index, deltas, logprobs, job.reasoning_tokens, result)

        return read

    async def count_tokens(self, request: Request, off_loop: OffLoop) -> int:
        with self._places(1):
            try:
                return len((await off_loop(partial(self._prompts, request)))[0].ids)
            except TooLongError as error:
                return error.tokens

    @contextmanager
    def _places(self, places: int) -> Iterator[None]:
        capacity = self.settings.max_batch + self.settings.max_queue
        if places > capacity:
            raise ApiError(f"the request asks for {places} choices, and the server holds {capacity}", "n")
        if self._admitted + places > capacity:
            raise ApiError("the server's queue is full; try again soon", status=429, code="queue_full")
        self._admitted += places
        try:
            yield
        finally:
            self._admitted -= places

    def _prompts(self, request: Request) -> list[Prompt]:
        prompts = request.make_prompts(self._runtime.prompter, request.answer())
        for prompt in prompts:
            _ = prompt.ids  # one that is too long is refused before its grammar costs anything
        return prompts

    async def _prepare(self, request: Request, off_loop: OffLoop) -> tuple[Started, list[Generation]]:
        prompts, options = await off_loop(partial(self._prompts, request)), request.options
        try:
            compiled = await self._grammar(request, prompts[0].turn, off_loop)
        except ApiError:
            if options.enforce:
                raise
            return await self._prepare(
                replace(request, constraint=None, options=replace(options, enforce=True)), off_loop
            )
        choosable = open_answer(prompts[0].turn, options)
        alone = None if choosable is None else await self._compiler.compile(choosable, "native")
        if options.generation_config:
            options = options.with_settings(self._runtime.generation_settings())
        jobs = await off_loop(
            lambda: [
                make_job(self._runtime, prompt, own, compiled, alone)
                for prompt in prompts
                for own in samples(_seeded(request, options, prompt.ids), request.n)
            ]
        )
        notes = compiled.notes if compiled else ()
        log_warnings(notes)
        return Started(request, self.settings.model_name, len(prompts[0].ids), notes), jobs

    async def _grammar(self, request: Request, turn: Turn, off_loop: OffLoop) -> CompiledGrammar | None:
        async def compile_(constraint: Constraint, param: str, backend: str) -> CompiledGrammar:
            with blamed_on(param), self.metrics.compile_seconds.time():
                # This expands a shorthand, which the pool would do on the loop.
                await off_loop(constraint.source_text)
                return await self._compiler.compile(constraint, backend)

        constraint, is_native = await off_loop(partial(constraint_to_compile, turn, request.options))
        if constraint is None:
            return None
        param = request.constraint.param if request.constraint and turn.tools is None else "tools"
        try:
            return await compile_(constraint, param, "native" if is_native else self.settings.backend)
        except ApiError:
            if request.constraint and turn.answer is not None and constraint is turn:  # it may be at fault
                await compile_(turn.answer, request.constraint.param, "native")
            raise


def _seeded(request: Request, options: Options, prompt: list[int]) -> Options:
    """A temperature without a seed asks for chance. Otherwise the prompt gives a seed, so that it repeats."""
    is_drawn = options.sampling_temperature or (options.temperature is None and request.n > 1)
    if options.seed is not None or request.options.temperature or not is_drawn:
        return options
    return replace(options, seed=zlib.crc32(repr(prompt).encode()))
