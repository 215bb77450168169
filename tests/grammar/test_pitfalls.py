"""The regex, Lark and GBNF pitfalls, and the real grammars of the shared corpus where it is present."""

import json
import lzma
from pathlib import Path

import pytest

import outlines_structured as ost

KINDS = {"regex": ost.Regex, "lark": ost.Lark, "gbnf": ost.Gbnf}
PITFALLS = Path(__file__).parents[1] / "data" / "pitfalls.jsonl"
CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "grammars.jsonl.xz"


def cases(data):
    parsed = map(json.loads, data.splitlines())
    return [pytest.param(case, id=case["id"]) for case in parsed if case["kind"] in KINDS]


def constraint_of(case):
    return KINDS[case["kind"]](case["constraint"], **case.get("options", {}))


@pytest.mark.parametrize("case", cases(PITFALLS.read_bytes()))
def test_a_pitfall(case, fitting):
    assert fitting(constraint_of(case), case["accept"] + case["reject"]) == case["accept"]


@pytest.mark.parametrize("case", cases(lzma.decompress(CORPUS.read_bytes()) if CORPUS.exists() else b""))
def test_a_real_grammar(case, fitting):
    assert fitting(constraint_of(case), case["accept"][:10] + case["reject"][:20]) == case["accept"][:10]
