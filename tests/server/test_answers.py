"""What the official client gets for good requests."""

import json
import re

import openai
import pytest

from ..runtimes.records import Person, Year
from ..tiny_model import ANSWERS, RECORD

# The client warns about the legacy endpoint, and about its own `parsed` field.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated", "ignore:Pydantic serializer")

PERSON = {"type": "json_schema", "json_schema": {"name": "person", "schema": Person.model_json_schema()}}
DIGITS = "root ::= [0-9]{3}"
CODE = {"type": "integer", "minimum": 100, "maximum": 999}
TAG = {"type": "structural_tag", "format": {"type": "regex", "pattern": "[0-9]{3}"}}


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
        {"structured_outputs": {"structural_tag": json.dumps(TAG)}},
        {"response_format": TAG},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": CODE}, "strict": True}},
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


def test_a_special_token_in_a_structural_tag_stays_in_the_text(server):
    tag = {
        "type": "structural_tag",
        "format": {"type": "const_string", "value": "She was born in 1815.</think>"},
    }
    assert text_of(server.chat("think", response_format=tag)) == tag["format"]["value"]


def test_reasoning(server):
    answer = server.client.chat.completions.parse(
        **user("think"), response_format=Year, extra_body={"start_after": "</think>"}
    )
    message = answer.choices[0].message
    assert (message.reasoning_content, message.parsed) == ("She was born in 1815.", Year(birth_year=1815))


def test_reasoning_is_streamed_as_it_is_written(server):
    chunks = server.chat("think", stream=True, extra_body={"start_after": "</think>"})
    deltas = [chunk.choices[0].delta for chunk in chunks]
    thoughts = [delta.reasoning_content for delta in deltas if hasattr(delta, "reasoning_content")]
    assert len(thoughts) > 3 and "".join(thoughts) == "She was born in 1815."
    assert "".join(delta.content or "" for delta in deltas) == '{"birth_year": 1815}'


@pytest.mark.parametrize(
    ("fields", "thought"),
    [
        ({"max_reasoning_tokens": 2}, "She was"),
        ({"reasoning_effort": "none"}, ""),
        ({"reasoning_effort": "low"}, "She was born in 1815."),
    ],
    ids=str,
)
def test_a_budget_ends_the_reasoning(server, fields, thought):
    answer = server.chat("think", extra_body={**fields, "start_after": "</think>", "grammar": DIGITS})
    message = answer.choices[0].message
    assert (message.reasoning_content, len(message.content)) == (thought, 3)
    assert answer.usage.completion_tokens_details.reasoning_tokens >= len(thought.split())


def test_a_temperature_is_random_and_a_seed_or_no_temperature_repeats(server):
    def samples(**fields):
        answer = server.chat("#?~", n=3, max_tokens=12, logit_bias={"0": -100}, **fields)
        return [choice.message.content for choice in answer.choices]

    assert samples(temperature=3) != samples(temperature=3)
    assert samples(temperature=3, seed=1) == samples(temperature=3, seed=1) != samples(temperature=3, seed=9)
    assert len(set(samples(temperature=3, seed=1))) == 3
    assert samples() == samples() and samples(top_p=0.99) == samples(top_p=0.99)
    once = [
        text_of(server.chat("count", temperature=50, max_tokens=20, logit_bias={"0": -1000})) for _ in "ab"
    ]
    assert once[0] != once[1]


def test_logprobs(server):
    tokens = server.chat("birds", logprobs=True, top_logprobs=2).choices[0].logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == ANSWERS["birds"]
    assert all(
        token.logprob == token.top_logprobs[0].logprob > token.top_logprobs[1].logprob for token in tokens
    )
    choices = [chunk.choices[0] for chunk in server.chat("birds", logprobs=True, stream=True)]
    streamed = [token.bytes for choice in choices if choice.logprobs for token in choice.logprobs.content]
    assert streamed == [token.bytes for token in tokens]

    prompt = "<|user|>count<|end|><|assistant|>"
    old = server.client.completions.create(model="model", prompt=prompt, logprobs=0, max_tokens=3)
    logprobs = old.choices[0].logprobs
    assert (logprobs.tokens, logprobs.text_offset) == (["one", ",", " two"], [0, 3, 4])


@pytest.mark.parametrize(
    "fields",
    [
        {"presence_penalty": 100},
        {"frequency_penalty": 100},
        {"repetition_penalty": 1000},
        {"logit_bias": {"20": 100}},
    ],
    ids=str,
)
def test_penalties_and_biases_change_the_text(server, fields):
    assert text_of(server.chat("count", max_tokens=5, extra_body=fields)) != "one, two, three"
    assert text_of(server.chat("count", max_tokens=5)) == "one, two, three"


def test_our_own_options(server):
    assert text_of(server.chat("count", temperature=9, extra_body={"min_p": 1})) == ANSWERS["count"]
    assert text_of(server.chat("count", extra_body={"beams": 2})) == ANSWERS["count"]
    answer = server.chat("spaced", response_format=PERSON, extra_body={"confidence": True})
    assert 0.5 < answer.choices[0].confidence["/birth_year"] <= 1
    for fields in ({"show_constraint": True}, {"system": "Be kind."}):
        longer = server.chat("spaced", response_format=PERSON, max_tokens=1, extra_body=fields)
        assert longer.usage.prompt_tokens > answer.usage.prompt_tokens


def test_cached_tokens(server):
    first, second = (server.chat("@" * 100, max_tokens=1).usage for _ in "ab")
    assert first.prompt_tokens_details.cached_tokens == 0
    assert 90 < second.prompt_tokens_details.cached_tokens < second.prompt_tokens


def test_completions(server):
    prompts = [f"<|user|>{name}<|end|><|assistant|>" for name in ("count", "spaced")]
    answer = server.client.completions.create(model="model", prompt=prompts)
    assert [choice.finish_reason for choice in answer.choices] == ["stop", "length"]
    assert (answer.choices[0].text, answer.usage.completion_tokens) == (ANSWERS["count"], 12 + 16)
    # The client's type for these chunks is that of a whole answer, and wants a finish reason in each.
    lenient = server.client.copy(_extra_kwargs={"_strict_response_validation": False})
    chunks = lenient.completions.create(
        model="model", prompt=prompts[1], stream=True, extra_body={"response_format": PERSON}
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == ANSWERS["spaced"]
    assert (
        server.client.completions.create(model="model", prompt=[1, 70, 80], max_tokens=1).usage.prompt_tokens
        == 3
    )


def test_models_health_and_metrics(server):
    assert [model.id for model in server.client.models.list()] == [server.client.models.retrieve("model").id]
    assert server.client.get(f"{server.url}/health", cast_to=object) == {"status": "ok"}
    before = server.metric("completion_tokens_total")
    tokens = server.chat("count").usage.completion_tokens
    assert server.metric("completion_tokens_total") == before + tokens
