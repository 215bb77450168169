"""Finds in a model's free text the values that a constraint takes, however the model spelled them.

Words may differ in case and in what joins them. Numbers may have separators, or be words or fractions. Dates
and times may have any usual form. The words that this file knows, such as "yes" and "not", are English.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from ...constraints.quote import is_word, pieces
from ...extras import import_extra
from ..slot import Slot

CURRENCIES = "$€£¥"
_TRUTHS = {
    "yes": ("true", "True"),
    "no": ("false", "False"),
    "true": ("true", "yes", "Yes"),
    "false": ("false", "no", "No"),
}
_TRUTH = re.compile(r"^\W*(?:(yes|no)(?=\s*(?:[^\w\s]|\n|$)))|\b(true|false)\b", re.IGNORECASE)
_NOTHING = re.compile(
    r"\W*(none|null|nil|nan|n/?a|undefined|unknown|not (specifi|provid|mention|stat)ed|not given|)\W*",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"(\b(not|never|neither|nor)|n't)( an?| the| in| very)?\W+$", re.IGNORECASE)
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_NUMBER = re.compile(
    rf"(?<![\w.])(?P<sign>[-\u2212]\W?(?<! )|minus |negative )?[{CURRENCIES}]?"
    r"(?P<digits>(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]{1,40}|(?=\.[0-9]))(?:\.[0-9]{1,40})?)(?!\.?[0-9])"
    rf"(?:/(?P<below>[1-9][0-9]{{0,9}})(?![0-9/])| (?P<scale>{'|'.join(_SCALES)})\b)?"
)
_STEP_NUMBER = re.compile(r"^\W*(?:step )?[0-9]+[.:)]\** ", re.IGNORECASE | re.MULTILINE)
_LONG_NUMBER = re.compile(r"\(?[0-9](?:[ ().-]{0,2}[0-9]){6,}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_DATE = (
    rf"(?:{_DAY}(?: of)?[ -]{_MONTH}|{_MONTH}[ -]{_DAY}),?[ -][0-9]{{4}}"
    r"|[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|(?P<numeric>[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4})"
)
_TIME = r"[0-9]{1,2}(?:(?::[0-9]{2}){1,2}(?: ?[ap]\.?m\b)?| ?[ap]\.?m\b)(?:Z| UTC| ?[+-][0-9]{2}:[0-9]{2})?"
_MOMENT = re.compile(rf"\b(?:(?P<date>{_DATE})(?:(?:,? at |,? |T)(?P<time>{_TIME}))?|{_TIME})", re.IGNORECASE)
_JOINTS = (" ", "_", "-", "")
_MOST_SPELLINGS = 4


class Mention(NamedTuple):
    start: int
    end: int
    words: str
    """As the model wrote them."""
    value: bytes | None
    """As the constraint takes them. None for a number that it does not take."""
    is_exact: bool = False
    """Whether only the constraint's quotes and escapes were added."""


def mentions(text: str, slot: Slot) -> list[Mention]:
    """In the order of the text. One that lies inside another, or that follows a "not", is left out."""
    text = in_digits(text) if slot.takes_only_numbers else text
    asides = [found.span() for found in _STEP_NUMBER.finditer(text)]
    if slot.takes_only_numbers:  # of a date, the year is the number that is asked for
        asides += [
            (it.start(), it.end() - 3) for it in _MOMENT.finditer(text) if it["date"] and it[0][-4:].isdigit()
        ]
    found = [
        *_runs_of_words(text, slot),
        *_numbers(text, slot),
        *_moments(text, slot),
        *_literals(text, slot),
    ]
    found.sort(key=lambda it: (it.start, -it.end, it.value is None, not it.is_exact))
    outermost: list[Mention] = []
    for mention in found:
        if not outermost or mention.end > outermost[-1].end or mention[:2] == outermost[-1][:2]:
            outermost.append(mention)
    return [
        it
        for it in outermost
        if it.value is not None
        and not _DENIAL.search(text, max(0, it.start - 20), it.start)
        and not any(start <= it.start and it.end < end for start, end in asides)
    ]


def twin(text: str, slot: Slot) -> bytes | None:
    """The one value that says what the whole of a short text says, punctuation around it aside."""
    size = _letters(in_digits(text) if slot.takes_only_numbers else text)
    whole = [it for it in mentions(text, slot) if _letters(it.words) == size]
    values = {it.value for it in [it for it in whole if it.is_exact] or whole}
    return values.pop() if len(values) == 1 else None


def in_digits(text: str) -> str:
    """With digits for the numbers that are written as words. "1.5 million" stays as it is."""
    convert = import_extra("text_to_num", "model").alpha2digit
    parts = re.split(rf"((?<=[0-9]) (?:{'|'.join(_SCALES)}))", text)
    return "".join(part if at % 2 else convert(part, "en", threshold=0) for at, part in enumerate(parts))


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _runs_of_words(text: str, slot: Slot) -> Iterator[Mention]:
    """The longest value from each word on."""
    parts = pieces(text)
    ends = list(accumulate(map(len, parts)))
    reached = 0
    for first, part in enumerate(parts):
        start = ends[first] - len(part.lstrip())
        if ends[first] <= reached or (first and part[0] in "-+." and is_word(parts[first - 1])):
            continue
        spellings, longest = [""], None
        for at in range(first, len(parts)):
            spellings = _go_on(spellings, parts[at].lstrip() if at == first else parts[at], slot)
            if not spellings:
                break
            words = text[start : ends[at]]
            for spelling in spellings:
                # "a" and "no" in a sentence do not stand for the options "A" and "No".
                is_telling = spelling == words or len(words) > 2 or not first
                if is_telling and (value := slot.spell(spelling)):
                    longest = Mention(start, ends[at], words, value, spelling == words)
                    break
        if longest:
            reached = longest.end if longest.is_exact else reached
            yield longest


def _go_on(spellings: list[str], part: str, slot: Slot) -> list[str]:
    """The ways to add a word or a mark to each of the spellings, the most literal first."""
    word = part.lstrip()
    gap = part.removesuffix(word)
    forms = [
        word,
        word.lower(),
        word.capitalize(),
        word.upper(),
        _cased_to_fit(spellings[0] + gap, word, slot),
    ]
    if word == "-" and not gap and spellings[0][-1:].isalpha():
        forms += _JOINTS
    elif "_" in word:
        forms += [form.replace("_", joint) for form in (*forms, word.title()) for joint in _JOINTS]
    found: list[str] = []
    for spelling in spellings:
        # Where any word may follow, other joints would make one value of a whole sentence.
        may_rejoin = gap == " " and word[0].isalpha() and spelling[-1:].isalpha()
        joints = [it for it in _JOINTS if may_rejoin and not slot.takes_any_word(spelling + it)]
        longer = dict.fromkeys(spelling + joint + form for joint in (gap, *joints) for form in forms)
        found += filter(slot.begins, longer)
    return found[:_MOST_SPELLINGS]


def _cased_to_fit(before: str, word: str, slot: Slot) -> str:
    """For such spellings as "iPhone"."""
    cased = ""
    for char in word:
        fitting = next((it for it in (char, char.swapcase()) if slot.begins(before + cased + it)), None)
        if fitting is None:
            return word
        cased += fitting
    return cased


def _numbers(text: str, slot: Slot) -> Iterator[Mention]:
    for found in _NUMBER.finditer(text):
        digits, sign = found["digits"].replace(",", ""), "-" if found["sign"] else ""
        number = Decimal(digits).scaleb(_SCALES.get(found["scale"], 0)) / int(found["below"] or 1)
        ways = [] if found["below"] or found["scale"] else [digits]
        ways += [
            f"{number.normalize():f}",
            *(f"{number:.{n}f}" for n in (1, 2) if number == round(number, n)),
        ]
        value = next(filter(None, (slot.spell(sign + way) for way in ways)), None)
        if value or slot.takes_only_numbers:
            yield Mention(*found.span(), found[0], value, sign + digits == found[0])
    for found in _LONG_NUMBER.finditer(text):  # of a telephone, say, whose groups may be set apart otherwise
        if not (_NUMBER.fullmatch(found[0]) or _MOMENT.match(found[0])) and (
            value := _regrouped(found[0], slot)
        ):
            yield Mention(*found.span(), found[0], value)


def _regrouped(number: str, slot: Slot) -> bytes | None:
    spelling = ""
    for digit in filter(str.isdigit, number):
        ways = (spelling + joint + digit for joint in ("", "-", " ", "(", ") ", ")"))
        spelling = next(filter(slot.begins, ways), "")
        if not spelling:
            return None
    return slot.spell(spelling) if not (slot.is_json and slot.fits(spelling.encode())) else None


def _moments(text: str, slot: Slot) -> Iterator[Mention]:
    """A date such as 03/04/2025 is two mentions, the month first in the first."""
    for found in _MOMENT.finditer(text):
        parser = import_extra("dateutil.parser", "model")
        for day_first in (False, True) if found["numeric"] else (False,):
            try:
                moment = parser.parse(found[0], dayfirst=day_first)
            except (ValueError, OverflowError):
                continue
            ways = _spellings(
                moment, has_date=bool(found["date"]), has_time=bool(found["time"] or not found["date"])
            )
            if value := next(filter(None, map(slot.spell, ways)), None):
                yield Mention(*found.span(), found[0], value)


def _spellings(moment: datetime, *, has_date: bool, has_time: bool) -> list[str]:
    """A time without a zone gets "Z" only where the constraint demands a zone."""
    date, _, time = moment.isoformat().partition("T")
    times = [time, time[:5], f"{time}Z", time[:8]]
    both = [f"{date}{joint}{it}" for joint in "T " for it in times]
    if has_date and has_time:
        return [*both, date, *times]
    return [date, *both] if has_date else times


def _literals(text: str, slot: Slot) -> Iterator[Mention]:
    for found in _TRUTH.finditer(text):
        word = found[1] or found[2]
        if value := next(filter(None, map(slot.spell, _TRUTHS[word.lower()])), None):
            yield Mention(found.end() - len(word), found.end(), word, value)
    if slot.is_json and _NOTHING.fullmatch(text) and slot.is_whole(b"null"):
        yield Mention(0, len(text), text, b"null")
