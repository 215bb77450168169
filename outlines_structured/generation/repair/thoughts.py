"""Reads a *thought*: what a model writes without the mask, where it would not give the bare answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..slot import Slot
from .mentions import Mention, in_digits, mentions, twin

_REFUSAL = re.compile(
    r"\W*(I'm sorry|I am sorry|Sorry|I apologi|I can(not|'t)|As an? ([\w-]+ )?(AI|assistant))"
)
_LEAD_IN = re.compile(r"[^\w]|(Here|Sure|Certainly|Below|Of)$|$")
_OPEN_FENCE = re.compile(r"[^`]*(`[^`]+`[^`]*)*```[^`\n]*\n")
_SENTENCE_END = re.compile(r"(?:[.!?][\"')*]*(?=\s)|[。！？]|(?<![:\s])(?=\n))")
_BETWEEN_ITEMS = re.compile(r"[\s,;*\"']*(?:and |[-\u2022] |[0-9]+[.)] )?[*\"']*")
_LISTED = re.compile(r"^ *(?:[-*\u2022]|[0-9]+[.)]) +(.+)$", re.MULTILINE)
_SERIES = re.compile(r"(?:: | are:? )([^.:\n]+(?:, | and )[^.:\n]+)(?:\.|\n|$)")
_LONGEST_ITEM = 3  # words
_LAST_WORDS = re.compile(r".?[.!?](?:\s|$)|.$")
_FEWEST_WORDS = 3  # of a sentence that says something, and of a passage that is no chance match
_MOST_IDLE_SENTENCES = 2
_LONGEST_DRAFT = 8


class Answers(NamedTuple):
    """What a thought may have meant."""

    mentions: list[Mention]
    """Each with another value. With several, the model has to choose."""
    is_passage: bool = False
    """The value is only a part of what the model wrote."""


class ThoughtReader:
    def __init__(self, slot: Slot, question: str) -> None:
        self._slot = slot
        self._is_numeric = slot.takes_only_numbers
        self._question = _comparable(in_digits(question) if self._is_numeric else question)
        self._has_operands = self._is_numeric and any(map(str.isdigit, self._question))

    def is_over(self, text: str, following: str) -> bool:
        """Whether to stop before the token that the model would write next."""
        if is_refusal(text + following) or opens_code(text):
            return True
        if following[:1] in ",.!\n" and text[-1:].isalpha() and len(text.split()) < _FEWEST_WORDS:
            return not self._slot.takes_any_word() and twin(text, self._slot) is not None  # "Yes, ..."
        ends = [it.end() for it in _SENTENCE_END.finditer(text + following) if it.end() <= len(text)]
        if ends[-1:] != [len(text)]:
            return False
        sentences = sum(
            len(text[a:b].split()) >= _FEWEST_WORDS for a, b in zip([0, *ends], ends, strict=False)
        )
        found = mentions(text, self._slot) if sentences else []
        if self._has_operands or any(self._slot.takes_more_words(it.words) for it in found):
            return False  # a sum may take several steps, and a passage may come after others
        return bool(found) or sentences >= (1 if self._slot.takes_truths else _MOST_IDLE_SENTENCES)

    def answers(self, text: str) -> Answers:
        found = [] if is_refusal(text) or opens_code(text) else mentions(text, self._slot)
        if any(it.is_exact and self._slot.takes_more_words(it.words) for it in found):
            return Answers(_best_passage(text, found), is_passage=len(found) > 1)
        if self._slot.takes_any_word():  # then nearly every word can be respelled to fit
            found = [it for it in found if it.is_exact] or found
            found = [it for it in found if re.search(r"[^\s.!?]\s*$", text[: it.start])] or found
        new = list(filter(self._is_new, found))
        if new and self._is_numeric and new[-1] != found[-1]:
            new = found
        return Answers(list({it.value: it for it in new or found}.values()))

    def enumeration(self, text: str) -> list[bytes]:
        """The longest run of values with only commas, "and" or the marks of a list between them."""
        if self._slot.takes_prose:
            values = [self._slot.spell(item) for item in _short_items(text)]
            return [value for value in values if value] if all(values) else []
        text = in_digits(text) if self._is_numeric else text
        runs: list[list[Mention]] = []
        for mention in {it.start: it for it in reversed(mentions(text, self._slot))}.values():
            if runs and _BETWEEN_ITEMS.fullmatch(text, mention.end, runs[-1][0].start):
                runs[-1].insert(0, mention)
            else:
                runs.append([mention])
        longest = max(runs, key=len, default=[])  # of equals, the last in the text
        is_most = len(longest) > 1 and 2 * len(longest) >= sum(map(len, runs))
        return [it.value for it in longest if it.value] if is_most else []

    def says_one_value(self, text: str) -> bool:
        return len({it.value for it in mentions(text, self._slot)}) == 1

    def _is_new(self, mention: Mention) -> bool:
        """An answer is seldom a word of its question."""
        words = re.escape(_comparable(mention.words))
        return not re.search(rf"(?<!\w)(?<![0-9]\.){words}(?!\.?[0-9]|\w)", self._question)


def is_refusal(text: str) -> bool:
    return _REFUSAL.match(text) is not None


def is_lead_in(first_token: str) -> bool:
    """Whether a text that begins so is about to give the data itself, as "Here is the JSON:" is."""
    return _LEAD_IN.match(first_token.lstrip()) is not None


def opens_code(text: str) -> bool:
    """Whether the text ends by opening its first block of code, so that the answer comes next."""
    return _OPEN_FENCE.fullmatch(text) is not None


def echo(history: Sequence[int], tokens: Sequence[bytes], reach: int) -> list[int]:
    """A draft for a thought, which often repeats its question: what followed the latest token before."""

    def plain(at: int) -> bytes:
        return tokens[history[at]].strip().lower()

    last = len(history) - 1
    places = [at for at in range(max(1, last - reach), last - 1) if plain(at) == plain(last) != b""]
    best = max(places, key=lambda at: (plain(at - 1) == plain(last - 1), at), default=None)
    return [] if best is None else list(history[best + 1 : best + 1 + _LONGEST_DRAFT])


def _best_passage(text: str, found: Sequence[Mention]) -> list[Mention]:
    """One in quotation marks, or else the last that ends a sentence, or else the longest."""
    phrases = [it for it in found if len(it.words.split()) > 1]
    cited = [it for it in phrases if text[it.start - 1 : it.start] in ('"', "\u201c")]
    final = [it for it in phrases if _LAST_WORDS.match(text, it.end - 1)]
    long = [it for it in phrases if len(it.words.split()) >= _FEWEST_WORDS]
    return cited[:1] or final[-1:] or sorted(long, key=lambda it: len(it.words))[-1:]


def _short_items(text: str) -> list[str]:
    """Of a list with an item on each line, or else of "a, b and c". Longer items may be explanations."""
    items = _LISTED.findall(text)
    if not items and len(found := _SERIES.findall(text)) == 1:
        items = re.split(r",? and |, ", found[0])
    items = [item.strip(" .*\"'`") for item in items]
    return items if len(items) > 1 and all(0 < len(item.split()) <= _LONGEST_ITEM for item in items) else []


def _comparable(text: str) -> str:
    return re.sub(r"(?<=[0-9]),(?=[0-9]{3})", "", text.lower())
