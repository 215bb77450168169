"""What the runtimes hold while they run, and where."""

import gc

import pytest
import torch

import outlines_structured as ost
from outlines_structured.generation.job import Job
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options

from ..tiny_model import ANSWERS
from .random_models import ARGUMENTS, SIZES, WINDOWS, mlx_model, transformers_model


def most_tokens_held(runtime, lengths, steps, window=None):
    """The most room, in tokens, that the caches had between two steps."""
    loop, never_end = Loop(runtime), dict.fromkeys(runtime.vocabulary.eos_token_ids, -100)
    for length in lengths:
        loop.add(Job(runtime, [7] * length, Options(max_tokens=steps, logit_bias=never_end)), None)
    most = 0
    while len(loop):
        loop.step()
        parts = [group.cache.by_window[window] for group in loop._groups if group.cache]
        size = sum(buffer.nbytes for part in parts for buffer in part.buffers.values())
        most = max(most, size / parts[0].token_bytes if parts else 0)
    return most


@pytest.mark.parametrize("lengths", [[945] + [30] * 15, range(40, 800, 100)], ids=["one long", "spread"])
def test_a_batch_holds_about_the_sum_of_its_rows(tiny, lengths):
    assert (
        sum(lengths) < most_tokens_held(tiny._runtime, lengths, 20) < 1.5 * (sum(lengths) + 20 * len(lengths))
    )


@pytest.mark.parametrize("runtime", ["transformers", "mlx"])
def test_a_sliding_window_holds_little_more_than_its_size(tokenizer, runtime):
    settings = {**SIZES, **WINDOWS, "sliding_window": 128}
    if runtime == "mlx":
        settings |= {"sliding_window_pattern": 2}
        model = ost.from_mlxlm(mlx_model("gemma3_text", tokenizer, settings), tokenizer)
    else:
        model = ost.from_transformers(transformers_model("mistral", tokenizer, settings), tokenizer)
    assert 128 <= most_tokens_held(model._runtime, [1100], 40, 128) < 128 * 1.3


def test_a_model_whose_embedding_is_offloaded(tiny_folder, tmp_path):
    pytest.importorskip("accelerate")
    parts = dict.fromkeys(["model.layers", "model.norm", "model.rotary_emb", "lm_head"], "cpu")
    for places in (
        {**parts, "model.embed_tokens": "disk"},
        dict.fromkeys([*parts, "model.embed_tokens"], "disk"),
    ):
        model = ost.load(tiny_folder, runtime="transformers", device_map=places, offload_folder=tmp_path)
        assert model._runtime.model.device == torch.device("meta")
        assert model(["count", "birds"]) == [ANSWERS["count"], ANSWERS["birds"]]


@pytest.mark.parametrize("runtime", ["transformers", "mlx"])
def test_a_gguf_file_is_told_where_to_go(tmp_path, runtime):
    (tmp_path / "model.Q4.GGUF").write_bytes(b"GGUF\x03")
    for name in (tmp_path / "model.Q4.GGUF", tmp_path):
        with pytest.raises(ost.GenerationError, match="llama-cpp-python"):
            ost.load(name, runtime=runtime)


@pytest.fixture
def on_mlx(tokenizer):
    return ost.from_mlxlm(mlx_model("llama", tokenizer, ARGUMENTS), tokenizer)


def test_mlx_wires_memory_while_any_loop_runs(on_mlx, monkeypatch):
    import mlx.core as mx

    limits = [5]
    gc.collect()
    monkeypatch.setattr(mx, "device_info", lambda: {"max_recommended_working_set_size": 1 << 33})
    monkeypatch.setattr(mx, "set_wired_limit", lambda limit: limits.append(limit) or limits[-2])
    on_mlx.generate("count", max_tokens=3)
    assert limits == [5, 1 << 33, 5]
    stream = on_mlx.stream("count", ost.Regex("[a-z]{40}"), repair=False)
    next(stream)
    on_mlx.generate("count", max_tokens=3)
    assert limits == [5, 1 << 33, 5, 1 << 33]
    del stream
    gc.collect()
    assert limits[-1] == 5


def test_mlx_computes_no_head_for_a_prompt_and_leaves_little_in_the_pool(tokenizer):
    inner = mlx_model("llama", tokenizer, {**ARGUMENTS, "vocab_size": 30_000})
    import mlx.core as mx

    model = ost.from_mlxlm(inner, tokenizer)
    logits_of_a_chunk = 400 * 30_000 * 4
    limit, before = mx.set_cache_limit(2 << 30), mx.get_active_memory()
    try:
        mx.reset_peak_memory()
        stream = model.stream("~" * 1000, ost.Regex("[a-z]{40}"), repair=False)
        next(stream)
        assert mx.get_peak_memory() - before < logits_of_a_chunk / 2
        assert mx.get_cache_memory() < 1 << 20
    finally:
        mx.set_cache_limit(limit)
