"""The short cuts for large objects, long lists and wide patterns change no mask."""

import json
import random

import numpy as np
import pytest
import regex

import outlines_structured as ost

from ..helpers import mask
from ..reference import keeps_key_order
from .helpers import ARITHMETIC, ENGINES, masks_along, new_backend, spanning_vocabulary

VOCABULARY = spanning_vocabulary()


@pytest.mark.parametrize("key_order", ["required", "schema", "any"])
@pytest.mark.parametrize("seed", range(8))
def test_a_large_object_has_the_masks_that_it_would_have_key_by_key(seed, key_order):
    rng = random.Random(seed)
    keys = list(dict.fromkeys("".join(rng.choices("ab1é", k=rng.randint(0, 6))) for _ in range(120)))
    required = rng.sample(keys, seed % 3)
    schema = {
        "type": "object",
        "properties": {key: {"type": rng.choice(["integer", "string"])} for key in keys},
        "required": required,
        "additionalProperties": seed % 2 == 0,
    }
    backend = new_backend(VOCABULARY, "general")
    # A bound on the number of members that no text reaches keeps the keys out of a trie.
    pair = [
        backend.compile(ost.JsonSchema(schema | extra, key_order=key_order))
        for extra in ({}, {"maxProperties": len(keys) - 1})
    ]
    on_the_tier = new_backend(VOCABULARY).compile(ost.JsonSchema(schema, key_order=key_order))
    finished = 0
    for _ in range(6):
        chosen = sorted({*rng.sample(keys, rng.choice([3, len(keys) - 20])), *required}, key=keys.index)
        while key_order != "schema":
            rng.shuffle(chosen)
            if keeps_key_order(chosen, schema, key_order):
                break
        values = {key: 1 if schema["properties"][key]["type"] == "integer" else "a" for key in chosen}
        text = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
        for tail in ("}", ',"a":1}', ',"other":1}'):
            masks = [masks_along(compiled, VOCABULARY, text[:-1] + tail) for compiled in pair]
            assert np.array_equal(*masks)
            assert np.array_equal(masks_along(on_the_tier, VOCABULARY, text[:-1] + tail), masks[0])
            finished += masks[0][-1][-1]
        assert json.loads(pair[0].matcher().completion()).keys() == set(required)
    assert finished >= 6


@pytest.mark.parametrize("engine", ENGINES)
def test_a_step_takes_no_more_work_for_thousands_of_keys(engine):
    schema = {"type": "object", "properties": {f"key{number}": {"type": "integer"} for number in range(5000)}}
    backend = new_backend(VOCABULARY, engine, limits=ost.Limits(step_work=4000))
    text = json.dumps({f"key{number}": 1 for number in range(0, 5000, 499)} | {"key": 1})
    assert masks_along(backend.compile(ost.JsonSchema(schema)), VOCABULARY, text)[-1][-1]


def test_many_keywords_allow_just_their_beginnings():
    rng = random.Random(0)
    words = sorted({"".join(rng.choices("ab1", k=rng.randint(1, 7))) for _ in range(400)})
    rules = [f'r{index}: "{word}" ","' for index, word in enumerate(words)]
    grammar = ost.Lark("\n".join([f"start: ({' | '.join(f'r{i}' for i in range(len(words)))})+", *rules]))
    backend = ost.get_backend("native", VOCABULARY)
    pair = [backend.compile(one) for one in (grammar, ost.Regex(f"(({'|'.join(words)}),)+"))]
    masks = [masks_along(compiled, VOCABULARY, ",".join([*words[::5], ""])) for compiled in pair]
    assert len(words) > 150 and np.array_equal(*masks) and masks[0][-1][-1]


def test_a_long_list_of_choices_allows_just_their_beginnings():
    rng = random.Random(0)
    options = {"".join(rng.choices("ab1", k=rng.randint(0, 9))) for _ in range(400)}
    options |= {"a" * length for length in range(40)}
    compiled = ost.get_backend("native", VOCABULARY).compile(ost.Choice(sorted(options)))
    beginnings = {option[:end].encode() for option in options for end in range(len(option) + 1)}
    for text in beginnings:
        matcher = compiled.matcher()
        assert all(map(matcher.accept_token, text))
        expected = [text + token in beginnings for token in VOCABULARY.tokens[:-1]]
        assert mask(matcher, VOCABULARY).tolist() == [*expected, text.decode() in options]


@pytest.mark.parametrize(
    "pattern, text",
    [
        (r"[a-z]+( [a-z]{1,12}){0,3}\.", "one two"),
        (r"[a-z]{2}( [A-Za-z]{2,40})+", "to"),
        (r"x [^\n]{0,5}y", "x"),
    ],
)
def test_a_run_after_the_first_byte_of_a_token(gpt2_vocabulary, pattern, text):
    compiled = ost.get_backend("native", gpt2_vocabulary).compile(ost.Regex(pattern))
    allowed = masks_along(compiled, gpt2_vocabulary, text)[-1]
    oracle = regex.compile(pattern)
    for token, is_allowed in zip(gpt2_vocabulary.tokens, allowed, strict=True):
        if token and token.isascii():
            assert is_allowed == bool(oracle.fullmatch(text + token.decode(), partial=True)), token


def test_examples_spare_later_texts_their_misses():
    texts = ["((((((a+1)))))*2)", "if f(g(h(i(1, 2)))) then x"]
    expected = [
        masks_along(ost.get_backend("native", VOCABULARY).compile(ARITHMETIC), VOCABULARY, text)
        for text in texts
    ]
    misses = []
    for examples in ([], ["((((((b+2)))))*3)", "if k(l(m(n(3, 4)))) then y", "1 1 does not fit"]):
        compiled = ost.get_backend("native", VOCABULARY).compile(ARITHMETIC)
        compiled.precompute(max_seconds=600, max_bytes=4 << 20, examples=examples)
        for text, masks in zip(texts, expected, strict=True):
            assert np.array_equal(masks_along(compiled, VOCABULARY, text), masks)
        misses.append(compiled.stats.misses)
    assert misses[1] < misses[0] / 2


def test_a_part_that_is_known_costs_the_same_work_as_a_new_one():
    parts = [ost.JsonSchema({"enum": [f"{name}{number}" for number in range(500)]}) for name in "abcdefgh"]
    backend = ost.get_backend("native", VOCABULARY, limits=ost.Limits(compile_work=50_000))
    for part in parts:
        backend.compile(ost.Concat(part, "."))
    with pytest.raises(ost.LimitError):
        backend.compile(ost.Concat(*parts))
