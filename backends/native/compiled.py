"""A constraint that the native engine has compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, cast

from outlines_structured.constraints import Constraint
from outlines_structured.interface import CompiledGrammar, Matcher
from outlines_structured.limits import PRECOMPUTE_BYTES, PRECOMPUTE_SECONDS

from . import _engine, saved
from .matcher import NativeMatcher

if TYPE_CHECKING:
    from .compiler import Compiler


@dataclass(frozen=True)
class CacheStats:
    """What the matchers of one compiled grammar have done, and the memory behind them."""

    hits: int
    """Masks that the classifier could name by look-ups."""
    misses: int
    """Masks for which it had to work something out."""
    evictions: int
    """How often this grammar's tables were dropped to stay within `Limits.cache_bytes`."""
    bytes: int
    """This grammar's tables, with its lexer states and splits if it does not share those."""
    shared_bytes: int
    """The lexer states and vocabulary splits that all grammars of the backend share."""
    precomputed_bytes: int
    """What `precompute` built or `load` read. It is never evicted."""


@dataclass(frozen=True)
class Precomputed:
    """What one call of `precompute` built."""

    entries: int
    """The answers in the classifier."""
    bytes: int
    complete: bool
    """Whether it covers every parser state that any text can reach. Never so for a recursive grammar."""
    seconds: float


class NativeGrammar(CompiledGrammar):
    """It can be pickled, to send it to a worker process of the same installation."""

    def __init__(
        self,
        compiler: Compiler,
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
        return self.text_matcher(self._compiler.vocabulary)

    def continuation_matcher(self) -> Matcher:
        return cast(Matcher, NativeMatcher(self._compiled, self._compiler.vocabulary))

    def fixed_bytes(self) -> int:
        return self._compiled.stats()[-1]

    @property
    def stats(self) -> CacheStats:
        return CacheStats(*self._compiled.stats())

    def precompute(
        self,
        *,
        max_seconds: float = PRECOMPUTE_SECONDS,
        max_bytes: int = PRECOMPUTE_BYTES,
        progress: Callable[[float], object] | None = None,
        examples: Iterable[str] = (),
    ) -> Precomputed:
        """Build the classifier ahead of time, shallow stacks first, until it is done or a budget is spent.

        `max_bytes` bounds the working memory, and so the result. `progress` is told the seconds spent, about
        ten times a second. Other threads can go on using the grammar meanwhile.

        `examples` are texts like those to come. The work then starts from their stacks, which is what pays
        for a programming language. One that does not fit counts as far as it does.
        """
        if not (max_seconds >= 0 and max_bytes >= 0):
            raise ValueError("max_seconds and max_bytes must not be negative")
        texts = [examples] if isinstance(examples, str) else list(examples)
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("examples must be strings")
        start = perf_counter()
        tokens = [self._compiler.vocabulary.encode(text.encode(errors="replace")) for text in texts]
        built = self._compiled.precompute(
            max_seconds, int(min(max_bytes, 1 << 62)), progress or (lambda _: None), tokens
        )
        return Precomputed(*built, perf_counter() - start)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the constraint, its compiled form and whatever was precomputed, for `backend.load`."""
        saved.write_atomically(Path(path), self._encode())

    def _encode(self) -> bytes:
        return saved.encode(
            self.constraint,
            self.notes,
            self._compiler.digest,
            self._compiled.dump(),
            names_tokens=self._names_tokens,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._compiler.decode, (self._encode(), "the pickled grammar")
