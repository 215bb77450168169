"""The cases of the published figures. A case that a rule of repair is chosen on has to move to tuning.py."""

import datetime
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import outlines_structured as ost

from .cases import Case, Holding, bare_and_wrapped, labelled, optional, record, tool

_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}
_DATES = {
    "6 March 2021": "2021-03-06",
    "November 17, 2024": "2024-11-17",
    "23 June 2009": "2009-06-23",
    "May 2, 2028": "2028-05-02",
    "12 December 2012": "2012-12-12",
    "31 October 1995": "1995-10-31",
    "August 8, 2016": "2016-08-08",
    "20 January 2033": "2033-01-20",
}
_FILMS = [
    ("Jaws", "Steven Spielberg", 1975, 124),
    ("Alien", "Ridley Scott", 1979, 117),
    ("Fargo", "Joel Coen", 1996, 98),
    ("Vertigo", "Alfred Hitchcock", 1958, 128),
    ("Inception", "Christopher Nolan", 2010, 148),
    ("Parasite", "Bong Joon-ho", 2019, 132),
    ("Barbie", "Greta Gerwig", 2023, 114),
    ("Rashomon", "Akira Kurosawa", 1950, 88),
]
_PETS = [
    ("Rex", "dog", 5, "Nadia"),
    ("Misty", "cat", 11, "Carl"),
    ("Polly", "parrot", 23, "Yuki"),
    ("Bubbles", "goldfish", 2, "Sven"),
    ("Thumper", "rabbit", 4, "Amara"),
    ("Sheldon", "tortoise", 36, "Luis"),
    ("Nibbles", "hamster", 3, "Greta"),
    ("Star", "pony", 9, "Hugo"),
]


def cases() -> Iterator[Case]:
    for make in (_numbers, _labels, _patterns, _records, _lists, _objects, _tools, _raw_prompts, _quotes):
        yield from make()


def _numbers() -> Iterator[Case]:
    integers = {f"What is the sum of {a} and {b}?": a + b for a, b in [(5, 8), (14, 3), (25, 25), (7, 9)]}
    integers |= {f"Subtract {b} from {a}.": a - b for a, b in [(11, 4), (30, 12), (50, 5), (17, 8)]}
    integers |= {f"Calculate {a} x {b}.": a * b for a, b in [(4, 6), (8, 3), (11, 5), (7, 7)]}
    integers |= {
        "How many sides has a pentagon?": 5,
        "How many seconds are there in a minute?": 60,
        "How many players does a soccer team have on the field?": 11,
        "In what year did World War II end?": 1945,
        "How many days does a leap year have?": 366,
        "How many states make up the USA?": 50,
        "How many legs does an insect have?": 6,
        "How many grams are in a kilogram?": 1000,
        "How many years are in a century?": 100,
        "What is 36 divided by 4?": 9,
        "A shelf has 16 books and I take 5. How many remain?": 11,
        "Each of 4 bags holds 5 apples. How many apples is that?": 20,
        "Tom is 12. How old will he be in 3 years?": 15,
        "What is the largest of 23, 67 and 41?": 67,
        "Room 14 has 32 desks. How many desks does it have?": 32,
        "The concert on stage 2 drew 8,500 fans. How many fans came?": 8500,
        "The bridge was begun in 1933 and opened in 1937. When did it open?": 1937,
        "She won three of her seven matches. How many did she win?": 3,
    }
    yield from bare_and_wrapped("integer", int, "number", integers)
    floats = {
        "What is the sum of 0.4 and 0.3?": 0.7,
        "What is half of 5?": 2.5,
        "Write 3/4 as a decimal.": 0.75,
        "Calculate 1.5 x 3.": 4.5,
        "Subtract 0.25 from 2.": 1.75,
        "What is 20% as a decimal?": 0.2,
        "How many kilograms are 2500 grams?": 2.5,
        "Tank 4 holds 18.5 litres. How much does it hold?": 18.5,
        "The bill for table 9 is $64.80. What is the bill?": 64.8,
        "On day 3 the account stood at -12.75 dollars. What was the balance?": -12.75,
        "The bike is priced at $2,450.50. What is its price?": 2450.5,
        "In round 2 she jumped 6.42 metres. How far did she jump?": 6.42,
        "The film has 4.6 stars from 210 reviews. What is its rating?": 4.6,
        "His temperature at 8 pm was 38.2 degrees. What was it?": 38.2,
        "What is the average of 2 and 5?": 3.5,
    }
    yield from bare_and_wrapped("float", float, "number", floats)


def _labels() -> Iterator[Case]:
    true = "Is Paris in France?|Do owls have feathers?|Is 7 a prime number?|Is the Pacific an ocean?"
    true += "|Can cheetahs run fast?|Is iron heavier than air?|Do plants need light?|Is sugar sweet?"
    true += "|Is a square a rectangle?|Do spiders spin webs?"
    false = "Is the sun a planet?|Can dogs speak English?|Is Sydney in Europe?|Is 9 an even number?"
    false += "|Do rocks breathe?|Is a tomato a mammal?|Is 5 less than 1?|Do penguins live on the moon?"
    false += "|Is wood a metal?|Are bananas purple?"
    truths = dict.fromkeys(true.split("|"), True) | dict.fromkeys(false.split("|"), False)
    yield from bare_and_wrapped("boolean", bool, "correct", truths)
    foods = {"carrot": "vegetable", "cherry": "fruit", "salmon": "fish", "rice": "grain", "almond": "nut"}
    foods |= {"spinach": "vegetable", "peach": "fruit", "wheat": "grain", "tuna": "fish"}
    groups = ["algae", "fruit", "vegetable", "grain", "nut", "fish"]
    yield from labelled("What kind of food is {}?", "group", groups, foods)
    players = {"Serena Williams": "Tennis", "Lionel Messi": "Soccer", "Michael Jordan": "Basketball"}
    players |= {"Tiger Woods": "Golf", "Michael Phelps": "Swimming", "Muhammad Ali": "Boxing"}
    sports = ["Table Football", "Tennis", "Soccer", "Basketball", "Golf", "Swimming", "Boxing"]
    yield from labelled("For which sport is {} famous?", "sport", sports, players)
    days = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
    plans = ["The dentist is on {}.", "We fly out on {} morning.", "Rehearsal moved to {}."]
    said = {plans[at % 3].format(day.title()): day for at, day in enumerate(days[1:])}
    yield from labelled("{} Which day is meant?", "day", days, said)
    cities = {"Chicago": "united_states", "Manchester": "united_kingdom", "Auckland": "new_zealand"}
    cities |= {"Seoul": "south_korea", "Cape Town": "south_africa", "Boston": "united_states"}
    yield from labelled("Which country has the city of {}?", "country", sorted({*cities.values()}), cities)


def _patterns() -> Iterator[Case]:
    for words, date in _DATES.items():
        yield Case("date", f"My passport expires on {words}. When does it expire?", datetime.date, date)
        prompt = f"Extract the date as JSON. The contract was signed on {words}."
        yield Case("date", prompt, record(date=datetime.date), {"date": date})
        prompt = f"The fair opens in Turin on {words}. Where and when does it open?"
        yield Case("date", prompt, record(city=str, opens=datetime.date), {"city": "Turin", "opens": date})
    found = [
        ("What is the capital of Portugal?", "[A-Z][a-z]+", "Lisbon"),
        ("Which planet is the largest?", "[A-Z][a-z]+", "Jupiter"),
        ("Who developed the theory of relativity?", "[A-Z][a-z]+ [A-Z][a-z]+", "Albert Einstein"),
        ("What is the chemical symbol for gold?", "[A-Z][a-z]?", "Au"),
        ("What is the airport code of Los Angeles International?", "[A-Z]{3}", "LAX"),
        ("Your code for locker 12 is 7731. What is the code?", r"\d{4}", "7731"),
        ("Invoice INV-30982 covers 3 items. What is the invoice number?", r"INV-\d+", "INV-30982"),
        ("Reach desk 4 at help@shop.com. What is the email?", r"[a-z]+@[a-z]+\.com", "help@shop.com"),
        ("Build 17 needs Node v18.2.0. Which Node does it need?", r"v\d+\.\d+\.\d+", "v18.2.0"),
        ("Screen 3 shows the film at 20:15. When does it start?", r"\d\d:\d\d", "20:15"),
        ("Ring 202-555-0187 after 5. What is the phone number?", r"\d{3}-\d{3}-\d{4}", "202-555-0187"),
        ("The settings are kept in config.yaml. Name the file.", r"[a-z]+\.[a-z]+", "config.yaml"),
        ("What is the plural of child?", "[a-z]+", "children"),
        ("What is the opposite of tall?", "[a-z]+", "short"),
        ("The match ended 3-1 after 90 minutes. What was the score?", r"\d+-\d+", "3-1"),
        ("On flight 88 you have seat 14C. Which seat?", r"\d+[A-F]", "14C"),
    ]
    for prompt, pattern, right in found:
        yield Case("pattern", prompt, ost.Regex(pattern), right)


def _records() -> Iterator[Case]:
    shown = {"show_constraint": True}
    for title, director, year, minutes in _FILMS:
        prompt = (
            f"Extract the film as JSON. {title} ({year}), directed by {director}, runs {minutes} minutes."
        )
        right = {"minutes": minutes, "director": director, "year": year, "title": title}
        yield Case("optional keys", prompt, optional(minutes=int, director=str, year=int, title=str), right)
        yield Case("plain fields", prompt, record(title=str, year=int, director=str, minutes=int), right)
    for name, species, age, owner in _PETS:
        prompt = f"{name} is a {species}, {age} years old, whose owner is {owner}. Put that in JSON."
        right = {"owner": owner, "age": age, "species": species, "name": name}
        pet = optional(owner=str, age=int, species=str, name=str)
        yield Case("optional keys", prompt, pet, right)
        yield Case("show_constraint", prompt, pet, right, options=shown)
        yield Case("plain fields", prompt, record(name=str, age=int), {"name": name, "age": age})
    sums = {"What is the sum of 6 and 7?": 13, "Subtract 4 from 12.": 8, "Calculate 5 x 5.": 25}
    sums |= {"How many sides has a triangle?": 3, "How many days does September have?": 30}
    sums |= {"What is half of 18?": 9, "How many inches are in a foot?": 12, "Triple 10.": 30}
    for question, number in sums.items():
        yield Case("show_constraint", question, int, number, options=shown)

    def spelled(prompt: str, kinds: dict[str, Any], right: dict[str, Any]) -> Case:
        keys = " and ".join(kinds)
        return Case("value in a record", f"{prompt} Answer in JSON with {keys}.", record(**kinds), right)

    for words, rent in {"$1,850": 1850, "£975.50": 975.5, "2,100 euros": 2100, "$640 a month": 640}.items():
        yield spelled(f"The flat in Ghent rents for {words}.", {"city": str, "rent": float}, {"rent": rent})
    for words, guests in {"six": 6, "eleven": 11, "three": 3, "eight": 8}.items():
        right = {"host": "Mona", "guests": guests}
        yield spelled(f"Mona is hosting {words} guests.", {"host": str, "guests": int}, right)
    for words, length in {"42.2 km": 42.2, "1,200 km": 1200, "15 km": 15}.items():
        yield spelled(f"The trail is {words} long.", {"route": str, "length": float}, {"length": length})
    for words, is_in in {"is in stock": True, "is not in stock": False, "is sold out": False}.items():
        yield spelled(f"Item 305 {words}.", {"id": int, "in_stock": bool}, {"id": 305, "in_stock": is_in})
    shirt = {"size": Literal["SMALL", "MEDIUM", "LARGE"], "color": Literal["navy_blue", "dark_red", "white"]}
    for size, color in [("small", "Navy Blue"), ("large", "Dark Red"), ("medium", "White")]:
        right = {"size": size, "color": color.lower().replace(" ", "_")}
        yield spelled(f"I want a {size} shirt in {color}.", shirt, right)


def _lists() -> Iterator[Case]:
    lists = {
        "Which countries did she visit? She went to Nepal, then Laos, and finally Fiji.": "Nepal Laos Fiji",
        "List the people in this sentence: Hana called Piet while Rosa slept.": "Hana Piet Rosa",
        "Extract the colours: a red door, a green roof and yellow walls.": "red green yellow",
        "What are the ingredients? Mix flour with butter and add sugar.": "flour butter sugar",
        "List the last three months of the year.": "October November December",
        "Name the first four letters of the Greek alphabet.": "alpha beta gamma delta",
        "Which companies are mentioned? Sony sued Nokia, and Intel watched.": "Sony Nokia Intel",
        "List the instruments: he plays piano, violin and flute.": "piano violin flute",
        "Find the error codes: the job failed with E102, then E417.": "E102 E417",
        "Which files changed? I edited main.py and utils.py.": "main.py utils.py",
        "Split into words: quick brown fox": "quick brown fox",
        "Who were the first two presidents of the USA?": ["George Washington", "John Adams"],
        "List the first four multiples of 5.": [5, 10, 15, 20],
        "Count down from 5 to 1.": [5, 4, 3, 2, 1],
        "Which numbers appear here? Bus 12 took 45 people to pier 7.": [12, 45, 7],
        "Multiply each of 2, 4 and 7 by 3.": [6, 12, 21],
        "List the weights: the boxes weigh 14 kg, 22 kg and 9 kg.": [14, 22, 9],
        "In which years did she win? She won in 2004, 2008 and 2016.": [2004, 2008, 2016],
        "Put 30, 10 and 20 in ascending order.": [10, 20, 30],
        "List the temperatures: 18.5 on Monday and 21.5 on Tuesday.": [18.5, 21.5],
    }
    for number, (prompt, given) in enumerate(lists.items()):
        items = given.split() if isinstance(given, str) else given
        kind = list[type(items[0])]
        way = (record(found=kind), {"found": items}) if number % 4 == 3 else (kind, items)
        yield Case("list", prompt, *way)
    for a, b, c, d in [(2, 7, 1, 8), (3, 3, 6, 9), (11, 12, 21, 22), (0, 5, 5, 0)]:
        prompt = f"Write the ranges {a} to {b} and {c} to {d} as a JSON list of lists."
        yield Case("nested list", prompt, list[list[int]], [[a, b], [c, d]])
        prompt = f"A matrix has {a}, {b} in its first row and {c}, {d} in its second. Write it as JSON."
        yield Case("nested list", prompt, record(matrix=list[list[int]]), {"matrix": [[a, b], [c, d]]})
    for order in [{"apples": 3, "eggs": 12}, {"nails": 50, "hinges": 4}, {"towels": 2, "candles": 6}]:
        prompt = (
            f"I ordered {' and '.join(f'{count} {item}' for item, count in order.items())}. Give the order"
        )
        lines = [{"item": item, "quantity": count} for item, count in order.items()]
        yield Case("nested list", f"{prompt} as a JSON list.", list[record(item=str, quantity=int)], lines)


def _objects() -> Iterator[Case]:
    objects: dict[str, dict[str, Any]] = {
        "Return a JSON object of each player's goals: Kai scored 7 and Bea scored 4.": {"Kai": 7, "Bea": 4},
        "Count the animals by kind: the farm has 12 cows and 30 sheep.": {"cows": 12, "sheep": 30},
        "Map the cities to their temperatures: Oslo 4, Cairo 29.": {"Oslo": 4, "Cairo": 29},
        "As JSON, give the votes for each candidate. Diaz got 410 and Wong 385.": {"Diaz": 410, "Wong": 385},
        "Make a dictionary of the grades: physics 82, history 91.": {"physics": 82, "history": 91},
        "Which port has each service? redis uses 6379 and nginx uses 80.": {"redis": 6379, "nginx": 80},
        "Give each drink's price as JSON. Coffee costs $3.20, juice $4.75.": {"coffee": 3.2, "juice": 4.75},
        "Map each runner to the time: Abe ran 11.4 and Cy ran 12.1.": {"Abe": 11.4, "Cy": 12.1},
        "Map each word to its opposite in JSON: hot, fast.": {"hot": "cold", "fast": "slow"},
        "Give JSON of who lives where: Eda in Izmir, Jon in Bergen.": {"Eda": "Izmir", "Jon": "Bergen"},
        "Map Japan and India to their currencies.": {"Japan": "yen", "India": "rupee"},
        "Give each element's symbol as JSON: oxygen, carbon.": {"oxygen": "O", "carbon": "C"},
    }
    for prompt, members in objects.items():
        yield Case("open object", prompt, dict[str, type(next(iter(members.values())))], members)
    for header in [{"lang": "en", "region": "eu"}, {"mode": "fast", "level": "debug"}, {"os": "linux"}]:
        listed = "; ".join(f"{key}: {value}" for key, value in header.items())
        yield Case("open object", f"Rewrite these settings as JSON. {listed}", {"type": "object"}, header)


def _tools() -> Iterator[Case]:
    def call(name: str, **arguments: Any) -> dict[str, Any]:
        return {"name": name, "arguments": arguments}

    match = ost.Tools([tool("match", "Find the lines that match a regex.", regex=_TEXT)])
    for regex in (r"\d+\s\w+", r"^\s*#", r"\.txt$", r"\[\w+\]", r"[A-Z]\d{2}"):
        yield Case("escapes", f"Find the lines that match {regex}", match, call("match", regex=regex))
    note = ost.Tools([tool("save_note", "Save a note.", text=_TEXT)])
    for text in ('He yelled "run" at us', r"Logs are in C:\Logs\App", r"Use \sum and \int", r"x = '\w+'"):
        yield Case("escapes", f"Save this note: {text}", note, call("save_note", text=text))
    for path in (r"D:\Work\Plans", r"\\server\share", r"C:\Windows\System32", r"F:\Photos\2020"):
        yield Case("escapes", f'Write JSON with the key "path" for {path}', record(path=str), {"path": path})
    balance = ost.Tools(
        [tool("balance", "Get an account's balance.", account=_WHOLE)], answer=record(sum=int)
    )
    for account in (4471, 208, 63):
        right = call("balance", account=account)
        yield Case(
            "preamble", f"Tell me you are on it, then get the balance of account {account}.", balance, right
        )
        yield Case(
            "preamble", f"What is in account {account}? Explain your plan before you act.", balance, right
        )
    census = ost.Tools([tool("census", "Get a town's population.", town=_TEXT)], answer=record(people=int))
    for town, people in {"Ely": 20112, "Hay": 1598, "Rye": 4773}.items():
        yield Case(
            "preamble",
            f'Say "Checking now." and get the population of {town}.',
            census,
            call("census", town=town),
        )
        asked = {"id": "call_1", "type": "function", "function": call("census", town=town)}
        messages = [
            {"role": "user", "content": f"How many people live in {town}?"},
            {"role": "assistant", "content": "", "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": "call_1", "content": f"{people} people"},
        ]
        yield Case("preamble", messages, census, {"people": people})
    hotel = ost.Tools([tool("reserve", "Reserve a room.", arrival={"type": "string", "format": "date"})])
    for words, date in list(_DATES.items())[:4]:
        yield Case("tool call", f"Reserve a room from {words}.", hotel, call("reserve", arrival=date))
    timer = ost.Tools([tool("timer", "Start a timer.", minutes=_WHOLE)])
    for words, minutes in {"twenty minutes": 20, "45 min": 45, "five minutes": 5}.items():
        yield Case("tool call", f"Start a timer for {words}.", timer, call("timer", minutes=minutes))
    ship = ost.Tools([tool("ship", "Ship a parcel.", speed={"enum": ["NEXT_DAY", "STANDARD", "ECONOMY"]})])
    for speed in ("next day", "standard", "economy"):
        yield Case(
            "tool call", f"Ship it by {speed} mail.", ship, call("ship", speed=speed.replace(" ", "_"))
        )


def _raw_prompts() -> Iterator[Case]:
    """The free model gets each prompt without its last space."""
    raw = {"chat": False, "max_tokens": 5}
    ends = {
        "The opposite of left is ": ("right", "up"),
        "The capital of Spain is ": ("Madrid", "Seville"),
        "January, February, March, ": ("April", "June"),
        "Bread and ": ("butter", "ink"),
        "Once upon a ": ("time", "hill"),
        "The Colosseum is in ": ("Rome", "Athens"),
        "Water is made of hydrogen and ": ("oxygen", "iron"),
        "Thank you very ": ("much", "well"),
    }
    for prompt, (right, wrong) in ends.items():
        yield Case("prompt boundary", prompt, None, Holding(right), options=raw)
        yield Case("prompt boundary", f"Note: {prompt}", ost.Choice([wrong, right]), right, options=raw)


def _quotes() -> Iterator[Case]:
    documents = {
        "The Harbour Line Ltd. Ferries sail hourly from pier 6. Bicycles travel free of charge. Dogs must be "
        "kept on a lead. The last boat returns at midnight.": {
            "Where do the ferries leave from?": "pier 6",
            "What does it cost to bring a bicycle?": "free",
            "What is the rule for dogs?": "lead",
            "When is the last boat?": "midnight",
        },
        "Copyright (c) 2021 The Kettle Company. This manual may not be copied.\n\nFill the kettle with "
        "at most 1.7 litres of water. It switches itself off when the water boils. Remove scale with white "
        "vinegar once a month.\n\nThe warranty lasts two years from the day of purchase, and does not cover "
        "damage from dropping.": {
            "How much water does the kettle hold?": "1.7 litres",
            "What removes scale?": "vinegar",
            "How long is the warranty?": "two years",
            "When does it switch off?": "boils",
        },
    }
    for document, questions in documents.items():
        quote = ost.Quote(document)
        for question, words in questions.items():
            yield Case("quote", f"{document}\n\nAccording to the text: {question}", quote, Holding(words))
            prompt = f"Document:\n{document}\n\nQuestion: {question} Support your answer with a quote."
            yield Case("quote", prompt, record(quote=Annotated[str, quote]), {"quote": Holding(words)})
