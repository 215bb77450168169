"""`Model`, which runs the decoding loop for its caller."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, TypeAlias, Unpack, overload

from ..backend.base import BaseBackend, CompiledGrammar
from ..backend.registry import get_backend
from ..constraints import Constraint, JsonSchema
from ..errors import ConstraintError
from ..extras import import_extra
from ..limits import Limits
from ..vocabulary import Vocabulary
from .job import Job
from .loop import Loop
from .options import Keywords, Options, RequestError, read_options
from .prompts import Prompt, encode_prompt
from .result import Result
from .runtimes.base import Runtime

BATCH_SIZE = 16

Compile: TypeAlias = Callable[[BaseBackend, Constraint], CompiledGrammar]


def compile_once() -> Compile:
    """Compiles each distinct constraint once. Keep it for one call only: a Lark import may change later."""
    return cache(lambda backend, constraint: backend.compile(constraint))


class Model:
    """Writes text under constraints. `load`, `from_transformers` and `from_mlxlm` make one."""

    def __init__(self, runtime: Runtime, backend: str, limits: Limits | None) -> None:
        self._runtime = runtime
        self._backend = get_backend(backend, runtime.vocabulary, limits=limits)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._runtime.vocabulary

    @overload
    def generate(self, prompt: Prompt, constraint: Any = None, **options: Unpack[Keywords]) -> Result: ...  # type: ignore[overload-overlap]

    @overload
    def generate(
        self,
        prompt: Sequence[Prompt],
        constraint: Any = None,
        *,
        batch_size: int = ...,
        progress: bool | None = ...,
        **options: Unpack[Keywords],
    ) -> list[Result]: ...

    def generate(
        self,
        prompt: Any,
        constraint: Any = None,
        *,
        batch_size: int = BATCH_SIZE,
        progress: bool | None = None,
        **options: Unpack[Keywords],
    ) -> Result | list[Result]:
        """Answer a prompt, which is a text or a list of chat messages, or answer a list of prompts.

        `constraint` is a constraint, whatever `JsonSchema` takes, or None for free text. With a list of
        prompts it may be a list too. `batch_size` of them are decoded at a time. `progress` shows a bar;
        by default there is one on a terminal, for more prompts than one batch holds.
        """
        checked = read_options(options, "batch_size", "progress")
        if not _is_batch(prompt):
            return next(self._run([self._job(prompt, constraint, checked)], 1, False)).result()
        constraints = constraint if isinstance(constraint, list | tuple) else [constraint] * len(prompt)
        if len(constraints) != len(prompt):
            raise RequestError(f"there are {len(prompt)} prompts and {len(constraints)} constraints")
        compile_ = compile_once()
        jobs = [
            self._job(*pair, checked, number, compile_)
            for number, pair in enumerate(zip(prompt, constraints, strict=True))
        ]
        return [job.result() for job in self._run(jobs, batch_size, progress)]

    def stream(self, prompt: Prompt, constraint: Any = None, **options: Unpack[Keywords]) -> Stream:
        """`generate` for one prompt, piece by piece. A bad constraint or option is raised here and now."""
        return Stream(self._runtime, self._job(prompt, constraint, read_options(options)))

    def _job(
        self, prompt: Prompt, wanted: Any, options: Options, number: int = 0, compile_: Compile | None = None
    ) -> Job:
        """`number` is the prompt's place in its batch: equal prompts must not all draw the same sample."""
        if options.seed is not None:
            options = replace(options, seed=options.seed + number)
        ids = encode_prompt(self._runtime, prompt, chat=options.chat)
        if wanted is None:
            return Job(self._runtime, ids, options)
        compile_ = compile_ or compile_once()
        if options.enforce:
            constraint = _as_constraint(wanted)
            return Job(self._runtime, ids, options, constraint, compile_(self._backend, constraint))
        with suppress(ConstraintError):
            constraint = _as_constraint(wanted)
            return Job(self._runtime, ids, options, constraint, compile_(self._native, constraint))
        return Job(self._runtime, ids, options)

    def _run(self, jobs: Sequence[Job], batch_size: int, progress: bool | None) -> Iterator[Job]:
        """Yields the jobs in their order, each as soon as it and all before it are done."""
        if not isinstance(batch_size, int) or batch_size < 1:
            raise RequestError(f"batch_size must be a positive integer, not {batch_size!r}", "batch_size")
        hidden = (None if len(jobs) > batch_size else True) if progress is None else not progress
        loop, waiting = Loop(self._runtime), deque(jobs)
        with import_extra("tqdm", "transformers").tqdm(total=len(jobs), unit="prompt", disable=hidden) as bar:
            for job in jobs:
                while not job.is_done:
                    while waiting and len(loop) < batch_size:
                        loop.add(waiting.popleft())
                    bar.update(len(loop.step()))
                yield job

    @cached_property
    def _native(self) -> BaseBackend:
        """Only its matchers can find their place in a free text."""
        native: BaseBackend = get_backend("native", self.vocabulary, limits=self._backend.limits)
        return native


class Stream(Iterator[str]):
    """The pieces of an answer. They join up to `result.text`, and none splits a character."""

    def __init__(self, runtime: Runtime, job: Job) -> None:
        self._job = job
        self._loop = Loop(runtime)
        self._loop.add(job)

    def __next__(self) -> str:
        while not (piece := self._job.take_text()):
            if self._job.is_done:
                self._job.result()  # raises what went wrong
                raise StopIteration
            self._loop.step()
        return piece

    @property
    def result(self) -> Result:
        """Generates whatever is left first."""
        while not self._job.is_done:
            self._loop.step()
        return self._job.result()


def _is_batch(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and not (prompt and isinstance(prompt[0], Mapping))


def _as_constraint(wanted: Any) -> Constraint:
    if isinstance(wanted, list | tuple):
        raise RequestError(
            "a list of constraints needs a list of prompts; for one of several texts, use Choice"
        )
    return wanted if isinstance(wanted, Constraint) else JsonSchema(wanted)
