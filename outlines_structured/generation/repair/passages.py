"""Finds the sentences of a document that a model has put in its own words, where it had to quote them.

The document is whatever part of the prompt the constraint takes, and the rest of the prompt is the question.
Sentences are compared by the words that they share, and a word weighs less the more sentences have it.
"""

from __future__ import annotations

import re
from collections import Counter

from ...constraints.quote import is_word, pieces
from ...extras import import_extra
from ..slot import Slot
from .mentions import Mention

_SENTENCE = re.compile(r"[^\s].*?(?:[.!?][\"')]*(?=\s)|[。！？]|(?=\n\s*\n)|\Z)", re.DOTALL)
_LABEL = re.compile(r"\A[^.]*?(?::|\n)\s*")  # such as "Text:", before the document's first sentence
_STEM = 5  # letters
_MOST_SENTENCES = 12  # that are tried on the constraint
_CITED = 0.4  # of the best sentence's weight
_LONGEST_RUN = 240  # characters


def retold(said: str, slot: Slot, prompt: str) -> tuple[list[Mention], bool]:
    """Passages to try in turn, and whether most of the words of the last are the model's too.

    Where the model retold several sentences, the question decides. Where it does not, they are all quoted.
    """
    spans = [it.span() for it in _SENTENCE.finditer(prompt)]
    stems = [_stems(prompt[start:end]) for start, end in spans]
    counts, wanted = Counter(stem for own in stems for stem in own), _stems(said)

    def weight(words: set[str]) -> float:
        return sum(1 / counts[stem] for stem in words)

    quotes: dict[int, Mention] = {}
    asked: set[str] = set()
    ranked = sorted(range(len(spans)), key=lambda at: -weight(stems[at] & wanted))
    for at in {*ranked[:_MOST_SENTENCES], 0, *range(len(spans))[-3:]} if spans else ():
        if quote := _quote(prompt, *spans[at], slot):
            quotes[at], stems[at] = quote, _stems(quote.words)
        else:
            asked |= stems[at]
    shared = {at: weight(stems[at] & wanted) for at in sorted(quotes)}
    cited = [at for at, it in shared.items() if it and it >= _CITED * max(shared.values())]
    if not cited:
        return [], False
    relevant = [at for at in shared if stems[at] & asked & wanted]
    best = max(relevant or cited, key=lambda at: shared[at] + 2 * weight(stems[at] & asked & wanted))
    is_close = 2 * shared[best] > weight(stems[best])
    run = sorted({*cited, best})
    start, end = quotes[run[0]].start, quotes[run[-1]].end
    is_decided = relevant and best in cited
    whole = None if is_decided or end - start > _LONGEST_RUN else _quote(prompt, start, end, slot)
    return [it for it in (whole, quotes[best]) if it], is_close


def _stems(text: str) -> set[str]:
    words = {piece.lstrip().lower() for piece in pieces(text) if is_word(piece)}
    common = import_extra("bm25s.stopwords", "model").STOPWORDS_EN_PLUS
    return {word.rstrip("s")[:_STEM] for word in words.difference(common)}


def _quote(prompt: str, start: int, end: int, slot: Slot) -> Mention | None:
    """The sentence, or else what is left of it without a label before it or a line after it."""
    whole = prompt[start:end]
    for words in (whole, _LABEL.sub("", whole), whole.partition("\n")[0]):
        if value := slot.spell(words := words.strip()):
            at = start + whole.index(words)
            return Mention(at, at + len(words), words, value)
    return None
