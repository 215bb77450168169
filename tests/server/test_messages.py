"""Anthropic's route, through its own client, which validates every reply and event."""

import time
from contextlib import closing
from http.client import HTTPConnection

import anthropic
import pytest
from pydantic import BaseModel

from .running import KEY
from .scripted import xml_call

LOOK = {
    "name": "look",
    "description": "Looks.",
    "input_schema": {"type": "object", "properties": {"place": {"type": "string"}}},
}
ASK = {"role": "user", "content": "Go."}
THINKING = {"type": "enabled", "budget_tokens": 1024}


@pytest.fixture(params=["whole", "streamed"])
def ask(request, qwen):
    def ask(script, messages=(ASK,), **fields):
        qwen.runtime.script = script
        fields = {"model": "model", "max_tokens": 200, "messages": list(messages), **fields}
        if request.param == "whole":
            return qwen.anthropic.messages.create(**fields)
        with qwen.anthropic.messages.stream(**fields) as stream:
            return stream.get_final_message()

    return ask


def test_an_answer_has_no_thinking_unless_asked(qwen, ask):
    system = [
        {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in ("One.", "Two.")
    ]
    message = ask("Yes é", system=system, metadata={"user_id": "ann"})
    assert ([block.text for block in message.content], message.stop_reason) == (["Yes é"], "end_turn")
    assert "system\nOne.\nTwo.<|im_end|>" in qwen.runtime.prompt
    counted = qwen.anthropic.messages.count_tokens(model="model", system=system, messages=[ASK])
    assert (
        counted.input_tokens
        == message.usage.input_tokens
        == len(qwen.runtime.tokenizer.encode(qwen.runtime.prompt))
    )
    assert message.usage.output_tokens == len("Yes é".encode()) + 1


def test_a_loop_with_thinking_and_two_calls(qwen, ask):
    calls = f"{xml_call('look', place='Oslo')}\n{xml_call('look', place='Rome')}"
    said = ask(f"Hm.\n</think>\n\nI will look.\n\n{calls}", tools=[LOOK], thinking=THINKING)
    thought, text, *uses = said.content
    assert (thought.thinking, text.text, said.stop_reason) == ("Hm.", "I will look.", "tool_use")
    assert thought.signature and [use.input for use in uses] == [{"place": "Oslo"}, {"place": "Rome"}]

    results = [
        {"type": "tool_result", "tool_use_id": uses[1].id, "content": "Closed", "is_error": True},
        {"type": "tool_result", "tool_use_id": uses[0].id, "content": [{"type": "text", "text": "Sleet"}]},
        {
            "type": "document",
            "title": "Map",
            "source": {"type": "text", "media_type": "text/plain", "data": "North"},
        },
    ]
    history = [ASK, {"role": "assistant", "content": said.content}, {"role": "user", "content": results}]
    assert ask("Sleet.", history, tools=[LOOK]).content[0].text == "Sleet."
    places = [
        qwen.runtime.prompt.index(it)
        for it in ("I will look.", "Oslo", "Rome", "Sleet", "Error: Closed", "Map\nNorth")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_goes_on_without_a_thread(qwen, stream):
    @anthropic.beta_tool
    def look(place: str) -> str:
        """Looks."""
        return f"Sleet in {place}"

    qwen.runtime.script = lambda prompt: (
        "Cold." if "Sleet in Oslo" in prompt else xml_call("look", place="Oslo")
    )
    runner = qwen.anthropic.beta.messages.tool_runner(
        model="model", max_tokens=200, tools=[look], messages=[ASK], max_iterations=3, stream=stream
    )
    assert runner.until_done().content[0].text == "Cold."


def test_the_budget_ends_the_thinking(ask):
    message = ask("Hmmmmmmmm", thinking={"type": "enabled", "budget_tokens": 3}, max_tokens=12)
    assert message.content[0].thinking == "Hmm" and message.usage.output_tokens_details.thinking_tokens >= 3


def test_tool_choices(ask):
    other = LOOK | {"name": "auto"}
    twice = "\n".join([xml_call("auto", place="a")] * 2)
    for choice, count in (
        ({"type": "auto"}, 2),
        ({"type": "any", "disable_parallel_tool_use": True}, 1),
        ({"type": "tool", "name": "auto"}, 1),
        ({"type": "none"}, 0),
    ):
        blocks = ask(twice, tools=[LOOK, other], tool_choice=choice).content
        assert [block.name for block in blocks if block.type == "tool_use"] == ["auto"] * count


def test_a_call_that_is_cut_off_can_be_sent_back(ask):
    said = ask(xml_call("look", place="Oslo" * 50), tools=[LOOK], max_tokens=50)
    assert (said.stop_reason, said.content[0].name) == ("max_tokens", "look")
    assert ask("Yes", [ASK, {"role": "assistant", "content": said.content}, ASK], tools=[LOOK]).content


def test_a_stop_sequence_ends_prose_and_never_a_call(ask):
    message = ask("One, two, three", stop_sequences=["zebra", ", t"], tools=[LOOK])
    assert (message.content[0].text, message.stop_reason, message.stop_sequence) == (
        "One",
        "stop_sequence",
        ", t",
    )
    message = ask(xml_call("look", place="Oslo"), stop_sequences=["sl"], tools=[LOOK])
    assert (message.content[0].input, message.stop_reason) == ({"place": "Oslo"}, "tool_use")


class Count(BaseModel):
    n: int


def test_structured_output(qwen):
    qwen.runtime.script = 'Hm.\n</think>\n\n{"n": 7}'
    message = qwen.anthropic.messages.parse(
        model="model", max_tokens=50, messages=[ASK], output_format=Count, thinking={"type": "adaptive"}
    )
    assert (message.content[0].thinking, message.parsed_output) == ("Hm.", Count(n=7))


def test_a_begun_answer(qwen, ask):
    format = {"type": "json_schema", "schema": Count.model_json_schema()}
    message = ask(" 7}", [ASK, {"role": "assistant", "content": '{"n":'}], output_config={"format": format})
    assert qwen.runtime.prompt.endswith('{"n":') and message.content[0].text == " 7}"


def test_a_hosted_tool_is_left_out_unless_it_is_demanded(qwen, ask, caplog):
    tools = [{"type": "web_search_20250305", "name": "web_search"}, LOOK]
    ask("Yes", tools=tools)
    assert "web_search" not in qwen.runtime.prompt and "web_search_20250305" in caplog.text
    with pytest.raises(anthropic.BadRequestError, match="no hosted tools"):
        ask("Yes", tools=tools, tool_choice={"type": "tool", "name": "web_search"})


def blocks(*content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize(
    ("fields", "status", "kind", "cause"),
    [
        ({"max_tokens": 0}, 400, "invalid_request_error", "max_tokens"),
        ({"model": "other"}, 404, "not_found_error", "only the model"),
        ({"container": "one"}, 400, "invalid_request_error", "no hosted tools"),
        ({"tools": [LOOK | {"input_schema": {"required": 1}}]}, 400, "invalid_request_error", "look"),
        (
            blocks({"type": "image", "source": {"type": "url", "url": "/a.png"}}),
            400,
            "invalid_request_error",
            "data:",
        ),
        (
            blocks({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}),
            400,
            "invalid_request_error",
            "cannot be shown",
        ),
        (
            blocks({"type": "document", "source": {"type": "base64"}}),
            400,
            "invalid_request_error",
            "source.type",
        ),
        (blocks({"type": "text", "text": "a" * 300_000}), 400, "invalid_request_error", "prompt is too long"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_have_anthropics_shape(ask, fields, status, kind, cause):
    with pytest.raises(anthropic.APIStatusError, match=cause) as caught:
        ask("Yes", **fields)
    body = anthropic.types.ErrorResponse.model_validate(caught.value.body)
    assert (caught.value.status_code, body.error.type) == (status, kind)


def test_the_key_may_come_as_x_api_key(qwen):
    def status(key):
        with closing(HTTPConnection(qwen.url.removeprefix("http://"))) as connection:
            connection.request("GET", "/v1/models", headers={"x-api-key": key})
            return connection.getresponse().status

    assert (status(KEY), status("guess")) == (200, 401)
    with pytest.raises(anthropic.AuthenticationError) as caught:
        qwen.anthropic.with_options(api_key="guess").models.list()
    assert caught.value.type == "authentication_error"


def test_a_prompt_that_is_too_long_can_still_be_counted(qwen):
    counted = qwen.anthropic.messages.count_tokens(
        model="model", **blocks({"type": "text", "text": "a" * 400_000})
    )
    assert counted.input_tokens == pytest.approx(400_000, rel=0.01)


def test_the_models_give_the_context_length(qwen):
    [ours], [theirs] = qwen.client.models.list().data, qwen.anthropic.models.list().data
    assert ours.context_length == theirs.max_input_tokens == qwen.runtime.context_length


def test_pings_fill_a_long_wait(qwen, monkeypatch):
    monkeypatch.setattr("outlines_structured.server.app.KEEP_ALIVE_SECONDS", 0.02)
    qwen.runtime.script = lambda _: time.sleep(0.3) or "Yes"
    fields = {"model": "model", "max_tokens": 9, "messages": [ASK], "stream": True}
    for create, sign in (
        (qwen.anthropic.messages.with_streaming_response.create, "event: ping"),
        (qwen.client.chat.completions.with_streaming_response.create, ": keep-alive"),
    ):
        with create(**fields) as response:
            assert sign in list(response.iter_lines())
