"""Schemas that are malformed, impossible, out of reach or hostile."""

import json

import pytest

import outlines_structured as ost

BACK_REFERENCE = {"pattern": r"(a+)\1"}


def inside(schema):
    return {"type": "object", "properties": {"x": schema}, "required": ["x"]}


@pytest.mark.parametrize(
    ("schema", "pointer", "message"),
    [
        ({"type": "strnig"}, "/type", "did you mean 'string'"),
        ({"type": ["null", "intger"]}, "/type", "did you mean 'integer'"),
        ({"tpye": "string"}, "/tpye", "did you mean 'type'"),
        ({"minLength": -1}, "/minLength", "whole number"),
        ({"maximum": "three"}, "/maximum", "not a string"),
        ({"multipleOf": 0}, "/multipleOf", "above 0"),
        ({"required": "a"}, "/required", "must be an array"),
        ({"required": [1]}, "/required", "array of strings"),
        ({"properties": {"a/b": "words"}}, "/properties/a~1b", "object or a boolean"),
        ({"anyOf": {}}, "/anyOf", "must be an array"),
        ('{"enum": ["\\ud800"]}', "/enum", "lone surrogate"),
        ({"pattern": "("}, "/pattern", "in the pattern"),
        (BACK_REFERENCE, "/pattern", "strict=False"),
        ({"$ref": "#/nowhere"}, "/$ref", "names nothing"),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "", "no value fits"),
        (
            {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3},
            "",
            "no value fits",
        ),
        ({"type": "object", "propertyNames": {"enum": ["a"]}, "minProperties": 2}, "", "no value fits"),
    ],
)
def test_the_error_names_the_place_and_the_cause(language, schema, pointer, message):
    with pytest.raises(ost.ConstraintError, match=message) as caught:
        language(inside(json.loads(schema) if isinstance(schema, str) else schema))
    assert caught.value.pointer == "/properties/x" + pointer


def test_a_misspelt_keyword_beside_real_ones_is_a_note(language):
    assert "did you mean 'minLength'" in language({"type": "string", "minlength": 2}).notes


@pytest.mark.parametrize(
    "schema",
    [
        BACK_REFERENCE,
        {"not": BACK_REFERENCE},
        {"oneOf": [BACK_REFERENCE, {"$ref": "https://a.test/b"}]},
        {"if": BACK_REFERENCE, "then": False},
    ],
)
def test_strict_false_drops_only_what_it_lists_however_it_is_negated(language, schema):
    compiled = language({"type": "string", "maxLength": 2, **schema}, strict=False)
    assert list(filter(compiled.has, ["aa", "b", "abc", 1])) == ["aa", "b"]
    assert "/pattern: dropped" in compiled.notes


def test_dropping_a_key_pattern_frees_the_additional_keys(language):
    schema = {"properties": {"n": False}, "patternProperties": {r"(a+)\1": {}}, "additionalProperties": False}
    compiled = language(schema, strict=False)
    assert compiled.has({"aa": 1})
    assert not compiled.has({"n": 1})


def chain(length, link):
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(length): {"type": "integer"}}}


@pytest.mark.parametrize(
    "schema",
    [
        chain(5000, lambda ref: ref),
        chain(5000, lambda ref: {"anyOf": [ref, {"type": "null"}]}),
        chain(5000, lambda ref: {"type": ["integer", "array"], "items": ref}),
        chain(60, lambda ref: {"allOf": [ref, ref]}),
        chain(60, lambda ref: {"anyOf": [ref, ref]}),
    ],
)
def test_long_chains_of_references_are_not_nesting(language, schema):
    compiled = language(schema)
    assert compiled.has(1)
    assert not compiled.has("x")


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"allOf": [{"not": {"$ref": "#"}}]}])
def test_a_cycle_that_defines_nothing_is_refused(language, schema):
    with pytest.raises(ost.ConstraintError, match="leads back to itself"):
        language(schema)


HOSTILE = {
    "one-ofs": {"allOf": [{"oneOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(40)]},
    "brackets": '{"enum":' + "[" * 50_000 + "]" * 50_000 + "}",
    "subschemas": '{"items":' * 300 + "{}" + "}" * 300,
    "source": '{"title": "' + "x" * (9 << 20) + '"}',
    "exponent": '{"minimum": 1e999999999}',
    "digits": '{"minimum": ' + "9" * 100_000 + "}",
    "count": {"minItems": 10**12},
    "contains": {"contains": {"type": "null"}, "minContains": 10**9},
    "unique": {"items": {"type": "string", "pattern": "a"}, "uniqueItems": True, "minItems": 10**9},
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_schema_meets_a_limit(language, name):
    with pytest.raises(ost.LimitError):
        language(HOSTILE[name])


def test_a_billion_items_are_only_a_count(language):
    matcher = language({"type": "array", "minItems": 10**9}).compiled.matcher()
    assert [matcher.accept_token(byte) for byte in b"[1,2]"] == [True] * 4 + [False]
