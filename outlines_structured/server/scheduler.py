"""Runs the decoding loop in a thread of its own, and hands what it writes to the event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from ..generation.loop import Loop
from ..generation.result import Stats
from ..generation.runner import Generation
from ..generation.runtimes.base import Runtime
from ..protocols.writer import Update

_Listener = Callable[[bool], None]
"""Passes on what is new in a job. It is told whether the job is done."""


class Updates:
    """What the jobs of one request write. The decoding thread calls `listen`, and the event loop `next`."""

    def __init__(
        self, jobs: Sequence[Generation], ends: Sequence[int], count: Callable[[Stats], None]
    ) -> None:
        self._jobs = jobs
        self._ends = ends
        self._count = count
        self._logprobs_sent = [0] * len(jobs)
        self._unfinished = len(jobs)
        self._queue: asyncio.Queue[Update | Exception] = asyncio.Queue()
        self._event_loop = asyncio.get_running_loop()

    @property
    def is_done(self) -> bool:
        return not self._unfinished

    async def next(self) -> Update:
        """Raises what went wrong in a job. Cancelling it loses nothing."""
        update = await self._queue.get()
        if isinstance(update, Exception):
            raise update
        if update.result:
            self._unfinished -= 1
            self._count(update.result.stats)
        return update

    def listen(self, index: int, done: bool) -> None:
        job = self._jobs[index]
        try:
            result, deltas = job.result() if done else None, job.take_deltas()
            if deltas or result:
                logprobs = job.logprobs[self._logprobs_sent[index] :]
                self._logprobs_sent[index] += len(logprobs)
                logprobs = [token for token in logprobs if token.token_id not in self._ends]
                self._put(Update(index, deltas, logprobs, job.reasoning_tokens, result))
        except Exception as error:  # it ends this request, and must not end the thread
            job.cancel()
            self._put(error)

    def _put(self, update: Update | Exception) -> None:
        self._event_loop.call_soon_threadsafe(self._queue.put_nowait, update)


class Scheduler:
    def __init__(self, runtime: Runtime, max_batch: int) -> None:
        self._loop: Loop[Generation] = Loop(runtime)
        self._ends = runtime.vocabulary.eos_token_ids
        self._max_batch = max_batch
        self._running: dict[Generation, _Listener] = {}  # changed by the decoding thread only
        # In order of arrival, each with its scope in the prompt cache. `_changed` guards it.
        self._waiting: dict[Generation, tuple[_Listener, Hashable | None]] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="decoding", daemon=True)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    @contextmanager
    def generate(
        self, jobs: Sequence[Generation], scope: Hashable | None, count: Callable[[Stats], None]
    ) -> Iterator[Updates]:
        """Leaving cancels what is left of the jobs. `count` is told of each that ends."""
        updates = Updates(jobs, self._ends, count)
        with self._changed:
            self._waiting.update((job, (partial(updates.listen, at), scope)) for at, job in enumerate(jobs))
            self._changed.notify()
        try:
            yield updates
        finally:
            with self._changed:
                for job in jobs:
                    job.cancel()
                    self._waiting.pop(job, None)

    def _run(self) -> None:
        while self._admit():
            for job in self._loop.step():
                self._running.pop(job)(True)
            for listener in self._running.values():
                listener(False)

    def _admit(self) -> bool:
        """Waits for work, and fills the free places in the batch. False when it is time to stop."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._running or self._waiting)
            while self._waiting and len(self._running) < self._max_batch:
                job = next(iter(self._waiting))
                self._running[job], scope = self._waiting.pop(job)
                self._loop.add(job, scope)
            return not self._stopping
