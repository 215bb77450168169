"""Images come as data: URLs on every route, in a message or in a tool's result."""

import base64
import io

import anthropic
import openai
import pytest
from PIL import Image

from outlines_structured.generation.loading import load_runtime

from ..runtimes.vision_models import save_vision_model
from .scripted import hosted


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeing")
    save_vision_model("qwen3_vl", folder)
    with hosted(load_runtime(str(folder), "transformers")) as server:
        yield server


def png(colour="red", size=(32, 32), mode="RGB"):
    file = io.BytesIO()
    Image.new(mode, size, colour).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def url(data):
    return f"data:image/png;base64,{data}"


def test_the_model_sees_an_image_in_a_result(seeing):
    def rivals(colour):
        items = [
            {"role": "user", "content": "count"},
            {"type": "function_call", "call_id": "1", "name": "view_image", "arguments": "{}"},
            {
                "type": "function_call_output",
                "call_id": "1",
                "output": [{"type": "input_image", "image_url": url(png(colour))}],
            },
        ]
        fields = {"max_output_tokens": 1, "top_logprobs": 1, "extra_body": {"json_schema": {"const": 1}}}
        return seeing.respond(items, **fields).output[0].content[0].logprobs[0].logprob

    assert rivals("red") == pytest.approx(rivals("red"), abs=1e-5) != rivals("blue")


def test_the_routes_agree(seeing):
    chat = seeing.chat([{"type": "image_url", "image_url": {"url": url(png())}}], max_tokens=3)
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png()}}
    message = seeing.anthropic.messages.create(
        model="model", max_tokens=3, messages=[{"role": "user", "content": [block]}]
    )
    assert chat.usage.prompt_tokens == message.usage.input_tokens + message.usage.cache_read_input_tokens
    assert chat.choices[0].message.content == "".join(it.text for it in message.content)


def test_only_a_data_url_within_the_limits_is_taken(seeing, tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "a.png")
    for urls, cause in (
        ([str(tmp_path / "a.png")], "data: URL"),
        ([url("AAAA")], "no PNG"),
        ([url(png(0, (8000, 8000), "1"))], "8000 by 8000"),
        ([url("A" * (28 << 20))], "bytes, and the limit"),
        ([url(png())] * 65, "the most is 64"),
    ):
        with pytest.raises(openai.BadRequestError, match=cause):
            seeing.chat([{"type": "image_url", "image_url": {"url": it}} for it in urls])
    block = {"type": "image", "source": {"type": "url", "url": str(tmp_path / "a.png")}}
    with pytest.raises(anthropic.BadRequestError, match="data: URL"):
        seeing.anthropic.messages.count_tokens(model="model", messages=[{"role": "user", "content": [block]}])
