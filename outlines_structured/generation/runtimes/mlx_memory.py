"""How much memory MLX may use, and keeping it resident while a model runs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import mlx.core as mx


def recommended_bytes() -> int | None:
    """How much memory the GPU should use at most. None if there is no GPU."""
    return cast(int | None, mx.device_info().get("max_recommended_working_set_size"))


class _WiredMemory:
    """Keeps macOS from paging the model out between passes. The limit is one for the whole process."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a loop that is given up lets go whenever it is collected
        self._holders = 0
        self._old_limit: int | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            if self._holders == 1 and (limit := recommended_bytes()):
                self._old_limit = mx.set_wired_limit(limit)
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._release()

    def _release(self) -> None:
        mx.synchronize()  # the limit must not change during a pass
        if self._old_limit is not None:
            mx.set_wired_limit(self._old_limit)
            self._old_limit = None
        mx.clear_cache()


WIRED_MEMORY = _WiredMemory()
