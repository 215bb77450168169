"""Whole masks against the naive references, with roomy caches, starved ones and none."""

import json
import random
import re
from itertools import permutations, product

import pytest

import outlines_structured as ost

from ..reference import (
    EarleyReference,
    JsonReference,
    ListedReference,
    compare_masks,
    keeps_key_order,
    random_sentence,
    small_vocabulary,
)
from .samples import (
    LARK_ALPHABET,
    REGEX_ALPHABET,
    as_gbnf,
    lark_oracle,
    random_gbnf_rules,
    random_lark,
    random_regex,
    seeds,
    texts,
)

CACHES = [ost.Limits(), ost.Limits(cache_bytes=20_000), ost.Limits(cache_bytes=0)]


def check(constraint, vocabulary, reference, rng, **walk):
    state = rng.getstate()
    for limits in CACHES:
        rng.setstate(state)
        compiled = ost.get_backend("native", vocabulary, limits=limits).compile(constraint)
        try:
            compare_masks(compiled, vocabulary, reference, rng, **walk)
            sentence = random_sentence(compiled, vocabulary, rng, steps=5)
            assert reference.accepts(sentence.encode()), f"a walk ended in {sentence!r}"
        except (AssertionError, ost.MatcherError) as error:
            error.add_note(f"for {constraint} with cache_bytes={limits.cache_bytes}")
            raise


def check_unless_empty(constraint, vocabulary, reference, rng, **walk):
    try:
        check(constraint, vocabulary, reference, rng, **walk)
    except ost.ConstraintError:
        if not reference.is_empty:
            raise


@pytest.mark.parametrize("seed", seeds(60))
def test_a_random_regex(seed):
    rng = random.Random(seed)
    regex = random_regex(rng)
    reference = ListedReference(re.compile(regex).fullmatch, texts(REGEX_ALPHABET, 5))
    vocabulary = small_vocabulary(REGEX_ALPHABET, "aab" + REGEX_ALPHABET, rng)
    check_unless_empty(ost.Regex(regex), vocabulary, reference, rng, walks=3, steps=3)


@pytest.mark.parametrize("seed", seeds(30))
def test_a_regex_whose_rounds_can_be_counted_in_many_ways(seed):
    rng = random.Random(seed)
    item = rng.choice(["a+b?", "a|ab|ba", "a{1,2}", "a|aaa", "a*b*", r"\ba+b?", "(?<!b)a|b|(?=a)"])
    lows = [rng.randint(0, 4) for _ in range(2)]
    options = [f"(?:{item}){{{low},{low + rng.randint(0, 2)}}}" for low in lows]
    regex = f"{rng.choice(['', 'a?', '.*'])}(?:{'|'.join(options)}){rng.choice(['', 'b'])}"
    reference = ListedReference(re.compile(regex).fullmatch, texts("ab", 9))
    check_unless_empty(ost.Regex(regex), small_vocabulary("ab", "aab", rng), reference, rng, walks=3, steps=5)


@pytest.mark.parametrize("seed", seeds(60))
def test_a_random_gbnf_grammar(seed):
    rng = random.Random(seed)
    rules = random_gbnf_rules(rng)
    vocabulary = small_vocabulary("abé€", "aabbé€", rng)
    check_unless_empty(ost.Gbnf(as_gbnf(rules)), vocabulary, EarleyReference(rules), rng, walks=2, steps=4)


@pytest.mark.parametrize("seed", seeds(30))
def test_a_random_lark_grammar(seed):
    rng = random.Random(seed)
    lexer, assertions = [("greedy", False), ("greedy", True), ("complete", False)][seed % 3]
    oracle = None
    while oracle is None:
        grammar = random_lark(rng, assertions)
        if len(grammar) < 300 and "))~" not in grammar:  # lark multiplies out groups and counts
            oracle = lark_oracle(grammar, lexer)
    reference = ListedReference(oracle, texts(LARK_ALPHABET, 4))
    vocabulary = small_vocabulary(LARK_ALPHABET, LARK_ALPHABET, rng)
    check_unless_empty(ost.Lark(grammar, lexer=lexer), vocabulary, reference, rng, walks=2, steps=2)


def test_a_choice():
    rng = random.Random(0)
    options = ["", "a", "ab", "aé", "aè", "b€a"]
    vocabulary = small_vocabulary("abéè€", "aabéè€", rng)
    check(ost.Choice(options), vocabulary, ListedReference(options.__contains__, options), rng, walks=10)


JSON_ALPHABET = '{}[]":,\\u0123456789abcdefntrlsé.-'
JSON_PIECES = [*'{}[]"",:aaé01', '{"', '":', '",', '"a"', '"a":', "\\u0061", "\\", "null", '"}', '"]', '","']


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        '{"a":[{',
        '{"a":-0.1e',
        '{"a":"\\ud83d',
        '{"":0,',
        '{"a":0,"',
        '{"a":0,"\\u006',
        '{"\\u00e9":0,"',
        '{"a":{"b":0},"b":{"a":0,"',
        '{"\\n":0,"\\u000',
    ],
)
@pytest.mark.parametrize("seed", seeds(1))
def test_any_json_object(prefix, seed):
    rng = random.Random(f"{seed}{prefix}")
    vocabulary = small_vocabulary(JSON_ALPHABET, JSON_PIECES, rng)
    reference = JsonReference({"type": "object"})
    check(ost.JsonObject(), vocabulary, reference, rng, walks=1, steps=4, prefix=prefix.encode())


@pytest.mark.parametrize(
    ("schema", "prefix"),
    [
        ({"type": "string", "minLength": 1, "maxLength": 2}, '"'),
        ({"type": "string", "maxLength": 2}, '"a\\ud83d'),
        ({"type": "array", "items": {"type": "string"}, "uniqueItems": True}, '["a","'),
        ({"type": "array", "items": {"type": "string"}, "uniqueItems": True}, '["\\u0061","","'),
        ({"type": "array", "items": {"type": "string"}, "maxItems": 2}, '["a"'),
        ({"type": "object", "additionalProperties": {"type": "string"}}, '{"é":"","'),
        ({"type": "object", "maxProperties": 2}, '{"a":0,"'),
    ],
)
@pytest.mark.parametrize("seed", seeds(1))
def test_a_schema_with_free_strings(schema, prefix, seed):
    rng = random.Random(f"{seed}{prefix}")
    vocabulary = small_vocabulary(JSON_ALPHABET, JSON_PIECES, rng)
    constraint = ost.JsonSchema(schema, whitespace="compact")
    check(constraint, vocabulary, JsonReference(schema), rng, walks=1, steps=4, prefix=prefix.encode())


def random_finite_schema(rng, depth):
    """A schema, and a list of values that includes all that it allows, in every order of keys."""
    kind = rng.random() if depth else rng.random() * 0.4
    if kind < 0.2:
        members = rng.sample(["a", "ab", "é", "", None, 1, 12], rng.randint(1, 3))
        return {"enum": members}, members
    if kind < 0.3:
        return {"type": "integer", "minimum": 9, "maximum": 12, "multipleOf": rng.randint(1, 3)}, [
            9,
            10,
            11,
            12,
        ]
    if kind < 0.4:
        return {"type": "string", "pattern": "^[ab]b?$", "minLength": rng.randint(1, 2)}, [
            "a",
            "b",
            "ab",
            "bb",
        ]
    (first, firsts), (second, seconds) = (random_finite_schema(rng, depth - 1) for _ in range(2))
    if kind < 0.55:
        return {rng.choice(["anyOf", "oneOf"]): [first, second]}, firsts + seconds
    if kind < 0.75:
        most = 3 if len(firsts) < 5 else 1
        schema = {"type": "array", "items": first, "minItems": rng.randint(0, 2), "maxItems": most}
        lists = [list(items) for count in range(most + 1) for items in product(firsts, repeat=count)]
        return schema | {"uniqueItems": depth == 1 and rng.random() < 0.7}, lists
    schema = {
        "type": "object",
        "properties": {"a": first, "ab": second},
        "required": rng.choice([[], ["a"], ["ab"], ["a", "ab"]]),
        "additionalProperties": False,
    }
    members = product([("a", value) for value in firsts], [("ab", value) for value in seconds])
    return schema, [
        dict(some) for both in members for count in range(3) for some in permutations(both, count)
    ]


@pytest.mark.parametrize("key_order", ["required", "schema", "any"])
@pytest.mark.parametrize("seed", seeds(16))
def test_a_random_object_in_each_key_order(seed, key_order):
    rng = random.Random(seed)
    declared = rng.sample("abcd", rng.randint(2, 4))
    schema = {
        "type": "object",
        "properties": {key: {"const": 1} for key in declared},
        "required": rng.sample(declared, rng.randint(0, 2)),
        "propertyNames": {"enum": [*declared, *"xy"[: rng.randint(0, 6 - len(declared))]]},
        "additionalProperties": {"const": 1},
        **rng.choice([{}, {"minProperties": rng.randint(2, 4)}, {"maxProperties": rng.randint(2, 4)}]),
    }
    names = schema["propertyNames"]["enum"]
    counts = range(schema.get("minProperties", 0), schema.get("maxProperties", len(names)) + 1)
    texts = {
        "{" + ",".join(f'"{key}":1' for key in keys) + "}"
        for count in counts
        for keys in permutations(names, count)
        if set(schema["required"]) <= set(keys) and keeps_key_order(keys, schema, key_order)
    }
    vocabulary = small_vocabulary('{}":,1abcdxy', [*"abcdxy", '":1,"', '":1}', '{"'], rng)
    constraint = ost.JsonSchema(schema, whitespace="compact", key_order=key_order)
    check_unless_empty(
        constraint, vocabulary, ListedReference(texts.__contains__, texts), rng, walks=3, steps=24
    )


@pytest.mark.parametrize("seed", seeds(40))
def test_a_random_finite_schema(seed):
    rng = random.Random(seed)
    schema, values = random_finite_schema(rng, rng.randint(1, 2))
    candidates = {json.dumps(value, ensure_ascii=False, separators=(",", ":")) for value in values}
    accepts = JsonReference(schema).accepts
    reference = ListedReference(lambda text: accepts(text.encode()), candidates)
    # Without `\`, `.` and `e` each value has one spelling, so the list of sentences is complete.
    pieces = [*'{}[]",:abé12', '"a"', '":', '{"a', '"ab":', "null", '"}', '"]', '","']
    vocabulary = small_vocabulary('{}[]":,abénul0129', pieces, rng)
    constraint = ost.JsonSchema(schema, whitespace="compact", key_order="any")
    check_unless_empty(constraint, vocabulary, reference, rng, walks=2, steps=14)
