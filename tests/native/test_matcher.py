"""The native matcher's own interface. The conformance suite covers what all backends share."""

import json
import random
import re

import jsonschema
import numpy as np
import pytest

import outlines_structured as ost

from ..helpers import BYTES, feed, mask
from ..pitfalls import PITFALLS, constraint_of
from .helpers import ARITHMETIC


@pytest.fixture(scope="module")
def backend(byte_vocabulary):
    return ost.get_backend("native", byte_vocabulary)


def test_an_unknown_backend_lists_the_known_ones(byte_vocabulary):
    with pytest.raises(ost.BackendError, match=r"'nativ'.*auto, native, outlines_core, regex, xgrammar"):
        ost.get_backend("nativ", byte_vocabulary)


def test_a_token_spans_the_brace_and_the_quote(gpt2_vocabulary):
    matcher = ost.get_backend("native", gpt2_vocabulary).compile(ost.JsonObject()).matcher()
    assert isinstance(matcher, ost.Matcher)
    assert mask(matcher, gpt2_vocabulary)[gpt2_vocabulary.tokens.index(b'{"')]


def test_a_fork_and_a_rollback_forget_used_keys(backend):
    matcher = backend.compile(ost.JsonObject()).matcher()
    assert feed(matcher, '{"a":1,"')
    fork = matcher.fork()
    assert feed(matcher, 'b":2,"b') and not matcher.accept_token(ord('"'))
    assert feed(fork, 'b"')
    matcher.rollback(len('b":2,"b'))
    assert feed(matcher, 'b":2}') and matcher.is_complete and not fork.is_complete


@pytest.mark.parametrize("token", [-1, 257, 2**32 + ord("{"), 2**70])
def test_a_token_outside_the_vocabulary_raises(backend, token):
    with pytest.raises(IndexError, match="outside the vocabulary"):
        backend.compile(ost.JsonObject()).matcher().accept_token(token)


def read_only():
    bitmask = np.zeros((1, 9), np.int32)
    bitmask.flags.writeable = False
    return bitmask


@pytest.mark.parametrize(
    "bitmask",
    [
        np.zeros((1, 8), np.int32),
        np.zeros(9, np.int32),
        np.zeros((1, 9), np.int64),
        np.zeros((1, 9), np.float32),
        np.zeros((1, 9), ">i4"),
        np.zeros((1, 18), np.int32)[:, ::2],
        read_only(),
        [[0] * 9],
        None,
    ],
)
def test_an_unusable_bitmask_raises(backend, bitmask):
    with pytest.raises(ValueError, match="bitmask"):
        backend.compile(ost.JsonObject()).matcher().fill_bitmask(bitmask, 0)


def test_a_torch_bitmask_with_spare_words_is_written_in_its_row_alone(backend):
    torch = pytest.importorskip("torch")
    bitmask = torch.full((3, 12), -1, dtype=torch.int32)
    backend.compile(ost.Regex("[!A]")).matcher().fill_bitmask(bitmask, row=np.int64(1))
    assert bitmask.tolist() == [[-1] * 12, [0, 2, 2] + [0] * 9, [-1] * 12]


def test_a_batch_steps_like_its_matchers(backend, byte_vocabulary):
    compiled = backend.compile(ost.Regex("ab|cd"))
    matchers = [compiled.matcher() for _ in range(40)]
    tokens = [ord("a"), ord("c"), -1, ord("x")] * 10
    bitmask = np.full((40, 9), 7, np.int32)
    accepted = ost.step_batch(matchers, tokens, bitmask)
    assert accepted == [True, True, True, False] * 10
    for matcher, row in zip(matchers, bitmask, strict=True):
        alone = np.full((1, 9), 7, np.int32)
        matcher.fill_bitmask(alone)
        assert (row == alone[0]).all()


def test_forced_tokens_stop_before_a_possible_merge():
    tokens = [*BYTES, b'{"', b"order", b"orderId", b"Name"]
    backend = ost.get_backend("native", ost.Vocabulary(tokens, len(tokens)))

    def forced(*keys):
        shapes = [{"properties": {key: {}}, "required": [key], "additionalProperties": False} for key in keys]
        schema = ost.JsonSchema({"type": "object", "anyOf": shapes}, whitespace="compact")
        return [tokens[token] for token in backend.compile(schema).matcher().forced_tokens()]

    assert forced("orderId", "orderName") == [b'{"']
    assert forced("orderName") == [b'{"', b"order", b"Name", b'"', b":"]


def test_a_vocabulary_without_a_needed_byte_is_refused_by_name(t5_tokenizer):
    backend = ost.get_backend("native", t5_tokenizer)
    with pytest.raises(ost.ConstraintError, match=r"no token for '\{' \(byte 0x7b\)"):
        backend.compile(ost.JsonObject())


def test_a_branch_that_needs_a_missing_byte_is_never_entered():
    vocabulary = ost.Vocabulary([b"a", b"b", b"c"], 3)
    for constraint in [ost.Regex(r"a\{|b"), ost.Gbnf('root ::= "a" root "{" | "b"')]:
        matcher = ost.get_backend("native", vocabulary).compile(constraint).matcher()
        assert mask(matcher, vocabulary).tolist() == [False, True, False, False]


def test_an_empty_mask_is_an_error():
    vocabulary = ost.Vocabulary([b"a", b"bb"], 2)
    matcher = ost.get_backend("native", vocabulary).compile(ost.Regex("ab")).matcher()
    assert matcher.accept_token(0)
    with pytest.raises(ost.MatcherError, match="no token"):
        mask(matcher, vocabulary)


@pytest.mark.parametrize(
    "constraint, text, ending",
    [
        (ost.JsonObject(), '{"a": [[{"b": "x', '"}]]}'),
        (ost.JsonObject(), '{"": 1, "', '0":0}'),
        (ost.JsonSchema({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}), "[1,", "2]"),
        (ARITHMETIC, "(if x", " then0)"),
        (ost.Regex(r"\d{3}-x"), "1", "00-x"),
    ],
)
def test_a_completion_is_as_short_as_can_be(backend, constraint, text, ending):
    matcher = backend.compile(constraint).matcher()
    assert feed(matcher, text)
    found = matcher.completion()
    assert len(found) == len(ending)
    assert feed(matcher, found.decode()) and matcher.is_complete


def test_any_random_start_can_be_completed(backend, byte_vocabulary):
    rng = random.Random(1)
    for case in PITFALLS:
        if case["kind"] not in ("json_schema", "regex"):
            continue
        matcher, text = backend.compile(constraint_of(case)).matcher(), bytearray()
        while len(text) < 24 and (allowed := np.flatnonzero(mask(matcher, byte_vocabulary)[:256])).size:
            text.append(rng.choice(allowed))
            assert matcher.accept_token(text[-1])
        whole = (text + matcher.completion()).decode()
        if case["kind"] == "regex":
            assert re.fullmatch(case["constraint"], whole), case["id"]
        elif "pattern" not in json.dumps(case["constraint"]) and "multipleof" not in case["id"]:
            jsonschema.validate(json.loads(whole), case["constraint"])
