"""Declarations, options, errors and prompts."""

import pickle
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import outlines_structured as ost
from outlines_structured.chat.named import NAMED
from outlines_structured.constraints.python_types.functions import arguments_model, keyword_arguments

from .helpers import (
    INVALID,
    QUESTION,
    TOOLS,
    VALID,
    WEATHER,
    allows,
    byte_backend,
    message,
    read_back,
    tokenizer_with,
    trl_templates,
)

PLAIN = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}<|assistant|>"


def written(*calls, format="hermes"):
    return NAMED[format].write("", message(calls)["tool_calls"])


def takes(tools, text):
    return allows(byte_backend().compile(tools), text)


def trl_tokenizer(name):
    return tokenizer_with(trl_templates().get(name) or pytest.skip("trl is not installed"))


def get_weather(city: str, days: Annotated[int, Field(ge=1, le=7)] = 1, unit: Literal["C", "F"] = "C"):
    """Look up the weather.

    Args:
        city: The name of
            the city.
    """


class Weather(BaseModel):
    """Look up the weather."""

    city: str
    days: int = Field(1, ge=1, le=7)
    unit: Literal["C", "F"] = "C"


HEAD = {"name": "get_weather", "description": "Look up the weather."}


@pytest.mark.parametrize(
    "tool",
    [
        get_weather,
        type("get_weather", (Weather,), {"__doc__": Weather.__doc__}),
        {"type": "function", "function": HEAD | {"parameters": WEATHER, "strict": None}},
        HEAD | {"type": "function", "parameters": WEATHER},
        HEAD | {"input_schema": WEATHER},
        HEAD | {"inputSchema": WEATHER},
    ],
)
def test_kinds_of_tools(tool):
    tools = ost.Tools([tool], format="hermes")
    assert all(takes(tools, written(call)) for call in VALID[:2])
    assert not any(takes(tools, written(call)) for call in INVALID)
    assert tools.tools[0].function()["description"] == "Look up the weather."


def test_a_docstring_describes_the_parameters():
    parameters = ost.Tools([get_weather]).tools[0].function()["parameters"]
    assert parameters["properties"]["city"]["description"].split() == ["The", "name", "of", "the", "city."]
    assert parameters["required"] == ["city"]


def test_parameters_with_names_that_no_field_can_have():
    def fetch(_id: int, json: bool, model_config: str, key: str, *more, **others): ...

    model = arguments_model(partial(fetch, key="secret"))
    values = {"_id": 1, "json": True, "model_config": "x"}
    assert keyword_arguments(model.model_validate(values)) == values
    assert takes(ost.Tools([partial(fetch, key="secret")], format="hermes"), written(("fetch", values)))


@pytest.mark.parametrize("format", NAMED)
def test_named_formats(format):
    tools = ost.Tools(TOOLS, format=format)
    for call in VALID:
        assert takes(tools, written(call, format=format))
        assert read_back(tools, written(call, format=format)) == [call]
    assert not any(takes(tools, written(call, format=format)) for call in INVALID)


@pytest.mark.parametrize("format", ["hermes", "qwen3_coder", "gemma4"])
@pytest.mark.parametrize(
    ("syntax", "definition"),
    [("regex", r'\d+ "plus" \d+'), ("lark", 'start: N " \\"plus\\" " N\nN: /[0-9]+/')],
)
def test_custom_tools(format, syntax, definition):
    grammar = {"syntax": syntax, "definition": definition}
    for tool in (
        {"type": "custom", "name": "add", "format": {"type": "grammar", **grammar}},
        {"type": "custom", "custom": {"name": "add", "format": {"type": "grammar", "grammar": grammar}}},
    ):
        tools = ost.Tools([tool], format=format)
        good, bad = ("add", {"input": '1 "plus" 23'}), ("add", {"input": "1 + 23"})
        assert takes(tools, written(good, format=format)) and not takes(tools, written(bad, format=format))
        assert read_back(tools, written(good, format=format)) == [good]


ONE, OTHER, TWO = written(VALID[0]), written(VALID[2]), written(*VALID[:2])
THOUGHT, ANSWER = "<think>\nHm.\n</think>\n\n", '{"city": "<tool_call>"}'
TEXTS = {
    "prose": "Hi.",
    "one": ONE,
    "other": OTHER,
    "two": TWO,
    "both": f"Hi.\n{ONE}",
    "thought": THOUGHT + ONE,
}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "prose one other two both thought"),
        ({"choice": "required"}, "one other two thought"),
        ({"choice": "none"}, "prose"),
        ({"choice": "get_weather"}, "one thought"),
        ({"parallel": False}, "prose one other both thought"),
        ({"allowed": ["search"]}, "prose other"),
        ({"reasoning": False}, "prose one other two both"),
        ({"reasoning": 5}, "prose one other two both thought"),
        ({"reasoning": 2}, "prose one other two both"),
        ({"answer": Weather}, "one other two both thought"),
    ],
)
def test_options(options, expected):
    tools = ost.Tools(TOOLS, format="hermes", **options)
    assert [name for name, text in TEXTS.items() if takes(tools, text)] == expected.split()
    copy = pickle.loads(pickle.dumps(tools))
    assert copy == tools and hash(copy) == hash(tools) and copy.parse(ONE) == tools.parse(ONE)


def test_an_answer_may_look_like_a_call():
    tools = ost.Tools(TOOLS, format="hermes", answer=Weather)
    assert takes(tools, THOUGHT + ANSWER) and read_back(tools, THOUGHT + ANSWER) == []
    assert tools.parse(THOUGHT + ANSWER) == ost.Reply(ANSWER, "Hm.", [])
    tools = ost.Tools(TOOLS, format="llama3", answer={"type": "object"})
    assert takes(tools, '{"name": "get"}') and tools.parse('{"name": "get"}').content == '{"name": "get"}'
    assert read_back(tools, written(VALID[0], format="llama3")) == VALID[:1]


def test_json_arguments_stream_as_they_come():
    parser = ost.Tools(TOOLS, format="hermes").parser()
    call, arguments = parser.feed(ONE[: ONE.index("Paulo")])
    assert (call.kind, call.text, arguments.text) == ("call", "get_weather", '{"city": "São ')
    assert parser.close(cut=True) == [] and parser.reply.tool_calls == []


@pytest.mark.parametrize("text", [ONE[:20], ONE[:50], ONE[:-3], TWO[: len(ONE) + 5], written(INVALID[-1])])
def test_parse_refuses_an_unfinished_or_unknown_call(text):
    with pytest.raises(ost.ConstraintError):
        ost.Tools(TOOLS, format="hermes").parse(text)


def test_gpt_oss_puts_the_recipient_on_either_side_of_the_channel():
    tools = ost.Tools(TOOLS, format=trl_tokenizer("gptoss"))
    text = (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
        "<|channel|>commentary to=functions.get <|constrain|>json<|message|>{}"
    )
    assert takes(tools, text) and read_back(tools, text) == [("get", {})]
    assert not takes(tools, text.replace("{}", '{"a": 1}'))


@pytest.mark.parametrize("name", ["qwen3_6", "glm4_7"])
def test_the_grammar_follows_the_very_prompt(name):
    tokenizer = trl_tokenizer(name)
    _, opened = ost.Tools(TOOLS).prompt(tokenizer, QUESTION)
    _, closed = ost.Tools(TOOLS).prompt(tokenizer, QUESTION, enable_thinking=False)
    assert takes(opened, "Hm.</think>Hi.") and not takes(opened, "Hi.")
    assert takes(closed, "Hi.") and not takes(closed, "<think>Hm.</think>Hi.")
    assert (opened.parse("Hm.").reasoning, closed.parse("Hi.").content) == ("Hm.", "Hi.")


def test_the_fallback_writes_tools_calls_and_results_into_the_messages():
    history = [*QUESTION, message(VALID[:1], None, as_text=True), {"role": "tool", "content": {"rain": True}}]
    prompt, tools = ost.Tools(TOOLS).prompt(tokenizer_with(PLAIN), history)
    assert '"name": "search"' in prompt and f"<|assistant|>{ONE}<|user|>" in prompt
    assert 'get_weather is: {"rain": true}' in prompt
    assert takes(tools, ONE) and history[1]["content"] is None


EMPTY = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 2, "maximum": 1}},
    "required": ["n"],
}


@pytest.mark.parametrize(
    ("tools", "options", "cause"),
    [
        ([get_weather, *TOOLS], {}, "two tools have the name 'get_weather'"),
        (TOOLS, {"choice": "get_time"}, "'get_time'"),
        (TOOLS, {"allowed": ["get_time"]}, "'get_time'"),
        ([*TOOLS, {"name": "never", "parameters": EMPTY}], {}, "the tool 'never'"),
        ([*TOOLS, {"name": "never", "parameters": EMPTY}], {"format": "glm"}, "the tool 'never'"),
        ([{"name": "text", "parameters": {"type": "string"}}], {}, "'text'.*must be an object"),
        ([{"name": 'a "b"', "parameters": {}}], {}, "its name must be"),
        ([{"type": "web_search"}], {}, "tool 0.*'web_search'"),
        ([lambda x: x], {}, "'x'.*needs a type"),
        (TOOLS[0], {}, "a list of tools"),
        ([], {"choice": "required"}, "at least one tool"),
        (TOOLS, {"format": "qwen9"}, "the names are"),
        (TOOLS, {"format": None}, "no format"),
    ],
)
def test_errors(tools, options, cause):
    with pytest.raises(ost.ConstraintError, match=cause):
        byte_backend().compile(ost.Tools(tools, **{"format": "hermes", **options}))
