"""The grammar object that vLLM drives, without vLLM. test_vllm.py runs the real thing."""

import numpy as np
import pytest
import torch

import outlines_structured as ost
from outlines_structured.integrations.vllm import register
from outlines_structured.integrations.vllm._adapter import Grammar

EOS = 256


def new_grammar(vocabulary, pattern, stops=()):
    matcher = ost.get_backend("native", vocabulary).compile(ost.Regex(pattern)).matcher()
    return Grammar(matcher, vocabulary, {EOS, *stops})


def allowed(grammar):
    bitmask = torch.full((2, 9), -1, dtype=torch.int32)
    grammar.fill_bitmask(bitmask, 1)
    return set(np.flatnonzero(np.unpackbits(bitmask[1].numpy().view(np.uint8), bitorder="little")))


def test_drafts_are_validated_without_moving(byte_vocabulary):
    grammar = new_grammar(byte_vocabulary, "abc?")
    assert grammar.validate_tokens([*b"abx"]) == [*b"ab"]
    assert grammar.validate_tokens([*b"ab", EOS, EOS]) == [*b"ab", EOS]
    assert grammar.validate_tokens([*b"a", -1]) == [*b"a"]
    assert allowed(grammar) == {*b"a"}


def test_a_refusal_leaves_the_state_and_tokens_after_the_end_are_ignored(byte_vocabulary):
    grammar = new_grammar(byte_vocabulary, "abc?")
    assert not grammar.accept_tokens("r", [*b"ax"])
    assert grammar.accept_tokens("r", [*b"ab", EOS, *b"x"])
    assert grammar.is_terminated()
    grammar.rollback(1)
    assert allowed(grammar) == {*b"c", EOS}
    grammar.reset()
    assert allowed(grammar) == {*b"a"}


def test_a_stop_token_of_the_request_comes_only_at_the_end(byte_vocabulary):
    grammar = new_grammar(byte_vocabulary, "[a_]b", stops=[*b"_", 10**6])
    assert allowed(grammar) == {*b"a"}
    assert not grammar.accept_tokens("r", [*b"_"])
    assert grammar.accept_tokens("r", [*b"ab"])
    assert allowed(grammar) == {*b"_", EOS}
    assert grammar.accept_tokens("r", [*b"_"])
    assert grammar.is_terminated()


def test_a_dead_end_fails_the_request_and_raises_nothing(byte_vocabulary, caplog):
    grammar = new_grammar(byte_vocabulary, "_b", stops=b"_")
    assert allowed(grammar) == {EOS}
    assert not grammar.accept_tokens("r", [EOS])
    assert "stop tokens" in caplog.text


def test_a_misspelt_switch_is_an_error(monkeypatch):
    monkeypatch.setenv("OUTLINES_STRUCTURED_VLLM", "ture")
    with pytest.raises(ost.BackendError, match="must be 1 or 0"):
        register()
