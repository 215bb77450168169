"""State behind a lock, which the child of a fork can go on using.

A fork copies one thread. A lock that another thread held stays held in the child for ever, and what it guards
may be half changed. Waiting for the lock before the fork could deadlock, so the child mends both afterwards.
"""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from weakref import WeakSet


class Locked(ABC):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        _alive.add(self)

    @abstractmethod
    def _recover(self) -> None:
        """Called in the child of a fork that happened while `_lock` was held."""

    def after_fork(self) -> None:
        was_held = self._lock.locked()
        self._lock = threading.Lock()  # a waiting thread may have taken it without yet saying so
        if was_held:
            self._recover()


_alive: WeakSet[Locked] = WeakSet()


def _after_fork() -> None:
    for locked in list(_alive):
        locked.after_fork()


os.register_at_fork(after_in_child=_after_fork)
