"""What a generation returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from html import escape
from typing import Any, Literal, TypeAlias

_LONGEST_SHOWN = 200

FinishReason: TypeAlias = Literal["stop", "length", "error"]


@dataclass(frozen=True)
class Stats:
    """The work done for one prompt."""

    prompt_tokens: int
    tokens: int
    """Generated: the reasoning, the text, and the end-of-sequence token if the model had to choose it."""
    forward_passes: int
    """Those that this prompt took part in, reading the prompt included."""
    drafted: int
    accepted: int
    """Of the drafted tokens, those that the model chose too."""
    cached_tokens: int = 0
    """Of the prompt's tokens, those that came from the prompt cache."""


@dataclass(frozen=True)
class Logprob:
    """A token, and the natural logarithm of the probability that the model gave it, before the mask."""

    token: str
    token_id: int
    bytes: bytes
    """A token may hold part of a character, which `token` shows as U+FFFD."""
    logprob: float
    top: tuple[Logprob, ...] = ()
    """The likeliest tokens in its place, allowed or not, the likeliest first."""


@dataclass(frozen=True)
class Overruled:
    """A value that the mask changed: the likeliest token was forbidden, and repair did not save it."""

    pointer: str
    """Its JSON Pointer. That of a whole answer is empty."""
    wanted: str
    """What the model would have written, as far as that is known."""
    got: str
    """What stands in the answer. A string has no quotes and no escapes here."""
    allowed: float
    """The probability that the mask left, where it first overruled the model."""

    def __str__(self) -> str:
        place, wanted, got = self.pointer or "the answer", _short(self.wanted), _short(self.got)
        return f"{place}: the model wanted {wanted}, and got {got}; {_left(self.allowed)}."


class Explanation(str):
    """A text that shows as it is in a console, and in colour in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """The answer to one prompt."""

    value: Any = field(default=None, compare=False)
    """The parsed JSON, parts or reply, or else the text. None unless the text is whole and fits.

    To read it raises `GenerationError` if a validator of a Pydantic class, which no grammar can see, objects.
    """
    text: str
    finish_reason: FinishReason
    """"length" if `max_tokens` or the context ended the text, or made it close early. "error" for a row of
    `map` that got no answer. Otherwise "stop"."""
    stats: Stats
    reasoning: str | None = None
    """What the model thought before its answer, if anything."""
    overruled: list[Overruled] = field(default_factory=list, compare=False)
    notes: tuple[str, ...] = ()
    """Where the constraint is not enforced just as it was written."""
    logprobs: list[Logprob] | None = field(default=None, hash=False)
    """With `logprobs`, one for each of `stats.tokens`."""
    confidence: dict[str, float] | None = field(default=None, hash=False)
    """With `confidence`, the probability of each value, by its JSON Pointer."""
    stop_text: str | None = None
    """The one of `stop` that ended the text."""
    error: Exception | None = field(default=None, compare=False)
    """What reading `value` raises, if anything."""

    def explain(self) -> Explanation:
        """What the mask did to this answer, for a person to read."""
        others = [*self._problems(), *(f"Note: {note}" for note in self.notes)]
        count = len(self.overruled)
        heading = f"The mask changed {count or 'no'} value{'s' * (count > 1)}{':' if count else '.'}"
        explanation = Explanation("\n".join([heading, *(f"- {it}" for it in self.overruled), *others]))
        items = "".join(
            f"<li><code>{escape(it.pointer or 'the answer')}</code>: the model wanted "
            f"{_marked(it.wanted, 'green')}, and got {_marked(it.got, 'crimson')}; {_left(it.allowed)}.</li>"
            for it in self.overruled
        )
        lines = "".join(f"<p>{escape(line)}</p>" for line in others)
        explanation.html = f"<pre>{escape(self.text)}</pre><p>{heading}</p><ul>{items}</ul>{lines}"
        return explanation

    def __repr__(self) -> str:
        always = ("value", "text", "finish_reason", "stats")
        names = [it.name for it in fields(self) if it.name not in ("logprobs", "confidence", "stop_text")]
        shown = (f"{name}={getattr(self, name)!r}" for name in names if name in always or getattr(self, name))
        return f"Result({', '.join(shown)})"

    def _problems(self) -> list[str]:
        is_cut = self.finish_reason == "length"
        return [f"The limit of {self.stats.tokens} tokens ended the text."] if is_cut else []


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class _ResultWithError(Result):
    """It has `error` among its fields in place of `value`, so that a table of results can still be made."""

    error: Exception = field(compare=False)

    def __getattribute__(self, name: str) -> Any:
        if name == "value":
            raise self.error.with_traceback(None)
        return super().__getattribute__(name)

    def _problems(self) -> list[str]:
        return [*super()._problems(), f"There is no value: {self.error}"]


del _ResultWithError.__dataclass_fields__["value"]


def failed_result(error: Exception) -> Result:
    """Without the traceback, which would keep the job's memory."""
    stats = Stats(prompt_tokens=0, tokens=0, forward_passes=0, drafted=0, accepted=0)
    return _ResultWithError(error=error.with_traceback(None), text="", finish_reason="error", stats=stats)


def result_with(value: Callable[[], Any], **others: Any) -> Result:
    """What `value` raises, as a user's validator may raise anything, comes out when the value is read."""
    try:
        return Result(value=value(), **others)
    except Exception as error:
        return _ResultWithError(error=error, **others)


def _short(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_SHOWN else text[: _LONGEST_SHOWN - 1] + "…")


def _marked(text: str, colour: str) -> str:
    return f'<code style="color: {colour}">{escape(_short(text))}</code>'


def _left(allowed: float) -> str:
    return f"the mask left {'under 0.1%' if allowed < 0.001 else f'{allowed:.1%}'} of the probability"
