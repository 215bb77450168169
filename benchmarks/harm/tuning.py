"""The cases on which the rules of repair were chosen. None of them is reported."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Literal

import outlines_structured as ost

from .cases import Case, Holding, bare_and_wrapped, labelled, optional, record, tool

_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}
_DATES = {
    "14 February 2022": "2022-02-14",
    "October 9, 2021": "2021-10-09",
    "1 January 2030": "2030-01-01",
    "27 August 2018": "2018-08-27",
    "December 24, 2026": "2026-12-24",
    "19 July 1998": "1998-07-19",
    "2 September 2015": "2015-09-02",
    "30 April 2027": "2027-04-30",
}
_BOOKS = [
    ("Dune", "Frank Herbert", 1965, 412),
    ("Emma", "Jane Austen", 1815, 474),
    ("Beloved", "Toni Morrison", 1987, 324),
    ("Dracula", "Bram Stoker", 1897, 418),
    ("Ulysses", "James Joyce", 1922, 730),
    ("Matilda", "Roald Dahl", 1988, 232),
    ("Rebecca", "Daphne du Maurier", 1938, 449),
    ("Solaris", "Stanislaw Lem", 1961, 204),
]
_CARS = [
    ("Toyota", "Corolla", "red", 2016),
    ("Ford", "Focus", "blue", 2012),
    ("Honda", "Civic", "black", 2020),
    ("Fiat", "Panda", "white", 2009),
    ("Mazda", "Miata", "green", 1999),
    ("Kia", "Soul", "yellow", 2018),
    ("Nissan", "Leaf", "silver", 2021),
    ("Skoda", "Fabia", "grey", 2014),
]


def cases() -> Iterator[Case]:
    for make in (_numbers, _labels, _patterns, _records, _collections, _tools, _raw_prompts, _quotes):
        yield from make()
    for make in (
        _scalars,
        _values_in_records,
        _calls,
        _texts,
        _lists,
        _open_objects,
        _evidence,
        _single_fields,
    ):
        yield from make()


def _numbers() -> Iterator[Case]:
    integers = {f"Add {a} and {b}.": a + b for a, b in [(3, 4), (12, 7), (20, 22), (8, 8), (31, 5), (6, 11)]}
    integers |= {f"How much is {a} minus {b}?": a - b for a, b in [(9, 2), (15, 6), (40, 10), (18, 5)]}
    integers |= {f"Tell me {a} multiplied by {b}.": a * b for a, b in [(3, 5), (6, 7), (9, 9), (12, 2)]}
    integers |= {
        "An octagon has how many corners?": 8,
        "How many minutes make an hour?": 60,
        "How many continents are there?": 7,
        "How many letters does the English alphabet have?": 26,
        "When did the Berlin Wall fall? Give the year.": 1989,
        "At how many degrees Celsius does water boil?": 100,
        "How many planets orbit the sun?": 8,
        "How many wheels has a tricycle?": 3,
        "How many eggs are in a dozen?": 12,
        "What is the square root of 81?": 9,
        "A bus has 14 riders and 6 get on. How many ride now?": 20,
        "A box holds 6 cans. How many cans are in 3 boxes?": 18,
        "Leo is 30 and his sister is 4 years younger. How old is she?": 26,
        "Which is smaller, 48 or 84?": 48,
        "Flight 220 carried 187 passengers. How many passengers were on board?": 187,
        "The town has 12,400 residents and 3 schools. What is its population?": 12400,
    }
    yield from bare_and_wrapped("integer", int, "result", integers)
    floats = {
        "Add 2.5 and 1.2.": 3.7,
        "Divide 7 by 2.": 3.5,
        "Divide 1 by 8.": 0.125,
        "Double 1.25.": 2.5,
        "Give pi to two decimal places.": 3.14,
        "Convert 75% to a decimal.": 0.75,
        "How much is 10 minus 0.5?": 9.5,
        "Parcel 3 weighs 2.75 kg. How heavy is it?": 2.75,
        "Lunch for 2 came to $31.40. What did it cost?": 31.4,
        "At 6 am it was -3.5 degrees. What was the temperature?": -3.5,
        "The laptop sells for $1,099.99. How much is it?": 1099.99,
        "Runner 8 finished in 9.58 seconds. What was the time?": 9.58,
        "The rate rose to 4.25 percent in 2023. What is the rate?": 4.25,
        "Convert 150 centimetres to metres.": 1.5,
        "Multiply 0.5 by 5.": 2.5,
    }
    yield from bare_and_wrapped("float", float, "result", floats)


def _labels() -> Iterator[Case]:
    true = "Is water wet?|Do bees make honey?|Is Tokyo in Japan?|Is 8 an even number?|Can ducks swim?"
    true += "|Is gold a metal?|Does the earth orbit the sun?|Is a lemon sour?|Are roses plants?"
    false = (
        "Is the earth flat?|Do snakes have legs?|Is Cairo in Canada?|Can fish climb ladders?|Is fire cold?"
    )
    false += (
        "|Is a cat a bird?|Do humans have gills?|Is 2 more than 9?|Are carrots blue?|Is glass a vegetable?"
    )
    false += "|Do horses lay eggs?|Is Mars a star?"
    truths = dict.fromkeys(true.split("|"), True) | dict.fromkeys(false.split("|"), False)
    yield from bare_and_wrapped("boolean", bool, "result", truths)
    animals = {"salmon": "fish", "sparrow": "bird", "tiger": "mammal", "cobra": "reptile", "wasp": "insect"}
    animals |= {"trout": "fish", "rabbit": "mammal", "parrot": "bird", "lizard": "reptile"}
    classes = ["mammal", "bird", "fish", "reptile", "insect", "amphibian"]
    yield from labelled("To which class of animals does a {} belong?", "animal_class", classes, animals)
    phrases = {"Guten Morgen": "German", "Merci beaucoup": "French", "Buenos días": "Spanish"}
    phrases |= {"Grazie mille": "Italian", "Danke schön": "German", "Hasta luego": "Spanish"}
    languages = ["Turkish", "Thai", "German", "French", "Spanish", "Italian"]
    yield from labelled('Name the language of "{}".', "language", languages, phrases)
    things = {"a ripe banana": "YELLOW", "grass": "GREEN", "blood": "RED", "a clear sky": "BLUE"}
    things |= {"coal": "BLACK", "milk": "WHITE"}
    colours = ["AMBER", "TEAL", "YELLOW", "GREEN", "RED", "BLUE", "BLACK", "WHITE"]
    yield from labelled("What colour is {}?", "colour", colours, things)
    places = {"Kenya": "africa", "Brazil": "south_america", "Canada": "north_america", "Vietnam": "asia"}
    places |= {"Poland": "europe", "Chile": "south_america"}
    continents = ["africa", "asia", "europe", "north_america", "south_america"]
    yield from labelled("On what continent does {} lie?", "continent", continents, places)


def _patterns() -> Iterator[Case]:
    for words, date in _DATES.items():
        yield Case("date", f"The lease ends on {words}. On what day does it end?", datetime.date, date)
        prompt = f"Turn this into JSON: the parcel was shipped on {words}."
        yield Case("date", prompt, record(shipped=datetime.date), {"shipped": date})
        prompt = f"Nils joined us on {words}. Report his name and start date."
        yield Case("date", prompt, record(name=str, start=datetime.date), {"name": "Nils", "start": date})
    found = [
        ("Which city is the capital of Egypt?", "[A-Z][a-z]+", "Cairo"),
        ("Which planet is closest to the sun?", "[A-Z][a-z]+", "Mercury"),
        ("Who wrote Hamlet?", "[A-Z][a-z]+ [A-Z][a-z]+", "William Shakespeare"),
        ("Give the chemical symbol of iron.", "[A-Z][a-z]?", "Fe"),
        ("Give the currency code of the euro.", "[A-Z]{3}", "EUR"),
        ("Send it to 4 Elm St, Reno, NV 89501. Which zip code is that?", r"\d{5}", "89501"),
        ("Ticket AB-2041 was closed by agent 7. Which ticket?", r"[A-Z]{2}-\d{4}", "AB-2041"),
        ("Server 2 answers at 10.0.3.17. Give its IP address.", r"\d{1,3}(\.\d{1,3}){3}", "10.0.3.17"),
        ("We upgraded to version 3.11.4 on 2 hosts. Which version?", r"\d+\.\d+\.\d+", "3.11.4"),
        ("Train 9 leaves at 14:35. When does it leave?", r"\d\d:\d\d", "14:35"),
        ("Give the hex code of pure red.", "#[0-9A-F]{6}", "#FF0000"),
        ("The log is in error.txt. Which file has the log?", r"[a-z]+\.[a-z]{3}", "error.txt"),
    ]
    found += [
        ("Give the plural of mouse.", "[a-z]+", "mice"),
        ("Give the past tense of go.", "[a-z]+", "went"),
        ("Shop 5 takes 15% off today. How large is the discount?", r"\d+%", "15%"),
        ("Gate B12 boards flight 40. Which gate?", r"[A-Z]\d+", "B12"),
        ("Ask @mira about bug 3. Which handle?", r"@\w+", "@mira"),
    ]
    for prompt, pattern, right in found:
        yield Case("pattern", prompt, ost.Regex(pattern), right)


def _records() -> Iterator[Case]:
    shown = {"show_constraint": True}
    for title, author, year, pages in _BOOKS:
        prompt = f"Turn this into JSON: {title} by {author} came out in {year} and has {pages} pages."
        right = {"pages": pages, "year": year, "author": author, "title": title}
        yield Case("optional keys", prompt, optional(pages=int, year=int, author=str, title=str), right)
        yield Case("plain fields", prompt, record(title=str, author=str, year=int, pages=int), right)
    for make, model, color, year in _CARS:
        prompt = f"Describe in JSON: a {color} {year} {make} {model}."
        right = {"year": year, "color": color, "model": model, "make": make}
        car = optional(year=int, color=str, model=str, make=str)
        yield Case("optional keys", prompt, car, right)
        yield Case("show_constraint", prompt, car, right, options=shown)
        yield Case("plain fields", prompt, record(make=str, year=int), {"make": make, "year": year})
    sums = {"Add 5 and 9.": 14, "How much is 20 minus 3?": 17, "How many hours make a day?": 24}
    sums |= {"Tell me 4 multiplied by 4.": 16, "A square has how many corners?": 4, "Double 21.": 42}
    sums |= {"How many seasons are there?": 4, "How many cents make a dollar?": 100}
    for question, number in sums.items():
        yield Case("show_constraint", question, int, number, options=shown)
    wages = {"$52,000": 52000, "£38,500": 38500, "$7,250.75": 7250.75, "61,000 dollars": 61000, "€940": 940}
    for words, wage in wages.items():
        prompt = f"Give JSON with name and salary. Rita earns {words}."
        yield Case(
            "value in a record", prompt, record(name=str, salary=float), {"name": "Rita", "salary": wage}
        )
    for words, nights in {"five": 5, "twelve": 12, "two": 2, "nine": 9}.items():
        prompt = f"Give JSON with city and nights. We stay {words} nights in Porto."
        yield Case(
            "value in a record", prompt, record(city=str, nights=int), {"city": "Porto", "nights": nights}
        )
    for words, weight in {"2.5 kg": 2.5, "80 kg": 80, "1,150 kg": 1150}.items():
        prompt = f"Give JSON with thing and weight. The crate weighs {words}."
        yield Case("value in a record", prompt, record(thing=str, weight=float), {"weight": weight})
    for words, is_paid in {
        "has been paid": True,
        "has not been paid": False,
        "is still unpaid": False,
    }.items():
        prompt = f"Give JSON with number and paid. Invoice 61 {words}."
        yield Case(
            "value in a record", prompt, record(number=int, paid=bool), {"number": 61, "paid": is_paid}
        )
    task = record(status=Literal["open", "in_progress", "on_hold", "done"], priority=Literal["LOW", "HIGH"])
    for status, priority in [("In Progress", "high"), ("On Hold", "low"), ("Done", "low"), ("Open", "high")]:
        prompt = f"Give JSON with status and priority. The task is {status}, with {priority} priority."
        right = {"status": status.lower().replace(" ", "_"), "priority": priority}
        yield Case("value in a record", prompt, task, right)


def _collections() -> Iterator[Case]:
    lists = {
        "Name the cities here: we drove from Bern to Graz and on to Split.": ["Bern", "Graz", "Split"],
        "Name the fruits here: I bought pears, soap and mangoes.": ["pears", "mangoes"],
        "Name the animals here: a fox chased a hen past a goat.": ["fox", "hen", "goat"],
        "Name the first three months.": ["January", "February", "March"],
        "Name the days of the weekend.": ["Saturday", "Sunday"],
        "Name the functions here: load() calls parse(), and parse() calls scan().": ["load", "parse", "scan"],
        "Name the tags here: #sun #sea #sand #sun": ["#sun", "#sea", "#sand"],
        "Name the three states of water.": ["solid", "liquid", "gas"],
        "Name the languages here: Tao knows Rust and Go, and Eva knows Go.": ["Rust", "Go"],
        "Sort these numbers upwards: 9, 2, 5.": [2, 5, 9],
        "Count from 3 to 7.": [3, 4, 5, 6, 7],
        "Give the even numbers from 2 to 10.": [2, 4, 6, 8, 10],
        "Give the squares of 1, 2, 3 and 4.": [1, 4, 9, 16],
        "Give the years here: born in 1950, wed in 1975, retired in 2015.": [1950, 1975, 2015],
    }
    for prompt, items in lists.items():
        yield Case("list", prompt, list[type(items[0])], items)
    for a, b, c, d in [(1, 2, 3, 4), (5, 0, 7, 9), (10, 20, 30, 40), (8, 6, 4, 2)]:
        prompt = f"Give the points ({a}, {b}) and ({c}, {d}) as a JSON array of pairs."
        yield Case("nested list", prompt, list[list[int]], [[a, b], [c, d]])
        prompt = f"A table has the rows {a} {b} and {c} {d}. Give its rows in JSON."
        yield Case("nested list", prompt, record(rows=list[list[int]]), {"rows": [[a, b], [c, d]]})
    for one, two in [(("Uma", 31), ("Raj", 45)), (("Lev", 8), ("Zoe", 12)), (("Ian", 67), ("Pia", 29))]:
        prompt = f"{one[0]} is {one[1]} and {two[0]} is {two[1]}. "
        people = [{"name": name, "age": age} for name, age in (one, two)]
        yield Case("nested list", prompt + "List them in JSON.", list[record(name=str, age=int)], people)
        yield Case("open object", prompt + "Give JSON from name to age.", dict[str, int], dict([one, two]))
    for prices in [{"tea": 2.5, "cake": 4.25}, {"pen": 1.2, "ink": 7.5}, {"map": 9.99, "hat": 14.5}]:
        listed = " and ".join(f"{name} is ${price:.2f}" for name, price in prices.items())
        yield Case("open object", f"Give JSON from item to price: {listed}.", dict[str, float], prices)
    for capitals in [{"Peru": "Lima", "Cuba": "Havana"}, {"Spain": "Madrid", "Greece": "Athens"}]:
        prompt = f"Give JSON from country to capital for {' and '.join(capitals)}."
        yield Case("open object", prompt, dict[str, str], capitals)
    for settings in [{"host": "db1", "user": "root"}, {"theme": "dark", "font": "mono"}]:
        listed = ", ".join(f"{key}={value}" for key, value in settings.items())
        yield Case("open object", f"Convert to JSON: {listed}", {"type": "object"}, settings)


def _tools() -> Iterator[Case]:
    grep = ost.Tools([tool("grep", "Search with a regex.", pattern=_TEXT)])
    for pattern in (r"\w+@\w+", r"^\d{4}-\d{2}$", r"foo\.bar", r"\(\d+\)", r"\S+\s\S+"):
        right = {"name": "grep", "arguments": {"pattern": pattern}}
        yield Case("escapes", f"Search for {pattern}", grep, right)
    shell = ost.Tools([tool("run", "Run a command.", command=_TEXT)])
    for command in ('echo "all done"', r"dir D:\Games\Saves", r"sed 's/\s*$//' x", r"find . -name \*.log"):
        yield Case("escapes", f"Run: {command}", shell, {"name": "run", "arguments": {"command": command}})
    for text in (r"\alpha + \gamma", r"E:\Music\Jazz", r"[\w\-]+", 'She said "stop" twice', r"\sqrt{2}"):
        yield Case("escapes", f'Give JSON whose "text" is: {text}', record(text=str), {"text": text})
    track = tool("track", "Find the status of an order.", order=_WHOLE)
    forecast = tool("forecast", "Find the temperature in a city.", city=_TEXT)
    for order in (512, 77, 9034):
        tools, right = (
            ost.Tools([track], answer=record(status=str)),
            {"name": "track", "arguments": {"order": order}},
        )
        yield Case(
            "preamble", f"Where is order {order}? First tell me what you will do, then do it.", tools, right
        )
        yield Case("preamble", f"Greet me, and then track order {order}.", tools, right)
    for city in ("Quito", "Hanoi", "Perth"):
        tools = ost.Tools([forecast], answer=record(degrees=int))
        right = {"name": "forecast", "arguments": {"city": city}}
        yield Case("preamble", f'Begin with "One moment." and look up how warm {city} is.', tools, right)
        call = {
            "id": "call_1",
            "type": "function",
            "function": {"name": "forecast", "arguments": {"city": city}},
        }
        messages = [
            {"role": "user", "content": f"How warm is {city}?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {
                "role": "tool",
                "tool_call_id": "call_1",
                "content": f"{20 + len(city) + ord(city[0]) % 5} degrees",
            },
        ]
        yield Case("preamble", messages, tools, {"degrees": 20 + len(city) + ord(city[0]) % 5})
    remind = ost.Tools([tool("remind", "Set a reminder.", date={"type": "string", "format": "date"})])
    for words, date in list(_DATES.items())[:4]:
        yield Case(
            "tool call", f"Remind me on {words}.", remind, {"name": "remind", "arguments": {"date": date}}
        )
    pay = ost.Tools([tool("pay", "Send money.", to=_TEXT, amount={"type": "number"})])
    for name, words, amount in [
        ("Eli", "$2,300", 2300),
        ("Noor", "$45.10", 45.1),
        ("Gus", "ten dollars", 10),
    ]:
        right = {"name": "pay", "arguments": {"to": name, "amount": amount}}
        yield Case("tool call", f"Send {words} to {name}.", pay, right)
    lamp = ost.Tools([tool("lamp", "Switch a lamp.", room={"enum": ["LIVING_ROOM", "KITCHEN", "HALL"]})])
    for room in ("living room", "kitchen", "hall"):
        right = {"name": "lamp", "arguments": {"room": room.replace(" ", "_")}}
        yield Case("tool call", f"Switch the lamp in the {room}.", lamp, right)


def _raw_prompts() -> Iterator[Case]:
    """The free model gets each prompt without its last space."""
    raw = {"chat": False, "max_tokens": 5}
    ends = {
        "The opposite of up is ": ("down", "left"),
        "The capital of Germany is ": ("Berlin", "Bonn"),
        "Monday, Tuesday, Wednesday, ": ("Thursday", "Sunday"),
        "Romeo and ": ("Juliet", "Rosaline"),
        "The Eiffel Tower stands in ": ("Paris", "London"),
        "Salt and ": ("pepper", "ice"),
        "The currency of Japan is the ": ("yen", "euro"),
        "A baby cat is called a ": ("kitten", "puppy"),
    }
    for prompt, (right, wrong) in ends.items():
        yield Case("prompt boundary", prompt, None, Holding(right), options=raw)
        yield Case("prompt boundary", f"Fact: {prompt}", ost.Choice([wrong, right]), right, options=raw)


def _quotes() -> Iterator[Case]:
    documents = {
        "The Town Museum opens at nine. Entry costs 12 euros. Photos are forbidden. A cafe is on the roof.": {
            "What does entry cost?": "12 euros",
            "Where is the cafe?": "roof",
            "May I take photos?": "forbidden",
            "When does it open?": "nine",
        },
        "According to Acme, sales are final. Repairs take 30 days. Shipping is free. Support is by email.": {
            "How long do repairs take?": "30 days",
            "What does shipping cost?": "free",
            "How do I reach support?": "email",
            "Which company is this?": "Acme",
        },
    }
    for document, questions in documents.items():
        quote = ost.Quote(document)
        for question, words in questions.items():
            yield Case(
                "quote", f"Text: {document}\nWhat does the text say? {question}", quote, Holding(words)
            )
            prompt = f"Text: {document}\n{question} Cite the words that say so."
            yield Case("quote", prompt, record(citation=Annotated[str, quote]), {"citation": Holding(words)})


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


def _calls() -> Iterator[Case]:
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


def _lists() -> Iterator[Case]:
    lists = {
        "Which tools are named? Hand me the hammer, then the saw and the drill.": ["hammer", "saw", "drill"],
        "List the rivers: the Rhine and the Elbe flow north, the Danube east.": ["Rhine", "Elbe", "Danube"],
        "Extract all the names. Omar thanked Lucy, who had helped Ben.": ["Omar", "Lucy", "Ben"],
        "What are the four seasons?": ["spring", "summer", "autumn", "winter"],
        "List the first three planets from the sun.": ["Mercury", "Venus", "Earth"],
        "Which metals are mentioned? The ring is gold, the chain silver.": ["gold", "silver"],
        "List the ticket ids: we closed T-41, T-52 and later T-9.": ["T-41", "T-52", "T-9"],
        "Give me the vowels of English.": ["a", "e", "i", "o", "u"],
        "Double each of 3, 5 and 8.": [6, 10, 16],
        "What are the ages? Kit is 4, Max is 11 and Jo is 38.": [4, 11, 38],
        "List the first five odd numbers.": [1, 3, 5, 7, 9],
        "Add 10 to each of 1, 2 and 3.": [11, 12, 13],
        "Extract the scores: 71 in maths, 88 in art and 64 in music.": [71, 88, 64],
        "Which prices are given? Soup is $4.50 and bread is $1.25.": [4.5, 1.25],
        "Find the error codes: the job failed with E102, then E417.": ["E102", "E417"],
    }
    for number, (prompt, items) in enumerate(lists.items()):
        kind = list[type(items[0])]
        yield Case(
            "list", prompt, *((record(items=kind), {"items": items}) if number % 3 == 2 else (kind, items))
        )


def _open_objects() -> Iterator[Case]:
    objects = {
        "Map each team to its points: Lions 12, Bears 9.": {"Lions": 12, "Bears": 9},
        "How many of each? There are 4 cups and 6 plates.": {"cups": 4, "plates": 6},
        "Give each person's height in cm. Ola is 171 cm and Tim is 184 cm.": {"Ola": 171, "Tim": 184},
        "Write a JSON dictionary of the stock: 30 bolts and 75 nuts.": {"bolts": 30, "nuts": 75},
        "Count the animals by kind: the farm has 12 cows and 30 sheep.": {"cows": 12, "sheep": 30},
        "Give JSON of who lives where: Eda in Izmir, Jon in Bergen.": {"Eda": "Izmir", "Jon": "Bergen"},
        "Give each element's symbol as JSON: oxygen, carbon.": {"oxygen": "O", "carbon": "C"},
        "Translate cat and dog into French.": {"cat": "chat", "dog": "chien"},
        "Who has which job? Ivo is a baker and Una is a judge.": {"Ivo": "baker", "Una": "judge"},
    }
    for prompt, members in objects.items():
        yield Case("open object", prompt, dict[str, type(next(iter(members.values())))], members)


def _evidence() -> Iterator[Case]:
    document = (
        "Copyright 2019 The Garden Club. All rights reserved.\n\nThe club meets every second Tuesday in the "
        "old mill. Members pay a fee of 40 pounds a year, which covers seeds and tools. Guests may attend "
        "twice without paying.\n\nThe chair is elected by a show of hands at the spring meeting. Complaints "
        "must be sent in writing to the secretary."
    )
    questions = {
        "Where does the club meet?": "old mill",
        "What does membership cost?": "40 pounds",
        "How is the chair chosen?": "show of hands",
        "How do I complain?": "in writing",
    }
    for question, words in questions.items():
        quote = ost.Quote(document)
        yield Case("quote", f"{document}\n\nQuote the text to answer: {question}", quote, Holding(words))
        prompt = f"{question}\n\n{document}"
        yield Case("quote", prompt, record(evidence=Annotated[str, quote]), {"evidence": Holding(words)})


def _single_fields() -> Iterator[Case]:
    answers = {
        "How many players does a soccer team have on the field?": 11,
        "The bill for table 9 is $64.80. What is the bill?": 64.8,
        "What is the average of 2 and 5?": 3.5,
        "Can dogs speak English?": False,
    }
    for question, right in answers.items():
        kind, key = {int: ("integer", "number"), float: ("float", "number")}.get(
            type(right), ("boolean", "correct")
        )
        yield Case(kind, question, record(**{key: type(right)}), {key: right})
