"""Each runtime's cache, through joins, leaves and ragged drops, against forward passes with no cache."""

import random

import numpy as np
import pytest

import outlines_structured as ost
from outlines_structured.generation.runtimes import key_values, recurrent
from outlines_structured.generation.runtimes.row_cache import Prefix

from .oracle import plain_logits
from .random_models import ARGUMENTS, HYBRIDS, SIZES, WINDOWS, mlx_model, transformers_model

# The model type, its settings, and whether its cache can drop tokens and be shared.
TRANSFORMERS = [
    ("llama", SIZES, True, True),
    ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 2}, True, True),
    ("opt", {**SIZES, "ffn_dim": 32, "word_embed_proj_dim": 32}, True, True),
    ("mistral", {**SIZES, **WINDOWS}, True, True),
    ("mistral", {**SIZES, **WINDOWS, "sliding_window": 14}, True, True),
    ("gemma3_text", {**SIZES, **WINDOWS, "layer_types": ["sliding_attention", "full_attention"]}, True, True),
    ("bloom", {"hidden_size": 32, "n_layer": 2, "n_head": 2}, True, False),
    ("mamba", HYBRIDS["mamba"], True, True),
    ("lfm2", HYBRIDS["lfm2"], True, True),
    ("rwkv", {"hidden_size": 32, "num_hidden_layers": 2}, False, False),
]
MLX = {
    "llama": ARGUMENTS,
    "gemma3_text": {**SIZES, **WINDOWS, "sliding_window_pattern": 2},
    "falcon_h1": HYBRIDS["falcon_h1"],
}


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    """So that buffers grow, gaps are closed and windows forget within a few steps."""
    monkeypatch.setattr(key_values, "_FEWEST_SPARE", 3)
    monkeypatch.setattr(recurrent, "_SPACING", 4)


def exercise(runtime, whole_pass, seed=0):
    rng = random.Random(seed)

    def tokens(count):
        return [rng.randrange(5, 200) for _ in range(count)]

    def step(cache, texts, rows):
        logits = cache.step(rows, len(rows[0]))
        for number, (text, row) in enumerate(zip(texts, rows, strict=True)):
            text += row
            np.testing.assert_allclose(
                np.array(logits[number].tolist()), whole_pass(text)[-len(row) :], atol=2e-4
            )

    def start(prefix):
        text = list(prefix.tokens)
        cache = runtime.new_cache([text], [prefix])
        step(cache, [text], [tokens(rng.randint(1, 9))])
        return cache, text

    cache, text = start(Prefix())
    texts = [text]
    for turn in range(14):
        if runtime.can_batch and turn % 2 == 0:
            other, text = start(cache.prefix(0, texts[0]) if turn % 4 else Prefix())
            cache.extend(other)
            texts.append(text)
        if runtime.can_batch and turn % 3 == 2:
            rows = sorted(rng.sample(range(len(texts)), rng.randint(1, len(texts) - 1)))
            cache.keep(rows)
            texts = [texts[row] for row in rows]
        if runtime.can_batch and turn % 4 == 3:
            rows = rng.choices(range(len(texts)), k=len(texts) + 1)
            cache.keep(rows)
            texts = [list(texts[row]) for row in rows]
        width = rng.randint(1, 5) if runtime.can_drop else 1
        before = list(map(len, texts))
        step(cache, texts, [tokens(width) for _ in texts])
        for row, text in enumerate(texts if runtime.can_drop else []):
            assert cache.reach(row, before[row]) == before[row]
            wanted = max(0, len(text) - rng.choice([0, 0, 0, 1, 2, width + 3]))
            del text[cache.reach(row, wanted) or len(text) :]
        counts = [length - len(text) for length, text in zip(cache.lengths, texts, strict=True)]
        if any(counts):
            cache.drop(counts)
        cache.settle([len(text) - rng.choice([0, 0, 4]) for text in texts])


@pytest.mark.parametrize(
    ("kind", "settings", "can_drop", "can_batch"), TRANSFORMERS, ids=[case[0] for case in TRANSFORMERS]
)
def test_transformers(tokenizer, kind, settings, can_drop, can_batch):
    model = transformers_model(kind, tokenizer, settings)
    runtime = ost.from_transformers(model, tokenizer)._runtime
    assert (runtime.can_drop, runtime.can_batch) == (can_drop, can_batch)
    exercise(runtime, lambda text: plain_logits(model, text).numpy())


@pytest.mark.parametrize("kind", MLX)
def test_mlx(tokenizer, kind):
    model = mlx_model(kind, tokenizer, MLX[kind])
    import mlx.core as mx

    runtime = ost.from_mlxlm(model, tokenizer)._runtime
    assert runtime.can_drop and runtime.can_batch
    exercise(runtime, lambda text: np.array(model(mx.array([text]))[0]))


def test_a_ragged_drop_and_a_row_that_leaves_keep_the_buffers(tiny):
    cache = tiny._runtime.new_cache([[7] * 40] * 4, [Prefix()] * 4)
    cache.step([[7] * 40] * 4, 1)
    buffers = dict(cache.whole.buffers)
    cache.drop([0, 3, 1, 2])
    cache.step([[7]] * 4, 1)
    cache.keep([0, 3, 2])
    cache.settle(cache.lengths)
    cache.step([[7]] * 3, 1)
    assert all(cache.whole.buffers[slot] is buffer for slot, buffer in buffers.items())
