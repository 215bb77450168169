"""A model whose chat template has reasoning, so that no request needs to name the marker."""

import re
import shutil
from importlib.resources import files

import pytest

from .running import serving
from .test_responses import streamed
from .test_tools import BELLS

CODE = {"structured_outputs": {"regex": "[0-9]{3}"}}


@pytest.fixture(scope="module")
def thinker(tmp_path_factory, tiny_folder):
    folder = tmp_path_factory.mktemp("thinker")
    model = shutil.copytree(tiny_folder, folder / "model")
    template = files("trl") / "chat_templates" / "qwen3_thinking_2507.jinja"  # its prompt opens the reasoning
    (model / "chat_template.jinja").write_text(template.read_text())
    with serving(folder, str(model), "--runtime", "transformers") as server:
        yield server


def budget(tokens, **fields):
    """The bias makes the model repeat one letter for as long as it may."""
    return {"max_reasoning_tokens": tokens, "logit_bias": {"70": 100}, **fields}


def test_the_answer_follows_the_budget(thinker):
    answer = thinker.chat("count", extra_body=budget(4, **CODE))
    message = answer.choices[0].message
    assert len(message.reasoning_content) == answer.usage.completion_tokens_details.reasoning_tokens == 4
    assert re.fullmatch("[0-9]{3}", message.content)
    thought, text = streamed(thinker, "count", extra_body=budget(4, **CODE)).output
    assert (thought.content[0].text, text.content[0].text) == (message.reasoning_content, message.content)


def test_a_call_follows_the_budget(thinker):
    message = (
        thinker.chat("count", tools=BELLS, tool_choice=BELLS[1], extra_body=budget(2)).choices[0].message
    )
    assert (len(message.reasoning_content), [call.function.name for call in message.tool_calls]) == (
        2,
        ["knock"],
    )


def test_no_effort_gives_no_reasoning(thinker):
    message = thinker.chat("count", reasoning_effort="none", extra_body=CODE).choices[0].message
    assert not hasattr(message, "reasoning_content") and re.fullmatch("[0-9]{3}", message.content)
