"""Runs the decoding loop in a thread of its own, and hands what it writes to the event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial

from ..generation.loop import Loop
from ..generation.model import Generation
from ..generation.runtimes.base import Runtime
from .reading import Reading, Update

_Listener = Callable[[bool], None]
"""Passes on what is new in a job. It is told whether the job is done."""


class Scheduler:
    def __init__(self, runtime: Runtime, max_batch: int) -> None:
        self._loop: Loop[Generation] = Loop(runtime)
        self._max_batch = max_batch
        self._running: dict[Generation, _Listener] = {}  # changed by the decoding thread only
        self._waiting: dict[Generation, _Listener] = {}  # in order of arrival; guarded by `_changed`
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

    async def generate(self, readings: Sequence[Reading]) -> AsyncGenerator[Update, None]:
        """Closing this generator cancels what is left of the jobs."""
        jobs = [reading.job for reading in readings]
        events: asyncio.Queue[Update | Exception] = asyncio.Queue()
        call_soon = asyncio.get_running_loop().call_soon_threadsafe

        def listen(index: int, done: bool) -> None:
            try:
                if update := readings[index].update(index, done=done):
                    call_soon(events.put_nowait, update)
            except Exception as error:  # it ends this request, and must not end the thread
                jobs[index].cancel()
                call_soon(events.put_nowait, error)

        with self._changed:
            self._waiting.update((job, partial(listen, index)) for index, job in enumerate(jobs))
            self._changed.notify()
        try:
            unfinished = len(jobs)
            while unfinished:
                event = await events.get()
                if isinstance(event, Exception):
                    raise event
                unfinished -= event.result is not None
                yield event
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
                self._running[job] = self._waiting.pop(job)
                self._loop.add(job)
            return not self._stopping
