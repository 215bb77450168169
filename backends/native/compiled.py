"""A constraint that the native engine has compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from outlines_structured.constraints import Constraint
from outlines_structured.interface import CompiledGrammar, Matcher
from outlines_structured.limits import PRECOMPUTE_BYTES, PRECOMPUTE_SECONDS
from outlines_structured.vocabulary import Vocabulary

from . import _engine, saved
from .matcher import NativeMatcher
from .precomputing import Precomputed, Rehearsal, disguised, rehearse


class Maker(Protocol):
    """What a grammar needs of the compiler that made it."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def digest(self) -> str: ...

    def decode(self, data: bytes, origin: str) -> NativeGrammar: ...


@dataclass(frozen=True)
class CacheStats:
    """What the matchers of one compiled grammar have done, and the memory behind them."""

    hits: int
    """Masks that were looked up."""
    misses: int
    """Masks for which the engine had to work something out."""
    evictions: int
    """How often this grammar's tables were dropped to stay within `Limits.cache_bytes`."""
    bytes: int
    """This grammar's tables, with its lexer states and splits if it does not share those."""
    shared_bytes: int
    """The lexer states and vocabulary splits that all grammars of the backend share."""
    precomputed_bytes: int
    """What `precompute` or `load` added to those two, and the examples that it keeps."""


class NativeGrammar(CompiledGrammar):
    """It can be pickled, to send it to a worker process of the same installation."""

    _rehearsal: Rehearsal | None = None

    def __init__(
        self,
        compiler: Maker,
        compiled: _engine.CompiledGrammar,
        constraint: Constraint,
        notes: tuple[str, ...],
        names_tokens: bool = False,
    ) -> None:
        self._compiler = compiler
        self._compiled = compiled
        self.constraint = constraint
        self._names_tokens = names_tokens
        self.notes = notes

    def matcher(self) -> Matcher:
        vocabulary = self._compiler.vocabulary
        return self.text_matcher(vocabulary) if vocabulary.first_texts else self.continuation_matcher()

    def continuation_matcher(self) -> Matcher:
        matcher = NativeMatcher(self._compiled)
        matcher.vocabulary = self._compiler.vocabulary
        return matcher  # type: ignore[return-value]  # it is registered as one

    def fixed_bytes(self) -> int:
        return 0 if self._rehearsal is None else sum(map(len, self._rehearsal.examples))

    @property
    def stats(self) -> CacheStats:
        hits, misses, evictions, size, shared = self._compiled.stats()
        ahead = self._rehearsal or Rehearsal()
        return CacheStats(
            hits - ahead.hits, misses - ahead.misses, evictions, size, shared, ahead.built.bytes
        )

    def precompute(
        self,
        *,
        max_seconds: float = PRECOMPUTE_SECONDS,
        max_bytes: int = PRECOMPUTE_BYTES,
        progress: Callable[[float], object] | None = None,
        examples: Iterable[str] = (),
    ) -> Precomputed:
        """Work out masks ahead of time, until that no longer pays or a budget is spent.

        `examples` are texts like those to come, and gain the most. One that does not fit counts as far as it
        does. `save` writes their structure into the file, so that `load` can follow that again.

        `progress` is told the seconds spent, about ten times a second and at the end.
        """
        if not (max_seconds >= 0 and max_bytes >= 0):
            raise ValueError("max_seconds and max_bytes must not be negative")
        texts = [examples] if isinstance(examples, str) else list(examples)
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("examples must be strings")
        earlier, report = self._rehearsal or Rehearsal(), progress or (lambda _: None)
        self._rehearsal = rehearse(
            self._compiled, self._compiler.vocabulary, earlier, texts, max_seconds, max_bytes, report
        )
        return self._rehearsal.built

    def save(self, path: str | PathLike[str]) -> None:
        """Write the constraint, its compiled form and how it was precomputed, for `backend.load`."""
        saved.write_atomically(Path(path), self._encode())

    def _encode(self) -> bytes:
        examples = None
        if self._rehearsal is not None:
            examples = disguised(self._compiled, self.constraint.source_text(), self._rehearsal.examples)
        return saved.encode(
            self.constraint,
            self.notes,
            self._compiler.digest,
            self._compiled.dump(),
            names_tokens=self._names_tokens,
            examples=examples,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._compiler.decode, (self._encode(), "the pickled grammar")
