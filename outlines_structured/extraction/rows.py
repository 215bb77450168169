"""Runs rows that come as a stream, with a checkpoint: for `map`, and for the command."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ..generation.progress import progress_bar
from ..generation.row import Row, Search
from ..generation.runner import Runner
from .checkpoint import Checkpoint

_BATCHES_AHEAD = 64  # how far rows are read past one that is not done

_Answer = TypeVar("_Answer")


class Request(ABC, Generic[_Answer]):
    """What one row asks for. What `key`, `start` or `finish` raises becomes that row's outcome."""

    @abstractmethod
    def key(self) -> str:
        """A `digest` of all that is the row's own, for a checkpoint to know it by."""

    @abstractmethod
    def start(self) -> Row | Search: ...

    @abstractmethod
    def finish(self, task: Any) -> tuple[_Answer, Any]:
        """The answer of the task that `start` gave, and the same as JSON data other than null."""

    @abstractmethod
    def restore(self, data: Any) -> _Answer:
        """The answer, from what `finish` gave in an earlier run."""


_Request = TypeVar("_Request", bound=Request[Any])


@dataclass(eq=False)
class _Entry(Generic[_Request]):
    number: int
    request: _Request
    key: str = ""
    outcome: Any = None
    is_done: bool = False

    def end(self, outcome: Any) -> None:
        self.outcome, self.is_done = outcome, True


def run_rows(
    runner: Runner,
    requests: Iterable[_Request],
    checkpoint: Checkpoint | None,
    batch_size: int,
    progress: bool | None = None,
    total: int | None = None,
) -> Iterator[tuple[_Request, Any]]:
    """Yields each request with its answer or its exception, in order, and reads only a little ahead.

    An answer goes into the checkpoint as soon as it is finished, even before its turn. An exception does not,
    so the next run tries that row again.
    """
    unread = (_Entry(*pair) for pair in enumerate(requests))
    entries: deque[_Entry[_Request]] = deque()
    running: dict[Row | Search, _Entry[_Request]] = {}
    is_read = False

    def next_task() -> Row | Search | None:
        nonlocal is_read
        while not is_read and len(entries) < _BATCHES_AHEAD * batch_size:
            if (entry := next(unread, None)) is None:
                is_read = True
                break
            entries.append(entry)
            if task := _start(entry, checkpoint):
                running[task] = entry
                return task
        return None

    def ready() -> Iterator[tuple[_Request, Any]]:
        while entries and entries[0].is_done:
            bar.update()
            yield entries[0].request, entries.popleft().outcome

    with progress_bar(total, batch_size, progress, "row") as bar:
        while not is_read:
            for task in runner.finish(next_task, batch_size):
                _finish(running.pop(task), task, checkpoint)
                if not any(it.is_done for it in running):  # store all that are finished before giving way
                    yield from ready()
            yield from ready()


def _start(entry: _Entry[Any], checkpoint: Checkpoint | None) -> Row | Search | None:
    """None if the row needs no model."""
    try:
        entry.key = entry.request.key() if checkpoint else ""
    except Exception as error:
        entry.end(error)
        return None
    if checkpoint and (data := checkpoint.find(entry.number, entry.key)) is not None:
        entry.end(entry.request.restore(data))
        return None
    try:
        task: Row | Search = entry.request.start()
    except Exception as error:
        entry.end(error)
        return None
    return task


def _finish(entry: _Entry[Any], task: Row | Search, checkpoint: Checkpoint | None) -> None:
    try:
        answer, data = entry.request.finish(task)
    except Exception as error:  # the model's library may raise anything
        entry.end(error)
        return
    if checkpoint:
        checkpoint.add(entry.number, entry.key, data)
    entry.end(answer)
