"""Examples: pairs of a text and its value. They are checked and indexed once, and chosen for each prompt."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..chat.options import is_encodable
from ..errors import LimitError, RequestError
from ..generation.job import Advice
from ..generation.probabilities import likeliest
from ..lazy import lazy
from ..vocabulary import Vocabulary
from .advice import RecordAdviser, label_advice
from .frames import cells_of
from .retrieval import Index
from .spelling import Speller
from .votes import Votes

Pairs: TypeAlias = Iterable[tuple[str, Any]] | Mapping[str, Any]
Examples: TypeAlias = Pairs | Callable[[str], Pairs]
Shot: TypeAlias = tuple[str, str]
"""An example as it is shown: the user's text, and the assistant's."""

SHOTS = 4
_FEWEST_TO_LEARN_FROM = 50  # with fewer there is no telling how good their advice is
_EXAMPLES_PER_LABEL = 3  # with fewer, the values are no labels
_MOST_LESSONS = 8


class ExampleSet:
    """The texts and their values, with all that has been worked out from them."""

    def __init__(self, texts: Sequence[str], values: Sequence[Any]) -> None:
        for number, text in enumerate(texts):
            if not (isinstance(text, str) and is_encodable(text)):
                raise RequestError(f"example {number} must begin with a text, not {text!r:.60}", "examples")
        self.texts, self.values = texts, values
        self._lessons: dict[object, Lesson] = {}

    @lazy
    def index(self) -> Index:
        return Index(self.texts)

    def has(self, texts: Sequence[Any], values: Sequence[Any]) -> bool:
        """Values count as the same only if they are the very objects, or equal texts."""
        return texts == self.texts and (
            all(map(operator.is_, values, self.values))
            or ({*map(type, values), *map(type, self.values)} == {str} and values == self.values)
        )

    def with_values(self, texts: Sequence[str], values: Sequence[Any]) -> ExampleSet:
        """Another set, which takes over the index if the texts are the same."""
        other = ExampleSet(texts, values)
        if texts == self.texts and "index" in vars(self):
            other.index = self.index
        return other

    def lesson(self, key: object, make_speller: Callable[[], Speller]) -> Lesson:
        """`key` stands for the constraint that the speller is for."""
        if (lesson := self._lessons.get(key)) is None:
            if len(self._lessons) >= _MOST_LESSONS:
                self._lessons.clear()
            lesson = self._lessons[key] = Lesson(self, make_speller())
        return lesson


class Lesson:
    """A set of examples under one constraint. Raises `RequestError` for the first that does not fit."""

    def __init__(self, examples: ExampleSet, speller: Speller) -> None:
        self._examples, self._speller = examples, speller
        self.answers = [self._answer(at, is_shown=False) for at in range(len(examples.texts))]
        self._labels = list(dict.fromkeys(self.answers))
        self._has_records = any(answer.startswith(("{", "[")) for answer in self._labels)

    def shots(self, numbers: Iterable[int]) -> list[Shot]:
        return [(self._examples.texts[at], self._answer(at, is_shown=True)) for at in numbers]

    def nearest(self, text: str, count: int) -> list[int]:
        """The one that is most like the text first."""
        if not (count and self.answers):
            return []
        index = self._examples.index
        return index.covering(text, count) if self._has_records else likeliest(index.scores(text), count)

    def votes(self, text: str, labels: Sequence[str] = ()) -> dict[str, float] | None:
        """The weight of each label. Of `labels`, one that no example has gets the mean."""
        if self._votes is None:
            return None
        weights = dict(zip(self._labels, self._votes.weights(text), strict=True))
        return dict.fromkeys(labels, 1 / len(weights)) | weights

    def advice(self, vocabulary: Vocabulary, text: str) -> Advice | None:
        if self._adviser:
            return self._adviser.advice(vocabulary, text)
        return label_advice(vocabulary, weights) if (weights := self.votes(text)) else None

    @lazy
    def _votes(self) -> Votes | None:
        count = len(self.answers)
        if self._has_records or count < max(_FEWEST_TO_LEARN_FROM, _EXAMPLES_PER_LABEL * len(self._labels)):
            return None
        numbers = {label: number for number, label in enumerate(self._labels)}
        return Votes(self._examples.index, list(map(numbers.__getitem__, self.answers)), len(numbers))

    @lazy
    def _adviser(self) -> RecordAdviser | None:
        encoder = self._speller.encoder
        if len(self.answers) < _FEWEST_TO_LEARN_FROM or encoder is None:
            return None
        if not all(answer.startswith("{") for answer in self.answers):
            return None
        return RecordAdviser.learn(self._examples.texts, list(map(json.loads, self.answers)), encoder)

    def _answer(self, number: int, *, is_shown: bool) -> str:
        text = self._examples.texts[number]
        try:
            return self._speller.spell(text, self._examples.values[number], is_shown=is_shown)
        except LimitError:
            raise
        except ValueError as error:
            raise RequestError(f"example {number} ({text!r:.60}) does not fit: {error}", "examples") from None


def read_pairs(given: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """The texts and the values. A mapping has them as its keys and values, and a DataFrame as its columns."""
    if isinstance(given, Mapping):
        return tuple(given), tuple(given.values())
    given = cells_of(given) or given
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise RequestError(f"examples are pairs of a text and its value, not {given!r:.60}", "examples")
    pairs = list(given)
    if not all(issubclass(it, tuple | list) for it in {*map(type, pairs)}) or {*map(len, pairs)} - {2}:
        at = next(at for at, it in enumerate(pairs) if not isinstance(it, tuple | list) or len(it) != 2)
        raise RequestError(f"example {at} is no pair of a text and its value: {pairs[at]!r:.80}", "examples")
    return tuple(map(operator.itemgetter(0), pairs)), tuple(map(operator.itemgetter(1), pairs))
