"""What `extract` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import Any

_COLOURS = ("#fde68a", "#bfdbfe", "#bbf7d0", "#fbcfe8", "#ddd6fe", "#fed7aa")


@dataclass(frozen=True)
class Hit:
    """One record of a document."""

    value: Any
    spans: dict[str, tuple[int, int]]
    """By JSON Pointer, the `(start, end)` in the document of each value that stands there word for word."""
    confidence: dict[str, float]
    """By JSON Pointer, the probability of each value."""


class Hits(list[Hit]):
    """The records of a document, in its order. A notebook shows them marked in the text."""

    def __init__(self, hits: Iterable[Hit] = (), document: str = "") -> None:
        super().__init__(hits)
        self.document = document

    def _repr_html_(self) -> str:
        marks = [
            (*span, number, f"{number}: {pointer or 'value'}, {hit.confidence.get(pointer, 0):.0%}")
            for number, hit in enumerate(self)
            for pointer, span in hit.spans.items()
        ]
        marks.sort(reverse=True)
        borders = sorted({0, len(self.document), *(at for mark in marks for at in mark[:2])})
        parts = []
        covering: list[tuple[int, int, int, str]] = []
        for start, end in pairwise(borders):
            covering = [mark for mark in covering if mark[1] > start]
            while marks and marks[-1][0] == start:
                covering.append(marks.pop())
            text = escape(self.document[start:end])
            if covering:
                title = escape("; ".join(mark[3] for mark in covering))
                colour = _COLOURS[covering[-1][2] % len(_COLOURS)]
                text = f'<mark title="{title}" style="background: {colour}; color: black">{text}</mark>'
            parts.append(text)
        # In <pre>, a notebook takes no dollar sign for the start of a formula.
        return f'<pre style="white-space: pre-wrap">{"".join(parts)}</pre>'
