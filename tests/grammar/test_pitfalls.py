"""The regex, Lark and GBNF pitfalls, the reported cases, and the shared corpus where it is present."""

import lzma
from pathlib import Path

import pytest

from ..pitfalls import PITFALLS, REPORTED, constraint_of, read_cases

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "grammars.jsonl.xz"


def cases(parsed):
    return [pytest.param(case, id=case["id"]) for case in parsed if case["kind"] != "json_schema"]


@pytest.mark.parametrize("case", cases(PITFALLS))
def test_a_pitfall(case, fitting):
    assert fitting(constraint_of(case), case["accept"] + case["reject"]) == case["accept"]


@pytest.mark.parametrize("case", REPORTED, ids=lambda case: case["id"])
def test_a_reported_case(case, fitting):
    assert fitting(constraint_of(case), case["accept"] + case["reject"]) == case["accept"]


@pytest.mark.parametrize(
    "case", cases(read_cases(lzma.decompress(CORPUS.read_bytes()) if CORPUS.exists() else b""))
)
def test_a_real_grammar(case, fitting):
    assert fitting(constraint_of(case), case["accept"][:10] + case["reject"][:20]) == case["accept"][:10]
