"""Where the fuzzer starts for each target, and the pieces that it splices in."""

import json
import random
import zlib

from outlines_structured.backends.native import saved

import outlines_structured as ost
from outlines_structured.constraints.schema_keywords import KEYWORDS, PYDANTIC_BOUNDS

from ..grammar import samples
from ..native.helpers import ARITHMETIC
from ..native.test_schema_reader import random_text
from ..pitfalls import PITFALLS, constraint_of
from .targets import BACKEND

_OF_REGEXES = r"""(?: (?= (?! (?<= (?<! (?> (?i) (?x) (?s: (?a) (?m) (?P<n> (?# [^ ]* {2} {0,3} {2,} *? ++
    \b \B \A \Z \d \W \s \x41 \u00e9 \U0001F989 \N{SPACE} \p{Lu} \u{1F600} \ud83d \cJ \0 \1 é ſ 🦉
    4294967294"""
WORDS = {
    "regex": _OF_REGEXES,
    "pattern": _OF_REGEXES,
    "gbnf": r'root ::= r0 r1 "" "a" [^ [a-z] {2} {0,3} {2,} )* \x41 \u00e9 \U0001F989 é 4294967294'
    " <[97]> !<[98]> <a>",
    "lark": r"""start: %ignore %import %extend %override %declare common. WS NUMBER -> ~2..3 "a".."z" "a"i
        /a+/ /s t{x}: t{ .2: (?= (?<! \b \x41 é r0 T0""",
    "llguidance": r"""start: %ignore %import common.WS %json{} %json{"type":"string"}
        %lark{start:"a"} & ~ {2,3}
        %regex{"substring_words":"a.b"} %llguidance{"ignore_once":true} [lazy] [suffix="b"] [max_tokens=2]
        <[97]> <[^1-9]> <[*]> "a".."z" "a"i /a+/ (?i) (?x) [^ && -- \pL \x{e9} \w ^ $ é r0 T short""",
    "indentation": r"""_NL _INDENT _DEDENT item word "(" ")" "if" /[a-z]+/ /#.*/ %ignore ~0..3 )* [ ]""",
    "saved_file": "null true [] {} 1e999 -1 THIS JsonSchema Choice Lark import_paths references",
}

_KEYWORDS = sorted(KEYWORDS | {"$defs", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$schema"})
_NAMES = ["a", "b", "ab", "", "é", "^a", "b$", "^[ab]{2}$", "\ud800", "#", "#/$defs/a", "#a", "a.json"]
_TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
_DRAFTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7)]
_NUMBERS = [0, 1, 2, 3, -1, 7, 40, 0.5, -0.25, 0.01, 1e-7, 1e23, 1e308, 2**32, 10**30, 1.0]
_VALUES = [None, True, False, *_NAMES, *_TYPES, *_DRAFTS, *_NUMBERS, "date", "ipv4", "uuid"]


def first_inputs(target):
    if target == "saved_file":
        others = [ost.JsonObject(), ost.Choice(["a", "b"]), ARITHMETIC]
        return [_unpacked(constraint) for constraint in (*others, *map(constraint_of, PITFALLS[::6]))]
    if target == "skeleton":
        return [random_text(random.Random(seed)).encode() for seed in range(30)]
    kind = {"schema": "json_schema", "pattern": "regex"}.get(target, target)
    found = [case["constraint"] for case in PITFALLS if case["kind"] == kind]
    make = {
        "regex": samples.random_regex,
        "gbnf": lambda rng: samples.as_gbnf(samples.random_gbnf_rules(rng)),
        "lark": samples.random_lark,
        "llguidance": samples.random_llguidance,
        "indentation": lambda rng: samples.OUTLINE.replace(
            "+ ", rng.choice(["+ ", "* ", "~1..3 ", " _NL? "])
        ),
        "json_schema": lambda rng: _random_schema(rng, 2),
    }[kind]
    found += [make(random.Random(seed)) for seed in range(30)]
    return [(one if isinstance(one, str) else json.dumps(one)).encode() for one in found]


def _unpacked(constraint):
    file = BACKEND.compile(constraint)._encode()
    end = saved._START.size + saved._START.unpack_from(file)[-1]
    header = file[saved._START.size : end].replace(saved.build_name().encode(), b"THIS")
    return header + b"\n" + zlib.decompress(file[end : -saved._CHECKSUM_BYTES])


def _random_schema(rng, depth):
    return {key: _random_value(rng, key, depth - 1) for key in rng.sample(_KEYWORDS, rng.randint(1, 3))}


def _random_value(rng, key, depth):
    """Mostly of the kind that the keyword takes."""
    if depth < 0 or rng.random() < 0.05:
        return rng.choice([*_VALUES, [], {}])
    if key in PYDANTIC_BOUNDS or key.startswith(("min", "max", "exclusive", "multiple")):
        return rng.choice(_NUMBERS)
    match key:
        case "type":
            return rng.choice([rng.choice(_TYPES), rng.sample(_TYPES, 2)])
        case "allOf" | "anyOf" | "oneOf" | "prefixItems":
            return [_random_schema(rng, depth) for _ in range(rng.randint(1, 3))]
        case "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs":
            return {name: _random_schema(rng, depth) for name in rng.sample(_NAMES[:8], 2)}
        case "required" | "enum":
            return rng.sample(_NAMES[:5] if key == "required" else _VALUES, 2)
        case "dependentRequired":
            return {"a": ["b"]}
        case "uniqueItems" | "nullable" | "$recursiveAnchor":
            return True
        case "const" | "format" | "pattern":
            return rng.choice(_VALUES)
    return (
        rng.choice([*_NAMES, *_DRAFTS]) if key[0] == "$" else rng.choice([_random_schema(rng, depth), False])
    )


def mutate_schema(data, rng):
    """Changes one keyword and keeps the text JSON, which a change of bytes seldom does. None if it cannot."""
    try:
        nodes = [json.loads(data)]
    except (ValueError, RecursionError):
        return None
    for node in nodes:
        nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    schemas = [node for node in nodes if isinstance(node, dict) and not node.keys().isdisjoint(_KEYWORDS)]
    if not schemas:
        return None
    schema, key, roll = rng.choice(schemas), rng.choice(_KEYWORDS), rng.random()
    if roll < 0.2:
        del schema[rng.choice(list(schema))]
    elif roll < 0.3:
        copy = json.loads(json.dumps(rng.choice(schemas)))
        schema |= rng.choice([{"not": copy}, {"items": copy}, {"oneOf": [copy, _random_schema(rng, 1)]}])
    else:
        schema[key] = _random_value(rng, key, 2)
    return json.dumps(nodes[0]).encode()
