"""Runs the decoding loop in a thread of its own, and hands what it writes to event loops.

Jobs that wait at the same time share forward passes, whoever brought them: the server, or calls of
`agenerate`. Once a job is handed over, only the decoding thread touches it, but to cancel it.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from .loop import Loop
from .runner import Generation
from .runtimes.base import Runtime

_Update = TypeVar("_Update")

Read: TypeAlias = Callable[[int, Generation, bool], _Update | None]
"""Takes what is new in a job, if anything. It is given the job's index and whether it is done, and then it
must give an update."""


class Updates(Generic[_Update]):
    """What the jobs of one caller write. The decoding thread calls `listen`, and the event loop `next`."""

    def __init__(self, jobs: Sequence[Generation], read: Read[_Update]) -> None:
        self._jobs = jobs
        self._read = read
        self._unfinished = len(jobs)
        self._queue: asyncio.Queue[tuple[_Update, bool] | Exception] = asyncio.Queue()
        self._event_loop = asyncio.get_running_loop()

    @property
    def is_done(self) -> bool:
        return not self._unfinished

    async def next(self) -> _Update:
        """Raises what went wrong in a job. Cancelling it loses nothing."""
        item = await self._queue.get()
        if isinstance(item, Exception):
            raise item
        self._unfinished -= item[1]
        return item[0]

    def listen(self, index: int, done: bool) -> None:
        try:
            if (update := self._read(index, self._jobs[index], done)) is not None:
                self._put((update, done))
        except Exception as error:  # it ends this caller's job, and must not end the thread
            self.fail(index, error)

    def fail(self, index: int, error: Exception) -> None:
        self._jobs[index].cancel()
        with suppress(RuntimeError):  # the caller's event loop is closed
            self._put(error)

    def _put(self, item: tuple[_Update, bool] | Exception) -> None:
        self._event_loop.call_soon_threadsafe(self._queue.put_nowait, item)


class _Caller(NamedTuple):
    updates: Updates[Any]
    number: int
    """Of the job, among the caller's."""
    scope: Hashable | None
    """In the prompt cache."""


class Scheduler:
    """Its thread starts with the first job, and ends with `stop` or when the scheduler is collected."""

    def __init__(self, runtime: Runtime, max_batch: int) -> None:
        self._runtime = runtime
        self._max_batch = max_batch
        self._running: dict[Generation, _Caller] = {}  # changed by the decoding thread only
        self._waiting: dict[Generation, _Caller] = {}  # in order of arrival
        self._is_decoding = False
        self._lock = threading.Lock()  # for the two above
        self._stopping = False
        self._thread = ThreadPoolExecutor(1, "decoding")

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def stop(self) -> None:
        self._stopping = True
        self._thread.shutdown()

    @contextmanager
    def generate(
        self, jobs: Sequence[Generation], read: Read[_Update], scope: Hashable | None = ""
    ) -> Iterator[Updates[_Update]]:
        """Leaving cancels what is left of the jobs."""
        updates = Updates(jobs, read)
        with self._lock:
            self._waiting.update((job, _Caller(updates, at, scope)) for at, job in enumerate(jobs))
            if not self._is_decoding:
                self._thread.submit(self._decode)
                self._is_decoding = True
        try:
            yield updates
        finally:
            with self._lock:
                for job in jobs:
                    job.cancel()
                    self._waiting.pop(job, None)

    def _decode(self) -> None:
        """Until there is no work. The next run has a new loop, since the weights may change in between."""
        loop: Loop[Generation] = Loop(self._runtime)
        while self._admit(loop):
            try:
                left = loop.step()
            except Exception as error:  # a loop keeps the errors of its rows, so this one is its own
                for caller in self._running.values():
                    caller.updates.fail(caller.number, error)
                left, loop, self._running = [], Loop(self._runtime), {}
            for job in left:
                caller = self._running.pop(job)
                caller.updates.listen(caller.number, True)
            for caller in self._running.values():
                caller.updates.listen(caller.number, False)

    def _admit(self, loop: Loop[Generation]) -> bool:
        """Fills the free places in the batch, and says whether to go on."""
        with self._lock:
            while self._waiting and len(self._running) < self._max_batch:
                job = next(iter(self._waiting))
                caller = self._running[job] = self._waiting.pop(job)
                loop.add(job, caller.scope)
            is_exiting = not threading.main_thread().is_alive()  # Python would wait for this thread
            self._is_decoding = bool(self._running) and not (self._stopping or is_exiting)
            return self._is_decoding
