"""The loop against each library's own, on a tiny random model of each kind of cache.

A random model repeats itself, so the texts would hide a fault. The logits of every step are compared.
"""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import outlines_structured as ost
from outlines_structured.generation.job import Job
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options

from .oracle import as_batch
from .random_models import ARGUMENTS, HYBRIDS, MAMBA, SIZES, WINDOWS, mlx_model, transformers_model

STEPS = 8
CHUNK_SIZE = 48
PROMPTS = [random.Random(at).choices(range(5, 200), k=k) for at, k in enumerate([2, 6, 6, CHUNK_SIZE + 40])]

LONGROPE = {
    "original_max_position_embeddings": 8,
    "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8},
}
PROPHETNET = {
    **{"hidden_size": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "max_position_embeddings": 600},
    **{"num_encoder_layers": 1, "num_decoder_layers": 1, "init_std": 0.2},
}
GPT2 = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_inner": 32, "n_positions": 1024}
TRANSFORMERS = {
    "mistral": {**SIZES, **WINDOWS},
    "phi3": {**SIZES, **LONGROPE},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 2},
    **HYBRIDS,
    "falcon_mamba": MAMBA,
    "rwkv": {"hidden_size": 32, "num_hidden_layers": 2},
    "recurrent_gemma": {**SIZES, "attention_window_size": 4, "block_types": ["recurrent", "attention"]},
    "prophetnet": PROPHETNET,
    "t5": {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_layers": 1, "decoder_start_token_id": 0},
}
MLX = {
    "gemma3_text": {**SIZES, **WINDOWS, "sliding_window_pattern": 2},
    "gpt_bigcode": {**GPT2, "layer_norm_epsilon": 1e-5},
    "afm7": {"hidden_dim": 32, "num_layers": 3, "num_kv_reuse_layers": 1, "num_heads": 2, "num_kv_heads": 1},
    "plamo3": {**ARGUMENTS, **WINDOWS, "sliding_window_pattern": 2},
    **HYBRIDS,
}


def check(runtime, answers, monkeypatch):
    """Runs each prompt alone, then all together. `answers` has the host's tokens and logits for each."""
    # The loop would hide an error in a shared pass, by running each job again alone.
    monkeypatch.setattr(Loop, "_recover", lambda _, jobs, error: pytest.fail(repr(error)))
    if runtime.can_drop:
        runtime.chunk_size = CHUNK_SIZE
    cases = list(zip(PROMPTS, answers, strict=True))
    for batch in [*([case] for case in cases), cases]:
        loop = Loop(runtime)
        seen = [follow(runtime, loop, prompt, tokens) for prompt, (tokens, _) in batch]
        while len(loop):
            loop.step()
        for logits, (_, (_, expected)) in zip(seen, batch, strict=True):
            np.testing.assert_allclose(logits, expected, atol=1e-3 * expected.std())


def follow(runtime, loop, prompt, tokens):
    """Adds a job that writes `tokens`, with drafts that are partly right. Returns the logits that it sees."""
    seen = []

    def sample(logits):
        seen.append(logits.tolist())
        return tokens[len(seen) - 1]

    runtime.sampler = lambda _: sample
    job = Job(runtime, prompt, Options(max_tokens=STEPS))
    if runtime.can_drop:
        job.draft = lambda: [*tokens[len(seen) :][:2], 1]
    loop.add(job)
    return seen


@pytest.mark.parametrize("kind", TRANSFORMERS)
def test_transformers(tokenizer, kind, monkeypatch):
    model = transformers_model(kind, tokenizer, TRANSFORMERS[kind])
    answers = []
    for prompt in PROMPTS:
        output = model.generate(
            as_batch(model, prompt),
            min_new_tokens=STEPS,
            max_new_tokens=STEPS,
            output_logits=True,
            return_dict_in_generate=True,
        )
        answers.append((output.sequences[0, -STEPS:].tolist(), torch.cat(output.logits).cpu().numpy()))
    runtime = ost.from_transformers(model, tokenizer, prompt_cache_bytes=1 << 20)._runtime
    assert kind not in HYBRIDS or (runtime.can_drop and runtime.can_batch and runtime.prompt_cache)
    check(runtime, answers, monkeypatch)


@pytest.mark.parametrize("kind", MLX)
def test_mlx(tokenizer, kind, monkeypatch):
    model = mlx_model(kind, tokenizer, MLX[kind])
    import mlx.core as mx
    from mlx_lm.generate import generate_step

    def answer(prompt):
        seen = []

        def never_end(_, logits):
            seen.append(logits[0])
            return logits.at[:, tokenizer.eos_token_id].add(-1e4)

        steps = generate_step(mx.array(prompt), model, max_tokens=STEPS, logits_processors=[never_end])
        return [token for token, _ in steps], np.array(mx.stack(seen[:STEPS]))

    runtime = ost.from_mlxlm(model, tokenizer, prompt_cache_bytes=1 << 20)._runtime
    assert kind not in HYBRIDS or (runtime.can_drop and runtime.can_batch and runtime.prompt_cache)
    check(runtime, list(map(answer, PROMPTS)), monkeypatch)


@pytest.mark.parametrize(
    ("kind", "settings"), [("openai-gpt", GPT2), ("xlm", {"emb_dim": 32, "n_layers": 1, "n_heads": 2})]
)
def test_a_model_without_a_usable_cache_is_refused(tokenizer, kind, settings):
    with pytest.raises(ost.GenerationError, match="cannot be run step by step"):
        ost.from_transformers(transformers_model(kind, tokenizer, settings), tokenizer)


@pytest.mark.parametrize("length", [77, None], ids=["saved", "default"])
def test_mlx_finds_the_context_length_that_transformers_finds(tokenizer, tiny_folder, tmp_path, length):
    mlx_lm = pytest.importorskip("mlx_lm")
    shutil.copytree(tiny_folder, tmp_path, dirs_exist_ok=True)
    transformers_model("gemma", tokenizer, {**SIZES, "head_dim": 16}).save_pretrained(tmp_path)
    path = Path(tmp_path, "config.json")
    config = json.loads(path.read_text()) | {"max_position_embeddings": length}
    path.write_text(json.dumps({name: value for name, value in config.items() if value is not None}))
    models = [ost.load(tmp_path, runtime=runtime) for runtime in ("transformers", "mlx")]
    models.append(ost.from_mlxlm(*mlx_lm.load(str(tmp_path))))
    expected = length or transformers.GemmaConfig().max_position_embeddings
    assert [model._runtime.context_length for model in models] == [expected] * 3
