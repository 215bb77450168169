"""What Codex, smolagents and their like send."""

import json

import openai
import pytest

from .scripted import scripted, xml_call
from .test_responses import streamed

PLACE = {"type": "object", "properties": {"place": {"type": "string"}}, "required": ["place"]}
LOOK = {"type": "function", "name": "look", "description": "Looks.", "parameters": PLACE}
CHAT_LOOK = {"type": "function", "function": {"name": "look", "parameters": PLACE}}
OFF = {"enable_thinking": False}


def namespace(name):
    return {"type": "namespace", "name": name, "description": f"All of {name}.", "tools": [LOOK]}


def test_tools_of_one_name_in_several_namespaces(qwen, caplog):
    tools = [LOOK, namespace("maps"), namespace("mcp__sky__"), {"type": "web_search"}]
    fields = {"tools": tools, "extra_body": {"client_metadata": {"turn_id": "1"}, **OFF}}
    qwen.runtime.script = f"{xml_call('mcp__sky__look', place='Oslo')}\n{xml_call('look', place='Rome')}"
    calls = streamed(qwen, "Go.", **fields).output
    assert [(it.namespace, it.name) for it in calls] == [("mcp__sky__", "look"), (None, "look")]
    assert "All of maps." in qwen.runtime.prompt and "web_search" in caplog.text

    qwen.runtime.script = "Sleet."
    outputs = [{"type": "function_call_output", "call_id": it.call_id, "output": "Sleet"} for it in calls]
    assert (
        qwen.respond([{"role": "user", "content": "Go."}, *calls, *outputs], **fields).output_text == "Sleet."
    )
    assert "<function=mcp__sky__look>" in qwen.runtime.prompt


@pytest.mark.parametrize("choice", ["required", {"type": "web_search"}])
def test_a_hosted_tool_cannot_be_demanded(qwen, choice):
    with pytest.raises(openai.BadRequestError, match="no hosted tools"):
        qwen.respond("Go.", tools=[{"type": "web_search"}], tool_choice=choice)


def test_as_many_tools_as_the_limit(qwen):
    tools = [{"type": "function", "name": f"f{number}", "parameters": PLACE} for number in range(1025)]
    qwen.runtime.script = xml_call("f1023", place="Oslo")
    assert qwen.respond("Go.", tools=tools[:-1], extra_body=OFF).output[0].name == "f1023"
    for too_many in (tools, [tools[0], namespace("maps") | {"tools": tools[1:]}]):
        with pytest.raises(openai.BadRequestError, match="1024"):
            qwen.respond("Go.", tools=too_many)


def test_stop_beside_tools(qwen):
    fields = {"tools": [CHAT_LOOK], "stop": ["Observation:"], "max_tokens": -1}
    qwen.runtime.script = "No Observation: yet.\n</think>\n\nDone. Observation: none"
    message = qwen.chat("Go.", **fields).choices[0].message
    assert (message.reasoning_content, message.content.strip()) == ("No Observation: yet.", "Done.")
    qwen.runtime.script = "</think>\n\n" + xml_call("look", place="Observation: deck")
    [call] = qwen.chat("Go.", **fields).choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"place": "Observation: deck"}


@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({}, True),
        (OFF, False),
        ({"reasoning": {"enabled": False}}, False),
        ({"reasoning": {"effort": "none"}}, False),
        ({"reasoning": {"max_tokens": 99}, "cache_control": {"type": "ephemeral"}}, True),
    ],
)
def test_the_ways_to_speak_of_thinking(qwen, fields, thinks):
    qwen.runtime.script = lambda prompt: "Hm.\n</think>\n\nYes" if prompt.endswith("<think>\n") else "Yes"
    message = qwen.chat("Go.", extra_body=fields).choices[0].message
    assert (message.content, hasattr(message, "reasoning_content")) == ("Yes", thinks)


def test_the_operators_defaults_give_way_to_a_request():
    defaults = {"reasoning_effort": "none", "max_tokens": 2, "temperature": 0.01}
    with scripted("qwen3_6", defaults=defaults) as server:
        server.runtime.script = "Yes"
        assert server.chat("Go.").choices[0].message.content == "Ye"
        assert server.chat("Go.", max_tokens=-1, extra_body={"beams": 2}).choices[0].message.content == "Yes"
        server.chat("Go.", extra_body={"chat_template_kwargs": {"enable_thinking": True}})
        assert server.runtime.prompt.endswith("<think>\n")


def test_notes_reach_the_reply_and_the_log(qwen, caplog):
    qwen.runtime.script = "34"
    fields = {"json_schema": {"type": "integer", "maximun": 10}, **OFF}
    replies = [
        qwen.chat("Go.", extra_body=fields),
        next(iter(qwen.chat("Go.", extra_body=fields, stream=True))),
        qwen.respond("Go.", extra_body=fields),
        qwen.anthropic.messages.create(
            model="model", max_tokens=9, messages=[{"role": "user", "content": "Go."}], extra_body=fields
        ),
    ]
    assert all("maximun" in reply.notes[0] for reply in replies) and "maximun" in caplog.text
    assert not hasattr(qwen.chat("Go.", extra_body=OFF), "notes")
