"""The schema reader in C++ gives what the one in Python gives, or declines."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import outlines_structured as ost
from outlines_structured.constraints.json_schema import KEY_ORDERS

from ..helpers import fits
from .compare import of_readers
from .helpers import spanning_vocabulary

VOCABULARY = spanning_vocabulary()
COUNT = int(os.environ.get("SCHEMA_EXAMPLES", "1200"))
NAMES = ["a", "b", "ab", "", "é", "😀", 'q"', "a/~b", "\n\x01", "id", "type"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
DRAFTS = [f"http://json-schema.org/draft-0{n}/schema#" for n in (3, 4, 7)]
DRAFTS += ["https://json-schema.org/draft/2020-12/schema", "iglu:mine"]
FRAGMENTS = [
    {"format": "date-time"},
    {"format": "int32"},
    {"pattern": "^a"},
    {"pattern": "^[[:alpha:]]$"},
    {"pattern": "(?!)"},
    {"minimum": 1},
    {"maximum": 10**45},
    {"uniqueItems": True},
    {"minProperties": 1},
    {"nullable": True},
    {"not": {"const": "a"}},
    {"patternProperties": {"^a": {"format": "time"}}},
]
ODDITIES = [
    {"description": "x", "default": None},
    {"x-mine": {"$ref": 1}},
    {"maximun": 1},
    {"x-notes": ["mine"]},
    {"x-guidance": {"whitespace_flexible": False}},
    {"propertyOrdering": ["b", "a"]},
    {"parameters": {"type": "null"}},
    {"required": True},
    {"properties": []},
    {"a": "string"},
    {"properties": {"a": "string"}},
    {"x-outlines-ordered": True},
    {"type": "str"},
    {"minLength": "1"},
    {"items": None},
    {"additionalItems": False},
    {"id": "mine"},
    {"$id": "mine", "$defs": {"a": {"type": "null"}}},
    {"$schema": DRAFTS[1]},
]


def random_schema(rng, depth):
    """Mostly what the skeleton has, with a few of the things that it must notice."""
    roll = rng.random()
    if roll < 0.04:
        return rng.choice([True, {}, {}, False])
    if roll < 0.14:
        schema = {"$ref": rng.choice(["#", *[f"#/$defs/{name}" for name in "aaabbbc"], "#/properties/a"])}
    elif roll < 0.3:
        members = rng.choices([*NAMES, None, True, False, *([1, []] * (roll < 0.16))], k=rng.randint(1, 7))
        schema = {"enum": members} if rng.random() < 0.6 else {"const": members[0]}
    elif roll < 0.42 and depth:
        branches = [random_schema(rng, depth - 1) for _ in range(rng.randint(1, 3))]
        schema = {rng.choice(["anyOf", "anyOf", "oneOf", "oneOf", "allOf"]): branches}
    elif roll < 0.46 and depth:
        schema = {
            "oneOf": [random_object(rng, depth, tag) for tag in rng.choices(NAMES, k=rng.randint(2, 3))]
        }
    elif roll < 0.62 and depth:
        schema = random_object(rng, depth)
    elif roll < 0.74 and depth:
        schema = {"type": "array", "items": random_schema(rng, depth - 1)} | random_counts(rng, "Items")
    else:
        schema = {"type": rng.choice(TYPES)} | random_counts(rng, "Length")
    if rng.random() < 0.1:
        schema["type"] = rng.sample(TYPES, rng.randint(1, 5))
    if rng.random() < 0.04:
        schema.pop("type", None)
    for extras, chance in ((FRAGMENTS, 0.1), (ODDITIES, 0.06)):
        schema |= rng.choice(extras) if rng.random() < chance else {}
    return schema


def random_counts(rng, what):
    return {
        end + what: rng.randint(low, low + 2) for end, low in (("min", 0), ("max", 1)) if rng.random() < 0.3
    }


def random_object(rng, depth, tag=None):
    properties = {name: random_schema(rng, depth - 1) for name in rng.sample(NAMES, rng.randint(0, 3))}
    required = [name for name in NAMES if rng.random() < (0.5 if name in properties else 0.02)]
    if tag is not None:
        properties["tag"] = {"const": tag}
        required += ["tag"] * (rng.random() < 0.9)
    schema = {"type": "object", "properties": properties, "required": required}
    if rng.random() < 0.5:
        schema["additionalProperties"] = rng.random() < 0.3 and random_schema(rng, depth - 1)
    return schema


def random_text(rng):
    schema = random_object(rng, 3) if rng.random() < 0.7 else {"anyOf": [random_schema(rng, 3)]}
    schema["$defs"] = {name: random_schema(rng, 2) for name in "ab"}
    if rng.random() < 0.3:
        schema["$schema"] = rng.choice(DRAFTS)
    return json.dumps(schema, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))


@pytest.fixture(scope="module")
def comparison():
    return of_readers(VOCABULARY)


def test_random_schemas(comparison):
    rng, taken = random.Random(0), 0
    for _ in range(COUNT):
        options = {"key_order": rng.choice(KEY_ORDERS)}
        options |= rng.choice([{}, {}, {"whitespace": "compact"}, {"max_digits": 2}, {"strict": False}])
        try:
            schema = ost.JsonSchema(random_text(rng), **options)
        except ost.ConstraintError:
            continue
        try:
            taken += comparison.check(schema, walks=3, steps=40)
        except AssertionError as error:
            raise AssertionError(schema) from error
    assert COUNT * 0.4 < taken < COUNT * 0.9


def test_damaged_texts(comparison):
    rng, taken = random.Random(0), 0
    text = r'{"type": "object", "title": [-1.5e+3, "\ud83d\ude00\n", null], "required": ["\u00e9"]}'
    for _ in range(COUNT):
        at, typed = rng.randrange(len(text)), rng.choice([*'"\\,:{}[]0-.e \t\x00\x0c\ud800', "", "NaN"])
        taken += comparison.check(ost.JsonSchema(text[:at] + typed + text[at + rng.randrange(2) :]), walks=1)
    assert COUNT * 0.1 < taken < COUNT * 0.5


def one_property(schema, **more):
    return {"type": "object", "properties": {"p": schema}, **more}


def tagged(tag):
    return {"type": "object", "properties": {"kind": {"const": tag}}, "required": ["kind"]}


@pytest.mark.parametrize(
    "schema",
    [
        one_property({"anyOf": [{"$ref": "#"}, {"type": "null"}], "default": None}),
        one_property({"anyOf": [{"type": "integer"}, {"type": "number"}]}),
        one_property({"type": "string", "format": "date-time", "x-order": 1}, **{"$schema": "iglu:mine"}),
        one_property({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}),
        {"oneOf": [{"$ref": "#/$defs/cat"}, tagged("dog")], "$defs": {"cat": tagged("cat")}},
        {"allOf": [{"$ref": "#/definitions/a"}], "definitions": {"a": {"enum": ["x"]}, "unused": 5}},
    ],
)
def test_what_generators_write_is_taken(comparison, schema):
    assert comparison.check(ost.JsonSchema(schema))


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "string", "type": "null"}',
        '{"properties": {"a": {"type": "null"}, "\\u0061": {"type": "string"}}}',
        '{"$ref": "#/$defs/a", "$defs": {"a": {"type": "null"}, "a": {"type": "string"}}}',
        '{"items": {"$id": "x", "items": {"$ref": "#"}, "type": "array"}}',
        '{"items": {"not": {"\\u0024ref": "#"}}}',
        '{"properties": {"a": {"pattern": "(?!)"}, "b": {"type": "object", "minProperties": 1, "not": {}}}}',
        '{"type": "null", "title": 1e99999999999999999999}',
    ],
)
def test_what_could_be_misread_is_declined(comparison, text):
    assert not comparison.check(ost.JsonSchema(text))


def test_notes_keep_their_order(comparison):
    deep = one_property({"type": "string", "format": "deep"})
    schema = ost.JsonSchema(
        {"properties": {"a/b": deep, "c": {"anyOf": [{"type": "string", "format": "time"}]}}}
    )
    assert len(comparison.fast(schema).notes) == 2
    assert comparison.fast(schema).notes == comparison.general(schema).notes


@pytest.mark.parametrize("limit, values", [("compile_work", range(0, 40_000, 500)), ("nesting", range(8))])
def test_it_takes_nothing_past_a_limit(limit, values):
    schema = one_property(one_property({"enum": list("abcdefgh")}), additionalProperties={"pattern": "^a"})
    schema = ost.JsonSchema(schema)
    taken = [of_readers(VOCABULARY, ost.Limits(**{limit: n})).check(schema, walks=0) for n in values]
    assert taken[-1] and not taken[0]


def test_threads_share_a_reader_that_keeps_forgetting():
    backend = ost.get_backend("native", VOCABULARY, limits=ost.Limits(cache_bytes=2 << 20))

    def has_bound(bound):
        compiled = backend.compile(ost.JsonSchema(one_property({"type": "integer", "maximum": bound % 40})))
        return [fits(compiled, json.dumps({"p": bound % 40 + more})) for more in (0, 1)] == [True, False]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(has_bound, range(200)))
