"""`Model`, which runs the decoding loop for its caller."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Unpack, overload

from ..chat.messages import has_outlines_image
from ..chat.prompts import Conversation
from ..constraints.notes import warn_of
from ..constraints.outlines_terms import outlines_class
from ..errors import RequestError
from ..extraction.asking import Asker, ExampleCache, NoQuoteError
from ..extraction.documents import Extraction
from ..extraction.examples import Examples
from ..extraction.hits import Hit
from ..extraction.tables import map_rows
from ..interface.registry import get_backend
from ..limits import Limits
from ..vocabulary import Vocabulary
from .options import PROMPT_OPTIONS, Keywords, Options, UnknownOptionError, read_options
from .outlines_calls import as_outlines_reads, texts_of
from .result import Result
from .runner import BATCH_SIZE, Generation, Runner, checked_batch_size, optional_constraint, samples
from .runtimes.base import Runtime
from .scheduler import Scheduler
from .streams import AsyncStream, Stream


class _Keywords(Keywords, total=False):
    examples: Examples | None
    shots: int | None
    output_type: Any


class Model:
    """Writes text under constraints. `load`, `from_transformers` and `from_mlxlm` make one."""

    def __init__(self, runtime: Runtime, backend: str, limits: Limits | None) -> None:
        self._runtime = runtime
        self.runner = Runner(runtime, get_backend(backend, runtime.vocabulary, limits=limits))
        """For the rest of the library, and no part of the public API."""
        self._examples = ExampleCache()
        self._scheduler = Scheduler(runtime, BATCH_SIZE)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._runtime.vocabulary

    @overload
    def generate(  # type: ignore[overload-overlap]
        self, prompt: Conversation, constraint: Any = None, **options: Unpack[_Keywords]
    ) -> Result: ...

    @overload
    def generate(  # type: ignore[overload-overlap]
        self, prompt: Conversation, constraint: Any = None, *, n: int, **options: Unpack[_Keywords]
    ) -> list[Result]: ...

    @overload
    def generate(
        self,
        prompt: Iterable[Conversation],
        constraint: Any = None,
        *,
        batch_size: int = ...,
        progress: bool | None = ...,
        **options: Unpack[_Keywords],
    ) -> list[Result]: ...

    @overload
    def generate(
        self,
        prompt: Iterable[Conversation],
        constraint: Any = None,
        *,
        n: int,
        batch_size: int = ...,
        progress: bool | None = ...,
        **options: Unpack[_Keywords],
    ) -> list[list[Result]]: ...

    def generate(
        self,
        prompt: Any,
        constraint: Any = None,
        *,
        n: int | None = None,
        batch_size: int = BATCH_SIZE,
        progress: bool | None = None,
        **options: Unpack[_Keywords],
    ) -> Any:
        """Answer a prompt, which is a text or a list of chat messages, or answer a list of prompts.

        `constraint` is a constraint, whatever `JsonSchema` takes, or None for free text. With a list of
        prompts it may be a list too. With `n`, each prompt gets a list of that many samples. `batch_size`
        answers are decoded at a time. `progress` shows a bar; by default there is one on a terminal and in
        a notebook, for more answers than one batch holds.

        `examples` are pairs of a text and its value, of which the `shots` nearest are shown as earlier
        turns, or a function that gives the pairs to show for a text.
        """
        jobs, is_batch = self._jobs(prompt, constraint, n, options, "batch_size", "progress")
        warn_of(note for job in jobs for note in job.notes)
        return _arranged(
            list(map(self.runner.result, self.runner.run(jobs, batch_size, progress))), n, is_batch
        )

    async def agenerate(
        self, prompt: Any, constraint: Any = None, *, n: int | None = None, **options: Unpack[_Keywords]
    ) -> Any:
        """`generate`, without holding up the event loop.

        Calls that run at the same time share forward passes, and one that is cancelled frees its place.
        """
        jobs, is_batch = await asyncio.to_thread(self._jobs, prompt, constraint, n, options)
        warn_of(note for job in jobs for note in job.notes)

        def read(index: int, job: Generation, done: bool) -> tuple[int, Result] | None:
            return (index, self.runner.result(job)) if done else None

        with self._scheduler.generate(jobs, read) as updates:
            results = dict([await updates.next() for _ in jobs])
        return _arranged([results[index] for index in range(len(jobs))], n, is_batch)

    def __call__(self, prompt: Any, output_type: Any = None, **options: Any) -> Any:
        """`generate`, as a model of Outlines is called: it gives the text in the place of each result.

        A `Literal`, an `Enum` or a date comes without quotes, and a text that was cut off with a warning.
        """
        is_list = isinstance(output_type, list | tuple)
        wanted = list(map(as_outlines_reads, output_type)) if is_list else as_outlines_reads(output_type)
        return texts_of(self.generate(prompt, wanted, **options), wanted)

    def batch(self, prompts: Iterable[Conversation], output_type: Any = None, **options: Any) -> Any:
        """Outlines' name for a call with several prompts."""
        return self(prompts, output_type, **options)

    def stream(self, prompt: Conversation, constraint: Any = None, **options: Unpack[_Keywords]) -> Stream:
        """`generate` for one prompt, piece by piece. A bad constraint or option is raised here and now."""
        return Stream(self.runner, self._streamed_job(prompt, constraint, options))

    def astream(
        self, prompt: Conversation, constraint: Any = None, **options: Unpack[_Keywords]
    ) -> AsyncStream:
        """`stream`, for `async for`. It shares passes as `agenerate` does, and raises when it is read."""
        return AsyncStream(
            self.runner, self._scheduler, lambda: self._streamed_job(prompt, constraint, options)
        )

    @overload
    def classify(self, prompt: Conversation, options: Any, **keywords: Any) -> dict[Any, float]: ...

    @overload
    def classify(
        self, prompt: Iterable[Conversation], options: Any, **keywords: Any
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
        asker, checked = self._read(keywords, "batch_size", "progress")
        taken = (*PROMPT_OPTIONS, "examples", "shots")
        for name in keywords.keys() - set(taken):
            raise UnknownOptionError(f"classify takes {', '.join(taken)}, and not {name}", name)
        prompts, is_batch = _read_prompts(prompt)
        start, searches = asker.classifier(options), []
        for number, one in enumerate(prompts):
            with _naming(number if is_batch else None, one):
                searches.append(start(one, checked))
        shares = [search.result() for search in self.runner.run(searches, batch_size, progress)]
        return shares if is_batch else shares[0]

    def extract(
        self,
        document: str,
        record: Any,
        instructions: str | None = None,
        *,
        piece_length: int | None = None,
        batch_size: int = BATCH_SIZE,
        progress: bool | None = None,
        **options: Unpack[_Keywords],
    ) -> list[Hit]:
        """Every record in a document of any length, once, in the document's order.

        `record` is the type or the schema of one. The model reads pieces of at most `piece_length`
        characters, and `instructions` tell it what to look for. The value of an example is a record, a list
        of records or None.
        """
        asker, checked = self._read(options, "instructions", "piece_length", "batch_size", "progress")
        extraction = Extraction(asker, document, record, instructions, checked, piece_length)
        return extraction.run(checked_batch_size(batch_size), progress)

    def map(
        self,
        rows: Any,
        template: str | None = None,
        constraint: Any = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        batch_size: int = BATCH_SIZE,
        progress: bool | None = None,
        **options: Unpack[_Keywords],
    ) -> list[Result]:
        """A result for each row of an iterable or a DataFrame. A row that fails has its `error`.

        `template` makes a prompt of a row's fields, as in "Section of {name}?". Without one, each row is a
        prompt. `checkpoint` names a file that keeps the finished rows, so that a new run does only the rest.
        """
        asker, checked = self._read(options, "checkpoint", "batch_size", "progress")
        size = checked_batch_size(batch_size)
        return map_rows(asker, rows, template, constraint, checked, checkpoint, size, progress)

    def _jobs(
        self, prompt: Any, constraint: Any, n: int | None, options: Mapping[str, Any], *others: str
    ) -> tuple[list[Generation], bool]:
        """One for each answer, and whether there are several prompts."""
        constraint, options = _with_output_type(constraint, options)
        asker, checked = self._read(options, "n", *others)
        prompts, is_batch = _read_prompts(prompt)
        is_list = is_batch and isinstance(constraint, list | tuple)
        constraints = (
            constraint
            if is_list
            else [optional_constraint(constraint, enforce=checked.enforce)] * len(prompts)
        )
        if len(constraints) != len(prompts):
            raise RequestError(f"there are {len(prompts)} prompts and {len(constraints)} constraints")
        jobs = []
        for number, pair in enumerate(zip(prompts, constraints, strict=True)):
            for own in samples(checked, n, number):
                with _naming(number if is_batch else None, pair[0]):
                    jobs.append(asker.job(*pair, own))
        return jobs, is_batch

    def _streamed_job(self, prompt: Conversation, constraint: Any, options: Mapping[str, Any]) -> Generation:
        constraint, options = _with_output_type(constraint, options)
        asker, checked = self._read(options)
        job = asker.job(prompt, constraint, checked)
        warn_of(job.notes)
        return job

    def _read(self, keywords: Mapping[str, Any], *others: str) -> tuple[Asker, Options]:
        """`others` are the names that the caller takes itself."""
        keywords = dict(keywords)
        examples, shots = keywords.pop("examples", None), keywords.pop("shots", None)
        options = read_options(keywords, "examples", "shots", *others)
        return Asker(self.runner, examples, shots, self._examples), options


def _with_output_type(constraint: Any, options: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """The constraint, which Outlines' users give as `output_type`, and the other options."""
    others = dict(options)
    if (output_type := others.pop("output_type", None)) is None:
        return constraint, others
    if constraint is not None:
        raise RequestError("output_type is Outlines' name for the constraint; give only one", "output_type")
    return as_outlines_reads(output_type), others


def _arranged(results: list[Result], n: int | None, is_batch: bool) -> Any:
    answers = results if n is None else [results[at : at + n] for at in range(0, len(results), n)]
    return answers if is_batch else answers[0]


def _read_prompts(given: Any) -> tuple[list[Any], bool]:
    """The prompts, and whether they came as several: in a list, a Series, a generator or the like."""
    if hasattr(given, "columns"):
        raise RequestError("a prompt is a text or a list of messages; for a table, use map", "prompt")
    if isinstance(given, str | bytes | Mapping) or outlines_class(given) or not isinstance(given, Iterable):
        return [given], False
    items = list(given)
    is_one = items and (_is_message(items[0]) or has_outlines_image(items))
    return ([items], False) if is_one else (items, True)


@contextmanager
def _naming(number: int | None, prompt: Any) -> Iterator[None]:
    """Says which prompt of a batch a refusal is about."""
    try:
        yield
    except (RequestError, NoQuoteError) as error:
        if number is None or (isinstance(error, RequestError) and error.option not in ("prompt", "messages")):
            raise
        name = f"prompt {number} ({prompt!r:.40}{'...' * (len(repr(prompt)) > 40)})"
        if isinstance(error, NoQuoteError):
            raise error.inside(name) from None
        raise RequestError(f"{name}: {error}", error.option) from None


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "role")  # as the objects of OpenAI's client
