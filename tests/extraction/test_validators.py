import dataclasses
import json
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, create_model, model_validator

import outlines_structured as ost


def upper(text):
    assert text.isupper(), "it must be in capitals"
    return text


Upper = Annotated[str, AfterValidator(upper)]


class Person(BaseModel):
    story: str
    name: Upper = Field(alias="Name")
    town: str


WRONG = '{"story": "Once upon a time", "Name": "ann", "town": "Rome"}'
RIGHT = WRONG.replace("ann", "ANN")


def heeding(wrong, right):
    """It is right only with an objection in view, and goes on from either."""
    return lambda turns: [right] if "is not valid" in turns[-1][1] else [wrong, right]


@pytest.mark.parametrize("options", [{}, {"repair": False}, {"drafts": False}, {"confidence": True}])
def test_only_the_field_is_written_anew_with_the_objection_in_view(replier, options):
    model = replier.replying(heeding(WRONG, RIGHT))
    result = model.generate("Who?", Person, **options)
    assert result.text == RIGHT and result.value.name == "ANN"
    first, objected, last = replier.conversations
    assert first == last and objected[-2] == ("assistant", '{"story": "Once upon a time", "Name": "ann"')
    assert "it must be in capitals" in objected[-1][1] and '"ann"' in objected[-1][1]
    plain = model.generate("Who?", Person, **options, retries=0)
    assert result.stats.forward_passes <= plain.stats.forward_passes + 3
    with pytest.raises(ost.GenerationError, match="it must be in capitals"):
        _ = plain.value


def test_a_stream_waits_only_for_the_field_that_is_judged(replier):
    pieces = list(replier.replying(heeding(WRONG, RIGHT)).stream("Who?", Person))
    assert "".join(pieces) == RIGHT
    assert " upon" in pieces


class Team(BaseModel):
    members: list[Person] | int


@dataclasses.dataclass
class Range:
    low: int
    high: int

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("low is above high")


class Ordered(BaseModel):
    low: int
    high: int

    @model_validator(mode="after")
    def _check(self):
        Range(self.low, self.high)
        return self


@pytest.mark.parametrize(
    ("kind", "wrong", "right"),
    [
        (Upper, '"ann"', '"ANN"'),
        (list[Upper], '["A", "b", "C"]', '["A", "B", "C"]'),
        (Team, f'{{"members": [{RIGHT}, {WRONG}]}}', f'{{"members": [{RIGHT}, {RIGHT}]}}'),
        (Ordered, '{"low": 5, "high": 2}', '{"low": 2, "high": 5}'),
        (Range, '{"low": 5, "high": 2}', '{"low": 2, "high": 5}'),
        (dict[str, Ordered], '{"a/b": {"low": 5, "high": 2}}', '{"a/b": {"low": 2, "high": 5}}'),
        (Annotated[int, AfterValidator(lambda it: Range(it, 9).low)], "12", "7"),
    ],
)
def test_the_value_that_is_objected_to_is_found(replier, kind, wrong, right):
    model = replier.replying(heeding(wrong, right))
    assert model.generate("Go.", kind).text == right
    assert "".join(model.stream("Go.", kind)) == right


def test_a_model_that_repeats_itself_is_led_to_its_next_value(replier):
    assert replier.replying([WRONG, RIGHT]).generate("Who?", Person, retries=1).text == RIGHT


@pytest.mark.parametrize("retries", [0, 1, 3])
def test_after_the_retries_the_error_is_raised_on_reading(tiny, retries):
    seen = []

    def never(year):
        seen.append(year)
        raise ValueError("no year will do")

    class Born(BaseModel):
        full_name: str
        birth_year: Annotated[int, AfterValidator(never)]

    result = tiny.generate("spaced", Born, retries=retries, max_tokens=200)
    assert json.loads(result.text) == {"full_name": "Ada Lovelace", "birth_year": 1815}
    assert len(seen) == retries + 1 + bool(retries)  # the last is for `value`
    with pytest.raises(ost.GenerationError, match="no year will do"):
        _ = result.value


@pytest.mark.parametrize("options", [{}, {"chat": False}, {"seed": 1}])
def test_steering_on_a_real_cache_does_not_depend_on_the_batch(tiny, options):
    class Born(BaseModel):
        full_name: Annotated[str, Field(max_length=14)]
        birth_year: Annotated[
            int, Field(ge=0, le=1999), AfterValidator(lambda it: Range(1, abs(it - 1815)) and it)
        ]

    prompt = "spaced" if options.get("chat", True) else "<|user|>spaced<|end|><|assistant|>"
    alone = tiny.generate(prompt, Born, drafts=False, **options)
    assert alone.value.full_name == "Ada Lovelace" and alone.value.birth_year != 1815
    assert tiny.generate([prompt, "compact"], Born, **options)[0].text == alone.text


@pytest.mark.parametrize(("message", "passes"), [("it must be low or high", True), ("it is unknown", False)])
def test_a_refused_word_is_spelled_as_the_objection_has_it(replier, message, passes):
    def check(level):
        if level != "high":
            raise ValueError(message)
        return level

    kind = create_model("Ticket", level=(Annotated[str, AfterValidator(check)], ...), number=(int, ...))
    scripts = [f'{{"level": "{level}", "number": 7}}' for level in ("High", "High!", "High?", "high")]
    result = replier.replying(scripts).generate("It is urgent.", kind, retries=1, max_tokens=30)
    assert (result.error is None, len(replier.conversations) == 1) == (passes, passes)
    assert result.text == scripts[-1 if passes else 0]
