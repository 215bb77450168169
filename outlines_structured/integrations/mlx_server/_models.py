"""What passes between a request's thread and the generation thread."""

from __future__ import annotations

from functools import lru_cache
from threading import Lock
from typing import Any

import mlx.core as mx

from ...constraints import Constraint
from ...interface.base import BaseBackend
from ...interface.registry import get_backend
from ...processor import LogitsProcessor

_MODELS_KEPT = 4


class Loaded(Exception):
    """The generation thread's answer to a request for the tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer


class Model:
    """What is kept of a model, even while another one is loaded."""

    def __init__(self) -> None:
        self.tokenizer: Any = None
        self._backend: BaseBackend | None = None
        self._lock = Lock()

    @property
    def backend(self) -> BaseBackend:
        with self._lock:  # or each of the first requests would read the vocabulary
            self._backend = self._backend or get_backend("native", self.tokenizer)
            return self._backend


@lru_cache(maxsize=_MODELS_KEPT)
def model_named(name: str) -> Model:
    return Model()


class Enforcer:
    """The logits processor of one request. If it fails, it keeps the error and ends the text."""

    def __init__(self, constraint: Constraint, model: Model | None = None) -> None:
        self.error: Exception | None = None
        self.has_run = False
        self._constraint = constraint
        self._processor: LogitsProcessor | None = None
        if model:
            self._compile(model)

    def __reduce__(self) -> tuple[Any, ...]:
        """A distributed server sends each request to the other ranks, which compile for themselves."""
        return Enforcer, (self._constraint,)

    def prepare(self, name: str, tokenizer: Any) -> None:
        if self._processor is None:
            model = model_named(name)
            model.tokenizer = tokenizer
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

    def _compile(self, model: Model) -> None:
        self._processor = model.backend.get_logits_processor(self._constraint)
        self._end = model.backend.vocabulary.eos_token_ids[0]
