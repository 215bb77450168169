"""Key order and whitespace."""

import json

import pytest

import outlines_structured as ost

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
    ordered, free = language(schema), language(schema, key_order="any")
    orders = ["xyz", "xzy", "yxz", "zxy"]
    assert [order for order in orders if ordered.has(dict.fromkeys(order, 1))] == ["xyz"]
    assert all(free.has(dict.fromkeys(order, 1)) for order in orders)


def test_branches_that_only_refine_later_properties_allow_either_order(language):
    compiled = language(
        {"anyOf": [declares("z"), declares("z") | {"required": ["x"]}], **declares("x", "y", "z")}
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
