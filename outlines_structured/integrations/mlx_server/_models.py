"""What passes between a request's thread and the generation thread."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import mlx.core as mx

from ...chat.prompts import Prompter
from ...constraints import Constraint
from ...errors import ConstraintError
from ...interface import BaseBackend, CompiledGrammar, Matcher
from ...interface.native import NativeBackend
from ...interface.text import accept_text
from ...lazy import lazy
from ...processor import LogitsProcessor
from ...vocabulary import Vocabulary
from ._request import Rendered

_MODELS_KEPT = 4


class Loaded(Exception):
    """The generation thread's answer to a request for the tokenizer."""

    def __init__(self, tokenizer: Any, takes_images: bool) -> None:
        self.tokenizer = tokenizer
        self.takes_images = takes_images


class Additions(NamedTuple):
    """What a request carries to the generation thread, beside mlx-lm's own arguments."""

    cache_scope: Hashable | None
    rendered: Rendered | None = None
    processor: RequestProcessor | None = None
    wants_tokenizer: bool = False


class ServedModel:
    """What is kept of a model, even while another one is loaded."""

    def __init__(self) -> None:
        self.tokenizer: Any = None
        self._backend: BaseBackend | None = None
        self._takes_images = False
        self._lock = Lock()

    def learn(self, loaded: Loaded) -> None:
        self._takes_images, self.tokenizer = loaded.takes_images, loaded.tokenizer

    @lazy
    def prompter(self) -> Prompter:
        with_images = (lambda ids, images: ids) if self._takes_images else None  # mlx-lm adds their tokens
        return Prompter(self.tokenizer, self.backend.vocabulary, None, with_images)

    @property
    def backend(self) -> BaseBackend:
        with self._lock:  # or each of the first requests would read the vocabulary
            self._backend = self._backend or NativeBackend(Vocabulary.from_tokenizer(self.tokenizer))
            return self._backend


@lru_cache(maxsize=_MODELS_KEPT)
def model_named(name: str) -> ServedModel:
    return ServedModel()


class RequestProcessor:
    """The logits processor of one request. If it fails, it keeps the error and ends the text."""

    def __init__(self, constraint: Constraint, begun: str = "", model: ServedModel | None = None) -> None:
        """`begun` is the start of the text, with which the prompt ends."""
        self.notes: tuple[str, ...] = ()
        self.error: Exception | None = None
        self.has_run = False
        self._constraint = constraint
        self._begun = begun
        self._processor: LogitsProcessor | None = None
        if model:
            self._compile(model)

    def __reduce__(self) -> tuple[Any, ...]:
        """A distributed server sends each request to the other ranks, which compile for themselves."""
        return RequestProcessor, (self._constraint, self._begun)

    def prepare(self, name: str, loaded: Loaded) -> None:
        if self._processor is None:
            model = model_named(name)
            model.learn(loaded)
            self._compile(model)

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        self.has_run = True
        if self.error is None:
            try:
                assert self._processor is not None
                return self._processor(tokens, logits)
            except Exception as error:
                self.error = error
        return mx.where(mx.arange(logits.shape[-1]) == self._end, mx.zeros_like(logits), -mx.inf)

    def _compile(self, model: ServedModel) -> None:
        grammar, vocabulary = model.backend.compile(self._constraint), model.backend.vocabulary
        self.notes, self._end = grammar.notes, vocabulary.eos_token_ids[0]
        if self._begun:
            matcher = grammar.continuation_matcher()
            if not accept_text(matcher, vocabulary, self._begun.encode()):
                raise ConstraintError("the begun answer does not begin a text that fits")
            grammar = _BegunGrammar(matcher)
        self._processor = LogitsProcessor(grammar, vocabulary)


class _BegunGrammar(CompiledGrammar):
    """What a matcher has left to allow."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher

    def matcher(self) -> Matcher:
        return self._matcher.fork()

    def text_matcher(self, vocabulary: Vocabulary) -> Matcher:
        return self.matcher()
