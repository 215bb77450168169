"""Sketches, draft 3's `required`, `propertyOrdering`, and the empty containers of PHP and Lua."""

import json

import pytest

import outlines_structured as ost
from outlines_structured.constraints.schema_wrappers import tool_declaration

from ..helpers import fits

INT, TEXT = {"type": "integer"}, {"type": "string"}


def closed(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def an_object(**keywords):
    return {"type": "object", "properties": {"a": INT}, **keywords}


LOOSE = [
    ({"name": "string", "age": "int"}, closed(name=TEXT, age=INT)),
    ({"name": "string", "description": "string"}, closed(name=TEXT, description=TEXT)),
    ({"name": "string", "arguments": {"a": "int"}}, closed(name=TEXT, arguments=closed(a=INT))),
    ({"title": "string"}, closed(title=TEXT)),
    ({"type": "string", "price": "integer"}, closed(type=TEXT, price=INT)),
    (
        {"id": "int", "items": [{"sku": "str"}]},
        closed(id=INT, items={"type": "array", "items": closed(sku=TEXT)}),
    ),
    ({"a": INT, "format": TEXT, "required": ["a"]}, closed(["a"], a=INT, format=TEXT)),
    ({"a": INT | {"required": True}, "b": INT}, closed(["a"], a=INT, b=INT)),
    ({"a": INT, "b": INT | {"default": 1}}, closed(["a"], a=INT, b=INT | {"default": 1})),
    (
        {"type": "object", "properties": {"o": an_object(required=True), "b": INT | {"required": False}}},
        {"type": "object", "properties": {"o": an_object(), "b": INT}, "required": ["o"]},
    ),
    (an_object(required={}, patternProperties=[]), an_object(patternProperties={})),
    ({"type": "object", "properties": {"a": []}}, {"type": "object", "properties": {"a": {}}}),
]


def text_of(schema):
    return {key: value for key, value in json.loads(ost.JsonSchema(schema).text).items() if key != "x-notes"}


@pytest.mark.parametrize("written, standard", LOOSE)
def test_it_is_rewritten_alike_as_a_dict_as_text_and_in_a_tool(written, standard):
    tool = {"name": "f", "parameters": written}
    for given in (written, json.dumps(written, indent=1), tool, json.dumps({"function": tool})):
        assert text_of(given) == standard
    assert tool_declaration(tool).parameters == standard


@pytest.mark.parametrize(
    "tool, standard",
    [
        ({"name": "list", "parameters": an_object()}, an_object()),
        ({"name": "f", "parameter": an_object()}, an_object()),
        ({"type": "function", "function": {"name": "f", "arguments": {"a": "int"}}}, closed(a=INT)),
        ({"name": "f", "input_schema": an_object(), "required": ["a"]}, an_object(required=["a"])),
        (
            {"function": {"name": "f", "parameters": an_object()}, "required": ["a"]},
            an_object(required=["a"]),
        ),
        ({"function": {"name": "f", "properties": {"a": INT}}}, an_object()),
        ({"name": "f", "parameters": {"a": INT, "b": INT}, "required": ["b"]}, closed(["b"], a=INT, b=INT)),
        ({"name": "f", "parameters": {"type": "object", "a": INT}}, closed(a=INT)),
        ({"name": "f", "parameters": {"description": TEXT}}, closed(description=TEXT)),
        ({"name": "f", "parameters": {"a": an_object()}}, closed(a=an_object())),
        ({"name": "f", "parameters": {"a": {"title": "A"}}}, closed(a={"title": "A"})),
        ({"name": "f", "parameters": []}, {"type": "object", "additionalProperties": False}),
    ],
)
def test_a_tool_keeps_all_that_it_declares(tool, standard):
    assert text_of(tool) == text_of(json.dumps(tool)) == tool_declaration(tool).parameters == standard


def test_parameters_without_types_are_refused():
    with pytest.raises(ost.ConstraintError, match=r"'city'.*need a type"):
        ost.Tools([{"name": "f", "parameters": {"city": "The city to look up"}}])


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "title": "string"},
        {"items": INT},
        {"type": "object", "name": "string"},
        {"shared": INT, "not": {"$ref": "#/shared"}},
        {"Person": an_object()},
        {"const": {"required": True, "properties": []}, "default": {"a": []}},
        {"type": "object", "properties": {"required": True, "propertyOrdering": INT}},
        {"type": "array", "items": [], "dependencies": {"a": []}, "dependentRequired": {"a": []}},
    ],
)
def test_a_standard_schema_stays_as_it_is(schema):
    assert text_of(schema) == text_of(json.dumps(schema)) == schema


@pytest.mark.parametrize("key_order", ["required", "schema", "any"])
def test_property_ordering_holds_for_optional_keys_too(language, key_order):
    inner = closed(["a"], a=INT, b=INT, c=INT) | {"propertyOrdering": ["c", "a"]}
    compiled = language({"items": {"allOf": [inner, {"minProperties": 1}]}}, key_order=key_order)
    texts = ['[{"c":1,"a":1,"b":1}]', '[{"a":1}]', '[{"a":1,"c":1}]', '[{"b":1,"a":1}]']
    assert [text in compiled for text in texts] == [True, True, False, False]


def test_what_is_not_rewritten_gives_a_warning(byte_backend):
    flagged = json.dumps({"type": "object", "properties": {"a": INT | {"required": True}}})
    for constraint in (an_object(propertyOrdering=["z"]), ost.Lark(f"start: %json {flagged}")):
        with pytest.warns(ost.ConstraintWarning):
            byte_backend.get_logits_processor(constraint)
    assert not fits(
        byte_backend.compile(ost.StructuralTag({"type": "json_schema", "json_schema": json.loads(flagged)})),
        "{}",
    )
