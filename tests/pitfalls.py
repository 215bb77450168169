"""The cases of data/pitfalls.jsonl: faults that users of other engines reported."""

import json
from pathlib import Path

import outlines_structured as ost

KINDS = {"json_schema": ost.JsonSchema, "regex": ost.Regex, "lark": ost.Lark, "gbnf": ost.Gbnf}


def read_cases(data):
    return [json.loads(line) for line in data.splitlines()]


def constraint_of(case):
    return KINDS[case["kind"]](case["constraint"], **case.get("options", {}))


PITFALLS = read_cases((Path(__file__).parent / "data" / "pitfalls.jsonl").read_bytes())
