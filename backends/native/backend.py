"""The native backend: a compiler behind two caches, one in memory and one on disk."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from outlines_structured.constraints import JsonSchema
from outlines_structured.constraints.foreign import as_constraint
from outlines_structured.interface.base import BaseBackend
from outlines_structured.interface.cache import is_self_contained
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from .cache_dir import compile_through
from .compiled import NativeGrammar
from .compiler import Compiler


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

    def compile(self, constraint: Any) -> NativeGrammar:
        if type(constraint) is not JsonSchema:
            constraint = as_constraint(constraint)
        compiled = self._recent_grammars.get(constraint)
        if compiled is None:
            if self._cache_dir is None or not is_self_contained(constraint):
                compiled = self._compiler.compile(constraint)
            else:
                compiled = compile_through(self._cache_dir, constraint, self._compiler, self.limits)
            self._recent_grammars.put(constraint, compiled)
        return compiled  # type: ignore[return-value]  # with no variant, it holds only what this returned

    def load(self, path: str | PathLike[str]) -> NativeGrammar:
        """A grammar that `save` wrote for the same tokenizer, with this or any earlier release."""
        return self._compiler.decode(Path(path).read_bytes(), str(path))
