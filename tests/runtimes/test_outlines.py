"""A program for Outlines, with only its import changed."""

import datetime
import enum
import re
from typing import Literal

import pytest

import outlines_structured as ost

from ..helpers import fits

outlines = pytest.importorskip("outlines")
types = outlines.types


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


def test_its_objects_are_taken(tiny_torch):
    chat = outlines.inputs.Chat([{"role": "user", "content": "go"}])
    terms = [
        types.Regex("null"),
        types.CFG('start: "null"'),
        types.Choice(["null"]),
        types.JsonSchema({"type": "null"}, ""),
    ]
    assert tiny_torch.batch([chat] * 4, terms, max_new_tokens=5) == ["null"] * 4
    assert tiny_torch(chat, output_type=ost.Concat(*terms)) == "null" * 4
    assert ost.to_gbnf(terms[0]) == ost.to_gbnf(ost.Regex("null"))
    for name in ("native", "regex"):
        backend = ost.get_backend(name, tiny_torch.vocabulary)
        assert not backend.compile(terms[0]).matcher().is_complete
        assert isinstance(backend.get_logits_processor(terms[2], start_after="x"), ost.LogitsProcessor)
    for term, cause in [
        (terms[1].optional(), "CFG inside"),
        (types.JsonSchema({}, " ?"), "whitespace_pattern"),
    ]:
        with pytest.raises(ost.ConstraintError, match=cause):
            tiny_torch(chat, term)


EVEN = types.JsonSchema({"type": "integer", "multipleOf": 2})


@pytest.mark.parametrize(
    ("term", "accepted", "rejected"),
    [
        (types.either("a.b", types.digit.between(2, 3)), ["a.b", "12", "123"], ["axb", "1", "1234"]),
        ("#" + types.one_or_more(types.digit) + types.optional("!"), ["#1", "#12!"], ["#", "#1!!"]),
        (types.Choice([datetime.date, "never"]), ["2031-05-04", "never"], ["soon"]),
        (types.either(EVEN, "none"), ["4", "none"], ["3", "no"]),
        (types.at_most(2, EVEN + ";"), ["", "2;4;"], ["1;", "2;4;6;"]),
        (types.at_least(2, EVEN + ";"), ["2;4;", "2;4;6;"], ["2;"]),
    ],
)
def test_terms_combine(byte_backend, term, accepted, rejected):
    compiled = byte_backend.compile(term)
    assert [text for text in accepted + rejected if fits(compiled, text)] == accepted


def test_its_first_examples_give_the_same_texts(smollm_model, smollm_tokenizer):
    ours, theirs = (it.from_transformers(smollm_model, smollm_tokenizer) for it in (ost, outlines))
    for prompt, output_type in [
        ("Is 'what a lovely day' Positive or Negative?", Literal["Positive", "Negative"]),
        ("Is an elephant small or large?", Size),
        ("True or False: ice is cold.", bool),
    ]:
        options = {"max_new_tokens": 8, "do_sample": False}
        assert ours(prompt, output_type=output_type, **options) == theirs(prompt, output_type, **options)


def test_a_type_that_is_no_container_comes_bare(tiny_torch):
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", tiny_torch("go", datetime.date))
    assert tiny_torch("go", Literal["a"] | None) in ("a", "None")
    assert "".join(tiny_torch.stream("go", output_type=Literal["a"])) == "a"
    assert tiny_torch.generate("go", Literal["a"]).text == '"a"'


def test_do_sample(tiny_torch):
    def texts(**options):
        return {tiny_torch.generate("what?", max_tokens=6, seed=seed, **options).text for seed in range(5)}

    assert len(texts(do_sample=False, temperature=5.0)) == 1 < len(texts(do_sample=True, temperature=5.0))
    assert texts(do_sample=True) == texts(temperature=1.0)


def test_a_text_that_was_cut_off_comes_with_a_warning(tiny_torch):
    with pytest.warns(RuntimeWarning, match="cut off at 2 tokens") as caught:
        assert "one, two".startswith(tiny_torch("count", max_new_tokens=2))
    assert caught[0].filename == __file__


def test_an_option_that_is_near_none_gets_no_hint(tiny_torch):
    with pytest.raises(TypeError, match="'pad_token_id'; the known ones"):
        tiny_torch("count", pad_token_id=0)
