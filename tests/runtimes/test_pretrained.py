"""Pretrained models, a few tokens each."""

import re

import pytest
from pydantic import BaseModel

import outlines_structured as ost


class City(BaseModel):
    city_name: str
    country: str


def library_greedy(model, tokenizer, prompt, count):
    inputs = tokenizer(prompt, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=count, do_sample=False)[0]
    start = 0 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]
    return tokenizer.decode(ids[start:], skip_special_tokens=True)


@pytest.fixture(params=["transformers", "mlx"])
def smollm(request):
    if request.param == "mlx":
        return ost.from_mlxlm(*request.getfixturevalue("smollm_mlx"))
    return ost.from_transformers(*map(request.getfixturevalue, ("smollm_model", "smollm_tokenizer")))


def test_smollm_fills_a_class(smollm):
    messages = [
        {"role": "system", "content": "Answer in JSON."},
        {"role": "user", "content": "Name the capital of France."},
    ]
    result = smollm.generate(messages, City, max_tokens=40)
    assert (result.value, result.finish_reason) == (City(city_name="Paris", country="France"), "stop")
    assert result.stats.forward_passes < 0.7 * result.stats.tokens


def test_a_model_without_a_chat_template(gpt2_model, gpt2_tokenizer):
    model = ost.from_transformers(gpt2_model, gpt2_tokenizer)
    free, dated, chat = model.generate(
        [
            "One, two, three,",
            "The war ended on ",
            [{"role": "user", "content": "Hi"}, {"role": "user", "content": "Well?"}],
        ],
        [None, ost.Regex("[0-9]{4}-[0-9]{2}"), ost.Choice(["yes", "no"])],
        max_tokens=7,
    )
    assert free.text == library_greedy(gpt2_model, gpt2_tokenizer, "One, two, three,", 7)
    assert re.fullmatch(r"\d{4}-\d\d", dated.value)
    assert chat.value in ("yes", "no")


def test_an_encoder_decoder_model(t5_model, t5_tokenizer):
    model = ost.from_transformers(t5_model, t5_tokenizer)
    prompt = "Translate to German: The house is wonderful."
    assert model.generate(prompt, max_tokens=8).text == library_greedy(t5_model, t5_tokenizer, prompt, 8)
    pattern = ost.Regex(" Das Haus ist sehr (schön|wunderbar), nicht wahr")
    drafted, plain = (model.generate(prompt, pattern, drafts=drafts) for drafts in (True, False))
    assert drafted.value == plain.value
    assert drafted.stats.forward_passes < plain.stats.forward_passes
    with pytest.raises(ost.ConstraintError, match=r"\{"):
        model.generate(prompt, City)
