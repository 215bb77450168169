"""A prefix is read once, within the budget, and nothing else changes."""

import random

import pytest
import torch

import outlines_structured as ost
from outlines_structured.generation.job import Job
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options

from .oracle import logprobs
from .random_models import SIZES, mlx_model, transformers_model

PREFIX = random.Random(0).choices(range(5, 200), k=120)


@pytest.fixture
def run(tiny, tiny_torch):
    """Answers prompts of token ids, and checks every logprob against a pass with no cache."""

    def run(*prompts):
        jobs = [Job(tiny._runtime, prompt, Options(max_tokens=4, logprobs=0)) for prompt in prompts]
        for job in tiny.runner.run(jobs, 16, False):
            rows = logprobs(tiny_torch._runtime.model, job.prompt, job.tokens)
            expected = [float(row[token]) for row, token in zip(rows, job.tokens, strict=True)]
            assert [token.logprob for token in job.logprobs] == pytest.approx(expected, abs=1e-3)
        return jobs

    tiny._runtime.cache_prompts(None)
    yield run
    tiny._runtime.cache_prompts(None)


def cached(jobs):
    return [job.result().stats.cached_tokens for job in jobs]


def test_a_later_request_takes_the_longest_known_prefix(run):
    (first,) = run(PREFIX)
    turn = [*first.history, 7, 8]
    later = run(PREFIX, [*PREFIX[:50], 1, 2], turn, [1, *PREFIX])
    assert cached([first, *later]) == [0, 119, 50, len(first.history) - 1, 0]
    assert cached(run([*PREFIX[:50], 1, 2, 3])) == [52]


@pytest.mark.parametrize("repeats", [1, 5], ids=["one pass", "chunks"])
def test_a_batch_reads_its_common_prefix_once(run, repeats):
    prefix = PREFIX * repeats
    assert cached(run(*([*prefix, end, end] for end in range(1, 5)))) == [0] + [len(prefix)] * 3


def test_the_budget_holds_and_the_oldest_text_goes(tiny, run):
    run(PREFIX)
    budget = int(tiny._runtime.prompt_cache.size * 2.5)
    tiny._runtime.cache_prompts(budget)
    for start in (1, 2, 1, 3):
        run([start, *PREFIX])
        assert 0 < tiny._runtime.prompt_cache.size <= budget
    assert cached(run([1, *PREFIX], [2, *PREFIX])) == [120, 0]
    run(PREFIX * 4)
    assert 240 < cached(run(PREFIX * 4))[0] < 320 and tiny._runtime.prompt_cache.size <= budget
    tiny._runtime.cache_prompts(0)
    assert cached(run(PREFIX) + run(PREFIX)) == [0, 0]


def test_scopes_share_neither_entries_nor_a_wait(tiny, run):
    def read(*scopes):
        loop = Loop(tiny._runtime)
        jobs = [Job(tiny._runtime, PREFIX, Options(max_tokens=1)) for _ in scopes]
        for job, scope in zip(jobs, scopes, strict=True):
            loop.add(job, scope)
        assert loop.step() == jobs
        return cached(jobs)

    assert read(None, None) == [0, 0] and tiny._runtime.prompt_cache.size == 0
    assert read("ann", "bob", None) == [0, 0, 0]
    assert read("ann", "eve", None, "") == [119, 0, 0, 0]


@pytest.fixture(params=["fused AdamW", "data", "mlx"])
def changing(request, tokenizer):
    """A function that wraps a model, and one that changes its weights in place."""
    if request.param == "mlx":
        inner = mlx_model("llama", tokenizer, {**SIZES, "rms_norm_eps": 1e-5})
    else:
        inner = transformers_model("llama", tokenizer, SIZES)

    def change():
        weight = inner.model.layers[0].self_attn.v_proj.weight
        if request.param == "fused AdamW":
            weight.grad = torch.ones_like(weight)
            torch.optim.AdamW([weight], lr=0.1, fused=True).step()
        else:
            weight = weight.data if request.param == "data" else weight
            weight *= 8

    wrap = ost.from_mlxlm if request.param == "mlx" else ost.from_transformers
    return lambda **options: wrap(inner, tokenizer, **options), change


def test_a_model_of_the_caller_shares_only_within_a_call(changing):
    model = changing[0]()
    for _ in range(2):
        first, second = model.generate(["~" * 80] * 2, max_tokens=1)
        assert first.stats.cached_tokens == 0 < second.stats.cached_tokens


def test_a_cache_that_was_asked_for_is_forgotten_when_the_weights_change(changing):
    wrap, change = changing
    model = wrap(prompt_cache_bytes=1 << 20)

    def count():
        return model.generate("~" * 40, max_tokens=1).stats.cached_tokens

    assert count() == 0 < count()
    begun = model.stream("~" * 40, ost.Regex("[a-z]{20}"), repair=False)
    next(begun)
    change()
    model.generate("another", max_tokens=1)
    assert begun.result.text  # it ends with keys from the old weights
    assert count() == 0 < count()
