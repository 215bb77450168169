"""What the official client gets for good requests."""

import json
import re

import openai
import pytest

from ..runtimes.records import Home, Person, Year
from ..tiny_model import ANSWERS, RECORD

# The client warns about the legacy endpoint, and about its own `parsed` field.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated", "ignore:Pydantic serializer")

PERSON = {"type": "json_schema", "json_schema": {"name": "person", "schema": Person.model_json_schema()}}
DIGITS = "root ::= [0-9]{3}"
CODE = {"type": "integer", "minimum": 100, "maximum": 999}


def user(prompt):
    return {"model": "model", "messages": [{"role": "user", "content": prompt}]}


def text_of(answer):
    return answer.choices[0].message.content


def test_plain_chat_with_usage(server):
    answer = server.chat(
        [{"type": "text", "text": "count"}], frequency_penalty=0, logprobs=False, user="me", stop=None
    )
    assert (text_of(answer), answer.choices[0].finish_reason, answer.model) == (
        ANSWERS["count"],
        "stop",
        "model",
    )
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens, answer.usage.total_tokens) == (
        4,
        12,
        16,
    )
    assert text_of(server.chat("count", stop=[", three"])) == "one, two"


def test_parse_with_pydantic(server):
    answer = server.client.chat.completions.parse(**user("indented"), response_format=Person)
    assert answer.choices[0].message.parsed == Person(**RECORD)
    details = answer.usage.completion_tokens_details
    assert details.accepted_prediction_tokens > 10 and details.rejected_prediction_tokens > 0
    with pytest.raises(openai.LengthFinishReasonError):
        server.client.chat.completions.parse(
            **user("indented"), response_format=Person, max_completion_tokens=5
        )


def test_a_parsed_answer_can_be_sent_back(server):
    answer = server.client.chat.completions.parse(**user("spaced"), response_format=Person)
    messages = [*user("spaced")["messages"], answer.choices[0].message, {"role": "user", "content": "count"}]
    again = server.client.chat.completions.create(model="model", messages=messages, max_tokens=1)
    assert again.usage.prompt_tokens > answer.usage.total_tokens


def test_streams(server):
    chunks = list(server.chat("birds", stream=True, stream_options={"include_usage": True}))
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == ANSWERS["birds"]
    assert [chunk.choices[0].finish_reason for chunk in chunks[-3:-1]] == [None, "stop"]
    assert (chunks[-1].choices, chunks[-1].usage) == ([], server.chat("birds").usage)
    with server.client.chat.completions.stream(**user("compact"), response_format=Person) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Person(**RECORD)


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "gbnf", "grammar": DIGITS}},
        {"response_format": {"type": "lark", "grammar": "start: /[0-9]{3}/"}},
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "code", "schema": CODE, "strict": False},
            }
        },
        {"response_format": {"type": "json_object", "schema": CODE}},
        {"response_format": {"type": "text"}, "grammar": DIGITS},
        {"json_schema": CODE, "grammar": ""},
        {"structured_outputs": {"json": CODE}},
        {"structured_outputs": {"json": json.dumps(CODE)}},
        {"structured_outputs": {"regex": "[0-9]{3}"}},
        {"structured_outputs": {"choice": ["123", "456"]}},
        {"structured_outputs": {"grammar": DIGITS}},
        {"structured_outputs": {"grammar": "start: /[0-9]{3}/"}},
    ],
    ids=str,
)
def test_every_way_to_give_a_constraint(server, fields):
    assert re.fullmatch(r"\s*\d{3}\s*", text_of(server.chat("count", extra_body=fields)))


@pytest.mark.parametrize(
    "fields", [{"response_format": {"type": "json_object"}}, {"structured_outputs": {"json_object": True}}]
)
def test_json_mode(server, fields):
    answer = server.chat("count", max_tokens=20, extra_body={**fields, "close_by_limit": True})
    assert isinstance(json.loads(text_of(answer)), dict)


def test_an_unenforced_grammar_only_drafts_and_may_be_bad(server):
    good = server.chat("fenced", response_format={**PERSON, "enforce": False})
    assert text_of(good) == ANSWERS["fenced"]
    assert good.usage.completion_tokens_details.accepted_prediction_tokens > 10
    for grammar in ("root ::= (", "#" * (2 << 20)):
        bad = server.chat("fenced", response_format={"type": "gbnf", "grammar": grammar, "enforce": False})
        assert (text_of(bad), bad.usage.completion_tokens_details.accepted_prediction_tokens) == (
            ANSWERS["fenced"],
            0,
        )


def test_reasoning(server):
    answer = server.client.chat.completions.parse(
        **user("think"), response_format=Year, extra_body={"start_after": "</think>"}
    )
    message = answer.choices[0].message
    assert (message.reasoning_content, message.parsed) == ("She was born in 1815.", Year(birth_year=1815))


def test_the_same_request_gives_the_same_samples(server):
    def samples(**fields):
        return [
            choice.message.content
            for choice in server.chat("count", n=3, temperature=3, max_tokens=10, **fields).choices
        ]

    assert samples() == samples() != samples(seed=1) == samples(seed=1)
    assert len(set(samples())) == 3


def test_completions(server):
    prompts = [f"<|user|>{name}<|end|><|assistant|>" for name in ("count", "spaced")]
    answer = server.client.completions.create(model="model", prompt=prompts)
    assert [choice.finish_reason for choice in answer.choices] == ["stop", "length"]
    assert (answer.choices[0].text, answer.usage.completion_tokens) == (ANSWERS["count"], 12 + 16)
    chunks = server.client.completions.create(
        model="model", prompt=prompts[1], stream=True, extra_body={"response_format": PERSON}
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == ANSWERS["spaced"]
    assert (
        server.client.completions.create(model="model", prompt=[1, 70, 80], max_tokens=1).usage.prompt_tokens
        == 3
    )


# Person has references of its own, which must still resolve inside the call.
TOOLS = [openai.pydantic_function_tool(Person), openai.pydantic_function_tool(Home)]
CLOSED = {"max_tokens": 120, "extra_body": {"close_by_limit": True}}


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
    assert "".join(part.arguments for part in parts) == call.function.arguments


def test_a_required_tool_and_its_result(server):
    tools = [{"type": "function", "function": {"name": name}} for name in ("ring", "knock")]
    choice = server.chat("count", tools=tools, tool_choice="required").choices[0]
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments)) == ("tool_calls", {})
    assert call.function.name in ("ring", "knock")
    messages = [
        *user("count")["messages"],
        choice.message,
        {"role": "tool", "tool_call_id": call.id, "content": "done"},
    ]
    after = server.client.chat.completions.create(
        model="model", messages=messages, tools=tools, tool_choice="none", max_tokens=2
    )
    assert after.choices[0].message.tool_calls is None


def test_models_health_and_metrics(server):
    assert [model.id for model in server.client.models.list()] == [server.client.models.retrieve("model").id]
    assert server.client.get(f"{server.url}/health", cast_to=object) == {"status": "ok"}
    before = server.metric("completion_tokens_total")
    tokens = server.chat("count").usage.completion_tokens
    assert server.metric("completion_tokens_total") == before + tokens
