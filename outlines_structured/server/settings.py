"""What an operator can set."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..limits import Limits

# Tighter than the library's: a slow step of one matcher holds up the whole batch.
_LIMITS = Limits(source_bytes=1 << 20, step_work=10_000_000, cache_bytes=64 << 20, text_bytes=256 << 20)


@dataclass(frozen=True, kw_only=True)
class Settings:
    model_name: str
    backend: str = "auto"
    api_key: str | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Options of `generate`, for the requests that do not set them."""

    max_batch: int = 16
    """Sequences that are decoded together."""
    max_queue: int = 64
    """Sequences that may wait for a place in the batch, or for their grammar."""
    max_body_bytes: int = 8 << 20
    max_body_bytes_with_images: int = 32 << 20
    """For a model that sees."""
    client_seconds: float = 20.0
    """How long a client may stall, while it sends its body or is sent its answer."""

    compile_seconds: float = 10.0
    """Processor time for one grammar, so that a busy machine refuses no more than an idle one."""
    compile_bytes: int = 512 << 20
    """How much the compiling process may grow for one grammar."""
    limits: Limits = _LIMITS
