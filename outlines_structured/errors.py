"""Every error that the library raises on purpose, and its warning."""

from __future__ import annotations

from typing import Any, Self

_EXCERPT_WIDTH = 100


class Error(Exception):
    """The root of the library's errors."""


class ConstraintError(Error, ValueError):
    """The constraint is malformed, unsupported, unsatisfiable or past a limit.

    The message gives the place and then the `cause`. The place is also in `pointer` for a schema, or in
    `line` and `column` (from 1) for a text. `part` names the tool, file or part that those are in.
    """

    def __init__(
        self,
        cause: str = "",
        *,
        part: str = "",
        pointer: str | None = None,
        line: int | None = None,
        column: int | None = None,
        excerpt: str = "",
    ) -> None:
        self.cause, self.part, self.pointer = cause, part, pointer
        self.line, self.column, self.excerpt = line, column, excerpt
        places = [part, pointer is not None and f"at #{pointer}", line and f"line {line}, column {column}"]
        super().__init__("".join(f"{it}: " for it in places if it) + cause + (excerpt and f"\n{excerpt}"))

    def inside(self, part: str) -> Self:
        """The same error, for the whole of which its constraint is that part, such as "the tool 'f'"."""
        return self._with(part=": ".join(filter(None, (part, self.part))))

    def below(self, pointer: str) -> Self:
        """The same error, for the JSON document in which its constraint stands at that pointer."""
        return self._with(pointer=pointer + (self.pointer or ""))

    def in_text(self, text: str, offset: int) -> Self:
        """The same error, at a character offset into a text."""
        line, column, excerpt = locate(text, offset)
        return self._with(line=line, column=column, excerpt=excerpt)

    def _with(self, **changes: Any) -> Self:
        names = ("cause", "part", "pointer", "line", "column", "excerpt")
        return type(self)(**{name: getattr(self, name) for name in names} | changes)


class NoTokenizerError(ConstraintError):
    """The constraint names a token, and is read without a tokenizer."""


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


class RequestError(GenerationError, ValueError):
    """A prompt or an option is wrong. `option` names which."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class ConstraintWarning(UserWarning):
    """Something written in a constraint has no effect, such as a misspelt keyword of a schema."""


def error_in_text(text: str, offset: int, cause: str) -> ConstraintError:
    """An error at a character offset into a regex, a grammar or JSON text."""
    return ConstraintError(cause).in_text(text, offset)


def locate(text: str, offset: int) -> tuple[int, int, str]:
    """The line and column of an offset, and that line with a caret under it."""
    start = text.rfind("\n", 0, offset) + 1
    end = text.find("\n", offset)
    first = max(start, offset - _EXCERPT_WIDTH * 2 // 3)
    shown = text[first : len(text) if end < 0 else end][:_EXCERPT_WIDTH].replace("\t", " ").rstrip("\r")
    return text.count("\n", 0, offset) + 1, offset - start + 1, f"  {shown}\n  {' ' * (offset - first)}^"
