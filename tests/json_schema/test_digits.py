"""`max_digits`, and numbers that would overflow."""

import json
import math
import random
import re
import sys
from decimal import Decimal
from fractions import Fraction

import pytest

import outlines_structured as ost

from .oracle import load, validator_for
from .test_numbers import fits
from .walker import Language

NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}
ONE_SIDED = [NUMBER, NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}, {"not": {"const": 3}}, {}]


@pytest.fixture(params=["native", "xgrammar", "regex"])
def backend(request, byte_vocabulary):
    pytest.importorskip({"native": "numpy", "xgrammar": "xgrammar", "regex": "outlines_core"}[request.param])
    return ost.get_backend(request.param, byte_vocabulary)


@pytest.mark.parametrize("schema", ONE_SIDED)
@pytest.mark.parametrize("most", [2, 40, 250, 400])
def test_each_side_of_the_point_is_bounded(language, schema, most):
    compiled = language(schema, max_digits=most)
    for head in ("", "1.", "0.0"):
        text = head + "7" * (most - head.endswith("0"))
        assert text in compiled and text + "7" not in compiled


@pytest.mark.parametrize("schema", [*ONE_SIDED, NUMBER | {"maximum": Decimal("1e399")}])
@pytest.mark.parametrize("most", [40, 400, None])
def test_every_double_fits_and_nothing_overflows(language, schema, most):
    compiled, rng = language(schema, max_digits=most), random.Random(0)
    doubles = [sys.float_info.max, 1e308, 5e-324, *(rng.random() * 10.0**n for n in range(-320, 309, 4))]
    assert [value for value in doubles if not compiled.has(value)] == []
    texts = [f"{'9' * size}e{power}" for size in (1, 2, 40, 100, 110) for power in range(199, 1000, 9)]
    texts += ["1.8e308", "1.7976931348623159e308", "1e309", "1e0999", "9" * 309 + ".0", "9" * 40 + "e269"]
    assert [text for text in texts if text in compiled and math.isinf(float(text))] == []


def test_the_default_holds_for_integers_and_json_mode_and_none_lifts_it(language):
    for constraint, layout in ((INTEGER, "%s"), (ost.JsonObject(), '{"a": [%s]}')):
        assert layout % ("7" * 40) in language(constraint)
        assert layout % ("7" * 41) not in language(constraint)
    assert "7" * 1000 in language(INTEGER, max_digits=None)
    assert "0." + "7" * 1000 in language({"maximum": 1}, max_digits=None)


def test_short_numerals_agree_with_exact_arithmetic(language):
    rng = random.Random(0)
    texts = [f"{Decimal(n).scaleb(-places):f}" for n in range(-1100, 1100, 11) for places in range(4)]
    for _ in range(40):
        low, high = sorted(
            Decimal(n).scaleb(-2) for n in rng.sample(range(-999, 999, rng.choice([1, 100])), 2)
        )
        lower, upper = (
            rng.choice(["minimum", "exclusiveMinimum"]),
            rng.choice(["maximum", "exclusiveMaximum"]),
        )
        schema = NUMBER | rng.choice([{lower: low}, {upper: high}, {lower: low, upper: high}])
        compiled = language(schema, max_digits=2)
        for text in (*texts, str(low), str(high)):
            expected = fits(schema, Fraction(text)) and not re.search(r"\d{3}", text)
            assert (text in compiled) == expected, (schema, text)


@pytest.mark.parametrize(
    "schema",
    [
        INTEGER | {"minimum": 10**50},
        INTEGER | {"exclusiveMaximum": -99},
        INTEGER | {"minimum": 99, "not": {"multipleOf": 3}},
        INTEGER | {"multipleOf": 7, "minimum": 1},
        INTEGER | {"multipleOf": 1000, "not": {"const": 0}},
        NUMBER | {"exclusiveMinimum": 99.99},
        NUMBER | {"exclusiveMinimum": 0.11, "exclusiveMaximum": 0.12},
        NUMBER | {"multipleOf": 0.0005, "exclusiveMinimum": 0, "maximum": 0.001},
        NUMBER | {"not": {"multipleOf": 0.01}},
        {"enum": [12345.678]},
    ],
)
def test_a_schema_gets_the_digits_that_it_needs(backend, schema):
    compiled, rng = Language(backend.compile(ost.JsonSchema(schema, max_digits=2))), random.Random(0)
    for _ in range(10):
        text = compiled.walk(rng)
        assert validator_for(schema).is_valid(load(text)), text


@pytest.mark.parametrize("schema", [INTEGER, NUMBER, NUMBER | {"minimum": 0, "maximum": 10}])
def test_every_backend_ends_a_run_of_digits(backend, schema):
    compiled = Language(backend.compile(ost.JsonSchema(schema)))
    text = ("" if schema is INTEGER else "3.") + "1" * 40
    assert text in compiled and text + "1" not in compiled


@pytest.mark.parametrize("schema", [INTEGER | {"multipleOf": 19_997}, NUMBER | {"multipleOf": 199.97}])
def test_a_long_multiple_can_still_end(language, schema):
    matcher, text = language(schema).compiled.matcher(), b""
    while matcher.accept_token(ord("7")):
        text += b"7"
    assert 35 <= len(text) <= 40
    validator_for(schema).validate(load((text + matcher.completion()).decode()))


@pytest.mark.parametrize("most", [1, 10])
@pytest.mark.parametrize(
    "item",
    [
        INTEGER,
        INTEGER | {"minimum": 10**10 - 1},
        {"type": "object", "properties": {"n": INTEGER}, "required": ["n"]},
    ],
)
def test_unique_items_do_not_run_out(language, item, most):
    schema = {"type": "array", "items": item, "uniqueItems": True, "minItems": 25}
    value = json.loads(language(schema, max_digits=most).walk(random.Random(0)))
    assert validator_for(schema).is_valid(value)


@pytest.mark.parametrize("most", [0, -1, True, 2.0, "3", 10**10])
def test_a_bad_bound_is_refused(most):
    with pytest.raises(ost.ConstraintError, match="max_digits"):
        ost.JsonSchema(INTEGER, max_digits=most)
