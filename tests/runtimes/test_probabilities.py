"""`logprobs` and `confidence`."""

import math
import pickle

import pytest

import outlines_structured as ost
from outlines_structured.generation.probabilities import confidences
from outlines_structured.generation.result import Logprob
from outlines_structured.json_scanner import JsonScanner

from ..tiny_model import ANSWERS
from .oracle import chat_ids, logprobs
from .records import Person


def test_logprobs_are_the_models_own(tiny, tiny_torch, tokenizer):
    result = tiny.generate("count", ost.Choice(["one, six"]), logprobs=3, temperature=2, repetition_penalty=2)
    tokens = [token.token_id for token in result.logprobs]
    assert len(tokens) == result.stats.tokens
    rows = logprobs(tiny_torch._runtime.model, chat_ids(tokenizer, "count"), tokens)
    for token, row in zip(result.logprobs, rows, strict=True):
        assert token.logprob == pytest.approx(float(row[token.token_id]), abs=1e-3)
        assert [other.token_id for other in token.top] == row.topk(3).indices.tolist()


def test_logprobs_spell_the_text_and_its_end(tiny):
    result = tiny.generate("birds", logprobs=True, confidence=True)
    assert b"".join(token.bytes for token in result.logprobs).decode() == ANSWERS["birds"] + "<|end|>"
    assert not any(token.top for token in result.logprobs)
    assert pickle.loads(pickle.dumps(result)) == result
    plain = tiny.generate("birds")
    assert plain.logprobs is plain.confidence is None


def test_a_value_that_the_mask_forced_has_a_low_confidence(tiny):
    sure = tiny.generate("indented", Person, confidence=True).confidence
    assert list(sure) == ["/full_name", "/birth_year", "/home/city_name", "/home/country"]
    assert min(sure.values()) > 0.7
    schema = Person.model_json_schema()
    schema["properties"]["birth_year"] = {"const": 2024}
    forced = tiny.generate(
        "compact", ost.JsonSchema(schema, whitespace="compact"), confidence=True, max_tokens=60
    ).confidence
    assert forced["/birth_year"] < 0.01 and forced["/full_name"] > 0.7
    assert tiny.generate("count", ost.Choice(["six"]), confidence=True).confidence[""] < 0.01


def test_confidence_finds_the_json_in_a_free_text(tiny):
    assert len(tiny.generate("fenced", Person, enforce=False, confidence=True).confidence) == 4
    assert list(tiny.generate("count", Person, enforce=False, confidence=True).confidence) == [""]


def test_the_pointers_of_a_text_that_is_cut_off():
    text = rb'{"a/~": [1, {"\u00e9": "x\",]"}, [ ], null], "": {}, "b": "cut, [off'
    found = [(pointer, text[start:end]) for pointer, start, end in JsonScanner().feed(text)]
    assert found == [
        ("/a~1~0/0", b"1"),
        ("/a~1~0/1/é", rb'"x\",]"'),
        ("/a~1~0/2", b"[ ]"),
        ("/a~1~0/3", b"null"),
        ("/", b"{}"),
    ]


def test_a_value_includes_the_choice_to_end_it_but_not_the_punctuation():
    def token(data, chance=1.0, *rivals):
        return Logprob("", hash(data), data, math.log(chance), tuple(token(*rival) for rival in rivals))

    tokens = [token(b"["), token(b"18"), token(b",", 0.04, (b"1", 0.9), (b"]", 0.06)), token(b'"a')]
    tokens.append(token(b'"]', 0.1, (b'",', 0.7), (b"b", 0.2)))
    found = confidences(tokens, [it.bytes for it in tokens], None, is_json=True)
    assert found == pytest.approx({"/0": 0.1, "/1": 0.8})
