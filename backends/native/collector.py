"""Keeps Python's cycle collector out of a compile.

A reader makes many objects that all stay in use until the engine has them. Collections in between free
nothing, and each full one walks the whole heap of the host, which takes longer than most compiles. The
meter bounds the pause.
"""

from __future__ import annotations

import gc
import os

_pauses: set[collector_paused] = set()
"""Those that turned the collector off. One that finds it off, by whoever's hand, leaves it alone."""


class collector_paused:
    def __enter__(self) -> None:
        if gc.isenabled():
            _pauses.add(self)
            gc.disable()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self in _pauses:
            gc.enable()
            _pauses.discard(self)


def _resume_in_child() -> None:
    """The thread that paused it does not live on in a forked process."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
