"""A model whose chat template has reasoning, so that no request needs to name the marker."""

import pytest

from .scripted import xml_call
from .test_responses import streamed
from .test_tools import BELLS

CODE = {"structured_outputs": {"regex": "[0-9]{3}"}}


def test_the_answer_follows_the_budget(qwen):
    qwen.runtime.script = "Hmmm</think>\n\n123"
    fields = {"max_reasoning_tokens": 4, **CODE}
    answer = qwen.chat("count", extra_body=fields)
    message = answer.choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmmm", "123")
    assert answer.usage.completion_tokens_details.reasoning_tokens in (4, 5)  # with or without the marker
    thought, text = streamed(qwen, "count", extra_body=fields).output
    assert (thought.content[0].text, text.content[0].text) == ("Hmmm", "123")


@pytest.mark.parametrize("fields", [{}, CODE, {"tools": BELLS, "tool_choice": BELLS[1]}])
def test_the_budget_ends_any_reasoning(qwen, fields):
    qwen.runtime.script = "Hmmmmm"
    message = (
        qwen.chat("count", max_tokens=20, extra_body={"max_reasoning_tokens": 2, **fields}).choices[0].message
    )
    assert message.reasoning_content == "Hm"


def test_a_call_follows_the_reasoning(qwen):
    qwen.runtime.script = f"Hm\n</think>\n\n{xml_call('knock')}"
    message = qwen.chat("count", tools=BELLS, tool_choice=BELLS[1]).choices[0].message
    assert (message.reasoning_content, [call.function.name for call in message.tool_calls]) == (
        "Hm",
        ["knock"],
    )


def test_no_effort_gives_no_reasoning(qwen):
    qwen.runtime.script = "123"
    message = qwen.chat("count", reasoning_effort="none", extra_body=CODE).choices[0].message
    assert not hasattr(message, "reasoning_content") and message.content == "123"
