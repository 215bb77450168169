"""Compiles strangers' grammars without holding up anyone else.

Reading a grammar is Python work. In a thread it would take the interpreter lock from the decoding loop
at every tensor operation, and it could not be stopped. So a child process does it, is watched, and is
killed when it passes its budget. A native grammar comes back as a saved file. Another backend's cannot,
and is compiled once more in a thread, now that it is known to be cheap.

Use it from the event loop only.
"""

from __future__ import annotations

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakValueDictionary

import psutil

from ..constraints import Constraint
from ..errors import ConstraintError, LimitError
from ..grammar.meter import Meter
from ..interface.base import BaseBackend
from ..interface.cache import CompileCache
from ..interface.compiled import CompiledGrammar
from ..interface.native import native_beside
from ..interface.registry import get_backend
from ..vocabulary import Vocabulary
from . import compile_worker
from .settings import Settings

_MOST_WORKERS = 8
_IDLE_WORKERS = 2
_WATCH_SECONDS = 0.02
_PATIENCE_SECONDS = 0.25  # most grammars take less, and starting another worker takes more


class CompilePool:
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self._settings = settings
        chosen = get_backend(settings.backend, vocabulary, limits=settings.limits)
        self._backends = {settings.backend: chosen, "native": native_beside(chosen)}
        native: Any = self._backends["native"]
        self._load: Callable[[str], CompiledGrammar] = native.load
        worker_limits = replace(settings.limits, cache_bytes=settings.limits.cache_bytes // 4)
        self._set_up = pickle.dumps((settings.backend, vocabulary, worker_limits))
        self._recent: CompileCache[CompiledGrammar] = CompileCache(settings.limits)
        self._idle: asyncio.Queue[_Worker] = asyncio.Queue()
        self._places = asyncio.Semaphore(_MOST_WORKERS)
        self._turns: WeakValueDictionary[tuple[BaseBackend, Constraint], asyncio.Lock] = WeakValueDictionary()

    async def start(self) -> None:
        self._idle.put_nowait(await _Worker.start(self._set_up))

    async def stop(self) -> None:
        while not self._idle.empty():
            await self._idle.get_nowait().kill()

    async def compile(self, constraint: Constraint, backend: str) -> CompiledGrammar:
        """`backend` is the one in the settings, or "native"."""
        Meter(self._settings.limits).check_size(constraint.source_text())
        engine = self._backends[backend]  # two names may stand for one
        # Equal grammars take one worker between them.
        async with self._turns.setdefault((engine, constraint), asyncio.Lock()):
            compiled = self._recent.get(constraint, engine)
            if compiled is None:
                compiled = await self._compile(constraint, backend)
                self._recent.put(constraint, compiled, engine)
        return compiled

    async def _compile(self, constraint: Constraint, backend: str) -> CompiledGrammar:
        async with self._places:
            with TemporaryDirectory(prefix="outlines-structured-") as folder:
                path = os.path.join(folder, "grammar")
                outcome = await self._ask_worker((backend, constraint, path))
                if isinstance(outcome, ConstraintError):
                    raise outcome
                if outcome:
                    return await asyncio.to_thread(self._load, path)
                return await asyncio.to_thread(self._backends[backend].compile, constraint)

    async def _ask_worker(self, task: object) -> object:
        worker = await self._free_worker()
        reusable = False
        try:
            outcome = await worker.ask_within(pickle.dumps(task), self._settings)
            reusable = self._idle.qsize() < _IDLE_WORKERS and worker.growth < self._settings.compile_bytes / 2
            return outcome
        finally:
            if reusable:
                self._idle.put_nowait(worker)
            else:
                await worker.kill()

    async def _free_worker(self) -> _Worker:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while True:
                    if (worker := await self._idle.get()).is_alive:
                        return worker
        return await _Worker.start(self._set_up)


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._first_bytes = 0

    @classmethod
    async def start(cls, set_up: bytes) -> _Worker:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", compile_worker.__name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the server, which still has requests to finish
        )
        worker = cls(process)
        try:
            await worker._ask(set_up)
        except BaseException:
            await worker.kill()
            raise
        worker._first_bytes = worker._usage()[1]
        return worker

    @property
    def growth(self) -> int:
        """In bytes, since it was set up."""
        return self._usage()[1] - self._first_bytes

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def ask_within(self, task: bytes, settings: Settings) -> object:
        """Raises `LimitError` as soon as the process has passed its budget."""
        seconds_before, bytes_before = self._usage()
        reply = asyncio.create_task(self._ask(task))
        try:
            while not (await asyncio.wait([reply], timeout=_WATCH_SECONDS))[0]:
                seconds, size = self._usage()
                if seconds - seconds_before > settings.compile_seconds:
                    raise LimitError(
                        f"compiling it takes over {settings.compile_seconds:g} seconds; simplify it"
                    )
                if size - bytes_before > settings.compile_bytes:
                    raise LimitError(
                        f"compiling it takes over {settings.compile_bytes >> 20} MiB; simplify it"
                    )
            return reply.result()
        finally:
            reply.cancel()

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def _ask(self, task: bytes) -> object:
        tasks, replies = self._process.stdin, self._process.stdout
        assert tasks and replies
        tasks.write(task)
        await tasks.drain()
        length = int.from_bytes(await replies.readexactly(compile_worker.LENGTH_BYTES))
        return pickle.loads(await replies.readexactly(length))

    def _usage(self) -> tuple[float, int]:
        """Processor seconds and resident bytes."""
        try:
            process = psutil.Process(self._process.pid)
            return sum(process.cpu_times()[:2]), process.memory_info().rss
        except psutil.NoSuchProcess:  # `_ask` is about to say so
            return 0.0, 0
