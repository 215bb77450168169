"""`Model`, which runs the decoding loop for its caller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack, overload

from ..chat.prompts import Conversation
from ..constraints.notes import warn_of
from ..errors import RequestError
from ..interface.registry import get_backend
from ..lazy import lazy
from ..limits import Limits
from ..vocabulary import Vocabulary
from .loop import Loop
from .options import PROMPT_OPTIONS, Keywords, UnknownOptionError, read_options
from .result import Result
from .runner import BATCH_SIZE, Generation, Runner, compile_once, samples
from .runtimes.base import Runtime


class Model:
    """Writes text under constraints. `load`, `from_transformers` and `from_mlxlm` make one."""

    def __init__(self, runtime: Runtime, backend: str, limits: Limits | None) -> None:
        self._runtime = runtime
        self.runner = Runner(runtime, get_backend(backend, runtime.vocabulary, limits=limits))
        """For the rest of the library, and no part of the public API."""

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
            self.runner.job(*pair, own, compile_)
            for number, pair in enumerate(zip(prompts, constraints, strict=True))
            for own in samples(checked, n, number)
        ]
        warn_of(note for job in jobs for note in job.notes)
        results = [self.runner.result(job) for job in self.runner.run(jobs, batch_size, progress)]
        answers = results if n is None else [results[at : at + n] for at in range(0, len(results), n)]
        return answers if is_batch else answers[0]

    def __call__(self, prompt: Any, output_type: Any = None, **options: Any) -> Any:
        """`generate`, as a model of Outlines is called: it gives the text in the place of each result."""
        return _texts(self.generate(prompt, output_type, **options))

    def stream(self, prompt: Conversation, constraint: Any = None, **options: Unpack[Keywords]) -> Stream:
        """`generate` for one prompt, piece by piece. A bad constraint or option is raised here and now."""
        job = self.runner.job(prompt, constraint, read_options(options))
        warn_of(job.notes)
        return Stream(self.runner, job)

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
        start = self.runner.classifier(options)
        searches = [start(one, checked) for one in (prompt if is_batch else [prompt])]
        shares = [search.result() for search in self.runner.run(searches, batch_size, progress)]
        return shares if is_batch else shares[0]


class Stream(Iterator[str]):
    """The pieces of an answer. They join up to `result.text`, and none splits a character."""

    def __init__(self, runner: Runner, job: Generation) -> None:
        self._runner = runner
        self._job = job
        self._loop: Loop[Generation] = Loop(runner.runtime)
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

    @lazy
    def _whole(self) -> Result:
        return self._runner.result(self._job)


def _texts(answers: Any) -> Any:
    return answers.text if isinstance(answers, Result) else list(map(_texts, answers))


def _is_batch(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and not (prompt and _is_message(prompt[0]))


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "role")  # as the objects of OpenAI's client
