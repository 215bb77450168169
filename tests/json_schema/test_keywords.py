"""Each keyword against `jsonschema`, on values chosen to fall on both sides of it."""

import random
from itertools import permutations, product

import pytest

from .oracle import load, validator_for

INT, STR = {"type": "integer"}, {"type": "string"}
LISTS = [list(items) for length in range(5) for items in product([1, 2, "a"], repeat=length)]
OBJECTS = [
    dict(zip(names, values, strict=True))
    for length in range(4)
    for names in permutations(["a", "b", "ab"], length)
    for values in product([1, "x"], repeat=length)
]
TREE = {"type": "object", "properties": {"a": {"anyOf": [INT, {"$ref": "#/$defs/tree"}]}}}

EXACT = {
    "contains": {"contains": STR},
    "contains-counts": {"contains": {"const": 1}, "minContains": 2, "maxContains": 3, "maxItems": 3},
    "contains-prefix": {"prefixItems": [INT, STR], "contains": {"const": 2}, "maxContains": 1},
    "contains-twice": {"allOf": [{"contains": {"const": 1}}, {"contains": INT, "minContains": 2}]},
    "not-items": {"not": {"prefixItems": [INT], "items": STR}},
    "unique": {"items": {"type": ["integer", "string"]}, "uniqueItems": True},
    "unique-enum": {"items": {"enum": [1, 2, "a"]}, "uniqueItems": True, "minItems": 3},
    "unique-contains": {"items": {"enum": [1, 2, "a"]}, "uniqueItems": True, "contains": STR},
    "unevaluated-items": {"anyOf": [{"prefixItems": [INT]}, {"contains": STR}], "unevaluatedItems": False},
    "overlapping-patterns": {
        "patternProperties": {"^a": INT, "b$": {"enum": [1, "x"]}},
        "properties": {"ab": {}},
    },
    "names": {"propertyNames": {"maxLength": 1}, "minProperties": 2},
    "finite-names": {"propertyNames": {"enum": ["a", "b"]}, "minProperties": 2},
    "counts": {"properties": {"a": INT}, "required": ["b"], "minProperties": 2, "maxProperties": 2},
    "not-additional": {"not": {"properties": {"a": True}, "additionalProperties": INT}},
    "not-closed": {"not": {"properties": {"a": True}, "additionalProperties": False}},
    "two-witnesses": {
        "allOf": [{"not": {"additionalProperties": INT}}, {"not": {"additionalProperties": STR}}]
    },
    "one-of": {"oneOf": [{"required": ["a"]}, {"required": ["b"]}, {"properties": {"ab": INT}}]},
    "if": {"if": {"properties": {"a": INT}}, "then": {"required": ["b"]}, "else": {"maxProperties": 1}},
    "dependencies": {"dependencies": {"a": ["b"], "b": {"properties": {"ab": STR}}}},
    "unevaluated": {
        "anyOf": [{"properties": {"a": INT}}, {"properties": {"b": STR}}],
        "unevaluatedProperties": False,
    },
    "unevaluated-if": {"if": {"properties": {"a": INT}}, "unevaluatedProperties": STR},
    "recursive-all-of": {
        "$defs": {"tree": TREE},
        "allOf": [{"$ref": "#/$defs/tree"}, {"additionalProperties": {"not": STR}}],
    },
}


@pytest.mark.parametrize("name", EXACT)
def test_exact(language, name):
    schema = EXACT[name]
    compiled, oracle = language(schema, key_order="any"), validator_for(schema)
    values = LISTS + OBJECTS
    valid = list(filter(oracle.is_valid, values))
    assert 0 < len(valid) < len(values)
    assert list(filter(compiled.has, values)) == valid
    assert not compiled.notes


POINT = {"type": "object", "properties": {"on": {"type": "boolean"}, "id": INT}, "required": ["id"]}
NARROWED = {
    "unique-objects": (
        {"items": POINT, "uniqueItems": True, "minItems": 2},
        [{"on": True, "id": 1}, {"id": 2}],
    ),
    "unique-tuples": ({"items": {"type": "array", "items": INT}, "uniqueItems": True}, [[1, 5], [], [2, 5]]),
    "unique-anything": ({"uniqueItems": True}, [1, {"a": 1}, "1", [None]]),
    "unique-scarce": (
        {"prefixItems": [{"enum": [1, 2]}, {"const": 1}], "minItems": 2, "uniqueItems": True},
        [2, 1],
    ),
    "unique-counted": (
        {"items": INT, "contains": {"minimum": 5}, "minContains": 2, "uniqueItems": True},
        [5, 6, 1],
    ),
    "long-contains": ({"contains": STR, "maxItems": 10_000}, [1, "a", *[2] * 400]),
    "one-of-many": (
        {
            "oneOf": [{"properties": {f"k{n}": INT}, "required": [f"k{n}"]} for n in range(20)],
            "type": "object",
        },
        {"k7": 1},
    ),
}


@pytest.mark.parametrize("name", NARROWED)
def test_narrowed(language, name):
    schema, example = NARROWED[name]
    schema = {"type": "array"} | schema
    compiled, oracle, rng = language(schema), validator_for(schema), random.Random(0)
    assert "narrowed" in compiled.notes
    assert compiled.has(example)
    assert not compiled.has(example * 2 if isinstance(example, list) and "unique" in name else [])
    for _ in range(30):
        oracle.validate(load(compiled.walk(rng)))


def test_a_long_chain_of_conditions_on_one_key(language):
    rules = [{"if": {"properties": {"k": {"const": n}}}, "then": {"required": [f"v{n}"]}} for n in range(100)]
    compiled = language({"type": "object", "required": ["k"], "allOf": rules})
    values = [{"k": 70, "v70": 1}, {"k": 100}, {"k": 70, "v7": 1}]
    assert list(filter(compiled.has, values)) == values[:2]


def test_unique_items_compare_by_value(language):
    compiled = language({"uniqueItems": True})
    texts = ["[1,1.5]", '[1,"1",true]', "[1,1.0]", "[0,-0]", r'["a","\u0061"]', "[null,null]", "[{},{}]"]
    assert [text for text in texts if text in compiled] == texts[:2]


def test_large_counts_stay_counts(language):
    text = language({"type": "string", "maxLength": 100_000})
    assert text.has("x" * 100_000)
    assert not text.has("x" * 100_001)
    items = language({"type": "array", "maxItems": 10_000})
    assert items.has([0] * 10_000)
    assert not items.has([0] * 10_001)
    wide = language({"properties": {f"p{n}": INT for n in range(500)}, "additionalProperties": False})
    assert wide.has({"p3": 1, "p499": 2})
    assert not wide.has({"p500": 1})
    members = language({"enum": [f"m{n}" for n in range(20_000)]})
    assert members.has("m19999")
    assert not members.has("m20000")


def test_a_subschema_carries_notes_of_its_own(language):
    properties = {
        "a": {"type": "string", "x-notes": ["first", "second"]},
        "b": {"$ref": "#/$defs/b", "x-notes": ["beside"]},
        "c": {"x-notes": "someone else's annotation"},
    }
    schema = {"properties": properties, "$defs": {"b": {"x-notes": ["defined"]}}, "x-notes": ["top"]}
    assert sorted(language(schema).compiled.notes) == [
        "at #/$defs/b: defined",
        "at #/properties/a: first",
        "at #/properties/a: second",
        "at #/properties/b: beside",
        "at #: top",
    ]


def test_unique_strings_of_a_format_do_not_run_out(language):
    item = {"type": "object", "properties": {"at": {"type": "string", "format": "uri"}}, "required": ["at"]}
    compiled = language({"type": "array", "items": item, "uniqueItems": True})
    assert compiled.has([{"at": f"a:{number}"} for number in range(300)])
    assert not compiled.has([{"at": "a:1"}, {"at": "a:1"}])
