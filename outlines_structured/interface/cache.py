"""What was made of constraints lately: the grammars of every backend and the server, and their parts."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from typing import Any, Generic, Protocol, TypeVar, cast

from ..constraints import Constraint, JsonSchema, Lark, Shorthand
from ..limits import Limits
from .forks import Locked


class _Sized(Protocol):
    def fixed_bytes(self) -> int | None: ...


_Value = TypeVar("_Value", bound=_Sized)
_Built = TypeVar("_Built", bound=_Sized)

_MOST_ENTRIES = 256
_MOST_OF_UNKNOWN_SIZE = 32
_BYTES_PER_SOURCE_CHAR = 16

# What cannot be hashed or compared is not cached. Compiling it will say what is wrong with it.
_NO_KEY = (TypeError, RecursionError)


class CompileCache(Locked, Generic[_Value]):
    """Drops the least recently used, to stay within a quarter of `Limits.cache_bytes`.

    A `variant` tells apart the grammars that are made from one constraint. Nothing is compiled or freed
    under the lock, so two threads may both compile a new constraint, and neither waits for the other.
    """

    def __init__(self, limits: Limits, most_entries: int = _MOST_ENTRIES) -> None:
        super().__init__()
        self._most_entries = most_entries
        self._limits = limits
        self._budget = limits.cache_bytes // 4
        self._recover()

    def get_or_build(
        self, constraint: Constraint, build: Callable[[], _Built], variant: Hashable = None
    ) -> _Built:
        value: Any = self.get(constraint, variant)
        if value is None:
            value = build()
            self.put(constraint, value, variant)
        return cast(_Built, value)

    def get(self, constraint: Constraint, variant: Hashable = None) -> _Value | None:
        key = constraint, variant
        try:
            with self._lock:
                entry = self._entries.get(key)
                if entry is None:
                    return None
                self._entries.move_to_end(key)
        except _NO_KEY:
            return None
        return entry[0]

    def put(self, constraint: Constraint, value: _Value, variant: Hashable = None) -> None:
        if type(constraint) is not JsonSchema and not is_self_contained(constraint):
            return
        fixed = value.fixed_bytes()
        size = _BYTES_PER_SOURCE_CHAR * (len(constraint.source_text()) + 1)
        size += self._budget // _MOST_OF_UNKNOWN_SIZE if fixed is None else fixed
        if size > self._budget:
            return
        entry, dropped = (value, size), []
        try:
            with self._lock:
                if self._entries.setdefault((constraint, variant), entry) is entry:
                    self._bytes += size
                while self._bytes > self._budget or len(self._entries) > self._most_entries:
                    dropped.append(self._entries.popitem(False)[1])
                    self._bytes -= dropped[-1][1]
        except _NO_KEY:
            return

    def _recover(self) -> None:
        self._entries: OrderedDict[tuple[Constraint, Hashable], tuple[_Value, int]] = OrderedDict()
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CompileCache, (self._limits, self._most_entries)


def is_self_contained(constraint: object) -> bool:
    """Whether an equal constraint will always mean the same. Files that a part imports can change."""
    if not isinstance(constraint, Constraint):
        return False
    pending: list[object] = [constraint]
    seen: dict[int, object] = {}  # a nest may share a part many times over
    while pending:
        value = pending.pop()
        if type(value) is JsonSchema or id(value) in seen:  # a schema never imports
            continue
        seen[id(value)] = value
        match value:
            case Lark(import_paths=paths) if paths:
                return False
            case Shorthand() as shorthand:
                pending += shorthand.sources()
            case Constraint() as other:
                if not is_dataclass(other):  # a class of somebody else's, which may be no value at all
                    return False
                pending += (getattr(other, field.name) for field in fields(other) if field.compare)
            case tuple(items):
                pending += (item for item in items if not isinstance(item, str))
    return True
