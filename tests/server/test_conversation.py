"""What the model is shown of tools and earlier calls."""

from outlines_structured.chat.prompts import Prompter
from outlines_structured.protocols.anthropic.body import MessagesBody
from outlines_structured.protocols.openai.chat_body import ChatBody
from outlines_structured.protocols.openai.responses_body import ResponsesBody

from ..chat.conversations import byte_tokenizer
from ..chat.helpers import trl_templates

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


def prepared(template, fields, kind=ChatBody):
    prompter = Prompter(byte_tokenizer(trl_templates()[template]))
    [prompt] = kind.read(fields).request({}).make_prompts(prompter, None)
    return prompt.text, prompt.turn


def test_calls_and_results_go_through_the_models_own_template():
    text, _ = prepared("qwen3", REQUEST)
    assert '"description": "Rings a bell."' in text
    assert '<tool_call>\n{"name": "ring", "arguments": {"times": 2}}\n</tool_call>' in text
    assert "<tool_response>\nrung\n</tool_response>" in text


def test_all_routes_give_the_same_prompt():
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
    assert prepared("qwen3", fields, ResponsesBody) == prepared("qwen3", REQUEST)
    use = {"type": "tool_use", "id": "1", "name": "ring", "input": {"times": 2}}
    messages = [
        {"role": "user", "content": "Ring."},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Twice."}, use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "rung"}]},
    ]
    tools = [REQUEST["tools"][0]["function"] | {"input_schema": {}}]
    fields = {"system": "Be kind.", "messages": messages, "tools": tools, "tool_choice": {"type": "any"}}
    assert prepared("qwen3", fields | {"thinking": {"type": "adaptive"}}, MessagesBody) == prepared(
        "qwen3", REQUEST
    )
    assert "Twice." in prepared("qwen3", REQUEST)[0]


def test_a_template_without_tools_is_given_them_as_text():
    text, _ = prepared("smollm2", REQUEST)
    assert all(part in text for part in ('"Rings a bell."', '{"times": 2}', "rung", "Be kind."))


def test_the_effort_is_a_budget_and_none_switches_thinking_off():
    question = {"messages": [{"role": "user", "content": "?"}]}
    text, turn = prepared("qwen3", {**question, "reasoning_effort": "low"})
    assert turn.budget == 1024 and "</think>" not in text
    for fields in ({"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}):
        assert prepared("qwen3", question | fields)[0].endswith("</think>\n\n")
