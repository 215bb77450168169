"""Walks the masks of every schema in the shared corpora. Slow, so it runs only when asked:

SCHEMA_CORPUS_EVERY=1 pytest tests/json_schema/test_corpus.py
"""

import json
import lzma
import os
import random
import re
from itertools import islice
from pathlib import Path

import pytest

import outlines_structured as ost

from .oracle import load, validator_for

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
EVERY = int(os.environ.get("SCHEMA_CORPUS_EVERY", "0"))
WALKS = 4


def faults(language, case):
    try:
        compiled = language(case["constraint"], **case.get("options", {}))
    except ost.ConstraintError:
        return
    rng, oracle = random.Random(case["id"]), validator_for(case["constraint"])
    for _ in range(WALKS):
        try:
            text = compiled.walk(rng, 200)
            error = next(oracle.iter_errors(load(text)), None)
        except (ost.MatcherError, AssertionError) as failure:
            yield f"{case['id']}: {failure!r:.300}"
        except re.error:
            print(f"{case['id']}: Python cannot read one of its patterns")
        else:
            if error:
                yield f"{case['id']}: {error.json_path}: {error.message[-200:]} in {text!r:.300}"


@pytest.mark.skipif(not (EVERY and CORPUS.exists()), reason="set SCHEMA_CORPUS_EVERY, with ../shared present")
@pytest.mark.parametrize("name", ["json-schema-test-suite", "maskbench"])
def test_every_walk_ends_in_a_valid_document(language, name):
    with lzma.open(CORPUS / f"{name}.jsonl.xz", "rt", encoding="utf-8") as lines:
        found = [
            fault for line in islice(lines, 0, None, EVERY) for fault in faults(language, json.loads(line))
        ]
    assert not found, "\n".join(found)
