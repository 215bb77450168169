"""A folder of precomputed grammars, which any number of processes share."""

from __future__ import annotations

import hashlib
import json
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from outlines_structured.constraints import Constraint
from outlines_structured.constraints.kinds import to_json
from outlines_structured.errors import SavedGrammarError
from outlines_structured.grammar.meter import Meter, stack_as_limit
from outlines_structured.limits import Limits

from .build_name import build_name
from .compiled import NativeGrammar
from .compiler import Compiler

_ENTRY = re.compile(r"[0-9a-f]{40}\.ostg")


def compile_through(
    folder: Path, constraint: Constraint, compiler: Compiler, limits: Limits
) -> NativeGrammar:
    with stack_as_limit():
        Meter(limits).check_size(constraint.source_text())
        path = folder / _file_name(constraint, compiler, limits)
    with suppress(OSError, SavedGrammarError):
        compiled = compiler.decode(path.read_bytes(), str(path))
        if to_json(compiled.constraint) == to_json(constraint):
            with suppress(OSError):  # the folder may be read-only
                os.utime(path)
            return compiled
    compiled = compiler.compile(constraint)
    compiled.precompute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        compiled.save(path)
        _evict(folder, limits.cache_dir_bytes)
    except OSError as error:
        warnings.warn(f"the grammar was compiled but not cached: {error}", stacklevel=2)
    return compiled


def _file_name(constraint: Constraint, compiler: Compiler, limits: Limits) -> str:
    """It depends on the limits of reading, which a hit skips."""
    key = [
        build_name(),
        compiler.digest,
        limits.nesting,
        limits.compile_work,
        to_json(constraint),
    ]
    return f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:40]}.ostg"


def _evict(folder: Path, most_bytes: int) -> None:
    """Deletes the entries that were used longest ago. Any other file is neither counted nor touched."""
    entries = []
    for path in folder.iterdir():
        if _ENTRY.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process is evicting too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size if size <= most_bytes else 0
        if max(kept, size) > most_bytes:
            path.unlink(missing_ok=True)
