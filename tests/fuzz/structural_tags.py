"""Fuzzes the reader of structural tags: python -m tests.fuzz.structural_tags [SECONDS [SEED]]

A tag is refused with one of the library's errors, or walks along its masks meet no dead end. For arguments in
a style, the text of a walk must also parse, and the values must fit their schema. Damaged bytes are rarely
JSON, so the inputs are mutated as trees.
"""

import copy
import json
import random
import sys
import time
from contextlib import suppress

import outlines_structured as ost
from outlines_structured.constraints.arguments import Arguments

from ..json_schema.oracle import ecma_patterns, validator_for
from ..tags.samples import ROWS, SCHEMAS, random_format, schema_of
from ..tags.walking import backend, parse_arguments, walk
from .targets import asking_an_oracle, compiled_or_none, sentences, within_reach

VALUES = [None, True, False, -1, 0, 1, 2, 2**31, 1.5, "", "a", "<", "é", "\ud800", [], {}, ["a"], [1], [[]]]
FORMATS = "token exclude_token any_tokens token_dispatch token_triggered_tags qwen_xml_parameter star repeat"
FIELDS = (
    "type token trigger_tokens exclude_tokens excludes max_tokens max_chars max_whitespace_cnt any_order end"
)
KEYWORDS = [
    *({"type": name} for name in ("string", "array", "object", "number", ["boolean", "null", "string"])),
    *({name: 2} for name in ("minItems", "maxItems", "minProperties", "maxProperties", "minLength")),
    {"uniqueItems": True},
    {"additionalProperties": True},
    {"propertyNames": {"enum": ["a", "b", "x y", ">", "="]}},
    {"required": ["a", "z"]},
    {"contains": {"type": "string"}},
    {"enum": ["", "1", "1.0", '"', "</parameter>", {"a": [None]}, [], 1]},
]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


def random_tag(rng):
    styled = {"type": "json_schema", "json_schema": random_schema(rng), "style": rng.choice(list(ROWS)[:10])}
    tag = {"format": {"type": "sequence", "elements": [random_format(rng, rng.randint(0, 3)), styled]}}
    for _ in range(rng.randint(0, 2)):
        places = [place for place in containers(tag) if place]
        place = rng.choice(places)
        keys = [*place, *rng.sample(FIELDS.split(), 2)] if isinstance(place, dict) else range(len(place))
        value = rng.choice([rng.choice(VALUES), rng.choice(places), rng.choice(FORMATS.split())])
        place[rng.choice(keys)] = copy.deepcopy(value)
    return json.dumps(tag)


def random_schema(rng):
    schema = json.loads(json.dumps(rng.choice(SCHEMAS)))
    for _ in range(rng.randint(0, 3)):
        place = rng.choice(
            [one for one in containers(schema) if isinstance(one, dict) and "type" in one] or [{}]
        )
        place.update(copy.deepcopy(rng.choice(KEYWORDS + SCHEMAS)))
    return schema | {"type": "object"}


def check(seed):
    """Returns how many of its two inputs compiled."""
    rng, count = random.Random(seed), 0
    with within_reach(), suppress(ost.ConstraintError):
        compiled = backend().compile(ost.StructuralTag(random_tag(rng)))
        count += 1
        for steps in (0, 3, 10, 30):
            walk(compiled, rng, steps)
    with within_reach():
        source, style = random_schema(rng), rng.choice(list(ROWS.values()))
        schema = schema_of(source, rng.choice(["any", "schema"]))
        if compiled := compiled_or_none(Arguments(schema, style, rng.choice([(), (), ("a",)]))):
            count += 1
            for text in sentences(compiled, rng):
                values = parse_arguments(text, schema, style)
                with asking_an_oracle(), ecma_patterns():
                    is_valid = validator_for(source).is_valid(values)
                assert is_valid, text
    return count


def main(seconds="600", first="0"):
    seed, compiled, end = int(first), 0, time.monotonic() + float(seconds)
    while time.monotonic() < end:
        try:
            compiled += check(seed)
        except Exception as error:
            raise AssertionError(f"seed {seed} fails") from error
        seed += 1
    print(f"{seed - int(first)} seeds, {compiled} inputs compiled")


if __name__ == "__main__":
    main(*sys.argv[1:])
