"""The faults that users of other engines reported."""

import random

import pytest

from ..pitfalls import PITFALLS
from .oracle import load, validator_for

CASES = [case for case in PITFALLS if case["kind"] == "json_schema"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_pitfall(language, case):
    compiled = language(case["constraint"], **case.get("options", {}))
    assert [text for text in case["accept"] if text not in compiled] == [], case["why"]
    assert [text for text in case["reject"] if text in compiled] == [], case["why"]
    rng, oracle = random.Random(0), validator_for(case["constraint"])
    for _ in range(5):
        oracle.validate(load(compiled.walk(rng)))
