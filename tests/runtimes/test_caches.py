"""Each runtime's cache, through joins, leaves and ragged drops, against forward passes with no cache."""

import random

import numpy as np
import pytest
import torch

from outlines_structured.generation.runtimes import key_values
from outlines_structured.generation.runtimes.transformers import TransformersRuntime

from .random_models import MAMBA, SIZES, WINDOWS, mlx_model, transformers_model

# The model type, its settings, and whether its cache can drop tokens and be shared.
TRANSFORMERS = [
    ("llama", SIZES, True, True),
    ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 2}, True, True),
    ("opt", {**SIZES, "ffn_dim": 32, "word_embed_proj_dim": 32}, True, True),
    ("mistral", {**SIZES, **WINDOWS}, True, True),
    ("gemma3_text", {**SIZES, **WINDOWS, "layer_types": ["sliding_attention", "full_attention"]}, True, True),
    ("bloom", {"hidden_size": 32, "n_layer": 2, "n_head": 2}, True, False),
    ("mamba", MAMBA, False, False),
    ("lfm2", {**SIZES, "layer_types": ["conv", "full_attention"]}, False, False),
    ("rwkv", {"hidden_size": 32, "num_hidden_layers": 2}, False, False),
]
MLX = [
    ("llama", {**SIZES, "rms_norm_eps": 1e-5}, True),
    ("gemma3_text", {**SIZES, **WINDOWS, "sliding_window_pattern": 2}, True),
    ("mamba", MAMBA, False),
]


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    """So that buffers grow, and gaps are closed, within a few steps."""
    monkeypatch.setattr(key_values, "_SPARE_COLUMNS", 3)


def exercise(runtime, whole_pass):
    rng = random.Random(0)

    def tokens(count):
        return [rng.randrange(5, 200) for _ in range(count)]

    def step(cache, texts, rows):
        logits = cache.step(rows, len(rows[0]))
        for number, (text, row) in enumerate(zip(texts, rows, strict=True)):
            text += row
            np.testing.assert_allclose(
                np.array(logits[number].tolist()), whole_pass(text)[-len(row) :], atol=2e-4
            )

    def start():
        prompt, text = tokens(rng.randint(1, 9)), []
        cache = runtime.new_cache([prompt])
        step(cache, [text], [prompt])
        return cache, text

    cache, text = start()
    texts = [text]
    for turn in range(10):
        if runtime.can_batch and turn % 2 == 0:
            other, text = start()
            cache.extend(other)
            texts.append(text)
        if runtime.can_batch and turn % 3 == 2:
            rows = sorted(rng.sample(range(len(texts)), len(texts) - 1))
            cache.keep(rows)
            texts = [texts[row] for row in rows]
        if runtime.can_batch and turn % 4 == 3:
            rows = rng.choices(range(len(texts)), k=len(texts) + 1)
            cache.keep(rows)
            texts = [list(texts[row]) for row in rows]
        width = rng.randint(1, 5) if runtime.can_drop else 1
        step(cache, texts, [tokens(width) for _ in texts])
        counts = [rng.randrange(width) for _ in texts]
        if any(counts):
            cache.drop(counts)
            texts = [text[: len(text) - count] for text, count in zip(texts, counts, strict=True)]


@pytest.mark.parametrize(
    ("kind", "settings", "can_drop", "can_batch"), TRANSFORMERS, ids=[case[0] for case in TRANSFORMERS]
)
def test_transformers(tokenizer, kind, settings, can_drop, can_batch):
    model = transformers_model(kind, tokenizer, settings)
    runtime = TransformersRuntime(model, tokenizer)
    assert (runtime.can_drop, runtime.can_batch) == (can_drop, can_batch)
    exercise(runtime, lambda text: model(torch.tensor([text])).logits[0].detach().numpy())


@pytest.mark.parametrize(("kind", "settings", "is_plain"), MLX, ids=[case[0] for case in MLX])
def test_mlx(tokenizer, kind, settings, is_plain):
    model = mlx_model(kind, tokenizer, settings)
    import mlx.core as mx

    from outlines_structured.generation.runtimes.mlx import MlxRuntime

    runtime = MlxRuntime(model, tokenizer)
    assert runtime.can_drop == runtime.can_batch == is_plain
    exercise(runtime, lambda text: np.array(model(mx.array([text]))[0]))


def test_a_ragged_drop_copies_nothing_and_a_row_that_leaves_moves_one(tiny, monkeypatch):
    cache = tiny._runtime.new_cache([[7]] * 4)
    cache.step([[7] * 40] * 4, 1)
    buffers, read, copied = dict(cache.buffers), cache.read, []
    monkeypatch.setattr(cache, "read", lambda row: copied.append(row) or read(row))
    cache.drop([0, 3, 1, 2])
    cache.step([[7]] * 4, 1)
    assert copied == []
    cache.keep([0, 3, 2])
    cache.step([[7]] * 3, 1)
    assert copied == [3] and all(cache.buffers[slot] is buffer for slot, buffer in buffers.items())
