import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlines_structured as ost

decimals = st.builds(
    lambda digits, shift: Decimal(digits).scaleb(shift), st.integers(-1200, 1200), st.integers(-7, 2)
)


def fits(schema, value):
    bounds = {key: Fraction(bound) for key, bound in schema.items() if key != "type"}
    return (
        bounds.get("minimum", value) <= value <= bounds.get("maximum", value)
        and bounds.get("exclusiveMinimum", value - 1) < value < bounds.get("exclusiveMaximum", value + 1)
        and ("multipleOf" not in bounds or value % bounds["multipleOf"] == 0)
        and (schema["type"] == "number" or value.denominator == 1)
    )


@settings(max_examples=80, derandomize=True, database=None, deadline=None)
@given(
    st.lists(decimals, min_size=2, max_size=2).map(sorted),
    st.sampled_from(["minimum", "exclusiveMinimum", None]),
    st.sampled_from(["maximum", "exclusiveMaximum", None]),
    st.sampled_from([None, None, 3, 200, Decimal("0.25"), Decimal("0.000002")]),
    st.sampled_from(["number", "integer"]),
)
def test_bounds_and_steps_agree_with_exact_arithmetic(language, bounds, low, high, step, kind):
    keywords = {low: bounds[0], high: bounds[1], "multipleOf": step}
    schema = {"type": kind} | {key: value for key, value in keywords.items() if key and value is not None}
    near = [
        (bound + sign * Decimal(1).scaleb(shift)).normalize()
        for bound in (*bounds, Decimal(0))
        for sign in (-2, -1, 0, 1, 3)
        for shift in range(-8, 4)
    ]
    try:
        compiled = language(schema)
    except ost.ConstraintError:
        assert not any(fits(schema, Fraction(value)) for value in near)
        return
    for value in near:
        texts = [f"{value + 0:f}"] + ([json.dumps(float(value + 0))] if kind == "number" else [])
        for text in texts:
            assert (text in compiled) == fits(schema, Fraction(value)), text
    rng = random.Random(0)
    for _ in range(10):
        text = compiled.walk(rng, 12)
        assert len(schema) == 1 or fits(schema, Fraction(text)), text


@pytest.mark.parametrize(
    ("schema", "accepted", "rejected"),
    [
        (
            {"exclusiveMaximum": 1},
            ["0.9999999999999999", "-1e+300"],
            ["0.99999999999999999999", "1.0", "1e0"],
        ),
        ({"exclusiveMinimum": 0}, ["5e-324", "0.001"], ["0", "-0.0", "1e-400", "0." + "0" * 400 + "1"]),
        ({"minimum": 5, "exclusiveMinimum": True}, ["5.1"], ["5"]),
        ({"maximum": 1.7976931348623157e308}, ["1e+308", "9" * 308], ["1.8e+308", "9" * 309]),
        ({"maximum": float("inf")}, ["1e308"], ["1e999"]),
        ({"type": "integer", "maximum": 2**63 - 1}, [str(2**63 - 1)], [str(2**63)]),
        ({"multipleOf": 86_400_000}, ["0", "-172800000", "86400000.0"], ["86400", "86400001"]),
        ({"multipleOf": 2**40, "minimum": 1}, [str(2**40), str(2**50)], ["0", str(2**40 + 1)]),
        ({"not": {"multipleOf": 2**40}}, ["5", "-0.5"], ["0", str(2**40)]),
        ({"multipleOf": 0.01}, ["0.07", "19.99", "3"], ["0.075"]),
        ({"allOf": [{"multipleOf": 0.4}, {"multipleOf": 0.6}]}, ["1.2", "-2.4"], ["0.8", "0.6"]),
        (
            {"not": {"type": "integer"}},
            ["0.5", "1e-05", "3.141592653589793"],
            ["1", "1.0", "1e2", "2." + "0" * 20 + "1"],
        ),
        ({"not": {"enum": [1, 2.5]}}, ["0", "1.5", "3"], ["1", "1.0", "2.50", "25e-1"]),
        ({"enum": [1, 1e-07, -2.0]}, ["1", "1.0", "1e-07", "0.0000001", "-2"], ["2", "10"]),
        ({"enum": [1e23, 10**24]}, ["1e+23", str(10**24)], [str(10**23), "1e+24"]),
        ({"type": "integer", "enum": [1, 2.5]}, ["1"], ["1.0", "2.5"]),
        ('{"minimum": 0.10000000000000000000001}', ["0.10000000000000000000001"], ["0.1"]),
    ],
)
def test_numerals(language, schema, accepted, rejected):
    compiled = language(schema)
    assert [text for text in accepted + rejected if text in compiled] == accepted
