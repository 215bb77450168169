"""`beams` and `classify`, against scores from plain forward passes."""

import enum
import math
from typing import Literal

import pytest

import outlines_structured as ost
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options

from ..tiny_model import ANSWERS
from .oracle import chat_ids, score
from .random_models import transformers_model
from .records import Person
from .test_architectures import TRANSFORMERS

# The tiny model starts "one, two", which the first of these allows only to lead it astray.
TRAP = ost.Choice(["one~~~~~~", " two, three, four"])


@pytest.fixture(autouse=True)
def no_recovery(monkeypatch):
    """The loop would hide an error in a shared pass, by running each row again alone."""
    monkeypatch.setattr(Loop, "_recover", lambda _, rows, error: pytest.fail(repr(error)))


def total(result):
    return sum(token.logprob for token in result.logprobs)


def checked_total(model, tokenizer, prompt, result):
    tokens = [token.token_id for token in result.logprobs]
    assert total(result) == pytest.approx(score(model, chat_ids(tokenizer, prompt), tokens), abs=1e-2)
    return total(result)


@pytest.mark.parametrize("drafts", [True, False])
def test_beams_go_back_to_where_the_mask_led_the_model_astray(tiny, tiny_torch, tokenizer, drafts):
    greedy, found = (
        tiny.generate("count", TRAP, beams=k, repair=False, drafts=drafts, logprobs=0) for k in (1, 4)
    )
    assert (greedy.text, found.text) == TRAP.options
    assert checked_total(tiny_torch._runtime.model, tokenizer, "count", found) > total(greedy)
    assert "".join(tiny.stream("count", TRAP, beams=4)) == found.text


def test_a_text_that_the_model_is_sure_of_costs_what_greedy_does(tiny):
    greedy, found = (tiny.generate("spaced", Person, beams=k) for k in (1, 4))
    assert (found.text, found.stats) == (ANSWERS["spaced"], greedy.stats)


def test_beams_in_a_batch_find_what_they_find_alone(tiny, tiny_torch, tokenizer):
    prompts, constraints = ["count", "spaced", "birds", "think"], [TRAP, Person, ost.Regex("[a-z ]{9}"), None]
    options = {"beams": 3, "logprobs": 0, "drafts": False, "max_tokens": 60}
    results = tiny.generate(prompts, constraints, **options)
    for prompt, constraint, result in zip(prompts, constraints, results, strict=True):
        assert result.text == tiny.generate(prompt, constraint, **options).text
        checked_total(tiny_torch._runtime.model, tokenizer, prompt, result)


def test_beams_depend_on_neither_drafts_nor_the_batch(tokenizer):
    inner = transformers_model("mistral", tokenizer, TRANSFORMERS["mistral"]).double()
    model, prompts = ost.from_transformers(inner, tokenizer), list(ANSWERS)
    kinds = [ost.Regex(r"[a-f]{2} is like [a-f]{2}, and [a-f]"), ost.Regex(r"[0-9]-one two-[0-9]{3}")] * 4
    found = model.generate(prompts, kinds, beams=4)
    assert len({it.text for it in found}) > 2 and sum(it.stats.accepted for it in found) > 8
    for options in ({"drafts": False}, {"batch_size": 1}, {"batch_size": 3}):
        assert [it.text for it in model.generate(prompts, kinds, beams=4, **options)] == [
            it.text for it in found
        ]


def test_beams_close_by_the_limit_and_start_after_a_marker(tiny):
    for budget in (32, 40):
        for result in tiny.generate(
            ["birds", "think"], Person, beams=3, max_tokens=budget, close_by_limit=True
        ):
            assert isinstance(result.value, Person) and result.stats.tokens <= budget
    result = tiny.generate("think", ost.Regex(r'\{"birth_year": 2\d+\}'), beams=3, start_after="</think>")
    assert result.reasoning == "She was born in 1815." and result.value


def shares_of(model, tokenizer, prompt, spellings):
    def chance(text):
        return math.exp(score(model, chat_ids(tokenizer, prompt), tokenizer.encode(text)))

    chances = {option: sum(map(chance, texts)) for option, texts in spellings.items()}
    return {option: it / sum(chances.values()) for option, it in chances.items()}


def natural(*options):
    return {it: {it, f" {it}", it[0].upper() + it[1:], f" {it[0].upper()}{it[1:]}"} for it in options}


@pytest.mark.parametrize(
    "spellings",
    [
        natural("one, two", "one, six", "she was born", "a"),
        natural(*(f"{a}{b}~" for a in "abcde" for b in "xyz")),
        {"she": ["she", " she"], "She": ["She", " She"]},
        natural("two"),
    ],
    ids=["shared prefixes", "more paths than rows", "a shared spelling", "one option"],
)
def test_classify_adds_up_the_spellings(tiny, tiny_torch, tokenizer, spellings):
    prompts = ["count", "think"]
    for prompt, shares in zip(prompts, tiny.classify(prompts, list(spellings)), strict=True):
        assert list(shares) == list(spellings)
        assert shares == pytest.approx(
            shares_of(tiny_torch._runtime.model, tokenizer, prompt, spellings), rel=1e-2
        )


def test_classify_does_not_count_a_longer_option_for_its_start(tiny):
    assert tiny.classify("count", ["one", "one, two"])["one, two"] > 0.9


def test_classify_takes_a_literal_and_an_enum(tiny):
    word = enum.Enum("Word", {"FIRST": "one", "two": 2})
    expected = list(tiny.classify("count", ["one", "two"]).values())
    assert tiny.classify("count", word) == pytest.approx(dict(zip(word, expected, strict=True)))
    assert list(tiny.classify("count", Literal["one", "two"]).values()) == pytest.approx(expected)


def test_classify_reads_the_prompt_once(tiny_folder, tokenizer):
    model, read = ost.load(tiny_folder, runtime="transformers", prompt_cache_bytes=0), []
    hook = lambda _, __, given: read.extend(given["input_ids"].flatten().tolist())  # noqa: E731
    with model._runtime.model.register_forward_pre_hook(hook, with_kwargs=True):
        model.classify("~", ["one, two", "one, six", "she was born"])
    assert read.count(*tokenizer.encode("~")) == 1


@pytest.mark.parametrize(
    "options", ["ab", [], [""], ["1", 1], [None], 3, ["~" * 3000]], ids=lambda it: str(it)[:9]
)
def test_classify_refuses_bad_options(tiny_torch, options):
    with pytest.raises(ost.GenerationError, match=r"option|list"):
        tiny_torch.classify("count", options)


@pytest.mark.parametrize("kind", ["mistral", "bloom", "mamba", "jamba", "lfm2", "t5"])
def test_other_kinds_of_cache(tokenizer, kind):
    inner = transformers_model(kind, tokenizer, TRANSFORMERS[kind])
    model, spellings = ost.from_transformers(inner, tokenizer), natural("ab", "ac")
    expected = shares_of(inner, tokenizer, "count", spellings)
    assert model.classify("count", list(spellings)) == pytest.approx(expected, rel=1e-2)
    greedy, found = (
        model.generate("count", ost.Regex("[~^|]{4}"), beams=k, repair=False, logprobs=0) for k in (1, 4)
    )
    assert checked_total(inner, tokenizer, "count", found) >= total(greedy) - 1e-3


def test_beams_mend_a_value_in_json(tiny):
    schema = Person.model_json_schema()
    schema["properties"]["full_name"] = {"enum": ["Ada~~~~~~~~", " Lovelace"]}
    constraint = ost.JsonSchema(schema, whitespace="compact")
    greedy, found = (
        tiny.generate("compact", constraint, beams=k, repair=False, max_tokens=70, logprobs=0) for k in (1, 8)
    )
    assert greedy.text.startswith('{"full_name":"Ada~') and found.text.startswith('{"full_name":" Lovelace"')
    assert total(found) > total(greedy)


def test_a_search_of_free_text_ends_and_can_be_cancelled(tiny):
    result = tiny.generate("~", beams=4, max_tokens=30, logit_bias={tiny.vocabulary.eos_token_ids[0]: -100})
    assert (result.finish_reason, result.stats.tokens) == ("length", 30)
    assert result.stats.forward_passes <= 4 * 30
    loop, search = Loop(tiny._runtime), tiny.runner.job("~", None, Options(beams=4))
    loop.add(search)
    loop.step()
    search.cancel()
    assert loop.step() == [search] and not len(loop)
