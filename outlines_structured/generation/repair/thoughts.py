"""Reads a *thought*: what a model writes without the mask, where it would not give the bare answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..conflicts import as_words
from ..slot import Slot
from .mentions import CURRENCIES, Mention, in_digits, mentions, twin
from .passages import retold

MESSAGE_BREAK = "\n\x1e\n"
"""Stands between the messages of a prompt."""

_REFUSAL = re.compile(
    r"\W*(I'm sorry|I am sorry|Sorry|I apologi|I can(not|'t)|As an? ([\w-]+ )?(AI|assistant))"
)
_DENIAL = re.compile(r"\b(no|not|none|nothing|empty)\b|n't", re.IGNORECASE)
_LEAD_IN = re.compile(r"[^\w]|(Here|Sure|Certainly|Below|Of)$|$")
_OPEN_FENCE = re.compile(r"[^`]*(`[^`]+`[^`]*)*```[^`\n]*\n")
_SENTENCE_END = re.compile(r"(?:[.!?][\"')*]*(?=\s)|[。！？]|(?<![:\s])(?=\n))")
_FEWEST_WORDS = 3  # of a sentence that says something
_QUESTION_LENGTH = 2000  # characters
_MOST_IDLE_SENTENCES = 2
_LONGEST_DRAFT = 8


class Answers(NamedTuple):
    """What a thought may have meant."""

    mentions: list[Mention]
    """Each with another value."""
    is_ranked: bool = False
    """The first that there is room for is the answer. Otherwise the model has to choose."""
    is_guess: bool = False
    """The value may not be what the model meant."""


class ThoughtReader:
    def __init__(self, slot: Slot, prompt: str) -> None:
        """`prompt` is all the text that the model was given, the question last."""
        self._slot = slot
        self._prompt = prompt
        question = question_in(prompt)
        self._is_numeric = slot.takes_only_numbers
        self._question = _comparable(in_digits(question) if self._is_numeric else question)
        self._has_operands = self._is_numeric and any(map(str.isdigit, self._question))

    def is_over(self, text: str, following: str) -> bool:
        """Whether to stop before the token that the model would write next."""
        if following[:1] in ",.!\n" and text[-1:].isalpha() and len(text.split()) < _FEWEST_WORDS:
            return not self._slot.takes_any_word() and twin(text, self._slot) is not None  # "Yes, ..."
        ends = [it.end() for it in _SENTENCE_END.finditer(text + following) if it.end() <= len(text)]
        if ends[-1:] != [len(text)]:
            return False
        sentences = sum(
            len(text[a:b].split()) >= _FEWEST_WORDS for a, b in zip([0, *ends], ends, strict=False)
        )
        found = mentions(text, self._slot) if sentences else []
        if self._has_operands or any(map(self._is_passage, found)):
            return False  # a sum may take several steps, and a passage may come after others
        return bool(found) or sentences >= (1 if self._slot.takes_truths else _MOST_IDLE_SENTENCES)

    def answers(self, text: str) -> Answers:
        if is_refusal(text) or opens_code(text):
            return Answers([])
        found = mentions(text, self._slot)
        if (not found or any(map(self._is_passage, found))) and (
            passages := self._passages(text, found)
        ).mentions:
            return passages
        if self._slot.takes_any_word():  # then nearly every word can be respelled to fit
            found = [it for it in found if it.is_exact] or found
            found = [it for it in found if re.search(r"[^\s.!?]\s*$", text[: it.start])] or found
        new = list(filter(self._is_new, found))
        if new and self._is_numeric and new[-1] != found[-1]:
            new = found
        return Answers(list({it.value: it for it in new or found}.values()))

    def says_one_value(self, text: str) -> bool:
        return len({it.value for it in mentions(text, self._slot)}) == 1

    def _is_passage(self, mention: Mention) -> bool:
        """Whether it is one of many runs of words that the constraint takes, as a quote is."""
        words = as_words(mention.value or b"") if self._slot.is_json else (mention.value or b"").decode()
        _, *rest = words.split() or [""]
        return self._slot.takes_more_words(words) or (
            len(rest) > 1 and self._slot.spell(" ".join(rest)) is not None
        )

    def _passages(self, text: str, found: list[Mention]) -> Answers:
        """One in quotation marks, or else those that a sentence retells, or else the longest."""
        phrases = [it for it in found if len(it.words.split()) > 1]
        if cited := [it for it in phrases if text[it.start - 1 : it.start] in ('"', "\u201c")]:
            return Answers(cited[:1])
        is_sentence = len(text.split()) > _FEWEST_WORDS and _SENTENCE_END.search(text + " ")
        passages, is_close = retold(text, self._slot, self._prompt) if is_sentence else ([], False)
        if passages:
            return Answers(passages, is_ranked=True, is_guess=not (is_close and found))
        return Answers(sorted(phrases, key=lambda it: len(it.words))[-1:], is_guess=len(found) > 1)

    def _is_new(self, mention: Mention) -> bool:
        """An answer is seldom a word of its question."""
        words = re.escape(_comparable(mention.words.lstrip(CURRENCIES)))
        return not re.search(rf"(?<!\w)(?<![0-9]\.){words}(?!\.?[0-9]|\w)", self._question)


def question_in(prompt: str) -> str:
    return prompt.rpartition(MESSAGE_BREAK)[2][-_QUESTION_LENGTH:]


def is_refusal(text: str) -> bool:
    return _REFUSAL.match(text) is not None


def is_lead_in(first_token: bytes) -> bool:
    """Whether a text that begins so is about to give the data itself, as "Here is the JSON:" is."""
    return _LEAD_IN.match(first_token.decode(errors="replace").lstrip()) is not None


def is_denial(text: str) -> bool:
    """Whether a thought may say that there is nothing to list."""
    return _DENIAL.search(text) is not None


def is_data_next(text: str, following: str) -> bool:
    return text.endswith("\n") and following.startswith(("[", "{"))


def leads_to_data(text: str) -> bool:
    return opens_code(text) or text.rstrip().endswith(":")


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


def usual_next(token: bytes) -> bytes:
    """A draft for where nothing is repeated."""
    word = token.strip()
    if word in (b"is", b"are", b"was", b"has", b"have", b"equals"):
        return b" "  # a number tends to follow
    if word in (b"of", b"in", b"to", b"on", b"by", b"for", b"from", b"that"):
        return b" the"
    return b" is" if word.isalpha() else b"."


def _comparable(text: str) -> str:
    return re.sub(r"(?<=[0-9]),(?=[0-9]{3})", "", text.lower())
