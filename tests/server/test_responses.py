"""What the official client gets from `/v1/responses`."""

import re

import openai
import pytest

from ..runtimes.records import Person, Year
from ..tiny_model import ANSWERS, RECORD
from .test_tools import PATTERN

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer")

BELLS = [{"type": "function", "name": name, "parameters": None, "strict": None} for name in ("ring", "knock")]
_TEXTS = {"function_call": "arguments", "custom_tool_call": "input"}


def text_in(item):
    return getattr(item, _TEXTS[item.type]) if item.type in _TEXTS else item.content[0].text


def streamed(server, input, **fields):
    """The last response, once the events are seen to build up its items in order."""
    events = list(server.respond(input, stream=True, **fields))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "response.in_progress"]
    response = events[-1].response
    assert events[-1].type == f"response.{response.status}"
    indexes = [event.output_index for event in events[2:-1]]
    assert indexes == sorted(indexes)
    for index, item in enumerate(response.output):
        added, *middle, done = (event for event in events[2:-1] if event.output_index == index)
        assert (added.type, added.item.id, done.item) == ("response.output_item.added", item.id, item)
        assert {event.item_id for event in middle} == {item.id}
        assert "".join(event.delta for event in middle if event.type.endswith(".delta")) == text_in(item)
    return response


@pytest.fixture(params=["whole", "streamed"])
def respond(server, request):
    return (
        server.respond if request.param == "whole" else lambda *it, **fields: streamed(server, *it, **fields)
    )


def test_text(respond):
    response = respond("birds", store=True, metadata={"run": "1"}, include=["message.output_text.logprobs"])
    assert (response.output_text, response.status, response.metadata) == (
        ANSWERS["birds"],
        "completed",
        {"run": "1"},
    )
    tokens = response.output[0].content[0].logprobs
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == ANSWERS["birds"]
    assert response.usage.output_tokens == len(tokens) + 1


def test_a_text_that_is_cut_off(respond):
    response = respond("count", max_output_tokens=3)
    assert (response.output_text, response.output[0].status) == ("one, two", "incomplete")
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_an_empty_answer_is_still_a_message(respond):
    [item] = respond("count", extra_body={"stop": "one"}).output
    assert text_in(item) == ""


def test_parse_with_pydantic(server):
    request = {"model": "model", "input": "indented", "text_format": Person}
    parsed = server.client.responses.parse(**request)
    assert parsed.output_parsed == Person(**RECORD)
    with server.client.responses.stream(**request) as stream:
        assert stream.get_final_response().output_parsed == Person(**RECORD)
    again = server.respond([{"role": "user", "content": "indented"}, *parsed.output], max_output_tokens=1)
    assert again.usage.input_tokens > parsed.usage.total_tokens


def test_reasoning_is_an_item(respond):
    format = {"type": "json_schema", "name": "year", "schema": Year.model_json_schema()}
    response = respond("think", text={"format": format}, extra_body={"start_after": "</think>"})
    assert [(item.type, text_in(item)) for item in response.output] == [
        ("reasoning", "She was born in 1815."),
        ("message", '{"birth_year": 1815}'),
    ]
    assert 0 < response.usage.output_tokens_details.reasoning_tokens < response.usage.output_tokens
    assert respond([{"role": "user", "content": "think"}, *response.output], max_output_tokens=1).usage


def test_a_function_and_its_output(respond):
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "knock"}]}
    first = respond("count", tools=BELLS, tool_choice=allowed, parallel_tool_calls=False)
    [call] = first.output
    assert (call.name, re.sub(r"\s", "", call.arguments), call.status) == ("knock", "{}", "completed")
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "done"}
    second = respond([{"role": "user", "content": "count"}, call, output], tools=BELLS, max_output_tokens=1)
    assert second.usage.input_tokens > first.usage.input_tokens


def test_a_custom_tool_and_its_output(respond):
    tools = [
        {
            "type": "custom",
            "name": "dial",
            "format": {"type": "grammar", "syntax": "regex", "definition": PATTERN},
        }
    ]
    [call] = respond("count", tools=tools, tool_choice={"type": "custom", "name": "dial"}).output
    assert call.type == "custom_tool_call" and re.fullmatch(PATTERN, call.input)
    output = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "busy"}
    assert respond(
        [{"role": "user", "content": "count"}, call, output], tools=tools, max_output_tokens=1
    ).usage


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": "conv_1"}, "conversation", "stores nothing"),
        ({"background": True}, "background", "stores nothing"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0].type", "stores nothing"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice.type", "no hosted tools"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file"}]}]},
            "input[0].content[0].type",
            "input_text",
        ),
        (
            {"input": [{"type": "function_call", "name": "a", "arguments": ""}]},
            "input[0].call_id",
            "required",
        ),
        ({"input": []}, "input", "empty"),
        ({"max_output_tokens": 0}, "max_output_tokens", "positive"),
        ({"text": {"format": {"type": "json_schema", "schema": {"type": 1}}}}, "text.format.schema", "/type"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(server, fields, param, message):
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        server.respond("count", extra_body=fields)
    assert caught.value.param == param
