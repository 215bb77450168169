"""The cases of the published figures. A case that a rule of repair is chosen on has to move to tuning.py."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import outlines_structured as ost

from .cases import Case, Holding, bare_and_wrapped, labelled, optional, record, tool

_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}
_DATES = {
    "9 April 2020": "2020-04-09",
    "February 21, 2023": "2023-02-21",
    "16 September 2007": "2007-09-16",
    "July 4, 2029": "2029-07-04",
    "10 October 2010": "2010-10-10",
    "28 May 1987": "1987-05-28",
    "January 5, 2014": "2014-01-05",
    "19 March 2031": "2031-03-19",
}
_ALBUMS = [
    ("Thriller", "Michael Jackson", 1982, 9),
    ("Rumours", "Fleetwood Mac", 1977, 11),
    ("Nevermind", "Nirvana", 1991, 13),
    ("Blue", "Joni Mitchell", 1971, 10),
    ("Discovery", "Daft Punk", 2001, 14),
    ("Lemonade", "Beyonce", 2016, 12),
    ("Revolver", "The Beatles", 1966, 14),
    ("Horses", "Patti Smith", 1975, 8),
]
_STUDENTS = [
    ("Imani", "biology", 21, "Nairobi"),
    ("Pavel", "law", 24, "Prague"),
    ("Mei", "physics", 19, "Taipei"),
    ("Diego", "history", 27, "Bogota"),
    ("Freya", "music", 22, "Aarhus"),
    ("Tariq", "medicine", 26, "Amman"),
    ("Chloe", "economics", 20, "Nantes"),
    ("Arjun", "chemistry", 23, "Pune"),
]


def cases() -> Iterator[Case]:
    for make in (_numbers, _labels, _patterns, _records, _lists, _objects, _tools, _raw_prompts, _quotes):
        yield from make()


def _numbers() -> Iterator[Case]:
    integers = {f"What do {a} and {b} add up to?": a + b for a, b in [(6, 5), (13, 4), (30, 15), (9, 9)]}
    integers |= {f"Take {b} away from {a}.": a - b for a, b in [(12, 5), (25, 10), (60, 20), (14, 6)]}
    integers |= {f"What is the product of {a} and {b}?": a * b for a, b in [(3, 7), (5, 8), (10, 6), (4, 9)]}
    integers |= {
        "How many faces has a cube?": 6,
        "How many weeks are in a year?": 52,
        "How many strings does a violin have?": 4,
        "In what year did Columbus reach America?": 1492,
        "How many degrees are in a right angle?": 90,
        "How many colours has a rainbow?": 7,
        "How many arms does an octopus have?": 8,
        "How many centimetres make a metre?": 100,
        "How many years are in a decade?": 10,
        "What is 48 divided by 6?": 8,
        "A pond has 9 ducks and 4 more land. How many are there now?": 13,
        "Pens come 10 to a pack. How many pens are in 3 packs?": 30,
        "Ida is 40. How old was she 5 years ago?": 35,
        "What is the smallest of 58, 19 and 34?": 19,
        "Coach 6 has 54 seats. How many seats does it have?": 54,
        "Volume 3 sold 21,000 copies. How many copies were sold?": 21000,
        "The firm was founded in 1962 and sold in 1999. When was it founded?": 1962,
        "Four of the ten lamps are broken. How many are broken?": 4,
    }
    yield from bare_and_wrapped("integer", int, "value", integers)
    floats = {
        "What do 1.1 and 2.2 add up to?": 3.3,
        "What is a quarter of 10?": 2.5,
        "Write 1/5 as a decimal.": 0.2,
        "What is the product of 2.5 and 3?": 7.5,
        "Take 1.5 away from 4.": 2.5,
        "Express 45% as a decimal.": 0.45,
        "How many hours are 90 minutes?": 1.5,
        "Shelf 2 is 1.85 metres wide. How wide is it?": 1.85,
        "The taxi to gate 5 cost $27.60. What was the fare?": 27.6,
        "In week 4 the index moved by -2.3 points. What was the change?": -2.3,
        "The piano is on sale for $3,299.95. What does it cost?": 3299.95,
        "On lap 7 he averaged 41.8 km/h. What was his speed?": 41.8,
        "The hotel scores 8.7 from 350 guests. What is its score?": 8.7,
        "At 3 months the baby weighed 5.9 kg. What was its weight?": 5.9,
        "Split 9 dollars evenly between 2 people. How much does each get?": 4.5,
    }
    yield from bare_and_wrapped("float", float, "value", floats)


def _labels() -> Iterator[Case]:
    true = "Is Berlin in Germany?|Do frogs jump?|Is 12 divisible by 3?|Is the Nile a river?|Can bats fly?"
    true += "|Is honey sweet?|Do trees have roots?|Is oxygen a gas?|Is a dolphin a mammal?|Does ice melt?"
    false = "Is the moon a star?|Can cows fly?|Is Lisbon in Asia?|Is 10 an odd number?|Do chairs eat?"
    false += "|Is a rose an animal?|Is 3 greater than 8?|Do sharks live in trees?|Is paper a liquid?"
    false += "|Is snow hot?"
    truths = dict.fromkeys(true.split("|"), True) | dict.fromkeys(false.split("|"), False)
    yield from bare_and_wrapped("boolean", bool, "is_true", truths)
    things = {"violin": "string", "trumpet": "brass", "flute": "woodwind", "drum": "percussion"}
    things |= {"cello": "string", "tuba": "brass", "clarinet": "woodwind", "tambourine": "percussion"}
    things |= {"harp": "string"}
    families = ["theremin", "string", "brass", "woodwind", "percussion"]
    yield from labelled("To which family of instruments does the {} belong?", "family", families, things)
    people = {"Picasso": "Painter", "Mozart": "Composer", "Dickens": "Writer", "Plato": "Philosopher"}
    people |= {"Monet": "Painter", "Beethoven": "Composer"}
    callings = ["Pilot", "Painter", "Composer", "Writer", "Philosopher"]
    yield from labelled("What was {}'s profession?", "profession", callings, people)
    months = ["JANUARY", "MARCH", "APRIL", "JUNE", "JULY", "AUGUST", "OCTOBER"]
    plans = ["We marry in {}.", "The harvest begins in {} this year.", "Her term ends in late {}."]
    said = {plans[at % 3].format(month.title()): month for at, month in enumerate(months[1:])}
    yield from labelled("{} Which month is meant?", "month", months, said)
    sights = {"Statue of Liberty": "new_york", "Golden Gate Bridge": "san_francisco", "Big Ben": "london"}
    sights |= {"Hollywood Sign": "los_angeles", "Louvre": "paris", "Empire State Building": "new_york"}
    yield from labelled("In which city is the {}?", "city", sorted({*sights.values()}), sights)


def _patterns() -> Iterator[Case]:
    for words, date in _DATES.items():
        yield Case("date", f"The exam takes place on {words}. What is its date?", datetime.date, date)
        prompt = f"Answer in JSON. The loan was repaid on {words}."
        yield Case("date", prompt, record(repaid_on=datetime.date), {"repaid_on": date})
        prompt = f"Vera was born on {words}. Who was born, and when?"
        yield Case("date", prompt, record(name=str, born=datetime.date), {"name": "Vera", "born": date})
    found = [
        ("Name the capital of Austria.", "[A-Z][a-z]+", "Vienna"),
        ("Which planet is called the red planet?", "[A-Z][a-z]+", "Mars"),
        ("Who wrote Pride and Prejudice?", "[A-Z][a-z]+ [A-Z][a-z]+", "Jane Austen"),
        ("Which symbol does silver have in chemistry?", "[A-Z][a-z]?", "Ag"),
        ("Give the three-letter code of the US dollar.", "[A-Z]{3}", "USD"),
        ("The PIN of card 2 is 508813. What is the PIN?", r"\d{6}", "508813"),
        ("Order ORD-7745 holds 2 parcels. What is the order id?", r"ORD-\d+", "ORD-7745"),
        ("Team 5 keeps its docs at wiki.example.org. Which host?", r"[a-z]+(\.[a-z]+)+", "wiki.example.org"),
        ("Patch 3 was released as 2.10.1. Which version is that?", r"\d+\.\d+\.\d+", "2.10.1"),
        ("Shift 2 begins at 06:45. When does it begin?", r"\d\d:\d\d", "06:45"),
        ("For line 1, dial 415-555-0133. What do I dial?", r"\d{3}-\d{3}-\d{4}", "415-555-0133"),
        ("The totals were saved to budget.xlsx. What is the file called?", r"[a-z]+\.[a-z]+", "budget.xlsx"),
        ("What is the plural of tooth?", "[a-z]+", "teeth"),
        ("What is the opposite of wet?", "[a-z]+", "dry"),
        ("Monitor 2 runs at 1920x1080. What is its resolution?", r"\d+x\d+", "1920x1080"),
        ("Dr Ng sees patients in room B204 until 5. Which room?", r"[A-Z]\d{3}", "B204"),
    ]
    for prompt, pattern, right in found:
        yield Case("pattern", prompt, ost.Regex(pattern), right)


def _records() -> Iterator[Case]:
    shown = {"show_constraint": True}
    for title, artist, year, tracks in _ALBUMS:
        prompt = f"The album {title} by {artist} is from the year {year} and has {tracks} tracks."
        prompt += " Write it as JSON."
        right = {"tracks": tracks, "year": year, "artist": artist, "title": title}
        yield Case("optional keys", prompt, optional(tracks=int, year=int, artist=str, title=str), right)
        yield Case("plain fields", prompt, record(title=str, artist=str, year=int, tracks=int), right)
    for name, subject, age, city in _STUDENTS:
        prompt = f"Extract the student as JSON: {name}, aged {age}, studies {subject} in {city}."
        right = {"city": city, "subject": subject, "age": age, "name": name}
        student = optional(city=str, subject=str, age=int, name=str)
        yield Case("optional keys", prompt, student, right)
        yield Case("show_constraint", prompt, student, right, options=shown)
        yield Case("plain fields", prompt, record(name=str, city=str), {"name": name, "city": city})
    sums = {"What do 7 and 8 add up to?": 15, "Take 3 away from 9.": 6, "What is the product of 6 and 3?": 18}
    sums |= {"How many legs has a horse?": 4, "How many days does January have?": 31}
    sums |= {"What is a third of 21?": 7, "How many fingers are on two hands?": 10, "What is 5 squared?": 25}
    for question, number in sums.items():
        yield Case("show_constraint", question, int, number, options=shown)

    def spelled(prompt: str, kinds: dict[str, Any], right: dict[str, Any]) -> Case:
        keys = " and ".join(kinds)
        return Case("value in a record", f"{prompt} Return JSON with {keys}.", record(**kinds), right)

    for words, sum_ in {"$12,500": 12500, "£249.99": 249.99, "1,300 euros": 1300, "$75": 75}.items():
        yield spelled(f"Otto donated {words}.", {"donor": str, "amount": float}, {"amount": sum_})
    for words, rooms in {"four": 4, "ten": 10, "seven": 7, "fifteen": 15}.items():
        right = {"town": "Bath", "rooms": rooms}
        yield spelled(f"The inn in Bath has {words} rooms.", {"town": str, "rooms": int}, right)
    for words, height in {"8,849 m": 8849, "93.5 m": 93.5, "330 m": 330}.items():
        yield spelled(f"The peak is {words} high.", {"name": str, "height": float}, {"height": height})
    for words, is_active in {"is active": True, "is not active": False, "was closed": False}.items():
        right = {"id": 82, "active": is_active}
        yield spelled(f"Account 82 {words}.", {"id": int, "active": bool}, right)
    seat = {"cabin": Literal["ECONOMY", "BUSINESS"], "meal": Literal["gluten_free", "low_salt", "vegan"]}
    for cabin, meal in [("economy", "Gluten Free"), ("business", "Low Salt"), ("economy", "Vegan")]:
        right = {"cabin": cabin, "meal": meal.lower().replace(" ", "_")}
        yield spelled(f"Book me in {cabin} with a {meal} meal.", seat, right)


def _lists() -> Iterator[Case]:
    lists = {
        "Which towns are on the route? The train stops at Leeds, York and then Durham.": "Leeds York Durham",
        "Who is named here? Marta lent Felix a book, and he gave it to Noor.": "Marta Felix Noor",
        "Extract the vegetables: we grow leeks, beans and onions.": "leeks beans onions",
        "What is on the shopping list? Buy milk and eggs, and also bread.": "milk eggs bread",
        "List the first three days of the working week.": "Monday Tuesday Wednesday",
        "Name the three largest planets, largest first.": "Jupiter Saturn Uranus",
        "Which languages does he speak? He speaks Dutch at home and Polish at work.": "Dutch Polish",
        "List her hobbies: she enjoys chess, rowing and pottery.": "chess rowing pottery",
        "Find the flight numbers: we took LH402 out and BA117 back.": "LH402 BA117",
        "Which libraries are imported? The script imports numpy and pandas.": "numpy pandas",
        "List the words of this phrase: green tea leaves": "green tea leaves",
        "Who invented the aeroplane? Give both full names.": ["Orville Wright", "Wilbur Wright"],
        "List the first five powers of 2, starting with 2.": [2, 4, 8, 16, 32],
        "Count from 10 to 14.": [10, 11, 12, 13, 14],
        "Extract every number: lane 3 had 28 cars and 6 trucks.": [3, 28, 6],
        "Halve each of 8, 20 and 50.": [4, 10, 25],
        "List the distances: she ran 5 km, 12 km and 21 km.": [5, 12, 21],
        "When were the floods? The river flooded in 1953, 1976 and 2013.": [1953, 1976, 2013],
        "Order 7, 42 and 15 from largest to smallest.": [42, 15, 7],
        "List the readings: 6.8 in the morning and 7.4 at night.": [6.8, 7.4],
    }
    for number, (prompt, given) in enumerate(lists.items()):
        items = given.split() if isinstance(given, str) else given
        kind = list[type(items[0])]
        way = (record(found=kind), {"found": items}) if number % 4 == 3 else (kind, items)
        yield Case("list", prompt, *way)
    for a, b, c, d in [(4, 1, 6, 2), (9, 7, 3, 5), (15, 25, 35, 45), (1, 0, 2, 8)]:
        prompt = f"Two matches ended {a} to {b} and {c} to {d}. Give the scores as a JSON list of pairs."
        yield Case("nested list", prompt, list[list[int]], [[a, b], [c, d]])
        prompt = f"Write this grid as JSON, row by row:\n{a} {b}\n{c} {d}"
        yield Case("nested list", prompt, record(grid=list[list[int]]), {"grid": [[a, b], [c, d]]})
    for marks in [{"Ali": 78, "Bess": 91}, {"Cora": 55, "Dev": 62}, {"Emil": 84, "Fay": 70}]:
        prompt = (
            f"{' and '.join(f'{name} scored {score}' for name, score in marks.items())}. List the results"
        )
        lines = [{"name": name, "score": score} for name, score in marks.items()]
        yield Case("nested list", f"{prompt} in JSON.", list[record(name=str, score=int)], lines)


def _objects() -> Iterator[Case]:
    objects: dict[str, dict[str, Any]] = {
        "Return a JSON object of each child's age: Nia is 6 and Tod is 9.": {"Nia": 6, "Tod": 9},
        "How many of each tree? The park has 14 oaks and 22 pines.": {"oaks": 14, "pines": 22},
        "Map the months to their sales: April 120, May 135.": {"April": 120, "May": 135},
        "As JSON, give the medals of each country. Kenya won 11 and Cuba 9.": {"Kenya": 11, "Cuba": 9},
        "Make a dictionary of the calories: apple 95, bagel 250.": {"apple": 95, "bagel": 250},
        "On which floor is each team? sales is on 2 and legal is on 5.": {"sales": 2, "legal": 5},
        "Give each item's weight as JSON. Flour weighs 1.5, salt 0.25.": {"flour": 1.5, "salt": 0.25},
        "Map each stock to its price: ACME is 41.2 and BOLT is 7.85.": {"ACME": 41.2, "BOLT": 7.85},
        "Map each animal to its young in JSON: dog, cat.": {"dog": "puppy", "cat": "kitten"},
        "Give JSON of who drives what: Gil a truck, Hal a taxi.": {"Gil": "truck", "Hal": "taxi"},
        "Map France and Italy to their capitals.": {"France": "Paris", "Italy": "Rome"},
        "Give each fruit's colour as JSON: banana, lime.": {"banana": "yellow", "lime": "green"},
    }
    for prompt, members in objects.items():
        yield Case("open object", prompt, dict[str, type(next(iter(members.values())))], members)
    for header in [{"branch": "main", "owner": "ops"}, {"shell": "bash", "editor": "vim"}, {"env": "test"}]:
        listed = " and ".join(f"{key} = {value}" for key, value in header.items())
        yield Case("open object", f"Turn these options into JSON: {listed}", {"type": "object"}, header)


def _tools() -> Iterator[Case]:
    def call(name: str, **arguments: Any) -> dict[str, Any]:
        return {"name": name, "arguments": arguments}

    scan = ost.Tools([tool("scan_logs", "Scan the logs for a regex.", regex=_TEXT)])
    for regex in (r"\bERROR\s\d+", r"\w+\.log", r"^\d\d:\d\d", r"\$\d+", r"id=\S+"):
        yield Case("escapes", f"Scan the logs for {regex}", scan, call("scan_logs", regex=regex))
    chat = ost.Tools([tool("send", "Send a message.", text=_TEXT)])
    for text in (
        'The sign says "closed" today',
        r"Look in D:\Shared\Docs",
        r"Try \lambda or \pi",
        r"p = '\s+'",
    ):
        yield Case("escapes", f"Send this message: {text}", chat, call("send", text=text))
    for path in (r"C:\Program Files\App", r"E:\Video\Clips", r"D:\Mail\Inbox", r"G:\Scans\2019"):
        yield Case("escapes", f'Give JSON whose "folder" is {path}', record(folder=str), {"folder": path})
    seats = ost.Tools(
        [tool("seats", "Get the free seats of a flight.", flight=_WHOLE)], answer=record(free=int)
    )
    for flight in (731, 58, 2604):
        right = call("seats", flight=flight)
        yield Case("preamble", f"Ask me to wait, then get the free seats of flight {flight}.", seats, right)
        yield Case("preamble", f"Is flight {flight} full? Think aloud before you look it up.", seats, right)
    depth = ost.Tools([tool("depth", "Get a lake's depth.", lake=_TEXT)], answer=record(metres=int))
    for lake, metres in {"Garda": 346, "Tahoe": 501, "Huron": 229}.items():
        prompt = f'Say "Just a second." and get the depth of {lake}.'
        yield Case("preamble", prompt, depth, call("depth", lake=lake))
        asked = {"id": "call_1", "type": "function", "function": call("depth", lake=lake)}
        messages = [
            {"role": "user", "content": f"How deep is {lake}?"},
            {"role": "assistant", "content": "", "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": "call_1", "content": f"{metres} metres"},
        ]
        yield Case("preamble", messages, depth, {"metres": metres})
    agenda = ost.Tools([tool("agenda", "Show a day's meetings.", day={"type": "string", "format": "date"})])
    for words, date in list(_DATES.items())[:4]:
        yield Case("tool call", f"Show my meetings on {words}.", agenda, call("agenda", day=date))
    copier = ost.Tools([tool("copy", "Make copies.", count=_WHOLE)])
    for words, count in {"thirty": 30, "1,500": 1500, "six": 6}.items():
        yield Case("tool call", f"Make {words} copies.", copier, call("copy", count=count))
    fan = ost.Tools([tool("fan", "Set the fan.", speed={"enum": ["VERY_LOW", "MEDIUM", "HIGH"]})])
    for speed in ("very low", "medium", "high"):
        yield Case("tool call", f"Set the fan to {speed}.", fan, call("fan", speed=speed.replace(" ", "_")))


def _raw_prompts() -> Iterator[Case]:
    """The free model gets each prompt without its last space."""
    raw = {"chat": False, "max_tokens": 5}
    ends = {
        "The opposite of day is ": ("night", "noon"),
        "The capital of Russia is ": ("Moscow", "Minsk"),
        "One, two, three, ": ("four", "nine"),
        "Ladies and ": ("gentlemen", "lords"),
        "The early bird catches the ": ("worm", "bus"),
        "The pyramids of Giza are in ": ("Egypt", "Peru"),
        "The sun rises in the ": ("east", "south"),
        "Merry Christmas and a happy new ": ("year", "week"),
    }
    for prompt, (right, wrong) in ends.items():
        yield Case("prompt boundary", prompt, None, Holding(right), options=raw)
        yield Case("prompt boundary", f"Note: {prompt}", ost.Choice([wrong, right]), right, options=raw)


def _quotes() -> Iterator[Case]:
    documents = {
        "The City Library. Books are lent for three weeks. A late return costs 50 cents a day. Study rooms "
        "are on the second floor. Food is banned in the reading hall.": {
            "For how long can I borrow a book?": "three weeks",
            "What is the fine for being late?": "50 cents",
            "Where can I study?": "second floor",
            "Can I eat there?": "banned",
        },
        "Copyright (c) 1998 The Trustees. Permission to copy this notice is granted.\n\nStaff receive 25 "
        "days of paid leave each year. Requests go to the line manager at least a month ahead. Unused days "
        "expire on 31 March.\n\nWork from home is possible on Fridays, as long as the team agrees and the "
        "laptop is encrypted.": {
            "How much leave do staff get?": "25 days",
            "Who approves leave?": "line manager",
            "What happens to unused days?": "expire",
            "When may I work from home?": "Fridays",
        },
    }
    for document, questions in documents.items():
        quote = ost.Quote(document)
        for question, words in questions.items():
            yield Case("quote", f"{document}\n\nAccording to the text: {question}", quote, Holding(words))
            prompt = f"Document:\n{document}\n\nQuestion: {question} Support your answer with a quote."
            yield Case("quote", prompt, record(quote=Annotated[str, quote]), {"quote": Holding(words)})
