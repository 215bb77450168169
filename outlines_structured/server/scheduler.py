"""Runs the decoding loop in a thread of its own, and hands what it writes to the event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ..generation.job import Job
from ..generation.loop import Loop
from ..generation.result import Result
from ..generation.runtimes.base import Runtime


@dataclass(frozen=True)
class Update:
    """More text of one choice. The last one has the result."""

    index: int
    text: str
    result: Result | None


_Listener = Callable[[str, bool], None]
"""Takes new text, and whether the job is done."""


class Scheduler:
    def __init__(self, runtime: Runtime, max_batch: int) -> None:
        self._loop: Loop[Job] = Loop(runtime)
        self._max_batch = max_batch
        self._running: dict[Job, _Listener] = {}  # changed by the decoding thread only
        self._waiting: dict[Job, _Listener] = {}  # in order of arrival; guarded by `_changed`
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

    async def generate(self, jobs: Sequence[Job]) -> AsyncGenerator[Update, None]:
        """Closing this generator cancels what is left of the jobs."""
        events: asyncio.Queue[tuple[int, str, bool]] = asyncio.Queue()
        call_soon = asyncio.get_running_loop().call_soon_threadsafe

        def listen(index: int, text: str, done: bool) -> None:
            call_soon(events.put_nowait, (index, text, done))

        with self._changed:
            self._waiting.update((job, partial(listen, index)) for index, job in enumerate(jobs))
            self._changed.notify()
        try:
            unfinished = len(jobs)
            while unfinished:
                index, text, done = await events.get()
                unfinished -= done
                yield Update(index, text, jobs[index].result() if done else None)
        finally:
            with self._changed:
                for job in jobs:
                    job.cancel()
                    self._waiting.pop(job, None)

    def _run(self) -> None:
        while self._admit():
            for job in self._loop.step():
                self._running.pop(job)(job.take_text(), True)
            for job, listener in self._running.items():
                if text := job.take_text():
                    listener(text, False)

    def _admit(self) -> bool:
        """Waits for work, and fills the free places in the batch. False when it is time to stop."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopping or self._running or self._waiting)
            while self._waiting and len(self._running) < self._max_batch:
                job = next(iter(self._waiting))
                self._running[job] = self._waiting.pop(job)
                self._loop.add(job)
            return not self._stopping
