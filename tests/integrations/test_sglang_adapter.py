"""The grammar object that SGLang drives, without SGLang. test_sglang.py runs SGLang's own manager."""

import json

import pytest
import torch

import outlines_structured as ost
from outlines_structured.integrations.sglang._adapter import Grammar, read_request

from ..helpers import tokens_in
from .helpers import WEATHER

EOS = 256


@pytest.fixture
def new_grammar(byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary)
    return lambda kind, spec: Grammar(
        backend.compile(read_request(kind, spec, compact=False)), byte_vocabulary
    )


def allowed(grammar):
    mask = torch.full((2, 9), -1, dtype=torch.int32)
    grammar.fill_vocab_mask(mask, 1)
    return tokens_in(mask[1])


def takes(grammar, text):
    return grammar.copy().try_accept_tokens([*text.encode(), EOS])


def test_a_refusal_is_a_value_error_and_tokens_after_the_end_are_ignored(new_grammar):
    grammar = new_grammar("regex", "ab?")
    for token in (*b"x", -1, 10**6):
        with pytest.raises(ValueError, match="does not allow"):
            grammar.accept_token(token)
    assert grammar.current_token is None
    for token in (*b"a", EOS, *b"x"):
        grammar.accept_token(token)
    assert grammar.is_terminated() and grammar.current_token == EOS
    assert allowed(grammar.copy()) == {*b"a"}
    grammar.rollback(1)
    assert allowed(grammar) == {*b"b", EOS}


def test_trying_tokens_is_all_or_nothing(new_grammar):
    grammar = new_grammar("regex", "abc")
    assert not grammar.try_accept_tokens([*b"ax"])
    assert allowed(grammar) == {*b"a"} and grammar.current_token is None
    assert grammar.try_accept_tokens([*b"ab"])
    assert allowed(grammar) == {*b"c"} and grammar.current_token == ord("b")


def test_a_batch_fills_only_its_rows(new_grammar):
    mask = torch.zeros((3, 9), dtype=torch.int32)
    Grammar.fill_vocab_mask_batched([(2, new_grammar("regex", "a")), (0, new_grammar("regex", "b"))], mask)
    assert [tokens_in(row) for row in mask] == [{*b"b"}, set(), {*b"a"}]


def test_a_dead_end_fails_the_request_and_raises_nothing_else(caplog):
    vocabulary = ost.Vocabulary([b"a", b"bc", b"ab"], 3)
    grammar = Grammar(ost.get_backend("native", vocabulary).compile(ost.Regex("ab")), vocabulary)
    grammar.accept_token(0)
    assert allowed(grammar) == {3} and "cannot go on" in caplog.text
    with pytest.raises(ValueError):
        grammar.accept_token(3)


@pytest.mark.parametrize(
    ("kind", "spec", "good", "bad"),
    [
        ("json", json.dumps(WEATHER), '{"city": "Rome", "more": 1}', '{"city": "Oslo"}'),
        ("json", "$$ANY$$", "[1]", "[1"),
        ("ebnf", 'root ::= "(" root ")" | "x"', "((x))", "((x)"),
        ("ebnf", 'start: "go " /[0-9]{2}/', "go 12", "go 1"),
        ("structural_tag", '{"format": {"type": "json_schema", "json_schema": null}}', "[1]", "x"),
    ],
)
def test_each_kind_of_request(new_grammar, kind, spec, good, bad):
    grammar = new_grammar(kind, spec)
    assert takes(grammar, good) and not takes(grammar, bad)


@pytest.mark.parametrize("at_least_one", [False, True])
def test_sglangs_own_form_of_the_older_tag(new_grammar, at_least_one):
    structures = [{"begin": "<f>", "schema": None, "end": "</f>"}]
    tag = {
        "type": "structural_tag",
        "structures": structures,
        "triggers": ["<f"],
        "at_least_one": at_least_one,
    }
    grammar = new_grammar("structural_tag", json.dumps(tag))
    assert takes(grammar, '<f>{"a": 1}</f>') and not takes(grammar, "<f>{</f>")
    assert takes(grammar, "No call.") != at_least_one


@pytest.mark.parametrize("spec", ["{", "7", '{"structures": [7]}', '{"structures": [{}], "triggers": ["a"]}'])
def test_a_bad_tag_is_a_constraint_error(new_grammar, spec):
    with pytest.raises(ost.ConstraintError):
        new_grammar("structural_tag", spec)
