"""Biases, penalties, min-p and `n`, and the options that shape the prompt."""

import json
import shutil
from collections import Counter

import pytest
import torch

import outlines_structured as ost
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options

from ..tiny_model import ANSWERS
from .oracle import as_batch, chat_ids, logprobs


def ids_of(result):
    return [token.token_id for token in result.logprobs]


def test_the_repetition_penalty_and_biases_are_those_of_transformers(tiny, tiny_torch, tokenizer):
    prompt, eos = chat_ids(tokenizer, "count"), tokenizer.eos_token_id
    model = tiny_torch._runtime.model
    for ours, theirs in [
        ({"repetition_penalty": 5.0}, {"repetition_penalty": 5.0}),
        ({"logit_bias": {str(eos): -100, 40: 7.0}}, {"sequence_bias": [[[eos], -100.0], [[40], 7.0]]}),
    ]:
        expected = model.generate(as_batch(model, prompt), max_new_tokens=16, **theirs)[0, len(prompt) :]
        result = tiny.generate("count", max_new_tokens=16, logprobs=0, **ours)
        assert ids_of(result) == expected.tolist() and result.text != ANSWERS["count"]


@pytest.mark.parametrize(("presence", "frequency"), [(20, 0), (0, 3), (-4, 4)])
def test_presence_and_frequency_count_only_what_was_written(tiny, tiny_torch, tokenizer, presence, frequency):
    options = {"presence_penalty": presence, "frequency_penalty": frequency}
    result = tiny.generate("count", max_tokens=14, logprobs=0, **options)
    tokens = ids_of(result)
    for at, row in enumerate(
        logprobs(tiny_torch._runtime.model, chat_ids(tokenizer, "count"), tokens).clone()
    ):
        for token, count in Counter(tokens[:at]).items():
            row[token] -= presence + frequency * count
        assert tokens[at] == row.argmax()
    assert result.text != ANSWERS["count"]


def test_a_bias_does_not_get_past_the_mask(tiny):
    assert tiny.generate("count", ost.Choice(["one"]), logit_bias={40: 100}).value == "one"


def test_min_p_keeps_the_tokens_near_the_best(tiny, tiny_torch, tokenizer):
    scores = logprobs(tiny_torch._runtime.model, chat_ids(tokenizer, "count"), [0])[0] / 6
    near = (scores - scores.max()).exp()
    share = float(near.topk(4).values[2:].mean())
    results = tiny.generate("count", n=60, temperature=6, min_p=share, seed=0, max_tokens=1, logprobs=0)
    assert {ids_of(result)[0] for result in results} == set(near.topk(3).indices.tolist())


def test_n_gives_each_prompt_a_list_with_seeds_in_a_row(tiny):
    options = {"temperature": 3, "max_tokens": 6}
    lists = tiny.generate(["count", "count"], n=2, seed=5, **options)
    texts = [tiny.generate("count", seed=seed, **options).text for seed in range(5, 9)]
    assert [[result.text for result in results] for results in lists] == [texts[:2], texts[2:]]
    assert len(set(texts)) == 4


def test_jobs_in_one_batch_keep_their_own_options(tiny):
    wanted = [{}, {"presence_penalty": 20}, {"logit_bias": {40: 50}}, {"beams": 3}, {"min_p": 0.1, "seed": 1}]
    jobs = [tiny.runner.job("count", None, Options(max_tokens=9, **options)) for options in wanted]
    loop = Loop(tiny._runtime)
    for job in jobs:
        loop.add(job)
    while len(loop):
        loop.step()
    assert [job.result().text for job in jobs] == [
        tiny.generate("count", max_tokens=9, **it).text for it in wanted
    ]


@pytest.mark.parametrize("runtime", ["transformers", "mlx"])
def test_the_models_own_settings(tiny_folder, tmp_path, runtime):
    pytest.importorskip("mlx_lm" if runtime == "mlx" else runtime)
    shutil.copytree(tiny_folder, tmp_path, dirs_exist_ok=True)
    settings = {"temperature": 4.0, "top_k": 9, "repetition_penalty": 1.5}
    (tmp_path / "generation_config.json").write_text(json.dumps({"do_sample": True, **settings}))
    model = ost.load(tmp_path, runtime=runtime)

    def text(**options):
        return model.generate("count", max_tokens=12, seed=1, **options).text

    assert text(generation_config=True) == text(**settings) != text()
    assert text(generation_config=True, temperature=0) == text(temperature=0, repetition_penalty=1.5)


def test_system_and_template_variables(tiny, monkeypatch):
    tokenizer = tiny._runtime.tokenizer
    monkeypatch.setattr(tokenizer, "chat_template", "{{ mood }}" + tokenizer.chat_template)
    job = tiny.runner.job("{{ 1 }}", None, Options(system="Be brief.", chat_template_kwargs={"mood": "calm"}))
    assert tokenizer.decode(job.prompt) == "calm<|system|>Be brief.<|end|><|user|>{{ 1 }}<|end|><|assistant|>"
    job = tiny.runner.job([{"role": "system", "content": "a"}], None, Options(system="b"))
    assert tokenizer.decode(job.prompt).startswith("<|system|>b<|end|><|system|>a")


@pytest.mark.parametrize(
    "options",
    [
        {"n": 0},
        {"n": 2, "beams": 2},
        {"beams": 0},
        {"beams": 2, "temperature": 1},
        {"min_p": 2},
        {"logprobs": -1},
        {"repetition_penalty": 0},
        {"presence_penalty": float("nan")},
        {"logit_bias": {"one": 1}},
        {"logit_bias": {10**6: 1}},
        {"logit_bias": {1: float("inf")}},
        {"system": 1},
        {"chat_template_kwargs": {"chat_template": "x"}},
        {"max_new_tokens": 3, "max_tokens": 4},
    ],
    ids=str,
)
def test_a_bad_option_is_named(tiny_torch, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tiny_torch.generate("count", **options)


def test_a_draw_is_that_of_multinomial_and_does_not_call_it(tiny_torch, monkeypatch):
    scores = torch.tensor([0.0, -torch.inf, 1.0, -1.0, -torch.inf])
    generator = torch.Generator().manual_seed(3)
    expected = [int(torch.multinomial(scores.softmax(-1), 1, generator=generator)) for _ in range(200)]
    monkeypatch.delattr(torch, "multinomial")
    draw = tiny_torch._runtime.arrays.drawer(3)
    assert [draw(scores) for _ in expected] == expected
    with pytest.raises(ost.GenerationError, match="NaN"):
        draw(scores * torch.nan)
    monkeypatch.setattr(torch.Tensor, "exponential_", lambda self, **_: self.zero_())
    assert draw(scores) == 2
