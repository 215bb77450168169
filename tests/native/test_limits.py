"""Hostile constraints and texts end in a result or a clear error."""

import json

import pytest

import outlines_structured as ost

from ..helpers import feed, mask
from .helpers import ARITHMETIC, ENGINES, masks_along, new_backend


def compile_with(vocabulary, constraint, engine="tier", **limits):
    return new_backend(vocabulary, engine, limits=ost.Limits(**limits)).compile(constraint)


@pytest.mark.parametrize(
    "constraint, text",
    [
        (ost.Regex("((a{1000}){1000}){1000}"), "a" * 2500),
        (ost.Regex("(a|b)*a(a|b){40}"), "abbabaaabbbab" * 100),
        (ost.Regex("x" * 20_000 + r".{0,500}\b"), "x" * 100),
        (ost.JsonSchema({"type": "array", "minItems": 10**9}), "[" + "1," * 1000),
    ],
    ids=["nested counts", "exponential automaton", "long literal", "a billion items"],
)
def test_huge_automata_are_built_only_where_the_text_goes(byte_vocabulary, constraint, text):
    for engine in ENGINES if isinstance(constraint, ost.JsonSchema) else ["general"]:
        matcher = compile_with(byte_vocabulary, constraint, engine).matcher()
        assert all(
            mask(matcher, byte_vocabulary)[byte] and matcher.accept_token(byte) for byte in text.encode()
        )


@pytest.mark.parametrize(
    "constraint, start, opening, middle, closing, end",
    [
        (ost.JsonObject(), '{"a":', "[", "", "]", "}"),
        (ARITHMETIC, "", "(", "1", ")", ""),
        (ost.Gbnf('root ::= "(" root | "x"'), "", "(", "x", "", ""),
    ],
)
def test_a_text_nests_fifty_thousand_deep(byte_vocabulary, constraint, start, opening, middle, closing, end):
    matcher = compile_with(byte_vocabulary, constraint).matcher()
    assert feed(matcher, start + opening * 50_000 + middle)
    assert matcher.completion().decode() == closing * 50_000 + end
    assert feed(matcher, closing * 50_000 + end) and mask(matcher, byte_vocabulary)[256]


def test_a_hard_proof_is_past_the_compile_limit(byte_vocabulary):
    impossible = ost.Regex("(?=(a|b)*a(a|b){40}$)(a|b)*b(a|b){40}")
    with pytest.raises(ost.LimitError, match=r"Limits\.compile_work"):
        compile_with(byte_vocabulary, impossible, compile_work=500_000)


def test_an_ambiguous_grammar_stops_at_the_step_limit_and_harms_no_other(byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(step_work=20_000))
    bystander = backend.compile(ost.JsonObject()).matcher()
    assert feed(bystander, '{"a":[')
    tables = backend.compile(ost.JsonObject()).stats.bytes
    matcher = backend.compile(ost.Lark('start: e\ne: e e | "x"')).matcher()
    with pytest.raises(ost.MatcherError, match=r"after \d+ tokens.*Limits\.step_work"):
        feed(matcher, "x" * 5000)
    matcher.rollback(20)
    assert matcher.is_complete
    assert backend.compile(ost.JsonObject()).stats.bytes == tables > 0
    assert feed(bystander, "]}") and bystander.is_complete


def feed_through_forks(matcher, text):
    return all(matcher.fork().accept_token(byte) and matcher.accept_token(byte) for byte in text.encode())


@pytest.mark.parametrize(
    "take",
    [
        feed,
        feed_through_forks,
        lambda matcher, text: matcher.accept_bytes(text.encode()),
        lambda matcher, text: all(matcher.accept_bytes(char.encode()) for char in text),
    ],
    ids=["tokens", "tokens tried on a fork", "bytes at once", "bytes one by one"],
)
def test_the_mean_work_is_limited_on_every_path(byte_vocabulary, take):
    def matcher(mean):
        ambiguous = ost.Lark('start: e\ne: e e | "x"')
        return compile_with(byte_vocabulary, ambiguous, step_work=2_000_000, mean_step_work=mean).matcher()

    assert take(matcher(2_000_000), "x" * 300)
    with pytest.raises(ost.MatcherError, match=r"Limits\.mean_step_work"):
        take(matcher(1_000), "x" * 300)


def test_a_token_that_can_be_cut_in_very_many_ways_is_tried_on_the_parser():
    tokens = [b"a", b"b", b"c", b"ab" * 20, b"ab" * 20 + b"c", b"ab" * 20 + b"cc", b"ca"]
    vocabulary = ost.Vocabulary(tokens, len(tokens))
    grammar = ost.Gbnf('root ::= x "c"\nx ::= "a" x | "b" x | "ab" x x | "ba" x x x | "aba" x "b" | ""')
    compiled = compile_with(vocabulary, grammar)
    assert mask(compiled.matcher(), vocabulary).tolist() == [True] * 5 + [False] * 3


@pytest.mark.parametrize("regex", [r"(\w+\s?){1,100}", r"(\w+\W*){20,100}", r"(?:\b\w+\b\s*){1,100}"])
def test_counting_words_stays_within_the_limits(llama3_vocabulary, regex):
    compiled = compile_with(llama3_vocabulary, ost.Regex(regex))
    masks = masks_along(compiled, llama3_vocabulary, " ".join(["the quick brown fox"] * 15))
    assert len(masks) == 61 and masks[-1][llama3_vocabulary.eos_token_ids[0]]


MANY_KEYS = json.dumps(dict.fromkeys(map(str, range(5000)), 0))


@pytest.mark.parametrize("take", [feed, lambda matcher, text: matcher.accept_bytes(text.encode())])
@pytest.mark.parametrize("engine", ENGINES)
def test_the_memory_of_one_text_is_limited(byte_vocabulary, engine, take):
    matcher = compile_with(
        byte_vocabulary, ost.JsonObject(), engine, cache_bytes=1 << 20, text_bytes=2 << 20
    ).matcher()
    with pytest.raises(ost.MatcherError, match=r"Limits\.text_bytes"):
        take(matcher, MANY_KEYS)
    matcher.reset()
    assert feed(matcher, "{}") and matcher.is_complete


def test_a_text_taken_at_once_survives_the_loss_of_its_tables(byte_vocabulary):
    compiled = compile_with(byte_vocabulary, ost.JsonObject(), cache_bytes=1 << 20, step_work=100_000)
    matcher = compiled.matcher()
    assert matcher.accept_bytes(MANY_KEYS.encode()) == len(MANY_KEYS)
    assert compiled.stats.evictions and matcher.is_complete


def test_overlapping_terminals_do_not_take_exponential_work(byte_vocabulary):
    grammar = ost.Gbnf('root ::= "a" | "aa" root "a" | "a" root "aa"')
    matcher = compile_with(byte_vocabulary, grammar, step_work=20_000).matcher()
    assert feed(matcher, "a" * 100) and matcher.is_complete


@pytest.mark.parametrize("value", [-1, 1.5, None, 2**70])
def test_a_limit_must_be_a_count(value):
    with pytest.raises(ValueError, match=r"Limits\.nesting"):
        ost.Limits(nesting=value)
