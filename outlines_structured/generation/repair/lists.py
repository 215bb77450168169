"""Finds the items of a list in a thought: on lines of their own, in a series, or spread over sentences."""

from __future__ import annotations

import re
from itertools import groupby
from typing import NamedTuple

from ..slot import Slot
from .mentions import Mention, in_digits, mentions
from .thoughts import is_data_next

_BETWEEN_ITEMS = re.compile(r"[\s,;*\"']*(?:and |[-\u2022] |[0-9]+[.)] )?[*\"']*")
_LISTED = re.compile(r"^ *(?:[-*\u2022]|[0-9]+[.)]) +(.+)$", re.MULTILINE)
_DEFINED = re.compile(r"^[^:\n]+: .+$", re.MULTILINE)
_LABELLED = re.compile(r"(.+?)(?::\**| [-\u2013\u2014]) (.+)")
_CLAUSE_END = re.compile(r"[.!?](?=\s|$)|\n")
_SERIES_START = re.compile(r"^.*(?:: | (?:are|were|includes?):? )")
_SERIES_JOINT = re.compile(r",? and |, ")
_ASIDE = re.compile(r" \([^()]*\)")
_ARTICLE = re.compile(r"^(?:an?|the) (?=\S)")
_LONGEST_ITEM = 3  # words; a longer one may be an explanation


class Items(NamedTuple):
    values: list[bytes]
    is_guess: bool = False
    """The thought did not set them apart from its other words."""


def find_items(thought: str, slot: Slot, question: str) -> Items:
    """`slot` is that of the first item."""
    if slot.takes_prose:
        words, is_guess = _lines_of_words(thought)
        values = [slot.spell(it) for it in words or _series(thought)]
        return Items([it for it in values if it] if all(values) else [], is_guess)
    text = in_digits(thought) if slot.takes_only_numbers else thought
    found = _distinct(mentions(text, slot))
    asked = [it.value for it in _distinct(mentions(question, slot))]
    chosen = _last_of_each_line(text, found) or _longest_run(text, found, asked)
    is_guess = not chosen
    if is_guess:  # an answer is seldom a word of its question, unless it is all taken from there
        chosen = [it for it in found if it.value not in asked] or found
        chosen = list({it.value: it for it in chosen}.values())
    return Items([it.value for it in chosen if it.value], is_guess)


def has_listed_all(thought: str, following: str, slot: Slot, question: str) -> bool:
    """Whether to stop before the next token, since a list has ended or the data itself is about to come."""
    if is_data_next(thought, following):
        return True
    if _LISTED.search(thought):
        is_after_list = thought.endswith("\n\n") and following[:1].isalpha()
        return is_after_list and bool(find_items(thought, slot, question).values)
    if not (thought.endswith((".", "\n")) and following[:1].isspace()):
        return False
    if slot.takes_prose:
        return bool(_series(thought))
    items = find_items(thought, slot, question)
    return "\n" not in thought and not items.is_guess and items != find_items(question, slot, "")


def _distinct(found: list[Mention]) -> list[Mention]:
    """One reading of each place."""
    return [next(readings) for _, readings in groupby(found, lambda it: it.start)]


def _runs(text: str, found: list[Mention]) -> list[list[Mention]]:
    """Values with only commas, "and" or the marks of a list between them."""
    runs: list[list[Mention]] = []
    for mention in found:
        if runs and _BETWEEN_ITEMS.fullmatch(text, runs[-1][-1].end, mention.start):
            runs[-1].append(mention)
        else:
            runs.append([mention])
    return runs


def _longest_run(text: str, found: list[Mention], asked: list[bytes | None]) -> list[Mention]:
    """Of equals, the last. One that only repeats the question does not count where other values follow."""
    runs = [run for run in _runs(text, found) if len(run) > 1]
    if runs and any(it.value not in asked and it.start > runs[0][-1].end for it in found):
        runs = [run for run in runs if any(it.value not in asked for it in run)]
    return max(reversed(runs), key=len, default=[])


def _last_of_each_line(text: str, found: list[Mention]) -> list[Mention]:
    """For lines of one shape, such as "2 squared is 4", that end the thought's values."""
    lines = [list(it) for _, it in groupby(found, lambda it: text.count("\n", 0, it.start))]
    alike: list[list[Mention]] = []
    for line in reversed(lines):
        start, end = text.rfind("\n", 0, line[0].start) + 1, (text + "\n").index("\n", line[-1].end)
        is_heading = text[start:end].rstrip(" *").endswith(":")
        if is_heading or len(_runs(text, line)[-1]) > 1 or (alike and len(line) != len(alike[0])):
            break
        alike.insert(0, line)
    return [line[-1] for line in alike] if len(alike) > 1 else []


def _lines_of_words(text: str) -> tuple[list[str], bool]:
    """Of "Oslo: a city in the north" the item is the head. Of "Capital: Oslo" it is probably the rest."""
    lines = _LISTED.findall(text) or _DEFINED.findall(text)
    parts = [found for line in lines if (found := _LABELLED.fullmatch(line))]
    if len(parts) < len(lines):
        return _short(lines), False
    rests = _short([it[2] for it in parts])
    return rests or _short([it[1] for it in parts]), bool(rests)


def _series(text: str) -> list[str]:
    """The first "a, b and c" that ends a sentence."""
    for clause in _CLAUSE_END.split(_ASIDE.sub("", text)):
        rest = _SERIES_START.sub("", clause)
        parts = [_ARTICLE.sub("", it) for it in _SERIES_JOINT.split(rest)]
        if rest != clause and (items := _short(parts)):
            return items
        # Nothing says where the first item begins, so it is taken to be as long as the others.
        runs = [(size, list(run)) for size, run in groupby(parts[1:], lambda it: len(it.split()))]
        size, others = runs[-1] if runs else (0, [])
        if len(others) > 1 and 0 < size < _LONGEST_ITEM:
            return _short([" ".join(parts[-len(others) - 1].split()[-size:]), *others])
    return []


def _short(items: list[str]) -> list[str]:
    """None of them, unless all are short."""
    items = [_ASIDE.sub("", it).strip(" .*\"'`") for it in items]
    return items if len(items) > 1 and all(0 < len(it.split()) <= _LONGEST_ITEM for it in items) else []
