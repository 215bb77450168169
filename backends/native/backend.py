"""The native backend: a compiler behind two caches, one in memory and one on disk."""

from __future__ import annotations

import hashlib
import json
import warnings
from contextlib import suppress
from os import PathLike
from pathlib import Path

from outlines_structured.backend.base import BaseBackend
from outlines_structured.constraints import Constraint, Lark
from outlines_structured.errors import SavedGrammarError
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from . import saved
from .compiled import NativeGrammar
from .compiler import Compiler

_MOST_RECENT = 128
_CACHE_BYTES_PER_SOURCE_CHAR = 16
_SECONDS_FOR_A_CACHED_GRAMMAR = 2.0


class NativeBackend(BaseBackend):
    """With `cache_dir`, each new constraint is precomputed and saved there, and later loaded from there."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        limits: Limits | None = None,
        cache_dir: str | PathLike[str] | None = None,
    ) -> None:
        super().__init__(vocabulary, limits=limits)
        self._compiler = Compiler(vocabulary, self.limits)
        self._cache_dir = None if cache_dir is None else Path(cache_dir).expanduser()
        # Oldest first, each with its size. Single dict operations are atomic, so there is no lock to
        # be left held by a fork; a race costs at most a second compile.
        self._recent: dict[Constraint, tuple[NativeGrammar, int]] = {}

    def compile(self, constraint: Constraint) -> NativeGrammar:
        # Imported files can change under the same text.
        if not isinstance(constraint, Constraint) or (
            isinstance(constraint, Lark) and constraint.import_paths
        ):
            return self._compiler.compile(constraint)
        if entry := self._recent.pop(constraint, None):
            self._recent[constraint] = entry
            return entry[0]
        if self._cache_dir is None:
            compiled = self._compiler.compile(constraint)
        else:
            compiled = self._compile_through(self._cache_dir, constraint)
        self._remember(constraint, compiled)
        return compiled

    def load(self, path: str | PathLike[str]) -> NativeGrammar:
        """A grammar that `save` wrote for the same tokenizer, with this or any earlier release."""
        return self._compiler.decode(Path(path).read_bytes(), str(path))

    def _remember(self, constraint: Constraint, compiled: NativeGrammar) -> None:
        size = (
            _CACHE_BYTES_PER_SOURCE_CHAR * (len(constraint._source()) + 1) + compiled.stats.precomputed_bytes
        )
        self._recent[constraint] = compiled, size
        entries = self._recent.copy()
        excess = sum([size for _, size in entries.values()]) - self.limits.cache_bytes // 4
        for oldest, (_, size) in entries.items():
            if excess <= 0 and len(self._recent) <= _MOST_RECENT:
                break
            self._recent.pop(oldest, None)
            excess -= size

    def _compile_through(self, folder: Path, constraint: Constraint) -> NativeGrammar:
        key = json.dumps([saved.build_name(), self._compiler.digest, saved.describe(constraint)])
        path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.ostg"
        with suppress(OSError, SavedGrammarError):
            compiled = self.load(path)
            if compiled._constraint == constraint:
                return compiled
        compiled = self._compiler.compile(constraint)
        compiled.precompute(max_seconds=_SECONDS_FOR_A_CACHED_GRAMMAR)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            compiled.save(path)
        except OSError as error:
            warnings.warn(f"the grammar was compiled but not cached: {error}", stacklevel=3)
        return compiled
