"""The `JsonSchema` value, and the forms in which people hand a schema over."""

import json
import pickle
from decimal import Decimal

import pytest

import outlines_structured as ost

SCHEMA = {"type": "object", "properties": {"é": {"type": "integer"}}, "required": ["é"]}
TEXT = json.dumps(SCHEMA, ensure_ascii=False, indent=1)
WRAPPED = {"name": "thing", "strict": True, "schema": SCHEMA}


@pytest.mark.parametrize(
    "given",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-8-sig"),
        WRAPPED,
        json.dumps(WRAPPED),
        {"type": "json_schema", "json_schema": WRAPPED},
        json.dumps({"type": "function", "function": {"name": "f", "parameters": SCHEMA}}),
        {"name": "f", "input_schema": SCHEMA},
    ],
)
def test_every_form_gives_the_same_schema(given):
    assert json.loads(ost.JsonSchema(given).text) == SCHEMA


def test_a_wrapper_that_is_easy_to_miss_comes_off_too(byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(source_bytes=16 << 20))
    escaped = '{"name": "n", "sch\\u0065ma": {"type": "null"}}'
    huge = json.dumps({"name": "n" * (9 << 20), "schema": {"type": "null"}})
    for text in (escaped, huge):
        assert backend.compile(ost.JsonSchema(text)).matcher().next_bytes() == b"n"


def test_a_schema_with_a_key_named_schema_is_no_wrapper():
    schema = {"type": "object", "schema": {"type": "null"}}
    assert json.loads(ost.JsonSchema(schema).text) == schema


def test_decimals_keep_their_digits():
    assert (
        "0.10000000000000000000001" in ost.JsonSchema({"minimum": Decimal("0.10000000000000000000001")}).text
    )


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ('{\n"type": "string",\n}', 2, "trailing commas"),
        ('{\n\n// why\n"type": "string"}', 3, "no comments"),
        ("{'type': 1}", 1, "not valid JSON"),
    ],
)
def test_broken_json_is_reported_with_its_line(language, text, line, message):
    with pytest.raises(ost.ConstraintError, match=message) as caught:
        language(text)
    assert caught.value.line == line


@pytest.mark.parametrize(
    ("schema", "options"),
    [
        (None, {}),
        ([SCHEMA], {}),
        (object, {"key_order": "sorted"}),
        ({"const": {1}}, {}),
        ({"name": "thing", "schema": "text"}, {}),
        (SCHEMA, {"whitespace": True}),
        (SCHEMA, {"whitespace": -1}),
        (SCHEMA, {"strict": "no"}),
        (SCHEMA, {"references": {"a": 3}}),
    ],
)
def test_bad_arguments_are_refused_at_once(schema, options):
    with pytest.raises(ost.ConstraintError):
        ost.JsonSchema(schema, **options)


def test_it_is_a_frozen_value():
    first, second = (ost.JsonSchema(SCHEMA, references={"a": {}}) for _ in range(2))
    assert len({first, second, pickle.loads(pickle.dumps(first))}) == 1
    assert first != ost.JsonSchema(SCHEMA)
    with pytest.raises(AttributeError):
        first.strict = False
