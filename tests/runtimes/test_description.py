"""`show_constraint`: what the model is told, and where."""

import datetime
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import outlines_structured as ost
from outlines_structured.chat.description import describe
from outlines_structured.generation.options import Options

from .records import Home


class Visit(BaseModel):
    guest: str = Field(description="The full\nname.")
    day: datetime.date
    room: Literal["single", "suite"]
    homes: list[Home] = Field(max_length=2)
    nights: int | None = Field(None, description="how long")
    paid: bool = False


def test_fields_descriptions_formats_and_options_are_told():
    assert describe(ost.JsonSchema(Visit)) == (
        "Use the JSON keys guest (The full name), day (date as YYYY-MM-DD), room (single or suite), "
        "homes (list of object with the keys city_name, country, at most 2 items), "
        "nights (how long, integer), paid (true or false), where they apply."
    )
    assert describe(ost.JsonSchema(Annotated[int, Field(le=9)])) == "Answer with a whole number, at most 9."


def test_a_quoted_document_is_not_repeated():
    class Evidence(BaseModel):
        words: Annotated[str, ost.Quote("Flamingos are pink.")]

    assert "words" in describe(ost.JsonSchema(Evidence))
    assert "pink" not in describe(ost.JsonSchema(Evidence)) + describe(ost.Quote("Flamingos are pink."))


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {"$ref": "#"},
        {"anyOf": [{"$ref": "#"}] * 50},
        {"properties": {"a": True, "b": False, "c": {"$ref": "#"}, "d": {"$ref": "#/nowhere"}}},
        {"type": "array", "items": [{"type": "integer"}]},
    ],
)
def test_any_schema_gets_a_short_description(schema):
    assert 0 < len(describe(ost.JsonSchema(schema))) < 300


def test_it_goes_before_the_last_message_of_the_user(tiny_torch, tokenizer):
    choice = ost.Choice(["one", "six"])
    messages = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    job = tiny_torch.runner.job(messages, choice, Options(show_constraint=True, system="s"))
    assert tokenizer.decode(job.prompt).endswith(
        "assistant<|end|><|user|>Answer with one of: one, six\n\nuser<|end|><|assistant|>"
    )
    assert messages[-1]["content"] == "user"
    with pytest.raises(ost.GenerationError, match="needs a message of the user"):
        tiny_torch.generate([{"role": "system", "content": "a"}], choice, show_constraint=True)
