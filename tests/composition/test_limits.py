"""Limits hold for all the parts together, and no nest takes long to compile or to refuse."""

import pytest

import outlines_structured as ost

from ..helpers import feed
from .nests import END, VOCABULARY


@pytest.fixture
def backend(byte_vocabulary):
    return ost.get_backend("native", byte_vocabulary)


def nested(wrap, depth, part="a"):
    for _ in range(depth):
        part = wrap(part)
    return part


@pytest.mark.parametrize("limit, value", [("source_bytes", 2000), ("compile_work", 100_000)])
def test_a_limit_is_summed_over_the_parts(byte_vocabulary, limit, value):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(**{limit: value}))
    parts = [ost.Lark(f'start: "{number}" A\nA: /[a-f]+x/') for number in range(300)]
    backend.compile(ost.Concat(parts[0]))
    with pytest.raises(ost.LimitError, match=limit):
        backend.compile(ost.OneOf(*parts))


@pytest.mark.parametrize(
    "wrap", [ost.Concat, ost.OneOf, ost.Repeat, lambda part: ost.Repeat("a", 1, 2, part)]
)
def test_deep_nests(backend, wrap):
    assert feed(backend.compile(nested(wrap, 100)).matcher(), "a")
    for depth in (250, 5000):
        with pytest.raises(ost.LimitError, match="nest"):
            backend.compile(nested(wrap, depth))


def test_a_part_that_is_shared_many_times_over_is_refused(byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(compile_work=100_000))
    with pytest.raises(ost.LimitError):
        backend.compile(nested(lambda part: ost.Concat(part, part), 60))


@pytest.mark.parametrize(
    "part", ["a", ost.Regex("a?"), ost.FreeText(max_tokens=2**31 - 1), ost.Repeat("a", 0)]
)
@pytest.mark.parametrize("separator", ["", ost.Regex(",?")])
def test_huge_counts_are_not_unrolled(backend, part, separator):
    for least in (0, 2**31 - 1):
        assert feed(backend.compile(ost.Repeat(part, least, 2**31 - 1, separator)).matcher(), "a" * 20)


def test_text_cannot_be_demanded_after_a_named_end():
    backend = ost.get_backend("native", VOCABULARY)
    backend.compile(ost.Concat(ost.Token(END), ost.Regex("a?"), ost.FreeText()))
    for nest in (ost.Concat(ost.Token(END), "a"), ost.Repeat(ost.Token(END), 2)):
        with pytest.raises(ost.ConstraintError, match="ends the text"):
            backend.compile(nest)
