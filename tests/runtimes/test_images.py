"""Vision models, against each library's own loop, and images as users give them."""

import base64
import io
import random

import numpy as np
import PIL.Image
import pytest
import torch

import outlines_structured as ost
from outlines_structured.generation import images
from outlines_structured.generation.loop import Loop

from .vision_models import KINDS, save_vision_model

STEPS = 5


def noise(seed, size=(30, 20)):
    return PIL.Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))


def ask(*parts):
    content = [{"type": "text", "text": it} if isinstance(it, str) else {"type": "image", "image": it} for it in parts]
    return [{"role": "user", "content": content}]


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def url_of(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    folders = {}
    return lambda kind: folders.get(kind) or folders.setdefault(kind, save_vision_model(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="module")
def seeing(folder_of):
    return ost.load(folder_of("qwen3_vl"), runtime="transformers")


def hosts_answer(model, runtime, messages):
    """The prompt's length, and the greedy tokens with their logprobs, as the library's own loop has them."""
    inner = model._runtime.model
    text = model._runtime.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    pixels = [part["image"] for part in messages[0]["content"] if "image" in part]
    if runtime == "mlx":
        from mlx_vlm.generate import generate_step
        from mlx_vlm.utils import prepare_inputs

        inputs = prepare_inputs(model._runtime.processor, images=pixels or None, prompts=text)
        ids, values, mask = (inputs.pop(name, None) for name in ("input_ids", "pixel_values", "attention_mask"))
        steps = generate_step(ids, inner, values, mask, max_tokens=STEPS, temperature=0, **inputs)
        return ids.size, [(token, scores[token].item()) for token, scores in steps]
    inputs = model._runtime.images.processor(text=[text], images=[pixels] if pixels else None, return_tensors="pt")
    output = inner.generate(**inputs, max_new_tokens=STEPS, output_logits=True, return_dict_in_generate=True)
    best = torch.cat(output.logits).log_softmax(-1).max(-1)
    return inputs["input_ids"].numel(), list(zip(best.indices.tolist(), best.values.tolist(), strict=True))


@pytest.mark.parametrize("runtime", ["transformers", "mlx"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_vision_model_answers_as_in_its_own_loop(folder_of, kind, runtime, monkeypatch):
    if runtime == "mlx":
        pytest.importorskip("mlx_vlm")
    monkeypatch.setattr(Loop, "_recover", lambda _, jobs, error: pytest.fail(repr(error)))
    model = ost.load(folder_of(kind), runtime=runtime)
    model._runtime.chunk_size = 64
    start = "~" * 56  # so that a chunk would end inside the image
    prompts = [
        ask(start, noise(0), "?" * 60),
        ask(start, noise(1), "?" * 60),
        ask(start, noise(0), "?" * 50, noise(2, (16, 32)), noise(1), "!"),
        ask("count"),
        ask(noise(1), "!"),
    ]
    answers = [hosts_answer(model, runtime, prompt) for prompt in prompts]
    assert answers[0] != answers[1]
    for is_known in (False, True):
        results = model.generate(prompts, max_tokens=STEPS, logprobs=0)
        for result, (length, expected) in zip(results, answers, strict=True):
            assert result.stats.prompt_tokens == length
            found = [(it.token_id, it.logprob) for it in result.logprobs]
            np.testing.assert_allclose(found, expected[: len(found)], atol=1e-3)
        first, other_image, longer = (it.stats.cached_tokens for it in results[:3])
        assert first > 110 if is_known else first == 0 and other_image < 64 and longer > 110
