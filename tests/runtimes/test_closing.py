import json
import re

import jsonschema
import lark
import pytest

import outlines_structured as ost

from ..tiny_model import ANSWERS
from .records import Person, Year

TREE = {
    "type": "object",
    "properties": {
        "label": {"type": "string", "minLength": 3},
        "size": {"type": "integer", "minimum": 1000},
        "children": {"type": "array", "items": {"$ref": "#"}},
    },
    "required": ["label", "size"],
}
SUMS = 'start: term ("+" term)*\nterm: /[0-9]+/ | "(" start ")"'
CASES = {
    "schema": (
        ost.JsonSchema(TREE),
        lambda text: jsonschema.Draft202012Validator(TREE).is_valid(json.loads(text)),
    ),
    "object": (ost.JsonObject(), lambda text: isinstance(json.loads(text), dict)),
    "regex": (ost.Regex("[é龘🦩]{2,}end"), lambda text: re.fullmatch("[é龘🦩]{2,}end", text)),
    "lark": (ost.Lark(SUMS), lark.Lark(SUMS).parse),
}


def least_budget(model, prompt, constraint, **options):
    with pytest.raises(ost.GenerationError, match="close_by_limit needs") as caught:
        model.stream(prompt, constraint, max_tokens=1, close_by_limit=True, **options)
    return int(re.search(r"needs (\d+)", str(caught.value))[1])


def test_every_budget_gives_a_whole_document(tiny):
    free = tiny.generate("spaced", Person).stats.tokens
    least = least_budget(tiny, "spaced", Person)
    for budget in range(least, least + free, 3):
        result = tiny.generate("spaced", Person, max_tokens=budget, close_by_limit=True)
        assert result.value == Person.model_validate_json(result.text)
        assert result.stats.tokens <= budget
        assert (result.finish_reason == "stop") == (result.text == ANSWERS["spaced"])
        assert budget >= free or result.finish_reason == "length"
    assert result.finish_reason == "stop"


@pytest.mark.parametrize("case", CASES)
def test_random_texts_are_closed_in_time(tiny_torch, case):
    constraint, fits = CASES[case]
    for budget in (24, 40):
        options = {"max_tokens": budget, "close_by_limit": True, "temperature": 5, "seed": budget}
        for result in tiny_torch.generate(["spaced"] * 12, constraint, **options):
            assert fits(result.text), result
            assert result.value is not None and result.stats.tokens <= budget


def test_drafts_do_not_change_how_a_text_is_closed(tiny):
    options = {"max_tokens": least_budget(tiny, "indented", Person) + 6, "close_by_limit": True}
    assert (
        tiny.generate("indented", Person, **options).text
        == tiny.generate("indented", Person, drafts=False, **options).text
    )


@pytest.mark.parametrize(
    ("prompt", "marker"), [("think", "</think>"), ("ponder", "ANSWER: "), ("think", "</think>\n")]
)
def test_reasoning_is_ended_in_time(tiny_torch, prompt, marker):
    budget = least_budget(tiny_torch, prompt, Year, start_after=marker) + 3
    result = tiny_torch.generate(prompt, Year, max_tokens=budget, close_by_limit=True, start_after=marker)
    assert isinstance(result.value, Year)
    assert (result.reasoning, result.finish_reason) == ("She was born", "length")


def test_the_least_budget_is_enough_and_one_less_is_not(tiny_torch):
    assert least_budget(tiny_torch, "count", ost.Regex("~{7,}")) == 7
    assert (
        tiny_torch.generate("count", ost.Regex("~{7,}"), max_tokens=7, close_by_limit=True).value == "~" * 7
    )
