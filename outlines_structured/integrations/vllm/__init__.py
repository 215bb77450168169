"""Runs vLLM's structured outputs on the native engine when `OUTLINES_STRUCTURED_VLLM=1`."""

import os

from outlines_structured import BackendError

__all__ = ["register"]

_SWITCH = "OUTLINES_STRUCTURED_VLLM"


def register() -> None:
    """The plugin that vLLM calls in each of its processes. With the switch off it does nothing."""
    value = os.environ.get(_SWITCH, "").lower()
    if value in ("1", "true"):
        from ._patch import install

        install()
    elif value not in ("", "0", "false"):
        raise BackendError(f"{_SWITCH} must be 1 or 0, not {value!r}")
