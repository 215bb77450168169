"""Tool calls in chat completions. The tiny model knows no tools, so only the grammar makes its calls."""

import json
import re

import openai
import pytest

from ..runtimes.records import Home, Person
from ..tiny_model import ANSWERS

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer")

# Person has references of its own, which must still resolve inside the call.
TOOLS = [openai.pydantic_function_tool(Person), openai.pydantic_function_tool(Home)]
BELLS = [{"type": "function", "function": {"name": name}} for name in ("ring", "knock", "auto")]
CLOSED = {"max_tokens": 160, "extra_body": {"close_by_limit": True}}
PATTERN = r'é"[0-9]{3}\\🦩'


@pytest.mark.parametrize("kind", [Person, Home])
def test_a_named_tool(server, kind):
    choice = {"type": "function", "function": {"name": kind.__name__}}
    message = server.chat("spaced", tools=TOOLS, tool_choice=choice, **CLOSED).choices[0].message
    [call] = message.tool_calls
    assert (message.content, call.function.name) == (None, kind.__name__)
    kind.model_validate_json(call.function.arguments)

    chunks = server.chat("spaced", tools=TOOLS, tool_choice=choice, stream=True, **CLOSED)
    parts = [part.function for chunk in chunks for part in chunk.choices[0].delta.tool_calls or ()]
    assert [part.name for part in parts if part.name] == [kind.__name__]
    assert len(parts) > 3 and "".join(part.arguments for part in parts) == call.function.arguments


def test_a_required_tool_and_its_result(server):
    choice = server.chat("count", tools=BELLS, tool_choice="required", parallel_tool_calls=False).choices[0]
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments)) == ("tool_calls", {})
    messages = [
        {"role": "user", "content": "count"},
        choice.message.model_dump(),
        {"role": "tool", "tool_call_id": call.id, "content": "done"},
    ]
    for fields in ({}, {"stop": "~"}):
        after = server.client.chat.completions.create(
            model="model", messages=messages, tools=BELLS, tool_choice="none", max_tokens=2, **fields
        )
        assert after.choices[0].message.tool_calls is None


@pytest.mark.parametrize("tool", BELLS, ids=lambda tool: tool["function"]["name"])
def test_only_an_allowed_tool_is_called(server, tool):
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [tool]}}
    for choice in (allowed, tool):
        answer = server.chat("count", tools=BELLS, tool_choice=choice, parallel_tool_calls=False)
        assert [call.function.name for call in answer.choices[0].message.tool_calls] == [
            tool["function"]["name"]
        ]


def test_an_answer_beside_tools_fits_its_format(server):
    no_tool = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": []}}
    fields = {"structured_outputs": {"regex": "[0-9]{3}"}}
    choice = server.chat("count", tools=BELLS, tool_choice=no_tool, extra_body=fields).choices[0]
    assert choice.finish_reason == "stop" and re.fullmatch("[0-9]{3}", choice.message.content)


def test_a_custom_tool(server):
    format = {"type": "grammar", "grammar": {"syntax": "regex", "definition": PATTERN}}
    fields = {
        "tools": [{"type": "custom", "custom": {"name": "dial", "format": format}}],
        "tool_choice": {"type": "custom", "custom": {"name": "dial"}},
    }
    message = server.chat("count", **fields).choices[0].message
    [call] = message.tool_calls
    assert call.custom.name == "dial" and re.fullmatch(PATTERN, call.custom.input)
    chunks = server.chat("count", stream=True, **fields)
    parts = [part.custom for chunk in chunks for part in chunk.choices[0].delta.tool_calls or ()]
    assert "".join(part["input"] for part in parts) == call.custom.input

    messages = [
        {"role": "user", "content": "count"},
        message,
        {"role": "tool", "tool_call_id": call.id, "content": ""},
    ]
    assert server.client.chat.completions.create(model="model", messages=messages, max_tokens=1).choices


def test_a_call_that_is_cut_off_says_so(server):
    assert (
        server.chat("spaced", tools=TOOLS, tool_choice="required", max_tokens=30).choices[0].finish_reason
        == "length"
    )
    assert server.chat("count").choices[0].message.content == ANSWERS["count"]
