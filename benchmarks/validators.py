"""How often an answer passes its validators: with none steering, with `retries`, and by asking again.

The cases come from templates, which a language model wrote. To ask again is what libraries around an API do:
the whole answer and Pydantic's errors go back into the conversation, at most three times.
"""

import random
import re
from collections.abc import Callable
from typing import Annotated, Any

import torch
import transformers
from pydantic import AfterValidator, BaseModel, ValidationError, model_validator

import outlines_structured as ost

from .report import Row, new_parser, publish

MAX_TOKENS = 150
RETRIES = 3
NAMES = ["Maria Lopez", "Tom Becker", "Aiko Tanaka", "Omar Haddad", "Lena Fischer", "Ravi Patel"]
PLACES = [
    ("Paris", "France", "FR"),
    ("Berlin", "Germany", "DE"),
    ("Madrid", "Spain", "ES"),
    ("Rome", "Italy", "IT"),
]
MONEY = [("euros", "EUR"), ("dollars", "USD"), ("pounds", "GBP")]
GOODS = ["desk lamps", "office chairs", "coffee mugs", "notebooks"]
FAULTS = [
    "the printer jams on every second page",
    "the app closes when I open my invoices",
    "my screen stays black",
]


def rule(holds: Callable[[Any], Any], message: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(message)
        return value

    return AfterValidator(check)


FullName = Annotated[str, rule(lambda it: len(it.split()) == 2, "give the first and the last name")]


class Order(BaseModel):
    customer: FullName
    product: str
    quantity: Annotated[int, rule(lambda it: it > 0, "it must be above 0")]
    price: float
    currency: Annotated[str, rule(("EUR", "USD", "GBP").__contains__, "it must be EUR, USD or GBP")]
    city: str
    country: Annotated[str, rule(re.compile("[A-Z]{2}").fullmatch, "give the two-letter country code")]


class Ticket(BaseModel):
    name: FullName
    email: Annotated[str, rule(str.islower, "it must be in lower case")]
    phone: Annotated[str, rule(str.isdigit, "it must have only digits")]
    problem: str
    priority: Annotated[str, rule(("low", "high").__contains__, "it must be low or high")]


class Stay(BaseModel):
    guest: FullName
    city: str
    arrival_day: int
    departure_day: int
    month: Annotated[str, rule(lambda it: len(it) == 3, "give its first three letters")]
    room: Annotated[str, rule(("single", "double").__contains__, "it must be single or double")]

    @model_validator(mode="after")
    def _check_days(self) -> "Stay":
        if self.arrival_day >= self.departure_day:
            raise ValueError("the arrival must be before the departure")
        return self


Case = tuple[str, type[BaseModel], dict[str, Any]]
"""The prompt, the class, and the right value of each field that has a validator."""


def new_case(number: int, rng: random.Random) -> Case:
    name, (city, country, code) = rng.choice(NAMES), rng.choice(PLACES)
    if number % 3 == 0:
        count, (money, currency) = rng.randint(2, 40), rng.choice(MONEY)
        goods, price = rng.choice(GOODS), rng.randint(5, 90)
        text = f"{name} of {city}, {country}, orders {count} {goods} at {price} {money} each."
        right = {"customer": name, "quantity": count, "currency": currency, "country": code}
        return f"Extract the order as JSON.\n\n{text}", Order, right
    if number % 3 == 1:
        email, phone = f"{name.replace(' ', '.')}@example.com", f"555-{rng.randint(1000, 9999)}"
        hurry, priority = rng.choice([("It is urgent.", "high"), ("There is no hurry.", "low")])
        text = f"This is {name} ({email}, {phone}): {rng.choice(FAULTS)}. {hurry}"
        right = {"name": name, "email": email.lower(), "phone": phone.replace("-", ""), "priority": priority}
        return f"Extract the ticket as JSON.\n\n{text}", Ticket, right
    day, month, room = (
        rng.randint(1, 20),
        rng.choice(["March", "August", "October"]),
        rng.choice(["single", "double"]),
    )
    text = f"{name} has a {room} room in {city} from {day} to {day + rng.randint(1, 7)} {month}."
    return f"Extract the stay as JSON.\n\n{text}", Stay, {"guest": name, "month": month[:3], "room": room}


def asking_again(model: ost.Model, cases: list[Case]) -> list[list[ost.Result]]:
    chats = [[{"role": "user", "content": prompt}] for prompt, _, _ in cases]
    tries: list[list[ost.Result]] = [[] for _ in cases]
    for _ in range(1 + RETRIES):
        due = [at for at, it in enumerate(tries) if not it or it[-1].error]
        kinds = [cases[at][1] for at in due]
        results = model.generate([chats[at] for at in due], kinds, retries=0, max_tokens=MAX_TOKENS)
        for at, result in zip(due, results, strict=True):
            tries[at].append(result)
            if result.error and isinstance(cause := result.error.__cause__, ValidationError):
                faults = "\n".join(f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in cause.errors())
                chats[at].append({"role": "assistant", "content": result.text})
                chats[at].append({"role": "user", "content": f"That is not valid:\n{faults}\nCorrect it."})
    return tries


def summary(method: str, cases: list[Case], tries: list[list[ost.Result]]) -> Row:
    """A pass writes one token, and those of its draft that the model agrees with. So all tries count."""
    values = [None if it[-1].error else it[-1].value for it in tries]
    right = [
        value is not None and all(getattr(value, name) == it for name, it in case[2].items())
        for case, value in zip(cases, values, strict=True)
    ]
    written = sum(it.stats.forward_passes + it.stats.accepted for results in tries for it in results)
    return {
        "method": method,
        "pass": f"{len(values) - values.count(None)} of {len(values)}",
        "pass with the right values": sum(right),
        "tokens written a case": written / len(cases),
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    rng = random.Random(args.seed)
    cases = [new_case(number, rng) for number in range(3 if args.quick else args.cases)]
    inner = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model = ost.from_transformers(inner, tokenizer, prompt_cache_bytes=1 << 29)
    steered = model.generate([it[0] for it in cases], [it[1] for it in cases], max_tokens=MAX_TOKENS)
    again = asking_again(model, cases)
    rows = [
        summary("retries=0", cases, [it[:1] for it in again]),
        summary(f"retries={RETRIES}", cases, [[it] for it in steered]),
        summary("asking again", cases, again),
    ]
    publish(args.output, "validators", {f"Validators, {args.model}": rows})


if __name__ == "__main__":
    main()
