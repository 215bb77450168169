"""The cases of data/pitfalls.jsonl and data/reported.jsonl: faults that users reported of engines."""

import json
from pathlib import Path

import outlines_structured as ost

KINDS = {
    "json_schema": ost.JsonSchema,
    "regex": ost.Regex,
    "lark": ost.Lark,
    "gbnf": ost.Gbnf,
    "structural_tag": ost.StructuralTag,
}


def read_cases(data):
    return [json.loads(line) for line in data.splitlines()]


def constraint_of(case):
    return KINDS[case["kind"]](case["constraint"], **case.get("options", {}))


_DATA = Path(__file__).parent / "data"
PITFALLS = read_cases((_DATA / "pitfalls.jsonl").read_bytes())
REPORTED = read_cases((_DATA / "reported.jsonl").read_bytes())
"""Input as people write it, which no oracle need take."""
