"""What the model is shown of tools and earlier calls."""

import json

import pytest

from outlines_structured.generation.loading import load_runtime
from outlines_structured.server.bodies import ChatBody, parse_body
from outlines_structured.server.conversation import encode_prompts

KNOWS_TOOLS = (
    "{% for tool in tools or [] %}[{{ tool.function.name }}]{% endfor %}"
    "{% for message in messages %}{{ message.role }}:{{ message.content }}"
    "{% for call in message.tool_calls %}{{ call.function.arguments.times }}{% endfor %};{% endfor %}"
)
CALL = {"id": "1", "type": "function", "function": {"name": "ring", "arguments": '{"times": 2}'}}
REQUEST = {
    "messages": [
        {"role": "developer", "content": "Be kind."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "rung"},
    ],
    "tools": [{"type": "function", "function": {"name": "ring", "description": "Rings a bell."}}],
    "tool_choice": "required",
}


@pytest.fixture
def runtime(tiny_folder):
    return load_runtime(tiny_folder, "transformers")


def shown(runtime):
    [ids] = encode_prompts(runtime, parse_body(ChatBody, json.dumps(REQUEST).encode()), longest_token=10)
    return runtime.tokenizer.decode(ids)


def test_a_template_that_knows_tools_is_given_them(runtime):
    runtime.tokenizer.chat_template = KNOWS_TOOLS
    assert shown(runtime) == "[ring]system:Be kind.;assistant:2;tool:rung;"


def test_another_template_is_given_them_as_text(runtime):
    text = shown(runtime)
    assert '{"name": "ring", "description": "Rings a bell."}\n\nBe kind.' in text
    assert '<|assistant|>{"name": "ring", "arguments": {"times": 2}}<|end|>' in text
