import dataclasses
import json
import random
from typing import Annotated

import jsonschema
import pydantic
import pytest

import outlines_structured as ost
from outlines_structured.chat.arguments import ArgumentsParser
from outlines_structured.constraints.arguments import Arguments, ArgumentStyle

from .samples import INTEGER, ROWS, SCHEMAS, STRING, object_of, schema_of
from .walking import accepts, backend, parse_arguments, walk


def compile_(schema, row, key_order="any", **options):
    return backend().compile(Arguments(schema_of(schema, key_order), ROWS[row], **options))


@pytest.mark.parametrize("row", ROWS)
def test_whatever_the_mask_allows_parses_and_validates(row):
    rng = random.Random(row)
    for schema in SCHEMAS:
        validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
        for key_order in ("any", "schema"):
            compiled = compile_(schema, row, key_order)
            for _ in range(4):
                text = walk(compiled, rng)
                assert validator.is_valid(parse_arguments(text, schema_of(schema, key_order), ROWS[row])), (
                    text
                )


VALUES = {"s": "it's\n1", "n": 1, "o": [True, "x", {"k": None}]}
TEXTS = {
    "python": "(s=\"it's\\n1\", n=1, o=[True, 'x', {'k': None}])",
    "either": '(s=\'it\\\'s\\n1\', n=1, o=[true, "x", {"k": null}])',
    "quoted": '(s="it\'s\n1", n=1, o=[true, "x", {"k": null}])',
    "braces": '{s:<|"|>it\'s\n1<|"|>,n:1,o:[true,<|"|>x<|"|>,{k:null}]}',
    "lines": "<parameter=s>\nit's\n1\n</parameter>\n<parameter=n>\n1\n</parameter>\n"
    '<parameter=o>\n[true, "x", {"k": null}]\n</parameter>\n',
    "glm_xml": "<arg_key>s</arg_key>\n<arg_value>it's\n1</arg_value>\n"
    "<arg_key>n</arg_key><arg_value>1</arg_value>"
    '<arg_key>o</arg_key><arg_value>[true,"x",{"k":null}]</arg_value>',
    "cohere_xml": '<v name="s" type="raw">it\'s\n1</v><v name="n" type="json">1</v><v name="o" type="list">'
    '<v type="json">true</v><v type="raw">x</v><v type="dict">'
    '<v name="k" type="json">null</v></v></v>'.replace("<v", "<cofl:value").replace("</v", "</cofl:value"),
}


@pytest.mark.parametrize("row", TEXTS)
def test_values_come_back_with_their_types(row):
    schema, text = object_of(n=INTEGER, s=STRING, o={"type": "array"}), TEXTS[row]
    assert accepts(compile_(schema, row), text)
    assert accepts(compile_(schema, row), text, special=True)
    assert not accepts(compile_(schema, row, "schema"), text)
    assert json.dumps(parse_arguments(text, schema_of(schema), ROWS[row])) == json.dumps(VALUES)
    parser = ArgumentsParser(schema_of(schema), ROWS[row], ["<end>"])
    assert json.loads("".join(map(parser.feed, f"{text}<end>"))) == VALUES
    assert (parser.is_done, parser.settled) == (True, len(text))


@pytest.mark.parametrize(
    ("schema", "raw", "value"),
    [
        (STRING, "1", "1"),
        ({"type": ["string", "integer"]}, "1", 1),
        ({"type": ["string", "integer"]}, "1.5", "1.5"),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "array"]}, "[note]", "[note]"),
        ({}, '"a"', '"a"'),
        (STRING, "\n a\n", "\n a\n"),
    ],
)
def test_a_raw_value_is_a_string_only_if_nothing_else_fits(schema, raw, value):
    text = f"<parameter=a>\n{raw}\n</parameter>\n"
    assert accepts(compile_(object_of(a=schema), "lines"), text)
    assert parse_arguments(text, schema_of(object_of(a=schema)), ROWS["lines"]) == {"a": value}


@pytest.mark.parametrize(
    "text", ["(a=1, a=1)", "()", "(a=1, c=1)", "(a='1')", "(a=1, )", "(a=1 1)", "(a=[1 1])"]
)
def test_what_does_not_fit_is_neither_allowed_nor_parsed(text):
    schema = object_of(a={"type": ["integer", "array"]}, b=INTEGER) | {"required": ["a"]}
    assert not accepts(compile_(schema, "python"), text)
    with pytest.raises(ValueError, match="do not fit"):
        parse_arguments(text, schema_of(schema), ROWS["python"])


def test_a_raw_string_never_holds_its_end():
    assert not accepts(
        compile_(object_of(a=STRING), "lines"), "<parameter=a>\nx</parameter>y\n</parameter>\n"
    )
    with pytest.raises(ost.ConstraintError, match="in this style"):
        compile_(object_of(a={"const": "</parameter>"}), "lines")
    assert "narrowed" in compile_(object_of(a={"enum": ["a", "</parameter>"]}), "lines").notes[0]


def test_unique_raw_strings_are_not_both_empty():
    compiled = compile_({"type": "array", "items": STRING, "uniqueItems": True}, "gemma")
    assert accepts(compiled, '[<|"|>a<|"|>,<|"|>b<|"|>]')
    assert not accepts(compiled, '[<|"|>a<|"|>,<|"|>a<|"|>]')
    assert not accepts(compiled, '[<|"|><|"|>,<|"|><|"|>]')


def test_many_arguments_come_in_any_order():
    names = [f"k{number}" for number in range(200)]
    compiled = compile_(object_of(**dict.fromkeys(names, INTEGER)), "glm_xml")
    random.Random(0).shuffle(names)
    texts = [f"<arg_key>{name}</arg_key><arg_value>1</arg_value>" for name in names]
    assert accepts(compiled, "".join(texts), special=True)
    assert not accepts(compiled, "".join(texts[1:]), special=True)


@pytest.mark.parametrize("row", ROWS)
def test_a_style_is_json(row):
    assert ArgumentStyle(**json.loads(json.dumps(dataclasses.asdict(ROWS[row])))) == ROWS[row]


@pytest.mark.parametrize("row", ROWS)
def test_a_grammar_in_a_string_holds_in_every_style(row):
    class Call(pydantic.BaseModel):
        a: Annotated[str, ost.Lark('start: "(" start* ")" | NAME\nNAME: /[a"\\n]+/')]
        b: list[Annotated[str, ost.Gbnf('root ::= "x" root "y" | "-"')]]

    schema, rng = schema_of(Call), random.Random(0)
    compiled = backend().compile(Arguments(schema, ROWS[row]))
    for _ in range(8):
        values = parse_arguments(walk(compiled, rng), schema, ROWS[row])
        assert values["a"].count("(") == values["a"].count(")")
        assert all(text.count("x") == text.count("y") and "-" in text for text in values["b"])


@pytest.mark.parametrize(
    ("constraint", "good", "bad"),
    [
        (
            ost.Lark('start: "(" start ")" | /[a"\'\\\\\\n]+/'),
            ["(a)", "('\")", "(')", "((\\\n))"],
            ["(a", "n"],
        ),
        (ost.Lark('start: "(" start ")" | /[\\\\n]+/ /(?<=n)\'(?!\\))/ "\\n"'), ["(\\n'\n)"], ["(n\\'\n)"]),
        (ost.Lark('start: "(" start ")" | /\\n+/ /(?<!n)a/'), ["(\na)"], ["(a)"]),
    ],
)
def test_a_grammar_holds_in_a_python_string(constraint, good, bad):
    class Call(pydantic.BaseModel):
        a: Annotated[str, constraint]

    schema = schema_of(Call)
    compiled = backend().compile(Arguments(schema, ROWS["python"]))
    for value in good:
        for text in (f"(a={value!r})", f"(a={json.dumps(value)})"):
            assert accepts(compiled, text), text
            assert parse_arguments(text, schema, ROWS["python"]) == {"a": value}
    assert not any(accepts(compiled, f"(a={value!r})") for value in bad)


def test_bare_values_take_python_words_at_every_depth():
    schema, text = {"type": "object"}, "{a:None,b:[True,false,{c:None}]}"
    assert accepts(compile_(schema, "bare_words"), text) and not accepts(compile_(schema, "gemma"), text)
    values = parse_arguments(text, schema_of(schema), ROWS["bare_words"])
    assert values == {"a": None, "b": [True, False, {"c": None}]}
    assert not accepts(compile_({"type": "array", "uniqueItems": True}, "bare_words"), "[null,None]")


@pytest.mark.parametrize("row", ["gemma", "braces"])
def test_a_bare_key_is_any_text_that_reads_back(row):
    schema, text = {"type": "object"}, "{two words:{it's (a, b):1,two:2},two:3}"
    compiled = compile_(schema, row)
    assert accepts(compiled, text)
    values = parse_arguments(text, schema_of(schema), ROWS[row])
    assert values == {"two words": {"it's (a, b)": 1, "two": 2}, "two": 3}
    for text in ('{"a":1}', "{'a':1}", '{<|"|>a<|"|>:1}', "{a b:1,a b:2}", "{a:{b:1,b :2}}", "{a:1,,b:2}"):
        assert not accepts(compiled, text), text
