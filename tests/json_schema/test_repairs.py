"""Schemas that bend the standard allow what `jsonschema` allows for their standard spelling."""

import pytest

from .oracle import validator_for

INT, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
SCALARS = [None, True, 0, 1, 1.5, 2, 5, 6, "", "a", "abc"]
VALUES = [*SCALARS, [], {}, *([one] for one in SCALARS), *({"a": one} for one in SCALARS)]
VALUES += [{"a": 1, "b": "a"}, {"a": 1, "b": 1}, {"a": "a", "b": "a"}]
DEFS = {"$defs": {"n": INT}}


def pasted(schema):
    return {"$defs": {"x": {"$ref": "#/$defs/y"}, "y": schema}, "allOf": [{"$ref": "#/$defs/x"}]}


def assert_alike(compiled, standard):
    assert list(filter(compiled.has, VALUES)) == list(filter(validator_for(standard).is_valid, VALUES))


@pytest.mark.parametrize(
    ("written", "standard", "note"),
    [
        ({"type": "ARRAY", "items": {"type": "Str"}}, {"type": "array", "items": TEXT}, "#/items/type"),
        ({"type": ["int", "bool", None]}, {"type": ["integer", "boolean", "null"]}, "taken as 'integer'"),
        ({"type": ["dict", "tuple", "float"]}, {"type": ["object", "array", "number"]}, "'tuple'"),
        (
            {"properties": {"a": "int"}, "items": "string"},
            {"properties": {"a": INT}, "items": TEXT},
            "#/items",
        ),
        ({"type": "Any", "minimum": 2}, {"minimum": 2}, "any value"),
        ({"minimum": " 1.5", "maxLength": "1"}, {"minimum": 1.5, "maxLength": 1}, "taken as a number"),
        ({"type": None, "enum": None, "$ref": None, "maximum": 1}, {"maximum": 1}, "#/enum: enum is null"),
        ({"items": {"$ref": None}}, {}, "$ref is null"),
        ({"const": None, "default": None, "not": None}, NULL, "not is null"),
        ({"type": "string", "ge": "2020-01-01"}, TEXT, "only an annotation"),
        (
            {"properties": {"a": pasted(INT), "b": pasted(TEXT)}},
            {"properties": {"a": INT, "b": TEXT}},
            "#/properties/b/$defs/x: taken for",
        ),
        ({"$ref": "#/$defs/n", "nullable": True, **DEFS}, {"anyOf": [INT, NULL]}, "#/nullable"),
        ({"allOf": [INT], "minimum": 2, "nullable": True}, {"anyOf": [INT, NULL], "minimum": 2}, "allOf"),
        ({"anyOf": [INT, TEXT], "nullable": True}, {"anyOf": [INT, TEXT, NULL]}, "anyOf"),
        ({"type": "string", "enum": ["a"], "nullable": True}, {"enum": ["a", None]}, "enum"),
        ({"not": {"const": 1, "nullable": True}}, {"not": {"enum": [1, None]}}, "#/not/nullable"),
    ],
)
def test_it_is_taken_as_meant_with_a_note(language, written, standard, note):
    compiled = language(written)
    assert_alike(compiled, standard)
    assert note in compiled.notes


@pytest.mark.parametrize(
    ("written", "standard"),
    [
        ({"ge": 1, "le": 5}, {"minimum": 1, "maximum": 5}),
        ({"gt": 1, "lt": 5}, {"exclusiveMinimum": 1, "exclusiveMaximum": 5}),
        ({"anyOf": [INT, TEXT], "ge": 2, "minimum": 1}, {"anyOf": [INT, TEXT], "minimum": 2}),
        ({"minimum": 1, "exclusiveMinimum": True, "ge": 1}, {"exclusiveMinimum": 1}),
        ({"minimum": 1, "exclusiveMinimum": True, "ge": 2}, {"minimum": 2}),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "lt": 2}, {"exclusiveMaximum": 2}),
        ({"items": {"$defs": {"n": TEXT}, "$ref": "#/$defs/n"}, **DEFS}, {"items": INT}),
        ({"enum": ["a"], "nullable": False}, {"enum": ["a"]}),
    ],
)
def test_what_needs_no_note(language, written, standard):
    compiled = language(written)
    assert_alike(compiled, standard)
    assert not compiled.notes


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"enum": []}}},
        {"properties": {"a": {"type": "integer", "enum": ["1"]}}},
        {"properties": {"a": {"type": "object", "properties": {"b": {"enum": []}}, "required": ["b"]}}},
        {"allOf": [{"properties": {"b": INT}, "additionalProperties": False}, {"properties": {"a": INT}}]},
    ],
)
def test_an_optional_key_that_nothing_fits_is_noted(language, schema):
    (note,) = language(schema).compiled.notes
    assert "no value fits the optional key 'a'" in note


@pytest.mark.parametrize(
    "rest", [{"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"dependentRequired": {"a": ["b"]}}]
)
def test_a_key_that_some_branch_takes_is_not_noted(language, rest):
    assert not language({"properties": {"a": INT, "b": INT}, **rest}).notes
