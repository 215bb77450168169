"""What a case is, and how an answer to it is judged.

A free answer is prose or JSON of the model's own shape, so it is right if it *says* every right value, in any
usual spelling: in JSON each as a value of its own, the items of a list in their order, and a call as a call.
A constrained answer is right if its value equals the right one, but for case and final dots.
"""

import datetime
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import create_model

import outlines_structured as ost

_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBER = re.compile(rf"-?\d+(?:,\d{{3}})*(?:\.\d+)?|\b(?:{'|'.join(_WORDS[2:])})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Holding:
    """A text that has these words in it."""

    words: str


@dataclass(frozen=True)
class Case:
    kind: str
    prompt: Any
    constraint: Any
    right: Any
    rivals: Sequence[str] = ()
    """The wrong labels. A free answer must name the right one before any of these."""
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return json.dumps([self.kind, self.prompt])

    @property
    def has_tools(self) -> bool:
        return isinstance(self.constraint, ost.Tools)

    def is_said(self, text: str) -> bool:
        """Whether a free answer is right."""
        if isinstance(self.right, Holding) and self.kind == "prompt boundary":
            return _is_equal(text, self.right)
        values = [value for _, value in leaves(self.right) if value is not None]
        if self.has_tools and "arguments" in self.right and not re.search(r'"arguments":.*}\s*}', text):
            return False
        if isinstance(self.right, list) and not _is_in_order(values, text):
            return False
        return all(self._says(text, value, is_alone=len(values) == 1) for value in values)

    def wrong_values(self, value: Any) -> list[str]:
        """The JSON Pointers at which a constrained answer is wrong. Keys that were not asked for are not."""
        return list(_differences(value, self.right, ""))

    def _says(self, text: str, value: Any, *, is_alone: bool) -> bool:
        if isinstance(value, bool):
            found = re.search(r"\b(?:(yes|true)|no|false)\b", text, re.IGNORECASE)
            return found is not None and bool(found[1]) == value
        if isinstance(value, int | float):
            numbers = _numbers(text)
            if not is_alone:
                return value in numbers
            given = _numbers(str(self.prompt))
            new = numbers if value in given else [it for it in numbers if it not in given]
            return value in new[:1] + new[-1:]
        if isinstance(value, Holding):
            return _plain(value.words) in _plain(text)
        if '":' in text and isinstance(self.right, dict | list) and not self.rivals:
            strings = {_plain(it) for it in re.findall(r'"((?:[^"\\]|\\.)*)"', text)}
            return any(_plain(spelling) in strings for spelling in _spellings(value))
        at = min(_find(text, spelling) for spelling in _spellings(value))
        return at < min((_find(text, rival) for rival in self.rivals), default=len(text))


def record(**fields: Any) -> Any:
    """A Pydantic class. A field that is given as `(type, None)` is optional."""
    return create_model(
        "Record", **{name: it if isinstance(it, tuple) else (it, ...) for name, it in fields.items()}
    )


def optional(**fields: Any) -> Any:
    return record(**{name: (kind | None, None) for name, kind in fields.items()})


def tool(name: str, description: str, **parameters: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def labelled(template: str, key: str, labels: Sequence[str], texts: dict[str, str]) -> Iterator[Case]:
    """The constraint is in turn a `Choice`, a `Literal`, and a record with that as its `key`."""
    literal = Literal[tuple(labels)]
    for number, (text, label) in enumerate(texts.items()):
        ways = [(ost.Choice(labels), label), (literal, label), (record(**{key: literal}), {key: label})]
        rivals = [it for it in labels if it != label]
        yield Case("label", template.format(text), *ways[number % 3], rivals=rivals)


def bare_and_wrapped(kind: str, type_: type, key: str, questions: dict[str, Any]) -> Iterator[Case]:
    """Every third question is answered in a record."""
    for number, (question, right) in enumerate(questions.items()):
        if number % 3 == 2:
            yield Case(kind, question, record(**{key: type_}), {key: right})
        else:
            yield Case(kind, question, type_, right)


def leaves(value: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{pointer}/{step}")
    else:
        yield pointer, value


def _differences(value: Any, right: Any, pointer: str) -> Iterator[str]:
    if isinstance(right, dict) and isinstance(value, dict):
        found = {key.lower(): inner for key, inner in value.items()}
        for key, inner in right.items():
            yield from _differences(found.get(key.lower()), inner, f"{pointer}/{key}")
    elif isinstance(right, list) and isinstance(value, list) and len(value) == len(right):
        for at, pair in enumerate(zip(value, right, strict=True)):
            yield from _differences(*pair, f"{pointer}/{at}")
    elif not _is_equal(value, right):
        yield pointer


def _is_equal(value: Any, right: Any) -> bool:
    if isinstance(right, Holding):
        return isinstance(value, str) and right.words.lower() in value.lower()
    if isinstance(right, str) and isinstance(value, str):
        return value.strip(" .\n").lower() == right.strip(" .").lower()
    return bool(value == right) and isinstance(value, bool) == isinstance(right, bool)


def _is_in_order(values: Sequence[Any], text: str) -> bool:
    text = re.sub(r"(?m)^\d+\. ", "", text)
    if all(isinstance(value, int) for value in values):
        numbers = iter(_numbers(text))
        return all(value in numbers for value in values)
    return re.search(".*".join(re.escape(str(value)) for value in values), text, re.I | re.S) is not None


def _numbers(text: str) -> list[float]:
    found = (it.lower() for it in _NUMBER.findall(text))
    return [_WORDS.index(it) if it in _WORDS else float(it.replace(",", "")) for it in found]


def _spellings(text: str) -> list[str]:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return [text, text.replace("_", " ")]
    date = datetime.date.fromisoformat(text)
    return [text, f"{date.day} {date:%B %Y}", f"{date:%B} {date.day}, {date.year}"]


def _plain(text: str) -> str:
    """Without the difference that JSON's escapes make."""
    return text.replace("\\\\", "\\").replace('\\"', '"').lower()


def _find(text: str, words: str) -> int:
    found = re.search(rf"(?<!\w){re.escape(_plain(words))}(?!\w)", _plain(text))
    return found.start() if found else len(text)
