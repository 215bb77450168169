"""Bodies under the size limit that are costly to read. benchmarks/server.py times `/health` beside them."""

import json
import random
import tracemalloc

import openai
import pytest

from outlines_structured.protocols.errors import ApiError
from outlines_structured.protocols.json_size import check_json_size
from outlines_structured.protocols.openai.chat_body import ChatBody

QUESTION = '"messages": [{"role": "user", "content": "count"}]'


def many(item, count):
    return ",".join([item] * count)


def with_arguments(text):
    call = {"function": {"name": "ring", "arguments": text}}
    return json.dumps({"messages": [{"role": "assistant", "tool_calls": [call]}]})


BODIES = {
    "messages": (lambda: f'{{"messages": [{many("{}", 1_500_000)}]}}', "arrays and objects"),
    "fewer messages": (
        lambda: f'{{"messages": [{many("{}", 9_000)}], "user": "{"a" * 10**5}"}}',
        r"messages\[0\].role",
    ),
    "schema": (lambda: f'{{{QUESTION}, "json_schema": [{many("[]", 1_500_000)}]}}', "arrays and objects"),
    "schema as text": (
        lambda: f'{{{QUESTION}, "json_schema": "[{many("[]", 1_500_000)}]"}}',
        "arrays and objects",
    ),
    "arguments": (lambda: with_arguments(f"[{many('[]', 1_500_000)}]"), "arrays and objects"),
    "numbers": (lambda: f'{{{QUESTION}, "stop": [{many("1.5", 1_000_000)}]}}', "keys and values"),
    "fewer numbers": (lambda: f'{{{QUESTION}, "stop": [{many("1.5", 200_000)}]}}', r"stop"),
    "long numbers": (
        lambda: f'{{{QUESTION}, "json_schema": [{many("9" * 4000, 1000)}]}}',
        "outside its strings",
    ),
    "fields": (
        lambda: json.dumps({"messages": [{"role": "user"}]} | {f"field{n}": 1 for n in range(10**5)}),
        "field0",
    ),
    "biases": (
        lambda: f'{{{QUESTION}, "logit_bias": {json.dumps(dict.fromkeys(range(10**5), "none"))}}}',
        "entries",
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_it_is_refused(server, name):
    make, message = BODIES[name]
    with pytest.raises(openai.BadRequestError, match=message):
        server.client.post("/chat/completions", cast_to=object, content=make().encode())


@pytest.mark.parametrize("name", BODIES)
def test_reading_it_takes_under_20_times_its_size(name):
    data = BODIES[name][0]().encode()
    tracemalloc.start()
    try:
        ChatBody.parse(data)
    except ApiError:
        pass
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 20 * len(data)


def test_what_stands_in_strings_is_not_counted():
    rng = random.Random(0)
    texts = ["".join(rng.choices('[{,:"\\', k=rng.randrange(20))) for _ in range((1 << 16) - 1)]
    check_json_size(json.dumps([[text] for text in texts]).encode(), "it")
    with pytest.raises(ApiError, match="over 65536 arrays"):
        check_json_size(json.dumps([[text] for text in [*texts, ""]]).encode(), "it")
