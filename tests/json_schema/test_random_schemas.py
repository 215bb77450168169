"""Generated schemas against `jsonschema`, in both directions."""

import os
import random

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import outlines_structured as ost

from .oracle import load, validator_for
from .strategies import schemas, values

SETTINGS = settings(
    max_examples=int(os.environ.get("SCHEMA_EXAMPLES", "250")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def check(language, schema, key_order, probes):
    oracle = validator_for(schema)
    try:
        compiled = language(schema, key_order=key_order)
    except ost.ConstraintError as error:
        assert not isinstance(error, ost.LimitError), error  # these schemas are small
        assert "narrowed" in str(error) or not any(map(oracle.is_valid, probes)), error
        return
    rng = random.Random(0)
    for _ in range(12):
        text = compiled.walk(rng, 60)
        assert oracle.is_valid(load(text)), text
    is_exact = key_order == "any" and "narrowed" not in compiled.notes
    for value in probes:
        if compiled.has(value):
            assert oracle.is_valid(value), value
        elif is_exact:
            assert not oracle.is_valid(value), value


@SETTINGS
@given(schemas(), st.sampled_from(["any", "required", "schema"]), st.lists(values, min_size=10, max_size=10))
def test_a_grammar_has_only_valid_documents_and_all_of_them_unless_it_says_so(
    language, schema, key_order, probes
):
    check(language, schema, key_order, probes)
