"""A model that is trained on tools goes from a question to calls, their results and a typed answer."""

import json

import pytest
from pydantic import BaseModel

from .running import GRANITE, serving

pytestmark = pytest.mark.filterwarnings("ignore:Pydantic serializer")

QUESTION = {"role": "user", "content": "What is the temperature in Paris?"}
CITY = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTION = {
    "name": "get_temperature",
    "description": "The temperature in a city.",
    "parameters": CITY,
    "strict": True,
}


class Weather(BaseModel):
    celsius: int


@pytest.fixture(scope="module")
def granite(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("granite"), GRANITE, "--runtime", "transformers") as server:
        yield server.client


def test_chat_completions(granite):
    fields = {"model": "model", "tools": [{"type": "function", "function": FUNCTION}], "max_tokens": 80}
    question = {"role": "user", "content": "What is the temperature in Paris and in Rome?"}
    with granite.chat.completions.stream(messages=[question], **fields) as stream:
        choice = stream.get_final_completion().choices[0]
    calls = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert [call.function.parsed_arguments for call in calls] == [{"city": "Paris"}, {"city": "Rome"}]
    results = [{"role": "tool", "tool_call_id": call.id, "content": "21 celsius"} for call in calls]
    answer = granite.chat.completions.parse(
        messages=[question, choice.message, *results], response_format=Weather, **fields
    )
    assert answer.choices[0].message.parsed == Weather(celsius=21)
    assert answer.usage.prompt_tokens_details.cached_tokens > 100


def test_responses(granite):
    fields = {
        "model": "model",
        "tools": [{"type": "function", **FUNCTION}],
        "max_output_tokens": 40,
        "text_format": Weather,
    }
    [call] = granite.responses.parse(input=[QUESTION], **fields).output
    assert json.loads(call.arguments) == {"city": "Paris"}
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "21 celsius"}
    with granite.responses.stream(input=[QUESTION, call, result], **fields) as stream:
        assert stream.get_final_response().output_parsed == Weather(celsius=21)
