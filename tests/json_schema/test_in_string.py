"""Constraints on the value of a JSON string, against `re`, `lark` and `jsonschema`."""

import itertools
import json
import pickle
import random
import re
from dataclasses import dataclass
from typing import Annotated, Literal

import lark
import pytest
from pydantic import BaseModel, Field, Json, TypeAdapter

import outlines_structured as ost
from outlines_structured.constraints import Shorthand

SUM = r"""
start: term ("+" term)*
term: NAME | STRING | "(" start ")"
NAME: /[a-z]+/
STRING: /"[^"]*"/
%ignore /[ \n]+/
"""
NESTED = {"x-outlines": {"lark": SUM}}
TEXTS = ["".join(chars) for length in range(4) for chars in itertools.product('ab"\n', repeat=length)]
REGULAR = {
    r'a["\n]*': {"regex": r'a["\n]*'},
    r'a|b"|': {"choice": ["a", 'b"', ""]},
    r"(ab|\n)+": {"gbnf": 'root ::= item+\nitem ::= "ab" | "\\n"'},
    r'a+"b?': {"lark": 'start: A "\\"" "b"?\nA: /a+/'},
    r"(a|bb)(\n(a|bb))*": {"repeat": {"one_of": ["a", {"regex": "b{2}"}]}, "separator": "\n"},
}
USES = {
    "alone": (lambda own: own, lambda fits, text: fits),
    "lengths": (
        lambda own: own | {"minLength": 2, "maxLength": 2},
        lambda fits, text: fits and len(text) == 2,
    ),
    "pattern": (lambda own: own | {"pattern": "^a"}, lambda fits, text: fits and text.startswith("a")),
    "enum": (lambda own: own | {"enum": TEXTS[:30]}, lambda fits, text: fits and text in TEXTS[:30]),
    "not": (lambda own: {"not": own}, lambda fits, text: not fits),
    "oneOf": (lambda own: {"oneOf": [own, {"minLength": 2}]}, lambda fits, text: fits != (len(text) >= 2)),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("regex", REGULAR)
def test_a_regular_language_is_exact_with_every_keyword(language, regex, use):
    wrap, expected = USES[use]
    compiled = language({"type": "string"} | wrap({"x-outlines": REGULAR[regex]}))
    for text in TEXTS:
        assert compiled.has(text) == expected(bool(re.fullmatch(regex, text)), text), text


def test_keys_and_unique_items(language):
    own = {"type": "string", "x-outlines": {"gbnf": 'root ::= x x?\nx ::= "a"'}}
    items = language({"items": own, "uniqueItems": True})
    assert items.has(["a", "aa"]) and '["a", "\\u0061"]' not in items and not items.has(["b"])
    keys = language({"propertyNames": own})
    assert keys.has({"aa": 1}) and not keys.has({"aaa": 1})


class Query(BaseModel):
    sum: Annotated[str, ost.Lark(SUM)]
    other: Annotated[str | None, ost.Lark(SUM, start="term")]
    tags: list[Annotated[str, ost.Choice(["x", "é"])]]


def test_a_recursive_grammar_in_a_field(language):
    compiled, parser, rng = (
        language(Query),
        lark.Lark(SUM, parser="lalr", start=["start", "term"]),
        random.Random(0),
    )
    value = {"sum": '(a +\n"é\\") + bc', "other": None, "tags": ["é"]}
    assert compiled.has(value) and json.dumps(value) in compiled
    assert not compiled.has(value | {"sum": "a b"}) and not compiled.has(value | {"other": "a+b"})
    for _ in range(40):
        query = Query.model_validate_json(compiled.walk(rng, 60))
        parser.parse(query.sum, "start")
        parser.parse("a" if query.other is None else query.other, "term")


def test_the_text_alone_carries_it(language):
    for schema in (ost.JsonSchema(Query).text, Query.model_json_schema()):
        compiled = language(pickle.loads(pickle.dumps(ost.JsonSchema(schema))))
        assert compiled.has({"sum": "a", "other": "a", "tags": []})
        assert not compiled.has({"sum": "+", "other": "a", "tags": []})


def test_a_grammar_in_branches_and_in_unique_objects(language):
    class Sum(BaseModel):
        kind: Literal["sum"]
        text: Annotated[str, ost.Lark(SUM)]

    class Word(BaseModel):
        kind: Literal["word"]
        text: Literal["+"]

    compiled = language(Annotated[Sum | Word, Field(discriminator="kind")])
    assert compiled.has({"kind": "sum", "text": "(a)"}) and not compiled.has({"kind": "sum", "text": "+"})
    assert language({"oneOf": [NESTED | {"type": "string"}, {"type": "null"}]}).has("(a)")
    item = {"properties": {"q": NESTED | {"type": "string"}, "n": {"type": "integer"}}, "type": "object"}
    assert language({"items": item, "uniqueItems": True}).has([{"q": "a", "n": 1}, {"q": "a", "n": 2}])


@dataclass(frozen=True)
class Price(Shorthand):
    def expand(self):
        return ost.Concat("$", ost.Regex("[0-9]+"))


def test_a_shorthand_and_two_annotations(language):
    compiled = language(Annotated[str, Price(), ost.Regex(".1.*"), Field(max_length=3)])
    assert [text for text in ("$1", "$12", "$2", "$123", "x1") if compiled.has(text)] == ["$1", "$12"]


@pytest.mark.parametrize(
    "schema",
    [
        NESTED | {"maxLength": 9},
        NESTED | {"const": "a"},
        {"not": NESTED},
        {"items": NESTED, "uniqueItems": True},
        {"propertyNames": NESTED},
    ],
)
def test_a_recursive_grammar_meets_no_other_keyword(language, schema):
    with pytest.raises(ost.ConstraintError, match="no regular language") as caught:
        language(schema)
    assert caught.value.pointer.endswith("/x-outlines")


@pytest.mark.parametrize(
    ("keyword", "cause"),
    [
        ("a+", "must be an object"),
        ({}, "exactly one of"),
        ({"regex": "a", "gbnf": "b"}, "exactly one of"),
        ({"regex": 1}, "must be a string"),
        ({"regex": "("}, "line 1"),
        ({"regex": "a", "flags": "i"}, "no option 'flags'"),
        ({"lark": "start: missing"}, "missing"),
        ({"concat": "ab"}, "array of parts"),
        ({"concat": [True]}, "a part of concat"),
        ({"json": {"type": "array"}}, "recursive"),
        ({"json": {"$ref": "#"}}, "holds this string again"),
    ],
)
def test_a_bad_keyword_is_refused_with_its_place(language, keyword, cause):
    with pytest.raises(ost.ConstraintError, match=cause) as caught:
        language(
            {"type": "object", "properties": {"a": {"x-outlines": keyword}}, "additionalProperties": False}
        )
    assert caught.value.pointer == "/properties/a/x-outlines"


def test_no_file_is_read(language, tmp_path):
    (tmp_path / "private.lark").write_text('WORD: "secret"')
    text = "%import private.WORD\nstart: WORD"
    own = {"lark": text, "import_paths": [str(tmp_path)]}
    for keyword in (own, {"concat": [own]}):
        with pytest.raises(ost.ConstraintError, match="import_paths"):
            language({"x-outlines": keyword})
    with pytest.raises(ost.ConstraintError, match="import_paths"):
        ost.JsonSchema(Annotated[str, ost.Lark(text, import_paths=[tmp_path])])


def test_only_a_string_can_be_annotated():
    with pytest.raises(ost.ConstraintError, match="annotates a str"):
        ost.JsonSchema(Annotated[list[str], ost.Regex("a")])
    assert TypeAdapter(ost.Regex).json_schema()["required"] == ["pattern"]


class Link(BaseModel):
    next: "Json[Link] | None"


def test_json_that_holds_itself_is_left_to_the_parser(language):
    assert "checked only when the text is parsed" in language(Link).notes


def test_what_is_narrowed_is_not_negated(language):
    numeral = {"x-outlines": {"json": {"type": "integer", "minimum": 3}}}
    assert language(numeral).has("3") and not language(numeral).has("2")
    compiled = language({"oneOf": [numeral | {"type": "string"}, {"enum": [" 3", None]}]})
    assert compiled.has(None) and not compiled.has(" 3") and "narrowed" in compiled.notes


def test_every_option_of_a_grammar_is_carried(language):
    blocks = 'start: ("a" _NL | "b:" _NL _INDENT start _DEDENT)+\n_NL: /\\n */\n%declare _INDENT _DEDENT'
    compiled = language(Annotated[str, ost.Lark(blocks, indent=True)])
    assert compiled.has("b:\n  a\na\n") and not compiled.has("b:\na\n")
