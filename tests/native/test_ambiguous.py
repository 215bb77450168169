"""Constraints that can cut a token in many ways, and random ones, on a real vocabulary."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings

import outlines_structured as ost

from ..composition.nests import compiled_nests
from ..grammar.samples import seeds
from ..helpers import mask
from ..json_schema.oracle import ecma_patterns, load, validator_for
from ..json_schema.strategies import schemas
from ..json_schema.test_random_schemas import SETTINGS

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
WORD = ost.Regex(r"\w+ ?")
GUARDED = ost.FreeText(excludes="Z")
LINE = 'so we met {"name": "Ann"} today\n'
MULTIPLES = {
    "type": "number",
    "allOf": [
        {"oneOf": [{"multipleOf": 39}, {"multipleOf": 20}, {"multipleOf": 91}]},
        {"oneOf": [{"not": {"multipleOf": 11}}, {"multipleOf": 17}]},
        {"not": {"multipleOf": 8}},
        {"not": {"multipleOf": 9}},
    ],
}


@pytest.fixture(scope="module")
def backend(llama3_vocabulary):
    return ost.get_backend("native", llama3_vocabulary)


def follow(compiled, vocabulary, text):
    """The matcher after a text, each token of which was in its mask."""
    matcher = compiled.matcher()
    bitmask = np.zeros((1, (vocabulary.vocab_size + 31) // 32), np.int32)
    for token in vocabulary.encode(text.encode()):
        matcher.fill_bitmask(bitmask, 0)
        assert bitmask[0, token >> 5] >> (token & 31) & 1 and matcher.accept_token(token)
    return matcher


@pytest.mark.parametrize(
    ("nest", "pattern", "text"),
    [
        (ost.Repeat(ost.FreeText()), r"(?s).*", LINE),
        (ost.Repeat(ost.OneOf(PERSON, ost.FreeText())), r"(?s).*", LINE),
        (ost.Repeat(ost.FreeText(), separator="\n"), r"(?s).*", LINE),
        (ost.Repeat(GUARDED), "[^Z]*", LINE),
        (ost.Repeat(WORD, max=3), r"(\w+ ?){1,3}", "so we met"),
        (ost.Repeat(ost.Regex(r"(?=\w)\w+ ?"), max=3), r"(\w+ ?){1,3}", "so we met"),
    ],
)
def test_a_nest_has_the_masks_of_its_regex(backend, nest, pattern, text):
    for end in (0, 2, 3, len(text)):
        masks = [
            mask(follow(backend.compile(constraint), backend.vocabulary, text[:end]), backend.vocabulary)
            for constraint in (nest, ost.Regex(pattern))
        ]
        assert np.array_equal(*masks)


@pytest.mark.parametrize(
    "nest",
    [
        ost.Repeat(ost.FreeText(), separator="\n", max=1000),
        ost.Repeat(GUARDED, separator="\n"),
        ost.Concat(ost.Repeat(GUARDED, separator="\n", max=1000), "\n"),
        ost.Repeat(ost.OneOf(PERSON, ost.FreeText()), max=100_000),
        ost.Repeat(ost.Repeat(GUARDED, separator=" "), separator="\n"),
        ost.Repeat(ost.OneOf(PERSON, ost.FreeText()), separator="\n"),
    ],
)
def test_a_line_takes_no_more_memory_for_coming_late(backend, nest):
    compiled, sizes = backend.compile(nest), []
    for lines in (40, 400):
        assert follow(compiled, backend.vocabulary, LINE * lines).is_complete
        sizes.append(compiled.stats.bytes)
    assert sizes[1] < 20 * sizes[0]


def test_several_multiples_under_one_of_and_not(backend):
    vocabulary, oracle = backend.vocabulary, validator_for(MULTIPLES)
    compiled = backend.compile(ost.JsonSchema(MULTIPLES, max_digits=9))
    allowed = mask(follow(compiled, vocabulary, "123456"), vocabulary)
    for ending in range(1000):
        token = vocabulary.token_id(f"{ending:03}")
        assert allowed[token] == oracle.is_valid(123_456_000 + ending), ending
    assert follow(backend.compile(ost.JsonSchema(MULTIPLES)), vocabulary, str(39 * 10**12 + 39)).is_complete


def test_multiples_far_above_zero(backend):
    choices = [{"oneOf": [{"multipleOf": step} for step in steps]} for steps in ((17, 59, 6), (44, 31, 5))]
    schema = {"type": "number", "minimum": 10**7, "allOf": [*choices, {"not": {"multipleOf": 85}}]}
    assert validator_for(schema).is_valid(10_000_033 * 17 * 31)
    compiled = backend.compile(ost.JsonSchema(schema))
    assert follow(compiled, backend.vocabulary, str(10_000_033 * 17 * 31)).is_complete


def random_text(compiled, vocabulary, rng, steps):
    """Follows the masks, which must agree with `accept_token`, and then the engine's own way to finish."""
    matcher, text = compiled.matcher(), b""
    for _ in range(steps):
        allowed = mask(matcher, vocabulary)
        for token in (*rng.sample(range(vocabulary.vocab_size), 50), *rng.sample(range(2000), 100)):
            assert matcher.validate_tokens([token]) == allowed[token], (text, vocabulary.tokens[token])
        token = int(rng.choice(np.flatnonzero(allowed)))
        if token in vocabulary.eos_token_ids:
            break
        assert matcher.accept_token(token)
        text += vocabulary.tokens[token]
    return text + matcher.completion()


def test_random_nests(backend):
    for _, compiled, rng in compiled_nests(backend, seeds(60), budgets=False, tokens=("a", "ab")):
        random_text(compiled, backend.vocabulary, rng, 6)


@settings(SETTINGS, max_examples=SETTINGS.max_examples // 5)
@given(schemas())
def test_random_schemas(backend, schema):
    try:
        compiled = backend.compile(ost.JsonSchema(schema))
    except ost.ConstraintError as error:
        assert not isinstance(error, ost.LimitError), error
        return
    text = random_text(compiled, backend.vocabulary, random.Random(json.dumps(schema)), 8).decode()
    with ecma_patterns():
        assert validator_for(schema).is_valid(load(text)), text
