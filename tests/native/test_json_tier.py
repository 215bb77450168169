"""The JSON tier gives the answers of the general engine, and hands over only where it has to."""

import json
import os
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import outlines_structured as ost
from outlines_structured.constraints.arguments import Arguments
from outlines_structured.constraints.json_schema import KEY_ORDERS

from ..composition import nests
from ..helpers import BYTES, feed, mask
from ..json_schema.strategies import schemas
from ..tags import samples
from .helpers import hand_overs, masks_along, new_backend

COUNT = int(os.environ.get("SCHEMA_EXAMPLES", "150"))
DOCUMENTS = [
    '{"a":1,"a":"b","ab":{"a":[],"":0,"":1},"c":[["a","a","b"],[1,1.0,2]]}',
    '{ "b": "a", "\\u0061": null, "a\\"": true, "\\n": {"\\n": 1, "é": "é", "\\u00e9": 6} }',
    '[{"a":"a"},{"a":"ab","b":-1},"","","c", "\\ud83d\\ude00","😀"]',
]


def cut_vocabulary():
    """Every byte, and pieces of documents: they span terminals, and close keys that are used up."""
    rng, pieces = random.Random(0), set()
    for text in map(str.encode, DOCUMENTS):
        for start in range(len(text)):
            pieces |= {text[start : start + length] for length in (2, 3, *rng.sample(range(4, 14), 2))}
    tokens = [*BYTES, *sorted(pieces - {*BYTES}), b'"a"']
    return ost.Vocabulary(tokens, len(tokens))


VOCABULARY = cut_vocabulary()
PLAIN = np.array([len(token) > 1 or token in b'"[]{},:abc01-tn\\' for token in VOCABULARY.tokens])


@pytest.fixture(scope="module")
def backends():
    return [new_backend(VOCABULARY, engine) for engine in ("tier", "general")]


def same(matchers, call, history):
    ours, theirs = map(call, matchers)
    assert np.array_equal(ours, theirs), f"after {history}"
    return ours


def play(grammars, vocabulary, rng, steps=40):
    """Makes the same random calls on a matcher of each grammar."""
    matchers, history = [compiled.continuation_matcher() for compiled in grammars], []
    for _ in range(steps):
        same(matchers, lambda matcher: matcher.is_complete, history)
        allowed = same(matchers, lambda matcher: mask(matcher, vocabulary), history)
        roll = rng.random()
        if history and (roll < 0.05 or matchers[0].is_terminated):
            count = rng.randint(1, len(history))
            same(matchers, lambda matcher, count=count: matcher.rollback(count), history)
            del history[-count:]
        elif roll < 0.1:
            matchers = [matcher.fork() for matcher in matchers]
            same(matchers, lambda matcher: matcher.expected(), history)
        elif roll < 0.2:
            same(matchers, lambda matcher: list(matcher.next_bytes()), history)
            forced = same(matchers, lambda matcher: matcher.forced_bytes(), history)
            taken = same(matchers, lambda matcher, forced=forced: matcher.accept_bytes(forced), history)
            assert taken == len(forced)
            history.append(forced)
        else:
            plain = allowed & PLAIN if vocabulary is VOCABULARY and roll < 0.9 else allowed
            tried = rng.sample(range(vocabulary.vocab_size), 3)
            for token in [*tried, rng.choice(np.flatnonzero(plain if plain.any() else allowed))]:
                taken = same(matchers, lambda matcher, token=token: matcher.accept_token(token), history)
                assert taken == allowed[token], f"{token} after {history}"
                if taken and token in tried:
                    same(matchers, lambda matcher: matcher.rollback(1), history)
                    tried.remove(token)
                elif taken:
                    history.append(vocabulary.tokens[token] if token < len(vocabulary.tokens) else token)


@settings(
    max_examples=COUNT,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(schemas(), st.sampled_from(KEY_ORDERS), st.sampled_from(["flexible", "compact", 1]))
def test_random_schemas(backends, schema, key_order, whitespace):
    constraint = ost.JsonSchema(schema, key_order=key_order, whitespace=whitespace)
    try:
        grammars = [backend.compile(constraint) for backend in backends]
    except ost.ConstraintError:
        return
    rng = random.Random(0)
    for _ in range(3):
        play(grammars, VOCABULARY, rng)


def test_random_objects(backends):
    names, on_the_tier = ["a", "b", "c", "ab", "", "é", "\n", 'a"', "😀"], 0
    for rng in map(random.Random, range(COUNT)):
        declared = rng.sample(names, rng.randint(0, 6))
        schema = {
            "type": "object",
            "properties": {name: rng.choice([{"const": 1}, {"const": 1}, {}, False]) for name in declared},
            "required": rng.sample(names, rng.choice([0, 0, 1, 2])),
            "additionalProperties": rng.choice([False, {"const": 1}, {}]),
            **rng.choice([{}, {}, {"minProperties": rng.randint(1, 4)}]),
            **rng.choice([{}, {}, {"maxProperties": rng.randint(1, 4)}]),
            **rng.choice([{}, {}, {}, {"patternProperties": {"^a": {"const": "a"}}}]),
        }
        constraint = ost.JsonSchema(schema, key_order=rng.choice(KEY_ORDERS))
        try:
            grammars = [backend.compile(constraint) for backend in backends]
        except ost.ConstraintError:
            continue
        for _ in range(2):
            play(grammars, VOCABULARY, rng)
        on_the_tier += hand_overs(grammars[0]) == 0
    assert on_the_tier > COUNT / 3


def test_random_compositions():
    pair, on_the_tier = [new_backend(nests.VOCABULARY, engine) for engine in ("tier", "general")], 0
    for nest, compiled, rng in nests.compiled_nests(pair[0], range(2 * COUNT), budgets=False):
        if hand_overs(compiled) is not None:
            play([compiled, pair[1].compile(nest)], nests.VOCABULARY, rng)
            on_the_tier += hand_overs(compiled) == 0
    assert on_the_tier > COUNT / 10


@pytest.mark.parametrize("row", samples.ROWS)
def test_the_arguments_of_each_style(backends, row):
    rng = random.Random(row)
    for schema in rng.sample(samples.SCHEMAS, min(COUNT // 40, len(samples.SCHEMAS))):
        arguments = Arguments(samples.schema_of(schema, rng.choice(KEY_ORDERS)), samples.ROWS[row])
        play([backend.compile(arguments) for backend in backends], VOCABULARY, rng, 100)


def array_of(items, **keywords):
    return {"type": "array", "items": items, **keywords}


TREE = {"anyOf": [{"properties": {"a": {"$ref": "#"}, name: {"const": 1}}} for name in "bc"]}


@pytest.mark.parametrize(
    "schema, text, stays",
    [
        ({}, '{"a": [1.5, {"a": null, "ab": "é\\n"}], "": {"": [[]]}}', True),
        ({"properties": {"a": {}, "b": False}, "required": ["c"]}, '{"c": 1, "\\u0064": 2, "a": 3}', True),
        (array_of({"type": "string", "minLength": 1}, uniqueItems=True), '["a", "ab", "b"]', True),
        ({"propertyNames": {"pattern": "^[a-c]+$"}, "minProperties": 2}, '{"a": 1, "ab": 2}', True),
        (array_of({"maxLength": 1}, minItems=2, maxItems=3), '["a","a","b"]', True),
        ({"type": "object"}, '{"ab": 1, "a\\u0061": 2, "😀": 3, "\\ud83d\\ude01": 4}', True),
        (
            {"properties": {"a": array_of({}, uniqueItems=True)}},
            '{"b": "c", "a": [1, 2, "a"], "c": 1}',
            False,
        ),
        (TREE, '{"a":' * 12 + "{}" + "}" * 12, False),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_text_is_handed_over_only_where_it_must_be(schema, text, stays):
    ours, theirs = (
        new_backend(VOCABULARY, name).compile(ost.JsonSchema(schema)) for name in ("tier", "general")
    )
    masks = masks_along(ours, VOCABULARY, text)
    assert masks[-1][-1] and np.array_equal(masks, masks_along(theirs, VOCABULARY, text))
    assert (hand_overs(ours) == 0) == stays


def test_a_text_that_is_rolled_back_past_its_hand_over_is_on_the_tier_again(byte_vocabulary):
    schema = {"properties": {"a": array_of({"type": "integer"}, uniqueItems=True)}}
    compiled = new_backend(byte_vocabulary).compile(ost.JsonSchema(schema))
    matcher = compiled.matcher()
    assert feed(matcher, '{"b":1,"a":[1,2]') and "set 0" in matcher.describe()
    matcher.rollback(len('a":[1,2]'))
    before = hand_overs(compiled)
    assert feed(matcher, "b") and not feed(matcher, '"') and "used: 'b'" in matcher.describe()
    assert hand_overs(compiled) == before > 0


def test_an_object_with_very_many_keys_is_handed_over_with_all_of_them(byte_vocabulary):
    compiled = new_backend(byte_vocabulary).compile(ost.JsonObject())
    matcher = compiled.matcher()
    assert feed(matcher, json.dumps(dict.fromkeys(map(str, range(1100)), 0))[:-1]) and hand_overs(compiled)
    assert [matcher.can_continue(b',"%d"' % key) for key in (0, 1099, 1100)] == [False, False, True]


def test_the_tier_keeps_nothing_of_a_text():
    compiled = new_backend(VOCABULARY, "tier").compile(ost.JsonObject())
    sizes = set()
    for number in range(20):
        assert masks_along(compiled, VOCABULARY, json.dumps({f"k{number}": [[number] * 300]}))[-1][-1]
        sizes.add(compiled.stats.bytes)
    assert len(sizes) == 1


@pytest.mark.parametrize(
    "constraint",
    [ost.Regex("a+"), ost.Gbnf('root ::= "[" root "]" | "1"'), ost.Concat(ost.FreeText(max_tokens=3), {})],
)
def test_other_grammars_start_on_the_general_engine(constraint):
    assert hand_overs(new_backend(VOCABULARY, "tier").compile(constraint)) is None
