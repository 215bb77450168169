"""Constraints with texts that break them. A backend may refuse a trap, but not a basic case."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..constraints import Choice, Constraint, Gbnf, JsonObject, JsonSchema, Lark, Regex
from ..extras import import_extra


@dataclass(frozen=True)
class Case:
    name: str
    constraint: Constraint
    is_valid: Callable[[str], object]
    """The judge, which owes nothing to this library."""

    good: Sequence[str]
    bad: Sequence[str]


def _is_document_of(schema: Any) -> Callable[[str], bool]:
    validator = import_extra("jsonschema", "conformance").Draft202012Validator(schema)

    def is_valid(text: str) -> bool:
        try:
            document = json.loads(text)
            json.dumps(document, ensure_ascii=False).encode()  # a lone surrogate fails here
        except ValueError:
            return False
        return bool(validator.is_valid(document))

    return is_valid


def _is_balanced(text: str) -> bool:
    while "()" in text:
        text = text.replace("()", "")
    return not text


def _schema(name: str, schema: Any, good: Sequence[str], bad: Sequence[str]) -> Case:
    return Case(name, JsonSchema(schema), _is_document_of(schema), good, bad)


def _regex(name: str, pattern: str, good: Sequence[str], bad: Sequence[str]) -> Case:
    return Case(name, Regex(pattern), re.compile(pattern).fullmatch, good, bad)


_OPTIONS = ("go", "gopher", "a.c", "(1+1)", "🦩龘", "")
_INTEGER = {"type": "integer"}
_PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": _INTEGER, "pet": {"enum": ["cat", None]}},
    "required": ["name", "age"],
    "additionalProperties": False,
}

BASIC = (
    _regex("regex", r"[0-9]{4}-[0-9]{2}", ["2024-05"], ["", "2024-5", "2024-055"]),
    _regex("regex-prefix", "go|gopher|go [a-z]+", ["go", "gopher", "go home"], ["gop", "go "]),
    _regex("regex-empty-text", "(ab)*", ["", "abab"], ["a", "aba"]),
    _regex("regex-unicode", "🦩龘[α-ω]{1,2}.", ["🦩龘λé", "🦩龘αω🦉"], ["🦩龘a!", "🦩龘α\n"]),
    Case("choice", Choice(_OPTIONS), _OPTIONS.__contains__, _OPTIONS, ["gop", "abc", "11", "🦩"]),
    _schema(
        "schema",
        _PERSON,
        ['{"name": "Zoë \\"Z\\"", "age": 41}', '{"name":"","age":-1,"pet":null}'],
        [
            '{"name": "Z"}',
            '{"name": "Z", "age": 1.5}',
            '{"name": "Z", "age": 1, "x": 1}',
            '{"name": "\n", "age": 1}',
        ],
    ),
    Case(
        "json-mode",
        JsonObject(),
        _is_document_of({"type": "object"}),
        ["{}", '{"a": [1, {"b": [[null]]}], "c": "d"}'],
        ["[]", '{"a": 01}', '{"a": 1,}'],
    ),
    Case("gbnf", Gbnf('root ::= ("(" root ")")*'), _is_balanced, ["", "(()())()"], ["(", "())"]),
    Case("lark", Lark('start: ("(" start ")")*'), _is_balanced, ["", "(()())()"], ["(", "())"]),
)

TRAPS = (
    _schema("maximum", {**_INTEGER, "minimum": 0, "maximum": 120}, ["120"], ["999", "121", "-1"]),
    _schema(
        "fraction",
        {"type": "number", "minimum": 0.5, "exclusiveMaximum": 2},
        ["1.25"],
        ["2.0", "0.49", "1e1"],
    ),
    _schema("multipleOf", {**_INTEGER, "multipleOf": 3}, ["-12"], ["10"]),
    _schema("not", {**_INTEGER, "not": {"enum": [1, 2]}}, ["3"], ["1", "2"]),
    _schema("oneOf", {"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}, ["1"], ["2"]),
    _schema("allOf", {"allOf": [{"type": "string"}, {"enum": ["a", 1]}]}, ['"a"'], ["1", '"b"']),
    _schema("enum-with-type", {"type": "string", "enum": ["a", None]}, ['"a"'], ["null"]),
    _schema("uniqueItems", {"type": "array", "items": _INTEGER, "uniqueItems": True}, ["[1,2]"], ["[1,1]"]),
    _schema(
        "contains", {"type": "array", "items": _INTEGER, "contains": {"const": 1}}, ["[2,1]"], ["[]", "[2]"]
    ),
    _schema("required", {"type": "object", "required": ["id"]}, ['{"id":1}'], ["{}", '{"di":1}']),
    _schema(
        "minProperties",
        {"type": "object", "additionalProperties": _INTEGER, "minProperties": 2},
        ['{"a":1,"b":2}'],
        ['{"a":1}', '{"a":1,"a":2}'],
    ),
    _schema(
        "named-key-as-additional",
        {"type": "object", "properties": {"a": _INTEGER}, "additionalProperties": {"type": "null"}},
        ['{"a":1,"b":null}'],
        ['{"a":null}', '{"\\u0061":null}'],
    ),
    _schema(
        "dependentRequired",
        {**_PERSON, "required": [], "dependentRequired": {"name": ["age"]}},
        ['{"age":1}'],
        ['{"name":""}'],
    ),
    _schema(
        "escapes", {"type": "string", "maxLength": 2}, ['"\\n\\""'], ['"\t"', '"\\x41"', '"\\ud800"', '"abc"']
    ),
    _schema(
        "pattern", {"type": "string", "pattern": "^<.+>$", "maxLength": 4}, ['"<\\">"'], ['"<">"', '"<abc>"']
    ),
    _regex("look-ahead", "(?!ab)[a-c]{2}", ["ba"], ["ab"]),
    _regex("look-behind", "[a-c-]+(?<!-)", ["a-b"], ["a-"]),
    _regex("word-boundary", r"[a ]\b[a ]", ["a "], ["aa", "  "]),
    _regex("ascii-flag", r"(?a)\w\d", ["a1"], ["é1", "a٤"]),
    _regex("negated-shorthand", r"[^\d]", ["a"], ["1", "٤"]),
    _regex("negated-class", "[^α-ω]{1,2}", ["aд"], ["λ"]),
    _regex("set-operators", "[a-c&b~]", ["&"], ["d"]),
    _regex("anchors", "a$b?|^c", ["a", "c"], ["ab", "^c"]),
    Case(
        "lark-greedy-terminals",
        Lark('start: WORD WORD\nWORD: /[a-c]+/\n%ignore " "'),
        re.compile(" *[a-c]+ +[a-c]+ *").fullmatch,
        ["ab c"],
        ["abc"],
    ),
    Case(
        "lark-lazy-terminal",
        Lark("start: /<[a>]*?>/"),
        re.compile("<a*>").fullmatch,
        ["<a>"],
        ["<a>a>"],
    ),
    Case("gbnf-hex-escape", Gbnf(r'root ::= "\x41b"'), "Ab".__eq__, ["Ab"], ["Л"]),
)
