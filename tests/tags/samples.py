"""Styles, schemas and formats for the tests and the fuzzer."""

import outlines_structured as ost
from outlines_structured.constraints.arguments import STYLES, ArgumentStyle

CALL = {"open": "(", "close": ")", "separator": ", ", "key_close": "="}
ROWS = STYLES | {
    "python": ArgumentStyle(**CALL, values=("python",)),
    "either": ArgumentStyle(**CALL, values=("json", "python")),
    "quoted": ArgumentStyle(**CALL, raw_strings=True, quote='"'),
    "lines": ArgumentStyle(
        key_open="<parameter=",
        key_close=">\n",
        value_close="\n</parameter>\n",
        raw_strings=True,
        python_words=True,
    ),
    "braces": ArgumentStyle(
        open="{", close="}", separator=",", key_close=":", values=("bare",), quote='<|"|>'
    ),
    "bare_words": ArgumentStyle(values=("bare",), quote='<|"|>', python_words=True),
}
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def object_of(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def array_of(items, **keywords):
    return {"type": "array", "items": items, **keywords}


SCHEMAS = [
    object_of(s=STRING, n={"type": "integer", "minimum": 5}) | {"required": ["s"]},
    object_of(a={"type": ["string", "null", "number"]}, b={"enum": ["1", "x y", " z", 2, True, "it's", [1]]}),
    object_of(
        a={"type": "string", "pattern": "^[^b][^a-z]+(?<!1)$"}, b={**STRING, "minLength": 2, "maxLength": 3}
    ),
    object_of(a={"type": "string", "not": {"pattern": "\\n|'|^a"}}, b={"type": "string", "format": "date"}),
    object_of(a=array_of(object_of(k=STRING, item={"type": "boolean"}), maxItems=2), b={}),
    object_of(a=array_of({"enum": ["a", "b", "'"]}, uniqueItems=True), b=array_of(STRING, uniqueItems=True)),
    object_of(
        a=array_of(object_of(x=INTEGER, id=STRING), uniqueItems=True),
        b={"type": "array", "uniqueItems": True},
    ),
    object_of(a=array_of({"type": "boolean"}, uniqueItems=True), b=array_of(INTEGER, contains={"const": 1})),
    object_of(a={"type": "array", "prefixItems": [STRING, INTEGER], "items": False}),
    {"type": "object", "properties": {"a": INTEGER, "next": {"$ref": "#"}}},
    {"anyOf": [object_of(a=INTEGER, b={"const": "x"}), object_of(a=STRING, b={"const": "y"})]},
    {"type": "object", "properties": {"a": INTEGER}, "additionalProperties": STRING, "maxProperties": 3},
    {"type": "object", "patternProperties": {"^[ab&]$": INTEGER}, "additionalProperties": False},
    {"type": "object"},
]


def schema_of(schema, key_order="any"):
    return ost.JsonSchema(schema, key_order=key_order).with_closed_objects()


def random_format(rng, depth):
    def inner():
        return random_format(rng, depth - 1)

    def tag(begin):
        return {
            "type": "tag",
            "begin": begin,
            "content": inner(),
            "end": rng.choice([">", "ab", [">", "bb"]]),
        }

    flags = {"at_least_one": rng.random() < 0.3, "stop_after_first": rng.random() < 0.3}
    excludes = rng.choice([[], [], ["ba"], ["1"]])
    leaves = [
        lambda: {"type": "const_string", "value": rng.choice(["", "a", "ab", "<"])},
        lambda: {"type": "any_text", "excludes": excludes},
        lambda: {"type": "regex", "pattern": rng.choice(["a+", "^.\\d?$", "[^a]b|"])},
        lambda: {"type": "json_schema", "json_schema": {"type": "integer", "enum": [1, 11]}},
        lambda: {"type": "grammar", "grammar": 'root ::= "a" root "b" | "1"'},
    ]
    others = [
        lambda: {"type": rng.choice(["sequence", "or"]), "elements": [inner(), inner()]},
        lambda: {"type": rng.choice(["optional", "plus", "star"]), "content": inner()},
        lambda: {
            "type": "repeat",
            "min": rng.randint(0, 2),
            "max": rng.choice([-1, 2, 3]),
            "content": inner(),
        },
        lambda: tag(rng.choice(["", "<"])),
        lambda: (
            {"type": "tags_with_separator", "tags": [tag("<"), tag("a")], "separator": rng.choice(["", "1"])}
            | flags
        ),
        lambda: (
            {
                "type": "triggered_tags",
                "triggers": ["<a", "<<"],
                "tags": [tag("<a"), tag("<a1"), tag("<<b")],
                "excludes": excludes,
            }
            | flags
        ),
        lambda: {
            "type": "dispatch",
            "rules": [["<a", inner()], ["aa", inner()]],
            "loop": rng.random() < 0.5,
            "excludes": excludes,
        },
    ]
    return rng.choice(others if depth else leaves)()
