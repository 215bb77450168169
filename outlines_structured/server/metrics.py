"""What `/metrics` reports."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ..generation.result import Stats
from ..generation.scheduler import Scheduler

_PREFIX = "outlines_structured_"
_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_COUNTS = {  # by the field of `Stats`
    "prompt_tokens": ("prompt_tokens", "Tokens in the prompts of finished sequences"),
    "tokens": ("completion_tokens", "Tokens generated for finished sequences"),
    "forward_passes": ("forward_passes", "Forward passes, counted once for each sequence in them"),
    "drafted": ("drafted_tokens", "Draft tokens that were verified"),
    "accepted": ("accepted_tokens", "Draft tokens that were accepted"),
}


class Metrics:
    def __init__(self, engine: Scheduler) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            f"{_PREFIX}requests", "Requests to generate, by outcome", ["status"], registry=registry
        )
        self.request_seconds = Histogram(
            f"{_PREFIX}request_seconds", "Time to answer in full", buckets=_SECONDS, registry=registry
        )
        self.compile_seconds = Histogram(
            f"{_PREFIX}compile_seconds",
            "Time that a request waits for its grammar",
            buckets=_SECONDS,
            registry=registry,
        )
        running = Gauge(f"{_PREFIX}running", "Sequences in the batch", registry=registry)
        running.set_function(lambda: engine.running)
        waiting = Gauge(
            f"{_PREFIX}waiting", "Sequences that wait for a place in the batch", registry=registry
        )
        waiting.set_function(lambda: engine.waiting)
        self._counts = {
            field: Counter(_PREFIX + name, text, registry=registry) for field, (name, text) in _COUNTS.items()
        }

    def count(self, stats: Stats) -> None:
        for field, counter in self._counts.items():
            counter.inc(getattr(stats, field))
