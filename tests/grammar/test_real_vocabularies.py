"""Tokens that span terminals, on real tokenizers."""

import re

import pytest

import outlines_structured as ost

from ..helpers import allowed_tokens

ARITHMETIC = """
start: term (("+" | "*") term)*
term: INT | "(" start ")"
%import common.INT
%ignore " "
"""


@pytest.fixture(scope="module", params=["gpt2_tokenizer", "sentencepiece_tokenizer"])
def backend(request):
    return ost.get_backend("native", request.getfixturevalue(request.param))


def after(backend, constraint, text):
    matcher = backend.compile(constraint).matcher()
    assert all(matcher.accept_token(backend.vocabulary.tokens.index(bytes([byte]))) for byte in text)
    return {backend.vocabulary.tokens[id] for id in allowed_tokens(matcher, backend.vocabulary)} - {None, b""}


def begins_a_sum(data):
    if not re.fullmatch(rb"[ (]*(?:\d+[ )]*[+*][ (]*)*(?:\d+[ )]*)?", data):
        return False
    return all(data.count(b"(", 0, end) >= data.count(b")", 0, end) for end in range(len(data) + 1))


@pytest.mark.parametrize("text", [b"", b"1", b"(1", b"((12 ", b"(((1)*", b"(1) "])
def test_the_whole_mask_in_arithmetic(backend, text):
    expected = {token for token in backend.vocabulary.tokens if token and begins_a_sum(text + token)}
    assert after(backend, ost.Lark(ARITHMETIC), text) == expected


def test_one_token_holds_several_terminals(backend):
    spanning = {b" +", b"))", b")*(", b")*"}.intersection(backend.vocabulary.tokens)
    assert len(spanning) >= 3
    assert spanning <= after(backend, ost.Lark(ARITHMETIC), b"((1")
    assert b"))" not in after(backend, ost.Lark(ARITHMETIC), b"(1")


def test_an_object_opens_with_its_first_quote(backend):
    assert b'{"' in after(backend, ost.JsonObject(), b"")


def test_no_token_completes_a_repeated_key(backend):
    fresh = after(backend, ost.JsonObject(), b'{"x":0,"na')
    assert after(backend, ost.JsonObject(), b'{"na":0,"na') == {t for t in fresh if not t.startswith(b'"')}
    assert b'":' in fresh
