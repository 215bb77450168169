"""What a user can ask for. Constraints are frozen, hashable values that know no backend."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, Literal, TypeAlias

from .errors import ConstraintError


def _require_text(value: object, what: str) -> None:
    if not isinstance(value, str):
        raise ConstraintError(f"{what} must be a string, not {type(value).__name__}")


@dataclass(frozen=True, init=False)
class JsonSchema:
    """A JSON document that fits a schema."""

    text: str
    key_order: Literal["schema", "any"]
    whitespace: Literal["flexible", "compact"] | int
    strict: bool

    def __init__(
        self,
        schema: Any,
        *,
        key_order: Literal["schema", "any"] = "schema",
        whitespace: Literal["flexible", "compact"] | int = "flexible",
        strict: bool = True,
    ) -> None:
        if not isinstance(schema, str | Mapping | bool):
            schema = schema.model_json_schema()
        text = schema if isinstance(schema, str) else json.dumps(schema)
        vars(self).update(text=text, key_order=key_order, whitespace=whitespace, strict=strict)


@dataclass(frozen=True)
class JsonObject:
    """Any JSON object: JSON mode."""


@dataclass(frozen=True)
class Regex:
    """A text that Python's `re.fullmatch(pattern, text)` matches."""

    pattern: str

    def __post_init__(self) -> None:
        _require_text(self.pattern, "a regex")


@dataclass(frozen=True, init=False)
class Choice:
    """Exactly one of the given texts."""

    options: tuple[str, ...]

    def __init__(self, options: Iterable[str]) -> None:
        if isinstance(options, str) or not isinstance(options, Iterable):
            raise ConstraintError(f"Choice takes a list of strings, not {options!r}")
        vars(self).update(options=tuple(options))
        if not self.options:
            raise ConstraintError("Choice needs at least one option")
        for number, option in enumerate(self.options):
            _require_text(option, f"option {number} of a Choice")


@dataclass(frozen=True, init=False)
class Lark:
    """A sentence of a Lark grammar.

    With `lexer="greedy"` a terminal matches as `re.match` does; "complete" allows every split.
    `%import` reads Lark's own `common` library, and files only under `import_paths`.
    """

    text: str
    start: str
    lexer: Literal["greedy", "complete"]
    import_paths: tuple[str, ...]

    def __init__(
        self,
        text: str,
        *,
        start: str = "start",
        lexer: Literal["greedy", "complete"] = "greedy",
        import_paths: Iterable[str | PathLike[str]] = (),
    ) -> None:
        _require_text(text, "a Lark grammar")
        _require_text(start, "the start rule")
        if lexer not in ("greedy", "complete"):
            raise ConstraintError(f"lexer must be 'greedy' or 'complete', not {lexer!r}")
        paths = [import_paths] if isinstance(import_paths, str | PathLike) else import_paths
        vars(self).update(text=text, start=start, lexer=lexer, import_paths=tuple(map(fspath, paths)))


@dataclass(frozen=True)
class Gbnf:
    """A sentence of a grammar in llama.cpp's GBNF, from its rule `root`."""

    text: str

    def __post_init__(self) -> None:
        _require_text(self.text, "a GBNF grammar")


Constraint: TypeAlias = JsonSchema | JsonObject | Regex | Choice | Lark | Gbnf
