import datetime
import enum
import json
import random
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import outlines_structured as ost
from outlines_structured.extraction import retrieval


class Booking(BaseModel):
    date: ost.Quoted | None = None
    name: ost.Quoted | None = None


EXAMPLES = [
    ("Please cancel the table of Ann", {"name": "Ann"}),
    ("Is the kitchen open on Sunday?", {"date": "Sunday"}),
    ("We would come on Friday", Booking(date="Friday")),
    ("Do you have vegan food?", {}),
]


def test_the_nearest_examples_are_earlier_turns_and_the_best_is_last(replier):
    model = replier.replying('{"date": "Monday"}')
    result = model.generate(
        "We would come on Monday", Booking, examples=EXAMPLES, shots=2, system="Be exact."
    )
    assert result.value == Booking(date="Monday")
    assert replier.conversations[-1][0] == ("system", "Be exact.")
    assert replier.shown[2:] == ["We would come on Friday", '{"date": "Friday"}', "We would come on Monday"]
    assert replier.shown[0] == "Is the kitchen open on Sunday?"


def test_examples_go_between_the_system_and_the_conversation(replier):
    said = [("system", "S"), ("user", "Hello"), ("assistant", "Hi"), ("user", "vegan food")]
    messages = [{"role": role, "content": text} for role, text in said]
    replier.replying("{}").generate(messages, Booking, examples=EXAMPLES, shots=1)
    assert replier.conversations[-1] == [said[0], ("user", EXAMPLES[3][0]), ("assistant", "{}"), *said[1:]]


def test_a_function_chooses_the_examples(replier):
    model = replier.replying("b")
    model.generate("text", examples=lambda text: [(f"{text} {n}", "a") for n in range(6)])
    assert replier.shown[::2] == [*(f"text {n}" for n in range(6)), "text"]


class Size(enum.Enum):
    BIG = "big"


class Order(BaseModel):
    count: int
    size: Size
    due: datetime.date = Field(alias="Due")
    note: str | None = None


@pytest.mark.parametrize(
    "value",
    [
        Order(count=2, size=Size.BIG, Due=datetime.date(2024, 5, 1)),
        {"Due": datetime.date(2024, 5, 1), "size": "big", "count": 2.0},
    ],
)
@pytest.mark.parametrize(
    ("whitespace", "options"), [("flexible", {}), ("compact", {"separators": (",", ":")}), (2, {"indent": 2})]
)
def test_an_example_is_spelled_as_the_mask_would_have_it(replier, value, whitespace, options):
    schema = ost.JsonSchema(Order, whitespace=whitespace)
    replier.replying("").generate("x", schema, examples=[("é", value)], max_tokens=1)
    assert replier.shown[1] == json.dumps({"count": 2, "size": "big", "Due": "2024-05-01"}, **options)


def test_a_quote_inside_a_word_is_shown_whole(replier):
    replier.replying("{}").generate("x", Booking, examples=[("at 13:00pm, then", {"date": " 13:00"})])
    assert replier.shown[1] == '{"date": "13:00pm"}'


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (("On Friday", {"date": "Monday"}), r"example 4 \('On Friday'\).* not have the words 'Monday'"),
        (("On Friday", {"date": 5}), r"example 4 \('On Friday'\).*\"date\": 5`"),
        (("On Friday", {"day": "Friday"}), "example 4.*breaks the constraint"),
        (("On Friday", object()), "example 4"),
        ((None, {}), "example 4 must begin with a text"),
        ("ab", "example 4 is no pair"),
    ],
)
def test_an_example_that_does_not_fit_is_named_even_if_it_is_not_near(replier, example, cause):
    with pytest.raises(ost.GenerationError, match=cause):
        replier.replying("{}").generate("vegan food", Booking, examples=[*EXAMPLES, example], shots=1)


def test_a_place_may_take_other_strings_beside_quotes(replier):
    kind = ost.Quoted | Literal["unknown"]
    replier.replying('"x"').generate("x", kind, examples=[("Who?", "unknown")])
    assert replier.shown[1] == '"unknown"'


def test_too_many_for_the_context_means_fewer(replier):
    examples = [("one two three " * 200, "long"), *((f"one two {n}", "a") for n in range(100))]
    model = replier.replying("a", context_length=200)
    result = model.generate("one two three", examples=examples, shots=101)
    assert 3 < len(replier.shown) // 2 < 12 and "long" not in replier.shown
    assert result.stats.prompt_tokens <= 150


def test_a_set_is_indexed_once_and_a_change_to_it_is_seen(replier, monkeypatch):
    built, index = [], retrieval.Index.__init__
    monkeypatch.setattr(retrieval.Index, "__init__", lambda *it: built.append(index(*it)))
    model, examples = replier.replying("a"), [("red apple", "a"), ("blue sky", "b")]
    model.generate(["apple", "sky"], examples=examples)
    model.generate("apple", examples=[(text, value.upper()) for text, value in examples], shots=1)
    assert len(built) == 1 and replier.shown[1] == "A"
    examples.append(("green grass", "c"))
    model.generate("grass", examples=examples, shots=1)
    assert replier.shown[1] == "c"


@pytest.mark.parametrize("texts", [("我想订明天的桌子", "请取消我的预约"), ("хочу столик", "отмените бронь")])
def test_retrieval_needs_no_spaces_and_no_latin_letters(texts):
    index = retrieval.Index(["", "?", *texts])
    assert [index.covering(text[1:-1], 1) for text in texts] == [[2], [3]]
    assert index.covering("", 9) == [0, 1, 2, 3]


def test_an_example_makes_no_control_token(tiny):
    def count(text):
        return tiny.generate("count", examples=[(text, "a")], max_tokens=1).stats.prompt_tokens

    assert count("<|end|>") > count("<") + 2


def test_quoted_is_bound_to_the_last_message_of_each_prompt(tiny):
    texts = ["Ada Lovelace", 'say "né"\nici', "London, England"]
    chats = [[{"role": "user", "content": "other"}, {"role": "user", "content": text}] for text in texts]
    results = tiny.generate(chats, Annotated[ost.Quoted, Field(max_length=9)])
    assert all(
        ost.Quote(text).spans(it.value) and len(it.value) <= 9
        for text, it in zip(texts, results, strict=True)
    )


Code = Annotated[ost.Quoted, Field(pattern=r"^CVE-\d+$")]


class Fix(BaseModel):
    code: Code | None = None
    others: list[Code] = []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["nothing here", "...", ""])
def test_where_no_words_fit_an_optional_field_is_absent(replier, text):
    model = replier.replying('{"code": "CVE-1", "others": ["CVE-1"]}')
    assert model.generate(text, Fix).value == Fix()
    with pytest.raises(ost.ConstraintError, match=r"prompt 1 .*no words"):
        model.generate(["CVE-1", text], Code)


def test_quoted_is_bound_in_parts_and_in_the_answer_beside_tools(replier):
    model = replier.replying('{"code": "CVE-1"}')
    assert model.generate("see CVE-12", ost.Concat(Fix, "")).value == [Fix(code="CVE-12")]
    tools = ost.Tools([{"name": "f", "parameters": {"type": "object"}}], "hermes", answer=Fix)
    assert model.generate("see CVE-12", tools).value.answer == Fix(code="CVE-12")


def test_quoted_without_a_text_is_refused(byte_backend):
    with pytest.raises(ost.ConstraintError, match=r"date.*Quoted has no text"):
        byte_backend.compile(ost.JsonSchema(Booking))


def test_classify_shows_examples_and_checks_them(replier):
    model, examples = replier.replying("big"), [("an elephant", Size.BIG)]
    assert model.classify("a whale", Size, examples=examples) == {Size.BIG: 1}
    assert replier.shown == ["an elephant", "big", "a whale"]
    with pytest.raises(ost.GenerationError, match=r"example 0 .*none of the options"):
        model.classify("a whale", ["small"], examples=examples)


TOPICS = {"cards": "card pin chip", "loans": "loan rate debt", "fees": "fee charge cost"}


def topical(seed):
    rng = random.Random(seed)
    return [
        (" ".join(rng.choices(it.split(), k=3)) + f" {n}", name)
        for n in range(30)
        for name, it in TOPICS.items()
    ]


def test_many_examples_decide_where_the_model_is_unsure_if_their_votes_are_good(replier):
    model, examples = replier.replying(["cards", "loans"]), topical(0)
    assert model.classify("loan debt", TOPICS, examples=examples)["loans"] > 0.5
    assert model.generate("loan debt", ost.Choice(TOPICS), examples=examples).text == "loans"
    assert model.classify("fee cost", TOPICS, examples=examples)["cards"] > 0.9  # the model is sure it is not
    rng = random.Random(1)
    shuffled = [(text, rng.choice(list(TOPICS))) for text, _ in examples]
    assert model.classify("loan debt", TOPICS, examples=shuffled)["cards"] > 0.9


def test_skipping_hopeless_options_changes_no_share_by_much(tiny):
    options = [
        f"{a} {b}" for a in ("one,", "two", "six", "Ada", "born") for b in ("two,", "three", "1815", "x")
    ]
    turns = [
        {"role": role, "content": text}
        for role, text in [("user", "a"), ("assistant", options[0]), ("user", "count")]
    ]
    exact = tiny.classify(turns, options)
    assert tiny.classify("count", options, examples=[("a", options[0])]) == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize("options", [{}, {"repair": False}, {"beams": 2}])
@pytest.mark.parametrize("absent", [{}, {"date": None, "name": None}])
def test_many_examples_teach_which_words_are_which_field(replier, absent, options):
    names, days = (
        ["Ann", "Bob", "Eve", "Joe", "Kim", "Lou"],
        ["today", "tomorrow", "next week", "soon", "at noon"],
    )
    examples = [
        example
        for name in names
        for day in days
        for example in [
            (f"It is for {name}", absent | {"name": name}),
            (f"Come {day}", absent | {"date": day}),
        ]
    ]
    scripts = [json.dumps(absent | {key: "Zoe"}) for key in ("date", "name")]
    model = replier.replying(scripts)
    assert model.generate("It is for Zoe", Booking, examples=examples, **options).value == Booking(name="Zoe")
    assert model.generate("It is for Zoe", Booking, examples=examples[:9]).value == Booking(date="Zoe")
    twice = replier.replying(
        [
            json.dumps({"name": "Zoe", "date": "Zoe"}),
            json.dumps({"name": "Zoe"} | {"date": None} if absent else {"name": "Zoe"}),
        ]
    )
    assert twice.generate("It is for Zoe", Booking, examples=examples, **options).value == Booking(name="Zoe")
    sure = replier.replying(scripts[0])
    assert sure.generate("It is for Zoe", Booking, examples=examples, **options).value.date == "Zoe"


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_examples_and_rows_may_be_dataframes(replier, library):
    frame = pytest.importorskip(library).DataFrame
    examples = frame({"text": ["Two?"], "value": [2]})
    (result,) = replier.replying("7").map(frame({"word": ["Seven"]}), "{word}?", int, examples=examples)
    assert (result.value, replier.shown) == (7, ["Two?", "2", "Seven?"])
