"""What the model is shown of tools and earlier calls."""

from importlib.resources import files

import pytest

from outlines_structured.generation.loading import load_runtime
from outlines_structured.server.bodies import ChatBody, read_body
from outlines_structured.server.conversation import encode_request
from outlines_structured.server.request import translate
from outlines_structured.server.responses_body import ResponsesBody

CALL = {"id": "1", "type": "function", "function": {"name": "ring", "arguments": '{"times": 2}'}}
REQUEST = {
    "messages": [
        {"role": "developer", "content": "Be kind."},
        {"role": "user", "content": "Ring."},
        {"role": "assistant", "content": None, "reasoning": "Twice.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "rung"},
    ],
    "tools": [{"type": "function", "function": {"name": "ring", "description": "Rings a bell."}}],
    "tool_choice": "required",
}


@pytest.fixture
def runtime(tiny_folder):
    return load_runtime(tiny_folder, "transformers")


def template(name):
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text()


def prepared(runtime, fields, kind=ChatBody):
    prompted = encode_request(runtime, translate(read_body(kind, fields)), None)
    return runtime.tokenizer.decode(prompted.prompts[0]), prompted.turn


def test_calls_and_results_go_through_the_models_own_template(runtime):
    runtime.tokenizer.chat_template = template("qwen3")
    text, _ = prepared(runtime, REQUEST)
    assert '"description": "Rings a bell."' in text
    assert '<tool_call>\n{"name": "ring", "arguments": {"times": 2}}\n</tool_call>' in text
    assert "<tool_response>\nrung\n</tool_response>" in text


def test_both_routes_give_the_same_prompt(runtime):
    runtime.tokenizer.chat_template = template("qwen3")
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Ring."}]},
        {
            "type": "reasoning",
            "id": "rs",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Twice."}],
        },
        {"type": "function_call", "call_id": "1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "1", "output": "rung"},
    ]
    tools = [{"type": "function", **REQUEST["tools"][0]["function"]}]
    fields = {"instructions": "Be kind.", "input": items, "tools": tools, "tool_choice": "required"}
    assert prepared(runtime, fields, ResponsesBody) == prepared(runtime, REQUEST)
    assert "Twice." in prepared(runtime, REQUEST)[0]


def test_a_template_without_tools_is_given_them_as_text(runtime):
    text, _ = prepared(runtime, REQUEST)
    assert all(part in text for part in ('"Rings a bell."', '{"times": 2}', "rung", "Be kind."))


def test_the_effort_is_a_budget_and_none_switches_thinking_off(runtime):
    question = {"messages": [{"role": "user", "content": "?"}]}
    assert prepared(runtime, {**question, "reasoning_effort": "low"})[1] is None
    runtime.tokenizer.chat_template = template("qwen3")
    text, turn = prepared(runtime, {**question, "reasoning_effort": "low"})
    assert turn.reasoning == 1024 and "</think>" not in text
    assert turn.parse("<think>\nHm.\n</think>\n\nYes.").reasoning == "Hm."
    for fields in ({"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}):
        assert prepared(runtime, question | fields)[0].endswith("</think>\n\n")
