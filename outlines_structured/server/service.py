"""From a request body to running jobs: admission, the prompt, the grammar and the options."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from ..backend.base import CompiledGrammar
from ..constraints import Constraint
from ..errors import ConstraintError
from ..generation.job import Job
from ..generation.options import Options
from ..generation.runtimes.base import Runtime
from .bodies import Body, ChatBody, CompletionBody
from .compile_pool import CompilePool
from .conversation import encode_prompts, prompts_of
from .errors import ApiError, as_api_error
from .formats import Format, find_format
from .metrics import Metrics
from .scheduler import Scheduler, Update
from .settings import Settings

_COMPLETION_TOKENS = 16  # OpenAI's default; a constraint says for itself where the text ends


class Service:
    """Use it from the event loop only."""

    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self.settings = settings
        self.scheduler = Scheduler(runtime, settings.max_batch)
        self.metrics = Metrics(self.scheduler)
        self._runtime = runtime
        self._compiler = CompilePool(runtime.vocabulary, settings)
        self._longest_token = max(map(len, runtime.vocabulary.tokens))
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

    def check_model(self, name: str | None) -> None:
        if name not in (None, self.settings.model_name):
            message = f"this server has only the model {self.settings.model_name!r}, not {name!r:.200}"
            raise ApiError(message, "model", status=404, code="model_not_found")

    @asynccontextmanager
    async def generate(self, body: Body) -> AsyncIterator[AsyncIterator[Update]]:
        """Whatever is wrong with a request is raised on entry. Leaving cancels it, and frees its places."""
        self.check_model(body.model)
        wanted = find_format(body)
        options = _options(body, wanted)
        places = self._admit(body)
        try:
            prompts = await asyncio.to_thread(encode_prompts, self._runtime, body, self._longest_token)
            constraint, compiled = await self._compile(wanted) if wanted else (None, None)

            def make_jobs() -> list[Job]:
                return [
                    Job(self._runtime, prompt, _seeded(options, prompt, number), constraint, compiled)
                    for prompt in prompts
                    for number in range(body.n)
                ]

            async with aclosing(self._updates(await asyncio.to_thread(make_jobs))) as updates:
                yield updates
        finally:
            self._admitted -= places

    def _admit(self, body: Body) -> int:
        places = body.n * (len(prompts_of(body)) if isinstance(body, CompletionBody) else 1)
        capacity = self.settings.max_batch + self.settings.max_queue
        if places > capacity:
            raise ApiError(f"the request asks for {places} choices, and the server holds {capacity}", "n")
        if self._admitted + places > capacity:
            raise ApiError("the server's queue is full; try again soon", status=429, code="queue_full")
        self._admitted += places
        return places

    async def _compile(self, wanted: Format) -> tuple[Constraint, CompiledGrammar] | tuple[None, None]:
        try:
            with self.metrics.compile_seconds.time():
                constraint = await asyncio.to_thread(wanted.build)
                backend = self.settings.backend if wanted.enforce else "native"
                return constraint, await self._compiler.compile(constraint, backend)
        except Exception as error:
            refusal = wanted.refusal(error) if isinstance(error, ConstraintError) else as_api_error(error)
            if wanted.enforce:
                raise refusal from None
            return None, None

    async def _updates(self, jobs: list[Job]) -> AsyncGenerator[Update, None]:
        async with aclosing(self.scheduler.generate(jobs)) as updates:
            async for update in updates:
                if update.result:
                    self.metrics.count(update.result.stats)
                yield update


def _options(body: Body, wanted: Format | None) -> Options:
    max_tokens, start_after = body.max_tokens, None
    if isinstance(body, ChatBody):
        limits = [limit for limit in (max_tokens, body.max_completion_tokens) if limit is not None]
        max_tokens, start_after = min(limits, default=None), body.start_after
    elif max_tokens is None and wanted is None:
        max_tokens = _COMPLETION_TOKENS
    return Options(
        max_tokens=max_tokens,
        temperature=1.0 if body.temperature is None and body.n > 1 else body.temperature,
        top_p=body.top_p,
        top_k=body.top_k and max(body.top_k, 0),  # vLLM's clients say -1 for all
        seed=body.seed,
        stop=body.stop or (),
        drafts=body.drafts,
        enforce=wanted is None or wanted.enforce,
        close_by_limit=body.close_by_limit,
        start_after=start_after,
        chat=isinstance(body, ChatBody),
    )


def _seeded(options: Options, prompt: list[int], number: int) -> Options:
    """The options for one choice. Without a seed the prompt gives one, so that a request can be repeated."""
    seed = zlib.crc32(repr(prompt).encode()) if options.seed is None else options.seed
    return replace(options, temperature=options.sampling_temperature, seed=seed + number)
