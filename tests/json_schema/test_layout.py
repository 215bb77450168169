"""Key order and whitespace."""

import json
from itertools import permutations

import pytest

import outlines_structured as ost

from .walker import Language

DOCUMENT = {"a": [1, {"b": [], "c": {}}, [[None]]], "d": "x"}


def declares(*names):
    return {"properties": {name: {} for name in names}}


@pytest.mark.parametrize(
    "schema",
    [
        declares("x", "y", "z"),
        {"allOf": [declares("x"), declares("y", "x")], **declares("z")},
        {**declares("x"), "$ref": "#/$defs/d", "allOf": [declares("z")], "$defs": {"d": declares("y")}},
        {"oneOf": [{"type": "null"}, {"type": "object", **declares("x", "y")}], **declares("z")},
        {"required": ["y", "x"], **declares("x")},
    ],
)
def test_keys_come_in_the_order_of_mention(language, schema):
    ordered, free = language(schema, key_order="schema"), language(schema, key_order="any")
    orders = ["xyz", "xzy", "yxz", "zxy"]
    assert [order for order in orders if ordered.has(dict.fromkeys(order, 1))] == ["xyz"]
    assert all(free.has(dict.fromkeys(order, 1)) for order in orders)


def orders_in(compiled, keys):
    return ["".join(order) for order in permutations(keys) if compiled.has(dict.fromkeys(order, 1))]


def test_by_default_only_required_keys_keep_their_order(language):
    compiled = language({**declares("x", "y", "z"), "required": ["z", "x"]})
    assert orders_in(compiled, "xyz") == ["xyz", "xzy", "yxz"]
    assert orders_in(compiled, "xyzw") == ["xyzw", "xzyw", "xzwy", "yxzw"]
    assert '{"y":1,"x":1,"z":1,"y":1}' not in compiled
    assert len(orders_in(language(declares("x", "y")), "xyw")) == 6


def test_a_key_that_only_a_dependency_demands_is_still_free(language):
    compiled = language({**declares("x", "y", "z"), "dependentRequired": {"z": ["x"]}})
    assert orders_in(compiled, "xz") == ["xz", "zx"]
    assert not compiled.has({"z": 1})


def test_required_keys_may_follow_the_branch_or_the_later_properties(language):
    compiled = language({"anyOf": [declares("z")], **declares("x", "y", "z"), "required": ["x", "y", "z"]})
    assert orders_in(compiled, "xyz") == ["xyz", "zxy"]


def test_json_inside_a_string_keeps_the_order_of_its_schema(language):
    inner = {
        "type": "object",
        "properties": {key: {"const": 1} for key in "xy"},
        "additionalProperties": False,
    }
    compiled = language({"type": "string", "x-outlines": {"json": inner}})
    assert compiled.has('{"x":1,"y":1}')
    assert not compiled.has('{"y":1,"x":1}')


def test_tags_and_lark_keep_the_order_of_their_own_engines(byte_vocabulary):
    schema = {"type": "object", **declares("x", "y")}
    tag = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}}
    for constraint in (ost.Lark(f"start: %json {json.dumps(schema)}"), ost.StructuralTag(tag)):
        compiled = Language(ost.get_backend("native", byte_vocabulary).compile(constraint))
        assert orders_in(compiled, "xy") == ["xy"]


def test_branches_that_only_refine_later_properties_allow_either_order(language):
    compiled = language(
        {"anyOf": [declares("z"), declares("z") | {"required": ["x"]}], **declares("x", "y", "z")},
        key_order="schema",
    )
    assert [order for order in ["xyz", "zxy", "yxz"] if compiled.has(dict.fromkeys(order, 1))] == [
        "xyz",
        "zxy",
    ]


def test_the_keys_of_a_condition_keep_their_place_when_it_fails(language):
    compiled = language(
        {"if": {"properties": {"x": {"const": 0}}}, "then": declares("y"), "else": declares("z")}
    )
    assert compiled.has({"x": 0, "y": 1})
    assert compiled.has({"x": 1, "z": 1})


def test_a_key_that_only_a_condition_names_is_additional(language):
    compiled = language({**declares("x"), "dependentRequired": {"y": ["z"]}})
    assert all(compiled.has(dict.fromkeys(order, 1)) for order in ["xyz", "xzy", "xwzvy"])
    assert not compiled.has({"x": 1, "y": 1})


def styles():
    yield "compact", json.dumps(DOCUMENT, separators=(",", ":"))
    yield "spaced", json.dumps(DOCUMENT)
    yield from ((indent, json.dumps(DOCUMENT, indent=indent)) for indent in (0, 2, 4, "\t"))
    yield "crlf", json.dumps(DOCUMENT, indent=2).replace("\n", "\r\n")


@pytest.mark.parametrize("whitespace", ["compact", 0, 2, 4])
def test_a_fixed_style_allows_only_itself(language, whitespace):
    compiled = language({}, whitespace=whitespace)
    assert [style for style, text in styles() if text in compiled] == [whitespace]


def test_flexible_whitespace_takes_every_style_but_cannot_run_on(language):
    compiled = language(ost.JsonObject())
    assert all(text in compiled for _, text in styles())
    assert all(text not in compiled for text in ["{" + " " * 20 + "}", "{\n\n\n}", " {}", "{} ", "[]"])
    assert '{"a":{"b":1,"b":2}}' not in compiled


def test_a_fixed_indent_notes_its_depth_only_when_it_is_reached(language):
    assert not language({"type": "array", "items": {"type": "null"}}, whitespace=2).notes
    assert "nest at most 64" in language({}, whitespace=2).notes
