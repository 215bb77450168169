"""The value of a finished text."""

import json
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

import outlines_structured as ost
from outlines_structured.constraints import Shorthand
from outlines_structured.interface import values
from outlines_structured.vocabulary.encoding import reference_to

from ..grammar.samples import seeds
from ..helpers import BYTES, allowed_tokens
from . import matcher as trivial
from .nests import END, VOCABULARY, compiled_nests

THINK, STOP = reference_to(256), reference_to(257)
TEXT, DIGITS = ost.FreeText(), ost.Regex(r"\d+")


class Point(BaseModel):
    x: int


@dataclass(frozen=True)
class Shout(Shorthand):
    def expand(self):
        return ost.FreeText(until="</think>")

    def parse(self, text):
        return text.upper()


@pytest.fixture(scope="module")
def backend():
    vocabulary = ost.Vocabulary([*BYTES, None, None], 257)
    vocabulary.special_ids = {"</think>": 256, "</s>": 257}
    return ost.get_backend("auto", vocabulary)


@pytest.mark.parametrize(
    "constraint, data, value",
    [
        (ost.Concat(ost.FreeText("</think>"), "\n", Point), b"hm" + THINK + b'\n{"x":1}', ["hm", Point(x=1)]),
        (ost.Concat(ost.FreeText("</think>"), ost.JsonObject()), b"</think>{}" + STOP, ["", {}]),
        (ost.FreeText("</s>"), "é".encode(), "é"),
        (ost.Concat(DIGITS, ost.Token("</s>")), b"1", ["1"]),
        (ost.Concat(ost.Token(97), DIGITS, ost.Token("b")), b"a1" + reference_to(98), ["1"]),
        (ost.Concat(TEXT, DIGITS, TEXT), b"a12b34", ["a", "12", "b34"]),
        (ost.Concat(DIGITS, DIGITS), b"123", ["12", "3"]),
        (ost.Concat(ost.OneOf("a", "ab"), TEXT), b"abc", ["ab", "c"]),
        (ost.Concat(TEXT, ost.FreeText(excludes="b")), b"abcd", ["ab", "cd"]),
        (ost.Concat(TEXT, ost.FreeText(max_tokens=2)), b"abcd", ["ab", "cd"]),
        (ost.OneOf(int, DIGITS), b"12", 12),
        (ost.OneOf(DIGITS, int), b"12", "12"),
        (ost.OneOf(Point, "unknown"), b"unknown", "unknown"),
        (ost.OneOf({"type": "null"}, TEXT), b"null", None),
        (ost.OneOf({"not": {}}, TEXT), b"1", "1"),
        (ost.Repeat(int, separator=ost.Regex(", ?")), b"1, 22,3", [1, 22, 3]),
        (ost.Repeat(DIGITS, 2, 3), b"1234", ["123", "4"]),
        (ost.Repeat(ost.Regex("a*"), 0, 3), b"a", ["a"]),
        (ost.Repeat(ost.Regex("a*"), 2), b"a", ["a", ""]),
        (ost.Repeat(TEXT, 0, separator=","), b"", []),
        (ost.Repeat(TEXT, separator=","), b"a,,bc,", ["a", "", "bc", ""]),
        (ost.Repeat(ost.Concat(TEXT, Point)), b'a{"x":1}b{"x":2}', [["a", Point(x=1)], ["b", Point(x=2)]]),
        (ost.Repeat(ost.OneOf(Point, TEXT)), b'ab{"x":1}cd', ["ab", Point(x=1), "cd"]),
        (ost.Concat(ost.Concat(int), ost.Repeat("a", 0)), b"1aa", [[1], ["a", "a"]]),
        (ost.Concat(Shout(), int), b"hm" + THINK + b"1", ["HM</THINK>", 1]),
        (Shout(), b"hm" + THINK + STOP, "HM</THINK>"),
        (ost.Token("</think>"), THINK, "</think>"),
        (ost.JsonSchema(Point), b'{"x":1}', Point(x=1)),
    ],
)
def test_values(backend, constraint, data, value):
    assert values.value_of(backend, constraint, data) == value


def test_a_value_too_long_to_hold_is_refused(backend):
    with pytest.raises(ost.LimitError):
        values.value_of(backend, ost.Repeat(ost.Regex("a*"), 10**9), b"a")


def test_a_text_that_does_not_fit_is_an_error(backend):
    with pytest.raises(ost.GenerationError, match="cannot be split"):
        values.value_of(backend, ost.Concat(TEXT, DIGITS), b"12a")


@pytest.mark.parametrize(
    "constraint, turn, end",
    [
        (ost.Repeat(ost.Concat(TEXT, Point)), b'some {text {"x": 1}', b""),
        (ost.Repeat(ost.OneOf(Point, TEXT), max=10**9), b'text{"x":1}', b""),
        (ost.Concat(TEXT, TEXT, TEXT, ost.Regex("b+")), b"aaaaab", b""),
        (ost.Concat(TEXT, ost.Regex("a*b"), "."), b"a", b"cab."),
        (ost.Concat(TEXT, ost.Regex(".+"), "\n", int), b"a", b"\nb\n1"),
        (ost.Repeat(ost.Repeat(ost.FreeText(";"), 0, 10**6)), b"ab;", b""),
    ],
)
def test_the_search_grows_no_faster_than_the_text(backend, constraint, turn, end):
    def steps(turns):
        splitter = values._Splitter(backend, turn * turns + end, True)
        before = splitter._states_left
        assert splitter.split(constraint, 0, len(turn) * turns + len(end))
        return before - splitter._states_left + splitter.ends.scanned.total()

    assert steps(400) < 12 * steps(40)


def test_every_sentence_of_a_random_nest_is_split_into_sentences_of_its_parts():
    backend = ost.get_backend("native", VOCABULARY)

    def check(splitter, span, data):
        if isinstance(span.part, ost.Concat | ost.OneOf | ost.Repeat):
            inner = span.inner or splitter.split(span.part, span.start, span.end).inner
            assert b"".join(check(splitter, one, data) for one in inner) == data[span.start : span.end]
        elif b"\xff" not in data[span.start : span.end] and not getattr(span.part, "max_tokens", None):
            state = trivial.start(span.part)
            for byte in data[span.start : span.end]:
                state = trivial.after(state, VOCABULARY.tokens.index(bytes([byte])))
            assert trivial.is_complete(state) or isinstance(span.part, ost.Token), (span.part, data)
        return data[span.start : span.end]

    for nest, compiled, rng in compiled_nests(backend, seeds(300), tokens=["<a>", "<b>", "ab", END]):
        matcher, data = compiled.matcher(), b""
        for _ in range(rng.randrange(12)):
            if choices := sorted(allowed_tokens(matcher, VOCABULARY) - set(VOCABULARY.eos_token_ids)):
                id = rng.choice(choices)
                matcher.accept_token(id)
                data += VOCABULARY.tokens[id] or reference_to(id)
        data += matcher.completion()
        json.dumps(values.value_of(backend, nest, data))
        splitter = values._Splitter(backend, data, False)
        check(splitter, splitter.split(nest, 0, len(data)), data)
