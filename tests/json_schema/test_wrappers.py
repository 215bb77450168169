"""Response formats and tools stand for the schema in them, and nothing else does."""

import json

import pytest

import outlines_structured as ost
from outlines_structured.constraints.schema_wrappers import tool_declaration

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ABOUT = {"name": "f", "description": "Finds"}
TOOLS = [
    {"type": "function", "function": ABOUT | {"parameters": SCHEMA, "strict": True}},
    {"type": "function", **ABOUT, "parameters": SCHEMA},
    ABOUT | {"parameters": {"properties": SCHEMA["properties"], "required": ["n"]}},
    {"type": "custom", **ABOUT, "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}},
    ABOUT | {"inputSchema": SCHEMA, "outputSchema": {"type": "string"}, "icons": []},
    ABOUT | {"parameters": None, "parametersJsonSchema": SCHEMA},
    {"functionDeclarations": [ABOUT | {"parameters": SCHEMA}]},
    {"toolSpec": ABOUT | {"inputSchema": {"json": SCHEMA}}},
]
FORMATS = [
    {"schema": SCHEMA},
    {"type": "json_schema", "name": "f", "schema": SCHEMA},
    {"type": "json_object", "schema": SCHEMA},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "f", "schema": SCHEMA}}},
]
VALUES = [{}, {"n": 1}, {"n": "x"}, 3, "ab", "z"]


@pytest.mark.parametrize("wrapper", TOOLS + FORMATS)
def test_a_wrapper_stands_for_its_schema(language, wrapper):
    for given in (wrapper, json.dumps(wrapper)):
        assert list(filter(language(given).has, VALUES)) == [{"n": 1}]
    assert tool_declaration(wrapper) == (("f", "Finds", SCHEMA) if wrapper in TOOLS else None)


@pytest.mark.parametrize(
    "tool",
    [
        ABOUT,
        ABOUT | {"parameters": None},
        {"name": "f", "parameters": {}},
        {"type": "function", "name": "f"},
        {"toolSpec": {"name": "f"}},
    ],
)
def test_a_tool_without_parameters_takes_the_empty_object(language, tool):
    for given in (tool, json.dumps(tool)):
        assert list(filter(language(given).has, VALUES)) == [{}]


@pytest.mark.parametrize("key", ["parameters", "schema", "inputSchema", "function"])
@pytest.mark.parametrize("own", [{"pattern": "^a"}, {"minLength": 2}])
def test_a_keyword_of_its_own_makes_it_a_schema(language, own, key):
    compiled = language({"name": "f", **own, key: {"type": "null"}})
    assert list(filter(compiled.has, ["ab", "z"])) == ["ab"]


@pytest.mark.parametrize("spell", [dict, json.dumps])
def test_a_reference_is_never_unwrapped(language, spell):
    document = {"name": "api", "parameters": {"n": {"type": "integer"}}}
    compiled = language({"$ref": "api#/parameters/n"}, references={"api": spell(document)})
    assert list(filter(compiled.has, VALUES)) == [3]


@pytest.mark.parametrize(
    "schema",
    [{"name": "a name"}, {"swagger": "2.0", "parameters": {}}, {"n": {}}],
)
def test_a_top_level_of_unknown_keys_is_noted(language, schema):
    assert "at #: no keyword stands beside" in language(schema).notes


def test_annotations_alone_are_not_noted(language):
    assert not language({"title": "Anything", "$id": "a", "$defs": {}}).notes


def test_several_tools_are_not_one_schema():
    with pytest.raises(ost.ConstraintError, match="holds 2 tools"):
        ost.JsonSchema({"functionDeclarations": [ABOUT, ABOUT]})
