"""Makes jobs of prompts, constraints and options, and runs them: for `Model`, the command and the server."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

from ..chat.prompts import Conversation, Prompt, WholeTurn
from ..chat.turn import Turn
from ..constraints import Choice, Constraint
from ..constraints.foreign import as_constraint
from ..constraints.outlines_terms import outlines_class
from ..errors import ConstraintError, RequestError
from ..interface import BaseBackend, CompiledGrammar
from ..interface.native import native_beside
from ..interface.values import value_of
from ..lazy import lazy
from ..vocabulary.decoding import text_of
from .beams import BeamSearch
from .classify import Classification, read_labels, spell
from .job import Job
from .loop import Loop, Task
from .options import Options
from .progress import progress_bar
from .repair.repairer import Repairer
from .result import Result
from .runtimes.base import Runtime

BATCH_SIZE = 16
_MOST_COMPILED = 64  # with `Quoted`, each prompt has a constraint of its own

Compile: TypeAlias = Callable[[BaseBackend, Constraint, str | None, int | None], CompiledGrammar]
Generation: TypeAlias = Job | BeamSearch


def make_job(
    runtime: Runtime,
    prompt: Prompt,
    options: Options,
    compiled: CompiledGrammar | None = None,
    answer: CompiledGrammar | None = None,
) -> Generation:
    """`compiled` may be the grammar of the constraint alone, or that of the reasoning and then it.

    `answer` is the grammar of `open_answer`, if there is one.
    """
    if options.beams > 1:
        return BeamSearch(runtime, prompt.ids, options, prompt.turn, compiled)
    if options.repair and ((compiled and options.enforce) or prompt.is_open):
        return Repairer(runtime, prompt, options, compiled, answer)
    return Job(runtime, prompt.ids, options, prompt.turn, compiled)


def open_answer(turn: Turn, options: Options) -> Constraint | None:
    """The constraint on the answer, if repair has to tell that from the prose before a call."""
    is_open = turn.allowed and not turn.required and turn.begun is None
    return turn.answer if is_open and options.repair and options.enforce and options.beams == 1 else None


def constraint_to_compile(turn: Turn, options: Options) -> tuple[Constraint | None, bool]:
    """What a job needs the grammar of, and whether only the native backend will do."""
    constraint = turn.output()[0] if options.enforce or turn.tools is not None else turn.answer
    return constraint, constraint is turn or not options.enforce


def samples(options: Options, n: int | None, number: int = 0) -> list[Options]:
    """The options for each of a prompt's `n` answers. Its `number` in the batch keeps equal prompts apart."""
    if n is not None and (not isinstance(n, int) or isinstance(n, bool) or n < 1):
        raise RequestError(f"n must be a positive integer, not {n!r}", "n")
    n = n or 1
    if n > 1 and options.beams > 1:
        raise RequestError("beams finds one text, so n must be 1", "n")
    if n > 1 and options.seed is None:
        options = replace(options, seed=secrets.randbits(62))  # a seed makes sampling the default
    if options.seed is None:
        return [options]
    return [replace(options, seed=options.seed + number * n + at) for at in range(n)]


def checked_batch_size(batch_size: int) -> int:
    if not isinstance(batch_size, int) or batch_size < 1:
        raise RequestError(f"batch_size must be a positive integer, not {batch_size!r}", "batch_size")
    return batch_size


def compile_once() -> Compile:
    """Compiles each distinct constraint once. Keep it for one call only: a Lark import may change later."""
    return lru_cache(_MOST_COMPILED)(lambda backend, *output: backend.compile_output(*output))


class Runner:
    """A runtime with a backend."""

    def __init__(self, runtime: Runtime, backend: BaseBackend) -> None:
        self.runtime = runtime
        self._backend = backend

    def classifier(self, wanted: Any) -> Callable[[Conversation, Options], Classification]:
        labels = read_labels(wanted)
        spellings = spell(labels, self.runtime.vocabulary)
        choice = Choice(labels.values())

        def start(given: Conversation, options: Options) -> Classification:
            prompt = self.runtime.prompter.make_prompt(as_prompt(given), choice, options, up_to_answer=True)
            return Classification(self.runtime, prompt.ids, labels, spellings)

        return start

    def job(
        self,
        given: Conversation,
        wanted: Any,
        options: Options,
        compile_: Compile | None = None,
        make: Callable[..., Generation] = make_job,
    ) -> Generation:
        compile_ = compile_ or compile_once()
        try:
            prompt, compiled = self._prepare(given, wanted, options, compile_)
        except ConstraintError:
            if options.enforce or isinstance(wanted, WholeTurn):
                raise
            prompt, compiled = self._prepare(given, None, options, compile_)
        answer = open_answer(prompt.turn, options)
        alone = None if answer is None else compile_(self._backend, answer, None, None)
        return make(self.runtime, prompt, options, compiled, alone)

    def notes(self, wanted: Any, options: Options, compile_: Compile) -> tuple[str, ...]:
        """Those of a constraint, before there is a prompt."""
        compiled = self._prepare("?", wanted, replace(options, continue_final_message=False), compile_)[1]
        return compiled.notes if compiled else ()

    def result(self, job: Generation) -> Result:
        return job.result(self.value)

    def value(self, constraint: Constraint | None, sentence: bytes) -> Any:
        if constraint is None:
            return text_of(self.runtime.vocabulary, sentence)
        return value_of(self._native, constraint, sentence)

    def grammar(self, constraint: Constraint, compile_: Compile) -> CompiledGrammar:
        """That of the constraint alone, on the native backend."""
        return compile_(self._native, constraint, None, None)

    def run(self, jobs: Sequence[Task], batch_size: int, progress: bool | None) -> Iterator[Task]:
        """Yields the jobs in their order, each as soon as it and all before it are done."""
        waiting, unreported = iter(jobs), deque(jobs)
        with progress_bar(len(jobs), checked_batch_size(batch_size), progress, "prompt") as bar:
            for _ in self.finish(lambda: next(waiting, None), batch_size):
                bar.update()
                while unreported and unreported[0].is_done:
                    yield unreported.popleft()

    def finish(self, next_job: Callable[[], Task | None], batch_size: int) -> Iterator[Task]:
        """Yields jobs as they end, and asks for another whenever there is room. Ends once there is none."""
        loop: Loop[Task] = Loop(self.runtime)
        while True:
            while len(loop) < batch_size and (job := next_job()) is not None:
                loop.add(job)
            if not len(loop):
                return
            yield from loop.step()

    def _prepare(
        self, given: Conversation, wanted: Any, options: Options, compile_: Compile
    ) -> tuple[Prompt, CompiledGrammar | None]:
        wanted = optional_constraint(wanted)
        prompt = self.runtime.prompter.make_prompt(as_prompt(given), wanted, options)
        constraint, is_native = constraint_to_compile(prompt.turn, options)
        if constraint is None:
            return prompt, None
        reasoning = prompt.turn.output()[1:] if options.enforce else (None, None)
        return prompt, compile_(self._native if is_native else self._backend, constraint, *reasoning)

    @lazy
    def _native(self) -> BaseBackend:
        """Only its matchers can find their place in a free text."""
        return native_beside(self._backend)


def as_prompt(prompt: Any) -> Any:
    return prompt.messages if outlines_class(prompt) == "Chat" else prompt


def optional_constraint(wanted: Any, *, enforce: bool = True) -> Constraint | None:
    """None for free text. That is also what a bad constraint leaves if it is not to be enforced."""
    if isinstance(wanted, list | tuple):
        raise RequestError(
            "a list of constraints needs a list of prompts; for one of several texts, use Choice"
        )
    with nullcontext() if enforce else suppress(ConstraintError):
        return None if wanted is None else as_constraint(wanted)
    return None
