"""Repair on both runtimes, and how its results are shown."""

import datetime
import json
import pickle
import re
from typing import Literal

import jsonschema
import pandas as pd
import pytest
from pydantic import BaseModel, field_validator

import outlines_structured as ost
from outlines_structured.cli import main

from ..server.scripted import scripted as scripted_server
from ..tiny_model import ANSWERS

SCHEMAS = [
    {"type": "integer", "maximum": 100},
    {"enum": ["one", "Ada", 1815]},
    {"type": "array", "items": {"enum": ["two", "six"]}, "minItems": 1, "maxItems": 4},
    {
        "type": "object",
        "properties": {
            "full_name": {"enum": ["ADA_LOVELACE", "x"]},
            "birth_year": {"format": "date", "type": "string"},
        },
        "required": ["full_name", "birth_year"],
        "additionalProperties": False,
    },
]
PATTERNS = ["[A-Z][a-z]{1,9}", "[0-9]{2}-[0-9]"]


@pytest.fixture(scope="module", params=["transformers", "mlx"])
def tiny(request, tiny_folder):
    if request.param == "mlx":
        pytest.importorskip("mlx_lm")
    return ost.load(tiny_folder, runtime=request.param)


def test_the_text_fits_and_is_the_same_however_it_is_run(tiny):
    pairs = [
        (prompt, constraint)
        for prompt in ("spaced", "think")
        for constraint in (*SCHEMAS, *map(ost.Regex, PATTERNS))
    ]
    prompts, constraints = map(list, zip(*pairs, strict=True))
    options = {"max_tokens": 48, "close_by_limit": True}
    together = tiny.generate(prompts, constraints, **options)
    plain = tiny.generate(prompts, constraints, repair=False, **options)
    assert sum(one.text != other.text for one, other in zip(together, plain, strict=True)) > 3
    for (prompt, constraint), result in zip(pairs, together, strict=True):
        if isinstance(constraint, ost.Regex):
            assert re.fullmatch(constraint.pattern, result.text)
        else:
            jsonschema.validate(json.loads(result.text), constraint)
        if prompt == "think" or constraint is SCHEMAS[-1]:
            assert "".join(tiny.stream(prompt, constraint, drafts=False, **options)) == result.text


def test_a_year_is_taken_from_a_sentence(tiny):
    assert ANSWERS["think"].startswith("She was born in 1815.")
    assert tiny.generate("think", int).value == 1815


class Day(BaseModel):
    day: datetime.date
    mood: Literal["<b>", "calm"]

    @field_validator("day")
    @classmethod
    def is_recent(cls, day):
        if day.year < 2000:
            raise ValueError("too early")
        return day


def test_results_show_their_values(scripted):
    good = scripted.generate('{"day": "2024-01-02", "mood": "calm"}', Day)
    bad = scripted.generate('{"day": "1024-01-02", "mood": "calm"}', Day)
    assert repr(good).startswith(f"Result(value={good.value!r}, text=") and "too early" in repr(bad)
    table = pd.DataFrame([good, bad])
    assert (
        table["value"][0] == good.value and table["value"].isna()[1] and "too early" in str(table["error"][1])
    )
    with pytest.raises(ost.GenerationError, match="too early"):
        pickle.loads(pickle.dumps(bad)).value  # noqa: B018
    assert good.explain().startswith("The mask changed no value.") and "too early" in bad.explain()


def test_a_notebook_shows_the_explanation_as_text_in_colour(scripted):
    html = (
        scripted.generate('{"day": "2024-01-02", "mood": "<i>"}', Day, repair=False).explain()._repr_html_()
    )
    assert "color:" in html and "&lt;b&gt;" in html and "<b>" not in html and "<i" not in html


def test_what_has_no_effect_is_a_warning_and_a_note(scripted):
    with pytest.warns(ost.ConstraintWarning, match="minimun") as caught:
        result = scripted.generate("5", {"type": "integer", "minimun": 1})
    assert str(caught[0].message) in result.notes


def test_the_command_says_what_was_overruled(tiny_folder, capsys):
    def generate(*arguments):
        assert main(["generate", "--model", tiny_folder, "--runtime", "transformers", *arguments]) == 0
        return capsys.readouterr()

    year = ["think", "--regex", "[0-9]{4}"]
    out, err = generate(*year, "--explain")
    assert out == "1815\n" and "The mask changed no value." in err
    assert "overruled: the answer: the model wanted 'She'" in generate(*year, "--no-repair").err
    (overruled,) = json.loads(generate(*year, "--no-repair", "-n", "1").out)["overruled"]
    assert (overruled["pointer"], overruled["wanted"]) == ("", "She")


def test_the_server_repairs_and_says_what_was_overruled():
    with scripted_server("qwen2_5") as server:
        server.runtime.script = "It is 15."
        fields = {"json_schema": {"type": "integer"}}
        (choice,) = server.chat("Go.", extra_body=fields).choices
        assert (choice.message.content, choice.model_extra.get("overruled")) == ("15", None)
        (choice,) = server.chat("Go.", max_tokens=2, extra_body={**fields, "repair": False}).choices
        assert [(it["pointer"], it["wanted"]) for it in choice.overruled] == [("", "I")]
