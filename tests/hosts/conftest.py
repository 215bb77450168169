"""Each host is tested with each backend, and with one processor that no test resets."""

import json

import jsonschema
import pytest

import outlines_structured as ost

SCHEMA = {
    "type": "object",
    "properties": {"age": {"type": "integer", "minimum": 10, "maximum": 99}},
    "required": ["age"],
    "additionalProperties": False,
}
RECORD = ost.JsonSchema(SCHEMA, whitespace="compact")
PROMPT = "Ann is 34."
LONGER_PROMPT = "Bob, who keeps bees, is 51."
# Drafts copied from this prompt begin well and then break the schema.
MISLEADING_PROMPT = '{"age":"old"} {"age":345} Ann is 34. {"'
MAX_TOKENS = 16


def assert_records(*texts):
    assert texts
    for text in texts:
        jsonschema.validate(json.loads(text), SCHEMA)


@pytest.fixture(scope="session", params=["native", "xgrammar", "regex"])
def backend_name(request):
    return request.param


@pytest.fixture(scope="session")
def backend(backend_name, smollm_vocabulary):
    return ost.get_backend(backend_name, smollm_vocabulary)


@pytest.fixture(scope="session")
def processor(backend):
    return backend.get_logits_processor(RECORD)
