"""`Model`, which runs the decoding loop for its caller."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, TypeAlias, Unpack, overload

from ..chat.prompts import Conversation, Prompt, WholeTurn
from ..chat.turn import Turn
from ..constraints import Choice, Constraint
from ..constraints.foreign import as_constraint, outlines_class
from ..errors import ConstraintError, Error
from ..extras import import_extra
from ..interface import BaseBackend, CompiledGrammar
from ..interface.registry import get_backend
from ..interface.values import value_of
from ..limits import Limits
from ..vocabulary import Vocabulary
from .beams import BeamSearch
from .call_or_answer import CallOrAnswer, open_answer
from .classify import Classification, read_labels, spell
from .job import Job
from .loop import Loop, Task
from .options import PROMPT_OPTIONS, Keywords, Options, RequestError, UnknownOptionError, read_options
from .result import Result
from .runtimes.base import Runtime

BATCH_SIZE = 16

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
    if answer:
        return CallOrAnswer(runtime, prompt.ids, options, prompt.turn, compiled, answer)
    return (BeamSearch if options.beams > 1 else Job)(runtime, prompt.ids, options, prompt.turn, compiled)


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


def compile_once() -> Compile:
    """Compiles each distinct constraint once. Keep it for one call only: a Lark import may change later."""
    return cache(lambda backend, *output: backend.compile_output(*output))


class Model:
    """Writes text under constraints. `load`, `from_transformers` and `from_mlxlm` make one."""

    def __init__(self, runtime: Runtime, backend: str, limits: Limits | None) -> None:
        self._runtime = runtime
        self._backend = get_backend(backend, runtime.vocabulary, limits=limits)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._runtime.vocabulary

    @overload
    def generate(  # type: ignore[overload-overlap]
        self, prompt: Conversation, constraint: Any = None, **options: Unpack[Keywords]
    ) -> Result: ...

    @overload
    def generate(  # type: ignore[overload-overlap]
        self, prompt: Conversation, constraint: Any = None, *, n: int, **options: Unpack[Keywords]
    ) -> list[Result]: ...

    @overload
    def generate(
        self,
        prompt: Sequence[Conversation],
        constraint: Any = None,
        *,
        batch_size: int = ...,
        progress: bool | None = ...,
        **options: Unpack[Keywords],
    ) -> list[Result]: ...

    @overload
    def generate(
        self,
        prompt: Sequence[Conversation],
        constraint: Any = None,
        *,
        n: int,
        batch_size: int = ...,
        progress: bool | None = ...,
        **options: Unpack[Keywords],
    ) -> list[list[Result]]: ...

    def generate(
        self,
        prompt: Any,
        constraint: Any = None,
        *,
        n: int | None = None,
        batch_size: int = BATCH_SIZE,
        progress: bool | None = None,
        **options: Unpack[Keywords],
    ) -> Any:
        """Answer a prompt, which is a text or a list of chat messages, or answer a list of prompts.

        `constraint` is a constraint, whatever `JsonSchema` takes, or None for free text. With a list of
        prompts it may be a list too. With `n`, each prompt gets a list of that many samples. `batch_size`
        answers are decoded at a time. `progress` shows a bar; by default there is one on a terminal, for
        more answers than one batch holds.
        """
        checked = read_options(options, "n", "batch_size", "progress")
        is_batch = _is_batch(prompt)
        prompts = prompt if is_batch else [prompt]
        is_list = is_batch and isinstance(constraint, list | tuple)
        constraints = constraint if is_list else [constraint] * len(prompts)
        if len(constraints) != len(prompts):
            raise RequestError(f"there are {len(prompts)} prompts and {len(constraints)} constraints")
        compile_ = compile_once()
        jobs = [
            self._job(*pair, own, compile_)
            for number, pair in enumerate(zip(prompts, constraints, strict=True))
            for own in samples(checked, n, number)
        ]
        results = [self._result(job) for job in self._run(jobs, batch_size, progress)]
        answers = results if n is None else [results[at : at + n] for at in range(0, len(results), n)]
        return answers if is_batch else answers[0]

    def __call__(self, prompt: Any, output_type: Any = None, **options: Any) -> Any:
        """`generate`, as a model of Outlines is called: it gives the text in the place of each result."""
        return _texts(self.generate(prompt, output_type, **options))

    def stream(self, prompt: Conversation, constraint: Any = None, **options: Unpack[Keywords]) -> Stream:
        """`generate` for one prompt, piece by piece. A bad constraint or option is raised here and now."""
        return Stream(self, self._job(prompt, constraint, read_options(options)))

    @overload
    def classify(self, prompt: Conversation, options: Any, **keywords: Any) -> dict[Any, float]: ...

    @overload
    def classify(
        self, prompt: Sequence[Conversation], options: Any, **keywords: Any
    ) -> list[dict[Any, float]]: ...

    def classify(
        self,
        prompt: Any,
        options: Any,
        *,
        batch_size: int = BATCH_SIZE,
        progress: bool | None = None,
        **keywords: Any,
    ) -> Any:
        """The probability of each option as the answer to a prompt, or to each of a list of prompts.

        `options` is a list, a `Literal` or an `Enum`; the shares are in its order, and sum to 1. `keywords`
        may be those options of `generate` that shape the prompt.
        """
        checked = read_options(keywords, "batch_size", "progress")
        for name in keywords.keys() - set(PROMPT_OPTIONS):
            raise UnknownOptionError(f"classify takes {', '.join(PROMPT_OPTIONS)}, and not {name}", name)
        is_batch = _is_batch(prompt)
        start = self._classifier(options)
        searches = [start(one, checked) for one in (prompt if is_batch else [prompt])]
        shares = [search.result() for search in self._run(searches, batch_size, progress)]
        return shares if is_batch else shares[0]

    def _classifier(self, wanted: Any) -> Callable[[Conversation, Options], Classification]:
        labels = read_labels(wanted)
        spellings = spell(labels, self.vocabulary)
        choice = Choice(labels.values())

        def start(given: Conversation, options: Options) -> Classification:
            prompt = self._runtime.prompter.make_prompt(_as_prompt(given), choice, options, up_to_answer=True)
            return Classification(self._runtime, prompt.ids, labels, spellings)

        return start

    def _job(
        self, given: Conversation, wanted: Any, options: Options, compile_: Compile | None = None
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
        return make_job(self._runtime, prompt, options, compiled, alone)

    def _prepare(
        self, given: Conversation, wanted: Any, options: Options, compile_: Compile
    ) -> tuple[Prompt, CompiledGrammar | None]:
        wanted = None if wanted is None else _as_constraint(wanted)
        prompt = self._runtime.prompter.make_prompt(_as_prompt(given), wanted, options)
        constraint, is_native = constraint_to_compile(prompt.turn, options)
        if constraint is None:
            return prompt, None
        reasoning = prompt.turn.output()[1:] if options.enforce else (None, None)
        return prompt, compile_(self._native if is_native else self._backend, constraint, *reasoning)

    def _result(self, job: Generation) -> Result:
        """Parts are split now, so that the result needs no backend."""
        result = job.result()
        if result._data is None or result._constraint is None:
            return result
        try:
            return replace(
                result, _data=None, _parsed=(value_of(self._native, result._constraint, result._data),)
            )
        except Error as error:
            return replace(result, _data=None, _parsed=error.with_traceback(None))

    def _run(self, jobs: Sequence[Task], batch_size: int, progress: bool | None) -> Iterator[Task]:
        """Yields the jobs in their order, each as soon as it and all before it are done."""
        if not isinstance(batch_size, int) or batch_size < 1:
            raise RequestError(f"batch_size must be a positive integer, not {batch_size!r}", "batch_size")
        hidden = (None if len(jobs) > batch_size else True) if progress is None else not progress
        loop: Loop[Task] = Loop(self._runtime)
        waiting = deque(jobs)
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

    def __init__(self, model: Model, job: Generation) -> None:
        self._model = model
        self._job = job
        self._loop: Loop[Generation] = Loop(model._runtime)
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
        return self._whole

    @cached_property
    def _whole(self) -> Result:
        return self._model._result(self._job)


def _texts(answers: Any) -> Any:
    return answers.text if isinstance(answers, Result) else list(map(_texts, answers))


def _as_prompt(prompt: Any) -> Any:
    return prompt.messages if outlines_class(prompt) == "Chat" else prompt


def _is_batch(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and not (prompt and _is_message(prompt[0]))


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "role")  # as the objects of OpenAI's client


def _as_constraint(wanted: Any) -> Constraint:
    if isinstance(wanted, list | tuple):
        raise RequestError(
            "a list of constraints needs a list of prompts; for one of several texts, use Choice"
        )
    return as_constraint(wanted)
