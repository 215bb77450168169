"""The scanner of growing JSON, against `json`."""

import json
import random

import pytest

from outlines_structured.json_scanner import JsonScanner

SCALARS = [0, -1.5e-7, 12, True, None, "", 'a "b" \\', "é,{[", "\n", [], {}]


def random_value(rng, depth=0):
    if depth > 2 or rng.random() < 0.3:
        return rng.choice(SCALARS)
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    keys = rng.sample(["a", "", "a/b", "~", 'é"', "1"], len(items))
    return items if rng.random() < 0.5 else dict(zip(keys, items, strict=True))


def leaves(value, pointer=""):
    if not (isinstance(value, list | dict) and value):
        return [(pointer, value)]
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return [
        leaf
        for step, inner in members
        for leaf in leaves(inner, f"{pointer}/{str(step).replace('~', '~0').replace('/', '~1')}")
    ]


def test_spans_are_the_values_however_the_text_is_cut():
    rng = random.Random(0)
    for _ in range(300):
        value = random_value(rng)
        text = json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5).encode()
        scanner, spans, size = JsonScanner(), [], rng.choice([1, 3, 1000])
        for at in range(0, len(text), size):
            assert scanner.end is None
            scanner.copy().feed(b'"]},')
            spans += scanner.feed(text[at : at + size])
        spans += scanner.close()
        assert [(it.pointer, json.loads(text[it.start : it.end])) for it in spans] == leaves(value)
        assert scanner.end == len(text)


@pytest.mark.parametrize(
    ("text", "pointer", "in_key", "in_string", "start"),
    [
        (b'{"a": [1, {"b', "/a/1", True, True, None),
        (b'{"a": [1, {"b": ', "/a/1/b", False, False, None),
        (b'{"a": "x\\"', "/a", False, True, 6),
        (b'{"a": 12', "/a", False, False, 6),
        (b'{"a": 12,', "", True, False, None),
        (b"]},", "", False, False, None),
    ],
)
def test_where_a_text_stands(text, pointer, in_key, in_string, start):
    scanner = JsonScanner()
    scanner.feed(text)
    assert (scanner.pointer, scanner.in_key, scanner.in_string, scanner.start) == (
        pointer,
        in_key,
        in_string,
        start,
    )
