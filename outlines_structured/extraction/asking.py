"""Makes the jobs of one call: binds `Quoted`, puts examples before the prompt, and has validators steer."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from operator import is_
from typing import Any, TypeVar

from ..chat.messages import as_parts, normal_messages
from ..chat.prompts import Conversation, TooLongError
from ..chat.templates import Message
from ..constraints import Constraint
from ..errors import ConstraintError, LimitError, RequestError
from ..generation.classify import Classification, read_labels
from ..generation.options import Options
from ..generation.runner import Generation, Runner, as_prompt, compile_once, optional_constraint
from ..interface import CompiledGrammar
from .examples import SHOTS, Examples, ExampleSet, Lesson, Shot, read_pairs
from .quoted import has_quoted, quoting, quoting_anything
from .spelling import LabelSpeller, Speller, speller_for
from .validators import make_steered_job

_Task = TypeVar("_Task", Generation, Classification)

_KEPT_SETS = 4
_ANSWER_SHARE = 4  # examples leave the answer a quarter of the context, if it may need that


class NoQuoteError(ConstraintError):
    """The constraint needs a quote, and no words of the text fit."""


class ExampleCache:
    """The last few sets of examples that a model was given, so that a loop of calls indexes its set once."""

    def __init__(self) -> None:
        self._sets: list[ExampleSet] = []
        self._latest: list[Any] = []  # the pairs of the first set, if they cannot change

    def find(self, examples: Any) -> ExampleSet:
        sets, latest = self._sets, self._latest
        if type(examples) is list and len(examples) == len(latest) > 0 and all(map(is_, examples, latest)):
            return sets[0]
        texts, values = read_pairs(examples)
        found = next((it for it in self._sets if it.has(texts, values)), None)
        if found is None:
            alike = next((it for it in self._sets if it.texts == texts), None)
            found = alike.with_values(texts, values) if alike else ExampleSet(texts, values)
        self._sets = [found, *(it for it in self._sets if it is not found)][:_KEPT_SETS]
        self._latest = list(examples) if type(examples) is list and {*map(type, examples)} == {tuple} else []
        return found


class Asker:
    """Keep it for one call only, as it compiles each constraint once."""

    def __init__(
        self,
        runner: Runner,
        examples: Examples | None = None,
        shots: int | None = None,
        cache: ExampleCache | None = None,
    ) -> None:
        if shots is not None and (type(shots) is not int or shots < 0):
            raise RequestError(f"shots must be an integer from 0 up, not {shots!r}", "shots")
        self.runner = runner
        self.compile = compile_once()
        self.finder = examples if callable(examples) else None
        self.examples = None if examples is None or self.finder else (cache or ExampleCache()).find(examples)
        self.shots = SHOTS if shots is None and not self.finder else shots

    def job(self, given: Conversation, wanted: Any, options: Options) -> Generation:
        given, constraint = as_prompt(given), optional_constraint(wanted, enforce=options.enforce)
        if not (self.examples or self.finder or has_quoted(constraint)):
            return self.runner.job(given, constraint, options, self.compile, make_steered_job)
        text = text_at_hand(given)
        bound = self.bound(constraint, text) if options.enforce else quoting(constraint, text)
        lesson, shots = self.choose(text, constraint, partial(self._speller, constraint))
        job = self.job_after(shots, given, bound, options)
        if lesson and self.shots and (advice := lesson.advice(self.runner.runtime.vocabulary, text)):
            job.take_advice(advice)
        return job

    def classifier(self, wanted: Any) -> Callable[[Conversation, Options], Classification]:
        labels = read_labels(wanted)
        start = self.runner.classifier(list(labels))
        if not (self.examples or self.finder):
            return start

        def start_after_examples(given: Conversation, options: Options) -> Classification:
            text = text_at_hand(given := as_prompt(given))
            lesson, shots = self.choose(text, tuple(labels.items()), lambda: LabelSpeller(labels))
            room = max(len(label.encode()) for label in labels.values()) + 1
            search = self._fitted(shots, given, options, room, lambda it: start(it, options))
            votes = lesson.votes(text, list(labels.values())) if lesson and self.shots else None
            search.weigh({option: votes[label] if votes else 1.0 for option, label in labels.items()})
            return search

        return start_after_examples

    def lesson(self, constraint: Constraint | None) -> Lesson | None:
        """Checks the examples, unless a function gives them."""
        if self.examples is None:
            return None
        return self.examples.lesson(constraint, partial(self._speller, constraint))

    def _speller(self, constraint: Constraint | None) -> Speller:
        return speller_for(constraint, self.runner.runtime.vocabulary, self.grammar)

    def bound(self, constraint: Constraint | None, text: str) -> Any:
        """With the text for each `Quoted`."""
        if constraint is None or not has_quoted(constraint):
            return constraint
        found = quoting(constraint, text)
        try:
            self.grammar(found)
        except LimitError:
            raise
        except ConstraintError:
            self.grammar(quoting_anything(constraint))  # raises if the fault is the constraint's own
            raise NoQuoteError(f"no words of {text!r:.60} fit a Quoted value that is required") from None
        return found

    def grammar(self, constraint: Constraint) -> CompiledGrammar:
        return self.runner.grammar(constraint, self.compile)

    def choose(
        self, text: str, key: object, make_speller: Callable[[], Speller]
    ) -> tuple[Lesson | None, list[Shot]]:
        """The shots for a text, the last to give up first, and the lesson that they are from, if it lasts.

        `key` stands for what the speller spells for.
        """
        if self.finder:
            found = ExampleSet(*read_pairs(self.finder(text)))
            return None, Lesson(found, make_speller()).shots(range(len(found.texts))[: self.shots])
        if self.examples is None:
            return None, []
        lesson = self.examples.lesson(key, make_speller)
        return lesson, lesson.shots(lesson.nearest(text, self.shots or 0))

    def job_after(
        self, shots: list[Shot], given: Conversation, constraint: Constraint | None, options: Options
    ) -> Generation:
        context = self.runner.runtime.context_length or 0
        room = min(options.max_tokens or context, context // _ANSWER_SHARE)

        def start(prompt: Conversation) -> Generation:
            return self.runner.job(prompt, constraint, options, self.compile, make_steered_job)

        return self._fitted(shots, given, options, room, start)

    def _fitted(
        self,
        shots: list[Shot],
        given: Conversation,
        options: Options,
        room: int,
        start: Callable[[Conversation], _Task],
    ) -> _Task:
        """With as many of the shots as leave `room` tokens for the answer."""
        if shots and not options.chat:
            raise RequestError("examples are shown as earlier turns, and a raw prompt has none", "examples")
        runtime = self.runner.runtime
        room = 0 if runtime.decoder_start else room

        def attempt(some: list[Shot]) -> _Task | None:
            try:
                task = start(_after(some if self.finder else some[::-1], given))
            except TooLongError:
                return None
            is_tight = runtime.context_length and len(task.prompt) + room > runtime.context_length
            return None if is_tight else task

        if shots and (task := attempt(shots)):
            return task
        for first in range(len(shots)):  # one that is too long by itself must not cost the others their place
            rest = shots[first:]
            count = bisect_left(range(1, len(rest) + 1), True, key=lambda it: attempt(rest[:it]) is None)
            if count and (task := attempt(rest[:count])):
                return task
        return start(given)


def text_at_hand(given: Conversation) -> str:
    """That of the user's last message."""
    if isinstance(given, str):
        return given
    said = [it["content"] for it in normal_messages(given, takes_images=True) if it["role"] == "user"]
    if not said:
        raise RequestError("examples and Quoted need a message of the user's", "messages")
    return "\n".join(part["text"] for part in as_parts(said[-1]) if "text" in part)


def _after(shots: Sequence[Shot], given: Conversation) -> list[Message]:
    """The shots are the first turns, after any system messages."""
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    messages = normal_messages(messages, takes_images=True)
    first = next(at for at, message in enumerate(messages) if message["role"] != "system")
    turns = [
        {"role": role, "content": content}
        for shot in shots
        for role, content in zip(("user", "assistant"), shot, strict=True)
    ]
    return [*messages[:first], *turns, *messages[first:]]
