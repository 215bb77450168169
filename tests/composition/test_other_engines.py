"""GBNF, xgrammar and the regex backend take a nest exactly, narrow it with a note, or refuse it."""

import json

import pytest
from outlines_structured.backends.native import solver

import outlines_structured as ost
from outlines_structured.grammar import ir
from outlines_structured.grammar.export.gbnf import write_gbnf
from outlines_structured.grammar.meter import Meter
from outlines_structured.grammar.readers.constraint import read_constraint
from outlines_structured.grammar.readers.parts import json_string_part

from ..grammar.samples import seeds
from ..grammar.test_to_gbnf import assert_llama_cpp_can_follow
from ..helpers import allowed_tokens, feed
from . import matcher as trivial
from .nests import END, SPECIAL, VOCABULARY, compiled_nests, new_vocabulary

NAMES = ost.Lark('start: "if" CNAME CNAME\n%import common.CNAME\n%ignore " "')


def assert_within(nest, compiled, rng, is_exact, skipped=frozenset()):
    for _ in range(3):
        matcher, state = compiled.matcher(), trivial.start(nest)
        for _ in range(8):
            allowed, expected = allowed_tokens(matcher, VOCABULARY), trivial.allowed(state) - skipped
            # A wrapped engine may begin a character that this vocabulary can only finish as an excluded one.
            allowed -= {id for id in allowed - expected if VOCABULARY.tokens[id].endswith(b"\xc3")}
            assert allowed == expected if is_exact else allowed <= expected, nest
            id = rng.choice(sorted(allowed))
            assert matcher.accept_token(id)
            state = trivial.after(state, id)


@pytest.mark.parametrize("name, least", [("xgrammar", 25), ("regex", 10)])
def test_a_wrapped_engine_takes_no_wrong_text(name, least):
    pytest.importorskip({"regex": "outlines_core"}.get(name, name))
    native, backend, taken = ost.get_backend("native", VOCABULARY), ost.get_backend(name, VOCABULARY), 0
    for nest, _, rng in compiled_nests(native, seeds(40), budgets=False):
        try:
            compiled = backend.compile(nest)
        except ost.ConstraintError as error:
            assert f"the {name} backend cannot enforce" in str(error)
            continue
        taken += 1
        assert_within(nest, compiled, rng, is_exact=not compiled.notes)
    assert taken >= least


def test_gbnf_of_random_nests():
    backend, taken = ost.get_backend("native", new_vocabulary({})), 0
    for nest, _, rng in compiled_nests(backend, seeds(120), budgets=False, tokens=["a"]):
        if "Token(" in repr(nest) or "<1>" in repr(nest):
            continue
        try:
            gbnf = ost.to_gbnf(nest)
        except ost.ConstraintError as error:
            assert "GBNF cannot say" in str(error)
            continue
        taken += 1
        assert_llama_cpp_can_follow(gbnf)
        specials = frozenset(SPECIAL.values()) - set(VOCABULARY.eos_token_ids)
        assert_within(nest, backend.compile(ost.Gbnf(gbnf)), rng, "# note" not in gbnf, specials)
    assert taken > 60


def test_gbnf_refuses_a_negation_that_looks_ahead():
    block = 'start: "a" _NL _INDENT "b" _NL _DEDENT\n_NL: /(\\n[\\t ]*)+/\n%declare _INDENT _DEDENT\n'
    with pytest.raises(ost.ConstraintError, match="GBNF cannot say"):
        ost.to_gbnf(ost.Lark(block + "%ignore /[\\t ]+/", indent=True))


def test_gbnf_names_tokens_as_llama_cpp_does():
    nest = ost.Concat(ost.Token("<think>"), ost.OneOf(ost.Token(7), ost.Token(8)), "</think>")
    assert ost.to_gbnf(nest) == 'root ::= <think> (<[7]> | <[8]>) "</think>"\n'


@pytest.mark.parametrize(
    "part, cause", [(ost.Token("[TOOL_CALLS]"), "TOOL_CALLS"), (ost.FreeText(max_tokens=3), "max_tokens")]
)
def test_gbnf_refuses_by_name(part, cause):
    with pytest.raises(ost.ConstraintError, match=cause):
        ost.to_gbnf(ost.Concat("a", part))


@pytest.mark.parametrize("part", [ost.Token(END), ost.FreeText(max_tokens=3)])
@pytest.mark.parametrize("name", ["xgrammar", "regex"])
def test_a_wrapped_engine_refuses_budgets_and_named_ends(name, part):
    pytest.importorskip({"regex": "outlines_core"}.get(name, name))
    with pytest.raises(ost.ConstraintError, match="use the native backend"):
        ost.get_backend(name, VOCABULARY).compile(ost.Concat("a", part))


def fits(backend, gbnf, text):
    matcher = backend.compile(ost.Gbnf(gbnf)).matcher()
    return feed(matcher, text) and matcher.is_complete


def test_a_part_keeps_its_ignored_text_and_its_greedy_lexer_in_gbnf(byte_vocabulary):
    backend, gbnf = ost.get_backend("native", byte_vocabulary), ost.to_gbnf(ost.Concat(NAMES, "x", int))
    assert fits(backend, gbnf, "if a bx1") and fits(backend, gbnf, " if a  b x1")
    assert not fits(backend, gbnf, "if abx1") and not fits(backend, gbnf, "if a bx 1")


def test_a_grammar_inside_a_json_string_in_gbnf(byte_vocabulary):
    limits, backend = ost.Limits(), ost.get_backend("native", byte_vocabulary)
    lark = ost.Lark('start: "\\"" W W\nW: /[a\\\\]+/\n%ignore "\\n"')
    inside = json_string_part(read_constraint(lark, solver(limits)), Meter(limits))
    gbnf, _ = write_gbnf(ir.Grammar(inside), solver(limits), keys_may_repeat=False)
    assert fits(backend, gbnf, json.dumps('\n"a\\\na'))
    assert not any(fits(backend, gbnf, text) for text in [json.dumps('"aa'), '""a\\na"', '"\\"a\na"'])
