"""Rows that rewrite their text or branch, on each kind of cache: their logits, and what they read for it."""

import random
from functools import cache

import numpy as np
import pytest

import outlines_structured as ost
from outlines_structured.generation.job import Job
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options
from outlines_structured.generation.row import Row
from outlines_structured.generation.runtimes.row_cache import RowCache

from .oracle import plain_logits
from .random_models import HYBRIDS, SIZES, WINDOWS, mlx_model, transformers_model

MODELS = {
    "llama": SIZES,
    "mistral": {**SIZES, **WINDOWS},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 2},
    "rwkv": {"hidden_size": 32, "num_hidden_layers": 2},
    "lfm2": HYBRIDS["lfm2"],
}
PROMPT = "~" * 300


@pytest.fixture(autouse=True)
def no_second_try(monkeypatch):
    monkeypatch.setattr(Loop, "_recover", lambda _, jobs, error: pytest.fail(repr(error)))


@pytest.fixture
def passes(monkeypatch):
    """The rows and the width of each pass."""
    seen, step = [], RowCache.step

    def note(cache, rows, wanted):
        seen.append((len(rows), len(rows[0])))
        return step(cache, rows, wanted)

    monkeypatch.setattr(RowCache, "step", note)
    return seen


class Scribbler(Row):
    """Drafts, accepts, adds and rewrites tokens at random, and checks the logits that it is given."""

    def __init__(self, runtime, whole_pass, seed, *, may_rewrite_prompt):
        self.rng = random.Random(seed)
        super().__init__(runtime, self.tokens(self.rng.randint(20, 40)), None)
        self.whole_pass, self.turns, self.can_draft = whole_pass, 10, runtime.can_drop
        self.floor = 1 if may_rewrite_prompt else len(self.prompt)

    @property
    def settled(self):
        return len(self.prompt)

    def tokens(self, count):
        return self.rng.choices(range(5, 200), k=count)

    def draft(self):
        return self.tokens(self.rng.choice([0, 2, 5]) * self.can_draft)

    def verify(self, draft, logits):
        expected = self.whole_pass(self.history + draft)[-len(draft) - 1 :]
        np.testing.assert_allclose(logits[: len(draft) + 1].tolist(), expected, atol=3e-4)
        equal = self.rng.randint(0, len(draft))
        self.history += draft[:equal] + self.tokens(1)
        if self.rng.random() < 0.4:
            at = self.rng.randint(self.floor, len(self.history) - 1)
            self.rewrite(at, self.tokens(self.rng.choice([1, 3, 70])))
        self.turns -= 1
        if not self.turns:
            self.cancel()
        return equal


def finish(runtime, rows):
    loop = Loop(runtime)
    for row in rows:
        loop.add(row)
    while len(loop):
        loop.step()


@pytest.mark.parametrize("kind", MODELS)
def test_a_row_that_rewrites_its_text_gets_the_logits_of_the_new_one(tokenizer, kind):
    model = transformers_model(kind, tokenizer, MODELS[kind])
    runtime = ost.from_transformers(model, tokenizer)._runtime

    def whole_pass(text):
        return plain_logits(model, text).numpy()

    seeds = range(4 if runtime.can_drop else 1)
    rows = [Scribbler(runtime, whole_pass, seed, may_rewrite_prompt=seed % 2) for seed in seeds]
    finish(runtime, rows)
    assert [row.turns for row in rows] == [0] * len(rows)


@pytest.fixture(scope="module", params=["transformers", "mlx"])
def hybrid(request, tokenizer):
    """A function that wraps a model with recurrent layers."""
    if request.param == "mlx":
        model, wrap = mlx_model("lfm2", tokenizer, HYBRIDS["lfm2"]), ost.from_mlxlm
    else:
        model, wrap = transformers_model("qwen3_5", tokenizer, HYBRIDS["qwen3_5"]), ost.from_transformers
    return cache(lambda **options: wrap(model, tokenizer, **options))


def read(passes):
    count = sum(width for _, width in passes)
    passes.clear()
    return count


def test_a_hybrid_goes_back_without_reading_its_prompt_again(hybrid, passes):
    model = hybrid(prompt_cache_bytes=0)
    passes.clear()
    result = model.generate(PROMPT, ost.Regex("[a-z]{12}"), beams=4)
    assert max(rows for rows, _ in passes) > 1 and read(passes) < 2 * result.stats.prompt_tokens
    shares = model.classify(PROMPT, ["abc", "abd", "xyz", "xya"])
    assert max(rows for rows, _ in passes) > 1 and read(passes) < 2 * result.stats.prompt_tokens
    alone = model.classify(PROMPT, ["abc", "xyz"])
    assert alone["abc"] / alone["xyz"] == pytest.approx(shares["abc"] / shares["xyz"], rel=1e-3)


def test_a_hybrid_takes_drafts_and_shares_passes(hybrid, passes):
    model = hybrid(prompt_cache_bytes=0)
    record = ost.Regex("first=[0-9], second=[0-9], third=[0-9]")
    prompts = ["a", "bb", "ccc", "dddd"]
    plain = [model.generate(prompt, record, drafts=False) for prompt in prompts]
    passes.clear()
    together = model.generate(prompts, record)
    assert [it.text for it in together] == [it.text for it in plain]
    assert all(it.stats.accepted for it in together)
    assert len(passes) < sum(it.stats.forward_passes for it in plain) / 3


def test_a_hybrid_goes_on_from_the_end_of_a_message(hybrid, tokenizer):
    model, plain = hybrid(prompt_cache_bytes=1 << 22), hybrid(prompt_cache_bytes=0)

    def cached(*texts):
        roles = ["system", "user", "assistant", "user"]
        messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
        result, expected = (it.generate(messages, max_tokens=3, logprobs=0) for it in (model, plain))
        assert [it.logprob for it in result.logprobs] == pytest.approx(
            [it.logprob for it in expected.logprobs], abs=1e-3
        )
        return result.stats.cached_tokens

    assert cached("~" * 100, "^" * 200) == 0
    assert cached("~" * 100, "^" * 200, "another answer", "?") == 304
    assert cached("~" * 100, "^" * 100 + "!" * 100) == 102
    assert cached("~" * 100, "^" * 100 + "?" * 100) == 203  # where the one before it parted


def test_a_hybrids_batch_reads_its_common_prefix_once(hybrid):
    results = hybrid().generate([f"{PROMPT}{end * 60}" for end in "!?^"], max_tokens=1)
    assert [result.stats.cached_tokens for result in results] == [0, 301, 301]


def test_old_checkpoints_make_room_for_a_growing_text(tokenizer):
    model = transformers_model("mamba2", tokenizer, HYBRIDS["mamba2"])
    runtime = ost.from_transformers(model, tokenizer, prompt_cache_bytes=15_000)._runtime
    for turn in range(1, 8):
        job = Job(runtime, [7] * 60 * turn, Options(max_tokens=1))
        finish(runtime, [job])
        assert job.work.cached_tokens == 60 * (turn - 1) and 0 < runtime.prompt_cache.size <= 15_000
