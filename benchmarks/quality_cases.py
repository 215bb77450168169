"""The cases of the quality benchmark, generated from templates so that the right values are known.

There are two sets, with no task, template or seed in common: "tuning" is for choosing how the library
searches and what it shows the model, and "report" is for the figures.
"""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

from pydantic import BaseModel, Field

SEEDS = {"tuning": 1, "report": 2}
_NAMES = [
    "Maria Lopez",
    "Tom Becker",
    "Aiko Tanaka",
    "Sam Okoro",
    "Priya Nair",
    "Lena Fischer",
    "Omar Haddad",
]
_NUMBERS = ["two", "three", "four", "five", "six", "seven", "eight", "nine"]


@dataclass(frozen=True)
class Extraction:
    prompt: str
    record: type[BaseModel]
    right: dict[str, Any]


@dataclass(frozen=True)
class Classification:
    prompt: str
    options: tuple[str, ...]
    right: str


# Each of these draws a value, and the words that stand for it in a text.
Draw = Callable[[Random], tuple[Any, str]]


def _name(random: Random) -> tuple[str, str]:
    name = random.choice(_NAMES)
    return name, name


def _date(random: Random) -> tuple[datetime.date, str]:
    date = datetime.date(2021, 1, 1) + datetime.timedelta(random.randrange(1800))
    return date, random.choice([f"{date.day} {date:%B %Y}", f"{date:%B} {date.day}, {date.year}", str(date)])


def _amount(random: Random) -> tuple[float, str]:
    whole = random.choice([random.randrange(10, 1000), random.randrange(1000, 9000)])
    cents = random.choice([0, random.randrange(1, 100)])
    words = f"{whole:,}.{cents:02}" if cents else f"{whole:,}"
    return float(words.replace(",", "")), words


def _count(random: Random) -> tuple[int, str]:
    count = random.randrange(2, 10)
    return count, random.choice([str(count), _NUMBERS[count - 2]])


def _one_of(**phrases: list[str]) -> Draw:
    return lambda random: random.choice([(value, words) for value in phrases for words in phrases[value]])


def _optional(sentence: str, draw: Draw) -> Draw:
    def draw_or_not(random: Random) -> tuple[Any, str]:
        value, words = draw(random)
        return (value, sentence.format(words)) if random.random() < 0.5 else (None, "")

    return draw_or_not


class Shipment(BaseModel):
    recipient: str
    ship_date: datetime.date
    method: Literal["air", "sea", "road"]
    boxes: int | None = Field(None, description="the number of boxes, if given")


class Donation(BaseModel):
    donor: str
    value: float = Field(description="in euros")
    payment: Literal["card", "cash", "bank_transfer"]
    received_on: datetime.date | None = None


class Invoice(BaseModel):
    customer: str
    total: float = Field(description="in dollars")
    due_date: datetime.date
    status: Literal["paid", "unpaid", "cancelled"]


class Booking(BaseModel):
    guest: str
    check_in: datetime.date
    room: Literal["single", "double", "suite"]
    nights: int | None = Field(None, description="the length of the stay, if given")


class Contract(BaseModel):
    employee: str
    kind: Literal["full_time", "part_time", "internship"]
    monthly_pay: float
    end_date: datetime.date | None = None


_RECORDS: dict[str, list[tuple[type[BaseModel], list[str], dict[str, Draw]]]] = {
    "tuning": [
        (
            Shipment,
            [
                "The goods for {recipient} left {method} on {ship_date}.{boxes}",
                "On {ship_date} we sent {recipient} an order {method}.{boxes}",
            ],
            {
                "recipient": _name,
                "ship_date": _date,
                "method": _one_of(air=["by air", "by plane"], sea=["by sea"], road=["by road", "by truck"]),
                "boxes": _optional(" It fills {} boxes.", _count),
            },
        ),
        (
            Donation,
            [
                "{donor} gave {value} euros {payment}.{received_on}",
                "A gift of €{value} came from {donor}, {payment}.{received_on}",
            ],
            {
                "donor": _name,
                "value": _amount,
                "payment": _one_of(
                    card=["by credit card"], cash=["in cash"], bank_transfer=["by bank transfer"]
                ),
                "received_on": _optional(" We got it on {}.", _date),
            },
        ),
    ],
    "report": [
        (
            Invoice,
            [
                "{customer} was billed ${total}, due {due_date}. The invoice {status}.",
                "The invoice to {customer} for {total} dollars {status}. Its due date is {due_date}.",
            ],
            {
                "customer": _name,
                "total": _amount,
                "due_date": _date,
                "status": _one_of(
                    paid=["has been paid"],
                    unpaid=["is unpaid", "is not paid yet"],
                    cancelled=["was cancelled"],
                ),
            },
        ),
        (
            Booking,
            [
                "{guest} booked {room} from {check_in}.{nights}",
                "Arriving {check_in}: {guest}, in {room}.{nights}",
            ],
            {
                "guest": _name,
                "check_in": _date,
                "room": _one_of(single=["a single room"], double=["a double room"], suite=["a suite"]),
                "nights": _optional(" The stay is {} nights.", _count),
            },
        ),
        (
            Contract,
            [
                "{employee} joins us {kind} for ${monthly_pay} a month.{end_date}",
                "We pay {monthly_pay} a month to {employee}, who works {kind}.{end_date}",
            ],
            {
                "employee": _name,
                "kind": _one_of(
                    full_time=["full time"], part_time=["part time"], internship=["as an intern"]
                ),
                "monthly_pay": _amount,
                "end_date": _optional(" The contract ends on {}.", _date),
            },
        ),
    ],
}

# A question, the words that fill the gap of a text, and the texts for each option.
_QUESTIONS: dict[str, list[tuple[str, list[str], dict[str, list[str]]]]] = {
    "tuning": [
        (
            "Which emotion does this express: joy, anger or fear?",
            ["trip", "exam", "meeting", "letter"],
            {
                "joy": ["I am so happy about the {}!", "The {} made my day."],
                "anger": ["I am furious about the {}.", "How dare they ruin the {}!"],
                "fear": ["I am terrified of the {}.", "The {} scares me."],
            },
        )
    ],
    "report": [
        (
            "Is this review positive, negative or neutral?",
            ["hotel", "phone", "meal", "film", "course", "jacket"],
            {
                "positive": [
                    "Wonderful {}, I loved it.",
                    "The best {} in years.",
                    "I recommend this {} to all.",
                ],
                "negative": [
                    "Awful {}, a waste of money.",
                    "The {} let me down.",
                    "I regret paying for this {}.",
                ],
                "neutral": ["The {} was average.", "An ordinary {}, neither good nor bad."],
            },
        ),
        (
            "Is this headline about sports, politics, business or science?",
            ["Spain", "Japan", "Brazil", "Canada", "Kenya"],
            {
                "sports": ["{} wins the final on penalties", "Sprinter from {} breaks world record"],
                "politics": ["Parliament of {} calls early election", "Opposition leader in {} resigns"],
                "business": [
                    "Largest retailer in {} reports record profit",
                    "Two banks in {} agree to merge",
                ],
                "science": ["Biologists find new frog species in {}", "Telescope in {} spots distant galaxy"],
            },
        ),
        (
            "Which team should get this message: billing, shipping or technical support?",
            ["today", "since Monday", "this week", "again"],
            {
                "billing": ["I was charged twice {}.", "My invoice shows the wrong amount {}."],
                "shipping": ["My parcel has not arrived {}.", "The courier missed the delivery {}."],
                "technical support": ["The app keeps crashing {}.", "I get an error when I log in {}."],
            },
        ),
    ],
}


def extractions(cases: str, count: int) -> list[Extraction]:
    random, made = Random(SEEDS[cases]), []
    for number in range(count):
        record, templates, draws = _RECORDS[cases][number % len(_RECORDS[cases])]
        drawn = {name: draw(random) for name, draw in draws.items()}
        text = random.choice(templates).format(**{name: words for name, (_, words) in drawn.items()})
        prompt = f"Extract the {record.__name__.lower()} from this text as JSON.\n\n{text}"
        made.append(Extraction(prompt, record, {name: value for name, (value, _) in drawn.items()}))
    return made


def classifications(cases: str, count: int) -> list[Classification]:
    """No two are the same, so there may be fewer than `count`."""
    made = [
        Classification(
            f"{question} Answer with the label only.\n\n{text.format(filler)}", tuple(texts), option
        )
        for question, fillers, texts in _QUESTIONS[cases]
        for option in texts
        for text in texts[option]
        for filler in fillers
    ]
    return Random(SEEDS[cases]).sample(made, min(count, len(made)))
