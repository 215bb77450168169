"""Every error that the library raises on purpose."""

from __future__ import annotations

_EXCERPT_WIDTH = 100


class Error(Exception):
    """The root of the library's errors."""


class ConstraintError(Error, ValueError):
    """The constraint is malformed, unsupported, unsatisfiable or past a limit.

    The place is in the message, and in `pointer` for a schema or `line` and `column` (from 1) for a text.
    """

    pointer: str | None = None
    line: int | None = None
    column: int | None = None


class LimitError(ConstraintError):
    """The constraint is past one of the `Limits`."""


class MatcherError(Error, RuntimeError):
    """A matcher cannot go on: no token fits, or a step is past one of the `Limits`."""


class VocabularyError(Error, ValueError):
    """The tokenizer cannot be read, or does not fit the logits."""


class BackendError(Error, ValueError):
    """No backend has that name, or the backend cannot do what was asked."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed. The message says how to install it."""


class SavedGrammarError(Error, ValueError):
    """A saved grammar is damaged, or was made for another tokenizer."""


class GenerationError(Error, RuntimeError):
    """A model could not be loaded, or could not finish a text that fits."""


def error_at_pointer(pointer: str, cause: str) -> ConstraintError:
    """An error at a JSON pointer into a schema, such as `/properties/age/maximum`."""
    error = ConstraintError(f"at #{pointer}: {cause}")
    error.pointer = pointer
    return error


def error_in_text(text: str, offset: int, cause: str) -> ConstraintError:
    """An error at a character offset into a regex, a grammar or JSON text."""
    line, column, excerpt = locate(text, offset)
    error = ConstraintError(f"line {line}, column {column}: {cause}\n{excerpt}")
    error.line, error.column = line, column
    return error


def locate(text: str, offset: int) -> tuple[int, int, str]:
    """The line and column of an offset, and that line with a caret under it."""
    start = text.rfind("\n", 0, offset) + 1
    end = text.find("\n", offset)
    first = max(start, offset - _EXCERPT_WIDTH * 2 // 3)
    shown = text[first : len(text) if end < 0 else end][:_EXCERPT_WIDTH].replace("\t", " ").rstrip("\r")
    return text.count("\n", 0, offset) + 1, offset - start + 1, f"  {shown}\n  {' ' * (offset - first)}^"
