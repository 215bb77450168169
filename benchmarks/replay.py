"""Replays the texts of a case through one engine, in a process of its own."""

import multiprocessing
import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import Pool
from time import perf_counter_ns
from typing import Any

import psutil

from .engines import Cursor, Engine, import_engine
from .inputs import Case

OUTCOMES = ("right", "refused", "rejects valid", "accepts invalid", "failed")

# Forking spares each new process the loading of the tokenizer, but is safe only on Linux.
processes = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


@dataclass
class Measurement:
    """Times are in nanoseconds. A step fills one mask and accepts one token."""

    outcome: str
    first_mask: Sequence[int] = ()
    step: "array[int]" = field(default_factory=lambda: array("q"))
    warm_step: "array[int]" = field(default_factory=lambda: array("q"))
    memory_growth: int = 0


class Runner:
    """Keeps an engine alive from case to case, as a server would, and replaces it if it hangs or dies."""

    def __init__(self, engine_name: str, tokenizer: Any, seconds: float) -> None:
        self._set_up_arguments = engine_name, tokenizer
        self._seconds = seconds
        self._pool: Pool | None = None

    def measure(self, case: Case) -> Measurement:
        if self._pool is None:
            self._pool = processes.Pool(1, _Session.prepare, self._set_up_arguments)
            self._pool.apply(_Session.set_up)
        try:
            return self._pool.apply_async(_Session.measure, [case]).get(self._seconds)
        except Exception as error:
            print(f"{self._set_up_arguments[0]} failed on {case.name}: {error!r:.200}", file=sys.stderr)
            self.close()
            return Measurement("failed")

    def close(self) -> None:
        if self._pool is not None:
            self._pool.terminate()
        self._pool = None


def _memory() -> int:
    """Private bytes. The resident size would miss the pages that a forked process takes over and reuses."""
    return int(psutil.Process().memory_full_info().uss)


class _Session:
    """The state of an engine's process."""

    engine_name: str
    tokenizer: Any
    engine: Engine
    memory_at_start: int

    @classmethod
    def prepare(cls, engine_name: str, tokenizer: Any) -> None:
        cls.engine_name, cls.tokenizer = engine_name, tokenizer

    @classmethod
    def set_up(cls) -> None:
        """Apart from `prepare`, because a pool restarts for ever when its initializer raises."""
        cls.engine = import_engine(cls.engine_name)(cls.tokenizer)
        cls.engine.compile("json_schema", '{"type": "null"}')  # so that no case pays for lazy imports
        cls.memory_at_start = _memory()

    @classmethod
    def measure(cls, case: Case) -> Measurement:
        valid, invalid = cls.encode(case.valid), cls.encode(case.invalid)
        began = perf_counter_ns()
        try:
            compiled = cls.engine.compile(case.kind, case.source)
        except Exception:
            return Measurement("refused")
        cls.engine.start(compiled).fill()
        result = Measurement("right", [perf_counter_ns() - began])
        for times in (result.step, result.warm_step):
            if not all(cls.replay(cls.engine.start(compiled), ids, times) for ids in valid):
                result.outcome = "rejects valid"
        if any(cls.replay(cls.engine.start(compiled), ids, array("q")) for ids in invalid):
            result.outcome = "accepts invalid"
        result.memory_growth = _memory() - cls.memory_at_start
        return result

    @classmethod
    def encode(cls, texts: Sequence[str]) -> list[list[int]]:
        return [
            cls.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True) for text in texts
        ]

    @classmethod
    def replay(cls, cursor: Cursor, ids: list[int], times: "array[int]") -> bool:
        """Whether the masks let the whole text through."""
        fill, accept, is_complete = cursor
        bits = cls.engine.bitmask.data.cast("B")
        for id_ in ids:
            began = perf_counter_ns()
            fill()
            filled = perf_counter_ns()
            if not bits[id_ // 8] & 1 << id_ % 8:
                return False
            checked = perf_counter_ns()
            accept(id_)
            times.append(perf_counter_ns() - checked + filled - began)
        if is_complete:
            return is_complete()
        fill()
        end = cls.tokenizer.eos_token_id
        return bool(bits[end // 8] & 1 << end % 8)
