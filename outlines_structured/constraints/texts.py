"""Texts, by a regex, a list or a grammar."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Literal

from ..errors import ConstraintError
from .base import Constraint, require_text


@dataclass(frozen=True)
class Regex(Constraint):
    """A text that Python's `re.fullmatch(pattern, text)` matches."""

    saved_as = "Regex"

    pattern: str

    def __post_init__(self) -> None:
        require_text(self.pattern, "a regex")

    def source_text(self) -> str:
        return self.pattern


@dataclass(frozen=True, init=False)
class Choice(Constraint):
    """Exactly one of the given texts."""

    saved_as = "Choice"

    options: tuple[str, ...]

    def __init__(self, options: Iterable[str]) -> None:
        if isinstance(options, str) or not isinstance(options, Iterable):
            raise ConstraintError(f"Choice takes a list of strings, not {options!r}")
        vars(self).update(options=tuple(options))
        if not self.options:
            raise ConstraintError("Choice needs at least one option")
        for number, option in enumerate(self.options):
            require_text(option, f"option {number} of a Choice")

    def source_text(self) -> str:
        return "|".join(self.options)


@dataclass(frozen=True, init=False)
class Lark(Constraint):
    """A sentence of a Lark grammar.

    With `lexer="greedy"` a terminal matches as `re.match` does; "complete" allows every split.
    `%import` reads Lark's own `common` library, and files only under `import_paths`.
    `dialect` is "lark" or "llguidance"; left out, it is "lark" unless the text has syntax of llguidance's.
    `indent=True` gives `_INDENT` and `_DEDENT` as Lark's `PythonIndenter` does.
    """

    saved_as = "Lark"

    text: str
    start: str
    lexer: Literal["greedy", "complete"]
    import_paths: tuple[str, ...]
    dialect: Literal["lark", "llguidance"] | None
    indent: bool

    def __init__(
        self,
        text: str,
        *,
        start: str = "start",
        lexer: Literal["greedy", "complete"] = "greedy",
        import_paths: Iterable[str | PathLike[str]] = (),
        dialect: Literal["lark", "llguidance"] | None = None,
        indent: bool = False,
    ) -> None:
        require_text(text, "a Lark grammar")
        require_text(start, "the start rule")
        if lexer not in ("greedy", "complete"):
            raise ConstraintError(f"lexer must be 'greedy' or 'complete', not {lexer!r}")
        if dialect not in (None, "lark", "llguidance"):
            raise ConstraintError(f"dialect must be 'lark' or 'llguidance', not {dialect!r}")
        if not isinstance(indent, bool):
            raise ConstraintError(f"indent must be True or False, not {indent!r}")
        if indent and dialect == "llguidance":
            raise ConstraintError("llguidance's dialect has no indentation; leave out dialect or indent")
        paths = [import_paths] if isinstance(import_paths, str | PathLike) else import_paths
        vars(self).update(text=text, start=start, lexer=lexer, dialect=dialect, indent=indent)
        vars(self).update(import_paths=tuple(fspath(path) for path in paths))

    def source_text(self) -> str:
        return self.text


@dataclass(frozen=True)
class Gbnf(Constraint):
    """A sentence of a grammar in llama.cpp's GBNF, from its rule `root`."""

    saved_as = "Gbnf"

    text: str

    def __post_init__(self) -> None:
        require_text(self.text, "a GBNF grammar")

    def source_text(self) -> str:
        return self.text
