"""The default backend."""

from __future__ import annotations

from typing import Any

from .native import NativeBackend


class AutoBackend(NativeBackend):
    """The native backend. No other enforces a constraint that it refuses, so none is tried."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One that release 0.1 pickled holds a native backend."""
        vars(self).update(vars(state["_native"]) if "_native" in state else state)
