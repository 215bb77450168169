"""Keeps the fuzzer's checks in working order, on the inputs that it starts from."""

import pytest

import outlines_structured as ost

from . import targets
from .inputs import first_inputs


@pytest.mark.parametrize("name", targets.TARGETS)
def test_the_first_inputs_pass(name):
    inputs = first_inputs(name)
    assert len(inputs) > 10
    for data in inputs:
        targets.TARGETS[name](data)


def test_a_grammar_that_differs_from_its_oracle_is_caught():
    compiled = targets.BACKEND.compile(ost.Regex("a{1,3}"))
    with pytest.raises(AssertionError, match="the oracle says"):
        targets.compare(compiled, "a{1,3}", lambda text: text in ("a", "aa"))
