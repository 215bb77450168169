"""Objects that take no keys but those that their schema asks for, as tools and structural tags need them."""

import pickle
import random

import pytest
from hypothesis import given

import outlines_structured as ost

from .oracle import load, validator_for
from .strategies import schemas
from .test_random_schemas import SETTINGS

A = {"properties": {"a": {"type": "integer"}}}
B = {"properties": {"b": {"type": "integer"}}}
NEEDS_A, NEEDS_B = A | {"required": ["a"]}, B | {"required": ["b"]}


def closed(schema):
    return ost.JsonSchema(schema, key_order="any").with_closed_objects()


@pytest.mark.parametrize(
    ("schema", "allowed", "refused"),
    [
        (A, [{}, {"a": 1}], [{"x": 1}]),
        ({"properties": {}}, [{}], [{"x": 1}]),
        ({"type": "object"}, [{"x": {"y": 1}}], [1]),
        (A | {"additionalProperties": True}, [{"x": 1}], [{"a": "1"}]),
        (A | {"unevaluatedProperties": {"type": "null"}}, [{"x": None}], [{"x": 1}]),
        (A | {"patternProperties": {"^x": {}}}, [{"a": 1, "x1": 1}], [{"y": 1}]),
        (A | {"required": ["z"]}, [{"z": 1}], [{"z": 1, "x": 1}]),
        (A | {"dependentRequired": {"a": ["z"]}}, [{"a": 1, "z": 1}], [{"a": 1}, {"x": 1}]),
        (A | {"minProperties": 2}, [{"a": 1, "x": 1}], [{"a": 1}]),
        ({"allOf": [A, {"$ref": "#/$defs/b"}], "$defs": {"b": B}}, [{"a": 1, "b": 1}], [{"x": 1}]),
        ({"anyOf": [A, B]}, [{"a": 1}, {"b": 1}], [{"a": 1, "b": 1}]),
        ({"oneOf": [NEEDS_A, NEEDS_B]}, [{"a": 1}, {"b": 1}], [{"a": 1, "b": 1}, {"a": 1, "b": ""}]),
        ({"items": A, "uniqueItems": True}, [[{"a": 1}, {"a": 2}]], [[{"a": 1, "x": 1}]]),
        ({"properties": {"o": A, "any": {}}}, [{"o": {}, "any": {"x": 1}}], [{"o": {"x": 1}}]),
    ],
)
def test_only_the_keys_that_the_schema_asks_for(language, schema, allowed, refused):
    compiled = language(closed(schema))
    assert all(map(compiled.has, allowed))
    assert not any(map(compiled.has, refused))


@SETTINGS
@given(schemas())
def test_every_document_still_fits_the_schema(language, schema):
    try:
        compiled = language(closed(schema))
    except ost.ConstraintError:
        return
    oracle, rng = validator_for(schema), random.Random(0)
    for _ in range(4):
        text = compiled.walk(rng, 60)
        assert oracle.is_valid(load(text)), text


def test_it_is_part_of_the_value():
    assert closed(A) != ost.JsonSchema(A, key_order="any")
    assert pickle.loads(pickle.dumps(closed(A))) == closed(A)
