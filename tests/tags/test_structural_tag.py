"""What xgrammar cannot judge: special tokens, exact schemas, errors and limits."""

import json

import pytest

import outlines_structured as ost

from .walking import IDS, accepts, backend

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "multipleOf": 3}}, "required": ["n"]}
ANY = {"type": "any_text"}


def schema(value=SCHEMA, **options):
    return {"type": "json_schema", "json_schema": value, **options}


def tag(content, begin="<call>", end="</call>"):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def compile_(format_, on=None):
    return (on or backend()).compile(ost.StructuralTag({"type": "structural_tag", "format": format_}))


CALLS = {"type": "triggered_tags", "triggers": ["<call>"], "tags": [tag(schema())]}
OLD = {"structures": [{"begin": "<call>", "schema": SCHEMA, "end": "</call>"}], "triggers": ["<call>"]}


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize(
    "source", [CALLS, {"format": CALLS}, OLD, OLD | {"type": "structural_tag"}, "\ufeff" + json.dumps(OLD)]
)
def test_a_marker_cannot_be_dodged(source, special):
    compiled = backend().compile(ost.StructuralTag(source))
    assert accepts(compiled, 'a<call>{"n": 3}</call>b<call>{"n":6}</call>', special=special)
    for call in ("x", '{"n": 4}</call>', '{"n": 3, "m": 1}</call>', '{"n": 3}'):
        assert not accepts(compiled, f"a<<call>{call}", special=special)


def test_special_tokens_stand_only_where_they_are_named():
    assert accepts(compile_(CALLS), "<think>")
    assert not accepts(compile_(CALLS), "<think>", special=True)
    assert not accepts(compile_(schema({"type": "string"})), '"<think>"', special=True)
    assert accepts(compile_({"type": "token", "token": "<think>"}), [IDS["<think>"]])
    assert not accepts(compile_({"type": "token", "token": "<think>"}), "<think>")


def test_the_trigger_that_ends_first_counts():
    rules = [["ab", {"type": "const_string", "value": "1"}], ["bc", {"type": "const_string", "value": "2"}]]
    compiled = compile_({"type": "dispatch", "rules": rules})
    assert accepts(compiled, "ab1bc2")
    assert not accepts(compiled, "abc2")


@pytest.mark.parametrize(
    ("format_", "good", "bad"),
    [
        (tag(ANY | {"max_chars": 2}), "<call>éé</call>", "<call>abc</call>"),
        (tag(ANY | {"max_tokens": 2}), "<call>ab</call>", "<call>abc</call>"),
        (ANY | {"max_tokens": 0, "max_chars": 1}, "", "a"),
        ({"type": "any_tokens", "max_tokens": 2}, "ab", "abc"),
        ({"type": "grammar", "syntax": "lark", "grammar": 'start: "a"+'}, "aa", "b"),
        ({"type": "grammar", "syntax": "lark", "grammar": "start: <think> /a+/"}, [IDS["<think>"], 97], "a"),
        (schema(max_whitespace_cnt=1), '{ "n" : 3 }', '{"n":  3}'),
        (schema(max_whitespace_cnt=0), '{"n":3}', '{"n": 3}'),
        (schema(any_order=True), '{"n":3}', '{"n":3,"n":3}'),
        (schema({"maxLength": 2}, excludes=["a"]), '"\\u0061b"', '"a"'),
        (schema({"maxLength": 2}, excludes=["a"]), '["b"]', '"bbb"'),
        (schema({"enum": ["ab", "b"]}, excludes=["a"]), '"b"', '"ab"'),
        (schema({"not": {"const": "b"}}, excludes=["a"]), '"c"', '"a"'),
        (schema({"type": "object"}, excludes=["a"]), '{"b":1}', '{"ab":1}'),
        (schema({"type": "string", "pattern": "^a"}, excludes=["a"]), '"a"', '"b"'),
        (schema({"type": "string"}, style="qwen_xml"), "a", "</parameter>"),
        ({"begin": "a", "content": {"value": "b"}, "end": "c"}, "abc", "ac"),
    ],
)
def test_options(format_, good, bad):
    assert accepts(compile_(format_), good)
    assert not accepts(compile_(format_), bad)


@pytest.mark.parametrize(
    ("format_", "pointer", "cause"),
    [
        ([], "", "expected an object"),
        ({}, "", "'type' is missing"),
        ({"type": "any_txt"}, "/type", "did you mean 'any_text'"),
        ({"type": "or", "elements": []}, "/elements", "empty"),
        (
            {"type": "or", "elements": [ANY, {"type": "regex", "pattern": "("}]},
            "/elements/1/pattern",
            "column",
        ),
        (tag(schema({"properties": {"a": {"type": "x"}}})), "/content/json_schema/properties/a/type", "x"),
        (schema(style="xml"), "/style", "unknown"),
        (schema(False), "/json_schema", "no value fits"),
        (tag(ANY, end=["a", 1]), "/end/1", "expected a string"),
        (tag(ANY, begin="\ud800"), "/begin", "surrogate"),
        (CALLS | {"triggers": ["x"]}, "/tags/0/begin", "triggers"),
        (CALLS | {"triggers": ["<", "<c"]}, "/tags/0/begin", "has 2"),
        (CALLS | {"tags": [ANY]}, "/tags/0/type", "unknown"),
        ({"type": "repeat", "min": 2, "max": 1, "content": ANY}, "/max", "from 2"),
        ({"type": "token", "token": "<thinks>"}, "/token", "did you mean"),
        ({"type": "dispatch", "rules": [["a"]]}, "/rules/0", "pair"),
        ({"type": "grammar", "grammar": "root ::= x"}, "/grammar", "x"),
    ],
)
def test_a_bad_tag_is_refused_with_its_pointer(format_, pointer, cause):
    with pytest.raises(ost.ConstraintError, match=cause) as caught:
        backend().compile(ost.StructuralTag(json.dumps({"format": format_})))
    assert caught.value.pointer == f"/format{pointer}"
    assert str(caught.value).startswith(f"at #/format{pointer}: ")


def test_an_unknown_field_is_noted():
    assert compile_(CALLS | {"at_least_once": True}).notes == (
        "at #/format: triggered_tags has no field 'at_least_once', so it is ignored",
    )


def test_limits_hold_for_the_sum_of_the_parts():
    def limited(**limits):
        return ost.get_backend("native", backend().vocabulary, limits=ost.Limits(**limits))

    parts = [schema({"type": "object", "required": [f"k{number}"]}) for number in range(200)]
    for limit in ({"compile_work": 20_000}, {"source_bytes": 1000}):
        compile_(parts[0], limited(**limit))
        with pytest.raises(ost.LimitError, match=min(limit)):
            compile_({"type": "or", "elements": parts}, limited(**limit))
    with pytest.raises(ost.LimitError, match="nesting"):
        compile_(tag(tag(tag(tag(ANY)))), limited(nesting=2))
