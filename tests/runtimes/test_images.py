"""Vision models, against each library's own loop, and images as users give them."""

import base64
import gc
import io
import random
import re
import weakref

import numpy as np
import PIL.Image
import pytest
import torch

import outlines_structured as ost
from outlines_structured.cli import main
from outlines_structured.generation import images
from outlines_structured.generation.loop import Loop

from ..test_docs import ROOT, examples
from .vision_models import KINDS, save_vision_model

STEPS = 5


def noise(seed, size=(30, 20)):
    return PIL.Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))


def ask(*parts):
    content = [
        {"type": "text", "text": it} if isinstance(it, str) else {"type": "image", "image": it}
        for it in parts
    ]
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
    return lambda kind: (
        folders.get(kind) or folders.setdefault(kind, save_vision_model(kind, tmp_path_factory.mktemp(kind)))
    )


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
        ids, values, mask = (
            inputs.pop(name, None) for name in ("input_ids", "pixel_values", "attention_mask")
        )
        steps = generate_step(ids, inner, values, mask, max_tokens=STEPS, temperature=0, **inputs)
        return ids.size, [(token, scores[token].item()) for token, scores in steps]
    inputs = model._runtime.images.processor(
        text=[text], images=[pixels] if pixels else None, return_tensors="pt"
    ).to(inner.device)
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


def score(model, image):
    content = [{"type": "image", "image": image}, {"type": "text", "text": "?"}]
    return (
        model.generate([{"role": "user", "content": content}], max_tokens=1, logprobs=0).logprobs[0].logprob
    )


def test_every_form_of_an_image_gives_the_same_answer(seeing, tmp_path):
    image = noise(0)
    (tmp_path / "plain.png").write_bytes(file_of(image))
    turned = PIL.Image.Exif()
    turned[0x0112] = 6  # to be turned clockwise, as a phone held upright saves it
    forms = [
        tmp_path / "plain.png",
        str(tmp_path / "plain.png"),
        url_of(file_of(image)),
        image.convert("RGBA"),
    ]
    forms.append(file_of(image.rotate(90, expand=True), exif=turned))
    expected = pytest.approx(score(seeing, image), abs=1e-5)
    assert [score(seeing, form) for form in forms] == [expected] * len(forms)
    assert score(seeing, noise(1)) != expected


def test_transparency_is_white_and_sixteen_bits_are_not_clipped():
    assert images.read_pixels(PIL.Image.new("RGBA", (1, 1), (0, 0, 0, 0))).getpixel((0, 0)) == (255, 255, 255)
    scan = file_of(PIL.Image.new("I;16", (1, 1), 257 * 100))
    assert images.read_pixels(scan).getpixel((0, 0)) == (100, 100, 100)


def test_constraints_drafts_beams_and_classify_see_the_image(seeing):
    prompts = [ask(noise(seed), "?") for seed in range(2)]
    pattern = ost.Regex("first=[a-z]{2}, second=[a-z]{2}")
    drafted = seeing.generate(prompts, pattern)
    assert [it.text for it in drafted] == [seeing(it, pattern, drafts=False) for it in prompts]
    assert all(it.stats.accepted for it in drafted)
    assert seeing(prompts, pattern, beams=3) == [seeing(it, pattern, beams=3) for it in prompts]
    shares = seeing.classify(prompts, ["abc", "abd", "x"])
    assert shares == [pytest.approx(seeing.classify(it, ["abc", "abd", "x"]), rel=1e-3) for it in prompts]
    assert shares[0] != pytest.approx(shares[1], rel=1e-2)


def test_a_text_cannot_pass_for_an_image(seeing):
    tokens = [
        seeing.generate(ask(noise(0), text), max_tokens=1).stats.prompt_tokens
        for text in ("?", "<|image_pad|>")
    ]
    assert tokens[1] > tokens[0] + 5


def test_the_prompt_cache_keeps_no_image_alive(seeing):
    image = noise(5)
    alive = weakref.ref(image)
    seeing.generate(ask(image, "?" * 20), max_tokens=1)
    del image
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("https://example.com/cat.png", "none is fetched"),
        ("missing.png", "'missing.png': No such file"),
        (__file__, "it is no image file"),
        (7, "not 7"),
        (file_of(noise(0))[:100], "cannot read an image"),
        (file_of(noise(0), "TIFF", save_all=True, append_images=[noise(1)]), "several frames or pages"),
        (noise(0, (900, 1)), "processor refuses an image"),
    ],
    ids=range(7),
)
def test_what_is_no_image_is_refused(seeing, given, message):
    with pytest.raises(ost.GenerationError, match=message):
        seeing.generate([{"role": "user", "content": [{"type": "image", "image": given}]}])


def test_a_data_url_is_bounded(monkeypatch):
    good = file_of(noise(0))
    assert images.read_data_url(url_of(good)) == good
    monkeypatch.setattr(images, "MOST_BYTES", len(good))
    monkeypatch.setattr(images, "MOST_PIXELS", 600)
    for url, message in [
        (url_of(good + b"0"), "bytes, and the limit"),
        (url_of(file_of(PIL.Image.new("1", (601, 1)))), "601 by 1 pixels"),
        (url_of(file_of(PIL.Image.new("RGB", (1, 1)), "BMP")), "no PNG, JPEG, WEBP, GIF file"),
        ("data:image/png;base64,*", "cannot read"),
        ("data:image/png,abc", "must have the form"),
        (__file__, "must be a data: URL"),
    ]:
        with pytest.raises(ost.GenerationError, match=message):
            images.read_data_url(url)


def test_a_model_that_cannot_see_says_why(tiny_torch, seeing):
    with pytest.raises(ost.GenerationError, match="image"):
        tiny_torch.generate(ask(noise(0)))
    with pytest.raises(ost.GenerationError, match="needs its processor"):
        ost.from_transformers(seeing._runtime.model, seeing._runtime.tokenizer).generate(ask(noise(0)))


def test_the_manuals_example_for_mlx_vlms_own_loop(folder_of, tmp_path, monkeypatch, capsys):
    pytest.importorskip("mlx_vlm")
    ((example, _),) = examples(ROOT / "docs/hosts/mlx-vlm.md")
    monkeypatch.chdir(tmp_path)
    noise(0).save("receipt.png")
    exec(example.replace("HuggingFaceTB/SmolVLM-256M-Instruct", folder_of("idefics3")), {})
    assert re.fullmatch(r"[0-9]{1,4}\.[0-9]{2}", capsys.readouterr().out.splitlines()[-1])


def test_the_command_takes_images(seeing, folder_of, tmp_path, capsys):
    paths = [str(tmp_path / f"{seed}.png") for seed in range(2)]
    for seed, path in enumerate(paths):
        noise(seed).save(path)
    command = [
        "generate",
        "?",
        "--model",
        folder_of("qwen3_vl"),
        "--runtime",
        "transformers",
        "--regex",
        "[a-z]{9}",
    ]
    assert main([*command, "--image", paths[0], "--image", paths[1]]) == 0
    assert capsys.readouterr().out == seeing(ask(noise(0), noise(1), "?"), ost.Regex("[a-z]{9}")) + "\n"
    assert main([*command, "--image", "missing.png"]) == 2
    assert "missing.png" in capsys.readouterr().err


def test_outlines_images(seeing):
    inputs = pytest.importorskip("outlines.inputs")
    image = inputs.Image(PIL.Image.open(io.BytesIO(file_of(noise(0)))))
    word = ost.Regex("[a-z]{9}")
    expected = seeing(ask("?", noise(0)), word)
    assert seeing(["?", image], word) == expected
    assert seeing(inputs.Chat([{"role": "user", "content": ["?", image]}]), word) == expected
    assert seeing([["?", image]] * 2, word) == [expected] * 2


def test_tools_beside_an_image(seeing):
    def note(total: bool):
        """Notes it."""

    tools = ost.Tools([note], choice="required", parallel=False)
    results = seeing.generate(
        [ask(noise(seed), "?") for seed in range(2)],
        tools,
        tool_format="hermes",
        logprobs=0,
        max_tokens=90,
        close_by_limit=True,
    )
    assert [[call.name for call in it.value.tool_calls] for it in results] == [["note"]] * 2
    assert results[0].logprobs[0].logprob != results[1].logprobs[0].logprob
