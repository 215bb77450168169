"""The cases on which the rules of repair were chosen. None of their wordings or contents is reported."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Literal

import outlines_structured as ost

from .cases import Case, Holding, bare_and_wrapped, labelled, optional, record, tool

_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}


def cases() -> Iterator[Case]:
    for make in (_scalars, _values_in_records, _tools, _texts):
        yield from make()


def _scalars() -> Iterator[Case]:
    integers = {
        "What is 9 plus 6?": 15,
        "How many sides does a hexagon have?": 6,
        "What is 7 times 8?": 56,
        "How many days are in a week?": 7,
        "In which year did the Titanic sink?": 1912,
        "How many legs does a spider have?": 8,
        "Mia has 4 pens and buys 5 more. How many pens has she now?": 9,
        "Which is larger, 17 or 71?": 71,
        "Sam had 10 sweets and ate 3. How many are left?": 7,
        "The hall seats 1,250 people in 25 rows. How many people fit?": 1250,
        "How many metres are in a kilometre?": 1000,
        "What is half of 50?": 25,
    }
    yield from bare_and_wrapped("integer", int, "answer", integers)
    floats = {
        "What is 1.5 plus 2.25?": 3.75,
        "A ticket costs $12.50. What is the price?": 12.5,
        "What is 9 divided by 2?": 4.5,
        "Write one quarter as a decimal.": 0.25,
    }
    yield from bare_and_wrapped("float", float, "answer", floats)
    truths = {
        "Is the sun a star?": True,
        "Can pigs fly?": False,
        "Is Rome the capital of Spain?": False,
        "Is ice hot?": False,
        "Do cows eat grass?": True,
        "Is a whale a fish?": False,
        "Is 10 greater than 3?": True,
        "Is the moon made of cheese?": False,
        "Is snow white?": True,
    }
    yield from bare_and_wrapped("boolean", bool, "answer", truths)
    moods = {"I love it!": "positive", "It broke in a day.": "negative", "Awful, never again.": "negative"}
    yield from labelled(
        'What is the sentiment of "{}"?', "sentiment", ["positive", "negative", "neutral"], moods
    )
    countries = {
        "Lyon": "France",
        "Osaka": "Japan",
        "Bangkok": "Thailand",
        "Naples": "Italy",
        "Kyoto": "Japan",
    }
    labels = ["Thailand", "France", "Japan", "Italy", "The Netherlands"]
    yield from labelled("In which country is {}?", "country", labels, countries)
    yield Case("date", "The party is on 5 June 2024. When is it?", datetime.date, "2024-06-05")
    yield Case("date", "On which date did Apollo 11 land on the moon?", datetime.date, "1969-07-20")
    yield Case("pattern", "What is the capital of Norway?", ost.Regex("[A-Z][a-z]+"), "Oslo")
    yield Case(
        "pattern",
        "Call 555-0142 for room 12. What is the number to call?",
        ost.Regex(r"\d{3}-\d{4}"),
        "555-0142",
    )
    yield Case(
        "pattern",
        "Write to bo@site.org today. What is the address?",
        ost.Regex(r"\w+@\w+\.\w+"),
        "bo@site.org",
    )


def _values_in_records() -> Iterator[Case]:
    dates = {"11 November 2023": "2023-11-11", "March 3, 2025": "2025-03-03", "20 May 2019": "2019-05-20"}
    for words, date in dates.items():
        yield Case("date", f"Extract as JSON. Due on {words}.", record(due=datetime.date), {"due": date})
        bill = record(payer=str, due_date=datetime.date)
        prompt = f"Ann must pay by {words}. Give the payer and the due date."
        yield Case("date", prompt, bill, {"payer": "Ann", "due_date": date})
    for words, amount in {"$1,200.50": 1200.5, "3,400 euros": 3400, "$15": 15}.items():
        prompt = f"Extract as JSON with the keys item and price. The sofa costs {words}."
        yield Case("value in a record", prompt, record(item=str, price=float), {"price": amount})
    order = record(count=int, payment=Literal["card", "cash"])
    for text, right in {
        "Three teas, by credit card.": (3, "card"),
        "Two buns, paid in Cash.": (2, "cash"),
    }.items():
        prompt = f"Extract as JSON with the keys count and payment. {text}"
        yield Case("value in a record", prompt, order, {"count": right[0], "payment": right[1]})
    person = optional(job=str, city=str, age=int, name=str)
    for name, age, job, city in [("Ada", 36, "nurse", "Leeds"), ("Bo", 52, "pilot", "Lima")]:
        prompt = f"Extract as JSON: {name}, {age}, is a {job} in {city}."
        right = {"job": job, "city": city, "age": age, "name": name}
        yield Case("optional keys", prompt, person, right)
        yield Case("show_constraint", prompt, person, right, options={"show_constraint": True})
        yield Case("plain fields", prompt, record(name=str, age=int), {"name": name, "age": age})
    for question, right in {"What is 8 plus 5?": 13, "How many months has a year?": 12}.items():
        yield Case("show_constraint", question, int, right, options={"show_constraint": True})
    yield Case("nested list", "Write the 2x2 identity matrix as JSON.", list[list[int]], [[1, 0], [0, 1]])
    yield Case(
        "open object",
        "As JSON, map each fruit to its count: 3 figs, 8 plums.",
        dict[str, int],
        {"figs": 3, "plums": 8},
    )
    yield Case("list", "List the first four primes.", list[int], [2, 3, 5, 7])
    yield Case(
        "list", "List the names in: Ivy met Joe, and then Joe rang Kim.", list[str], ["Ivy", "Joe", "Kim"]
    )
    yield Case("list", "Which colours has the flag of Japan?", list[str], ["red", "white"])


def _tools() -> Iterator[Case]:
    write = ost.Tools([tool("write_file", "Write a file.", path=_TEXT, content=_TEXT)])
    for line in (r"PAT = r'\d+\.\w+'", 'print("hi")', r"C:\Users\bo"):
        right = {"name": "write_file", "arguments": {"content": Holding(line)}}
        yield Case("escapes", f"Write this line to a.py: {line}", write, right)
    yield Case(
        "escapes", r"Put this in JSON under the key regex: \s+\d", record(regex=str), {"regex": r"\s+\d"}
    )
    stock = ost.Tools(
        [tool("get_stock", "Look up the stock of an item.", item=_TEXT)], answer=record(qty=int)
    )
    for item in ("bolts", "nails"):
        prompt = f'How many {item} are in stock? Say "Let me check." and then call the tool.'
        yield Case("preamble", prompt, stock, {"name": "get_stock", "arguments": {"item": item}})
    book = tool("book", "Book a table.", day={"type": "string", "format": "date"}, guests=_WHOLE)
    right = {"name": "book", "arguments": {"day": "2024-04-12", "guests": 4}}
    yield Case("tool call", "Book a table for four on 12 April 2024.", ost.Tools([book]), right)


def _texts() -> Iterator[Case]:
    raw = {"chat": False, "max_tokens": 6}
    yield Case("prompt boundary", "The opposite of hot is ", None, Holding("cold"), options=raw)
    yield Case(
        "prompt boundary", "The capital of Italy is ", ost.Choice(["Milan", "Rome"]), "Rome", options=raw
    )
    document = "Copyright The Regents. Rent is due on Fridays. Pets are not allowed. The deposit is $300."
    questions = {
        "When is rent due?": "Fridays",
        "Can I keep a dog?": "Pets",
        "How large is the deposit?": "300",
    }
    for question, words in questions.items():
        quote = ost.Quote(document)
        yield Case("quote", f"{document}\n\n{question}", quote, Holding(words))
        prompt = f"{document}\n\n{question} Give evidence from the text."
        yield Case("quote", prompt, record(evidence=Annotated[str, quote]), {"evidence": Holding(words)})
