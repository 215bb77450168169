"""What the xgrammar and regex backends promise beyond the conformance suite."""

import json
import re
from itertools import permutations
from random import Random

import pytest

import outlines_structured as ost
from outlines_structured.conformance._texts import EOS, OTHER_EOS, after, allowed, new_vocabulary

from ..helpers import fits
from ..pitfalls import PITFALLS, constraint_of
from ..reference import keeps_key_order

WRAPPERS = ["xgrammar", "regex"]
INTEGER = {"type": "integer"}
SET = {"type": "array", "items": INTEGER, "uniqueItems": True}
LINK = {"type": "object", "properties": {"next": {"$ref": "#"}}, "additionalProperties": False}


def compile_on(name, constraint):
    return ost.get_backend(name, new_vocabulary()).compile(constraint)


@pytest.mark.parametrize(("name", "least"), [("xgrammar", 45), ("regex", 20)])
def test_pitfalls(name, least):
    backend, passed = ost.get_backend(name, new_vocabulary()), 0
    for case in PITFALLS:
        try:
            compiled = backend.compile(constraint_of(case))
        except ost.ConstraintError as error:
            assert "native" in str(error), case["id"]
            continue
        if not case["id"].startswith("dup-"):
            assert not any(fits(compiled, text) for text in case["reject"]), case["id"]
            whole = all(fits(compiled, text) for text in case["accept"])
            assert whole or compiled.notes, case["id"]
            passed += whole
    assert passed >= least


def random_regex(random, depth):
    if depth == 0:
        return random.choice(["a", "b", "é", "", ".", "[^a]", "[a-я]", "(?!ab)", "(?<=a)", "$", r"\-"])
    left, right = random_regex(random, depth - 1), random_regex(random, random.randrange(depth))
    count = random.choice(["*", "+", "?", "*?", "{2}", "{0,3}", "{2,}"])
    return random.choice([left + right, f"(?:{left}|{right})", f"(?:{left}){count}{right}"])


def random_gbnf(random):
    def body():
        parts = ['"a"', '"b"', '"ab"', '""', "[a-é]", "root", "x", "y", "x*", "y?", '("a" | y){1,3}']
        choices = (random.choices(parts, k=random.randint(1, 3)) for _ in range(random.randint(1, 3)))
        return " | ".join(map(" ".join, choices))

    return "".join(f"{name} ::= {body()}\n" for name in ("root", "x", "y"))


@pytest.mark.parametrize(
    ("name", "new_constraint"),
    [
        ("xgrammar", lambda random: ost.Regex(random_regex(random, 3))),
        ("regex", lambda random: ost.Regex(random_regex(random, 3))),
        ("xgrammar", lambda random: ost.Gbnf(random_gbnf(random))),
    ],
    ids=["xgrammar-regexes", "regex-regexes", "xgrammar-grammars"],
)
def test_whole_masks_equal_the_native_ones(name, new_constraint):
    native, wrapper = (ost.get_backend(each, new_vocabulary()) for each in ("native", name))
    random, compared = Random(0), 0
    for _ in range(100):
        constraint = new_constraint(random)
        try:
            reference = native.compile(constraint).matcher()
        except ost.ConstraintError:
            continue
        try:
            matcher = wrapper.compile(constraint).matcher()
        except ost.ConstraintError:
            assert name == "regex", constraint
            continue
        for _ in range(8):
            choices = allowed(reference)
            assert allowed(matcher) == choices, constraint
            token_id = random.choice(sorted(choices & {*b"ab\xc3"} or choices))
            assert reference.accept_token(token_id) and matcher.accept_token(token_id)
        compared += 1
    assert compared > 40


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        (SET, "uniqueItems"),
        ({"type": "object", "additionalProperties": INTEGER, "minProperties": 2}, "minProperties"),
        ({"type": "array", "items": INTEGER, "minItems": 3_000_000_000}, "Items"),
        ({"type": "string", "pattern": "^(?!b)[ab]*a[ab]{20}$"}, "pattern"),
    ],
)
def test_a_refusal_names_the_keyword_and_the_remedy(name, schema, keyword):
    with pytest.raises(ost.ConstraintError, match=f"{keyword}.*native"):
        compile_on(name, ost.JsonSchema(schema))


@pytest.mark.parametrize("name", WRAPPERS)
def test_without_strict_the_engine_reads_the_schema_itself(name):
    compiled = compile_on(name, ost.JsonSchema(SET, strict=False))
    assert fits(compiled, "[1,1]")
    assert not fits(compiled, '["1"]')
    assert any("uniqueItems" in note for note in compiled.notes)


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize("strict", [True, False])
def test_t5_cannot_write_an_object(name, strict, t5_tokenizer):
    backend = ost.get_backend(name, t5_tokenizer)
    for constraint in (ost.JsonObject(), ost.JsonSchema(LINK, strict=strict)):
        with pytest.raises(ost.ConstraintError, match=r"'\{'"):
            backend.compile(constraint)


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_branch_that_the_vocabulary_cannot_write_is_dropped(name):
    compiled = ost.get_backend(name, new_vocabulary(without=b"{")).compile(ost.Regex("x[{]|y"))
    assert allowed(compiled.matcher()) == {*b"y"}


@pytest.mark.parametrize("name", [*WRAPPERS, "outlines_core"])
def test_characters_that_take_several_tokens(name, gpt2_tokenizer):
    compiled = ost.get_backend(name, gpt2_tokenizer).compile(ost.Regex("🦩龘"))
    assert after(compiled, gpt2_tokenizer.encode("🦩龘")).is_complete


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize("key_order", ["required", "schema", "any"])
@pytest.mark.parametrize("bounds", [{}, {"minProperties": 2}, {"maxProperties": 2}, {"minProperties": 3}])
@pytest.mark.parametrize("required", ["", "b", "ac"])
def test_objects_take_exactly_the_subsets_of_keys_that_fit(name, key_order, bounds, required):
    schema = {
        "type": "object",
        "properties": dict.fromkeys("abc", INTEGER),
        "required": [*required],
        **bounds,
    }
    compiled = compile_on(
        name, ost.JsonSchema({**schema, "additionalProperties": False}, key_order=key_order)
    )

    def takes_keys(keys):
        return fits(compiled, "{" + ",".join(f'"{key}":1' for key in keys) + "}")

    is_narrowed = any("key_order" in note for note in compiled.notes)
    assert not is_narrowed or name == "regex" or bounds
    for keys in (keys for count in range(4) for keys in permutations("abc", count)):
        is_valid = bounds.get("minProperties", 0) <= len(keys) <= bounds.get("maxProperties", 3)
        is_valid &= set(required) <= set(keys)
        is_valid &= keeps_key_order(keys, schema, "schema" if is_narrowed else key_order)
        assert takes_keys(keys) == is_valid, keys
        assert not keys or not takes_keys(keys + keys[:1])


def test_xgrammar_takes_undeclared_keys_after_the_required_ones():
    schema = {"type": "object", "properties": dict.fromkeys("abc", INTEGER), "required": ["a", "c"]}
    compiled = compile_on("xgrammar", ost.JsonSchema(schema))
    for keys in permutations("abcx"):
        text = json.dumps(dict.fromkeys(keys, 1))
        assert fits(compiled, text) == keeps_key_order(keys, schema, "required"), keys


@pytest.mark.parametrize(
    "pattern", ["(a|b)*a(a|b){40}", ".*a.{0,30}", "((a{1000}){1000}){1000}", r"\w{1,200}", "[^x]{5000}"]
)
def test_regex_refuses_what_would_blow_up(pattern):
    with pytest.raises(ost.ConstraintError, match="native"):
        compile_on("regex", ost.Regex(pattern))


def test_regex_refuses_recursion():
    with pytest.raises(ost.ConstraintError, match=re.escape("$ref")):
        compile_on("regex", ost.JsonSchema(LINK))


def test_regex_narrows_an_open_object_to_its_named_keys():
    compiled = compile_on("regex", ost.JsonSchema({"type": "object", "properties": {"a": INTEGER}}))
    assert fits(compiled, '{"a": 1}')
    assert not fits(compiled, '{"a": 1, "b": 2}')
    assert any("additionalProperties" in note for note in compiled.notes)


@pytest.mark.parametrize("chars", ["[a-z]", ".", "[^é-я]"])
@pytest.mark.parametrize("count", ["{0,33}", "{35,40}", "{33,}", "{2,140}", "{130,135}"])
def test_xgrammar_counts_long_runs_exactly(chars, count):
    constraint = ost.Regex(f"a{chars}{count}(b!)?")
    reference, matcher = (compile_on(name, constraint).matcher() for name in ("native", "xgrammar"))
    random = Random(0)
    for _ in range(300):
        choices = allowed(reference)
        assert allowed(matcher) == choices
        token_id = random.choice(sorted(choices - {EOS, OTHER_EOS, *b"!"} or choices))
        assert reference.accept_token(token_id) and matcher.accept_token(token_id)


@pytest.mark.parametrize(("least", "most"), [(0, 33), (5, 100), (40, 64), (0, 1000), (40, None)])
def test_xgrammar_keeps_long_strings_within_their_bounds(least, most):
    bounds = {"minLength": least} | ({"maxLength": most} if most else {})
    compiled = compile_on("xgrammar", ost.JsonSchema({"type": "string", **bounds}))
    for length in {max(least - 1, 0), least, most or 500, (most or 500) + 1}:
        is_valid = least <= length <= (most or length)
        assert fits(compiled, json.dumps("é" * length, ensure_ascii=False)) == is_valid
        assert is_valid or not fits(compiled, json.dumps("\n" * length))
    assert "maxLength" in compiled.notes[-1]


def test_xgrammar_shortens_a_string_whose_automaton_is_too_large():
    compiled = compile_on("xgrammar", ost.JsonSchema({"type": "string", "format": "hostname"}))
    assert fits(compiled, '"docs.example.org"')
    assert not fits(compiled, '"docs..org"')
    assert any("63 characters" in note for note in compiled.notes)


def test_xgrammar_forces_tokens(gpt2_tokenizer):
    compiled = ost.get_backend("xgrammar", gpt2_tokenizer).compile(ost.Regex("The answer is (yes|no)"))
    assert compiled.matcher().forced_tokens() == gpt2_tokenizer.encode("The answer is")


def record_of(count, kind):
    keys = [f"k{number}" for number in range(count)]
    properties = {key: {"type": kind} for key in keys}
    schema = {"type": "object", "properties": properties, "required": keys, "additionalProperties": False}
    return schema, json.dumps(dict.fromkeys(keys, 2**63))


@pytest.mark.parametrize(
    ("name", "schema", "text"),
    [
        ("regex", *record_of(12, "number")),
        ("regex", *record_of(82, "number")),
        ("regex", *record_of(60, "integer")),
        ("regex", {"type": "integer", "multipleOf": 7}, str(7 * 10**19)),
        ("xgrammar", {"type": "integer", "multipleOf": 1999}, str(1999 * 10**16)),
    ],
    ids=["floats", "more floats", "integers", "multiples of 7", "multiples of 1999"],
)
def test_the_default_bound_on_digits_costs_no_schema(name, schema, text):
    # The regex backend's budget is then that of a vocabulary of 128k tokens.
    vocabulary = ost.Vocabulary(new_vocabulary().tokens, EOS, vocab_size=128_000)
    backend = ost.get_backend(name, vocabulary)
    compiled = backend.compile(ost.JsonSchema(schema))
    assert fits(compiled, text) and not fits(compiled, text + "1")
    assert compiled.notes[-1].startswith("max_digits: ")
    with pytest.raises(ost.ConstraintError):
        backend.compile(ost.JsonSchema(schema, max_digits=41))
