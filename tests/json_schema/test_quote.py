"""Quotes, against a search that tries every start and end."""

import itertools
import random
import re
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import outlines_structured as ost

from .walker import Language


@pytest.fixture(scope="module")
def backend(byte_vocabulary):
    return ost.get_backend("native", byte_vocabulary)


def naive_spans(document):
    """For documents of ASCII letters, blanks and full stops."""
    starts = [found.start() for found in re.finditer(r"\b\w|(?<!\S)\.", document)]
    ends = [found.end() for found in re.finditer(r"\w\b|\.", document)]
    return [(start, end) for start in starts for end in ends if start < end and document[start:end] != "."]


@pytest.mark.parametrize("seed", range(25))
def test_every_run_of_words_and_nothing_else(backend, seed):
    rng = random.Random(seed)
    document = "".join(rng.choices("aab  .", k=30)) + "a"
    quote, spans = ost.Quote(document), naive_spans(document)
    compiled = Language(backend.compile(quote))
    texts = {document[start:end] for end in range(32) for start in range(end + 1)}
    for text in texts | set(map("".join, itertools.product("ab .", repeat=4))):
        expected = [(start, end) for start, end in spans if document[start:end] == text]
        assert quote.spans(text) == expected, text
        assert (text in compiled) == bool(expected), text
    assert all(quote.spans(compiled.walk(rng)) for _ in range(5))


@pytest.mark.parametrize(
    ("document", "quotes", "others"),
    [
        ("It isn't $3,000.50.", ["isn't", "$3,000.50", "3,000.50."], ["isn", "3", "50", "$", "it"]),
        ("\ufeffone\r\ntwo\r\n", ["one", "one\r\ntwo"], ["one two", "two\r\n", "\ufeffone", ""]),
        ("cafe\u0301 किताब", ["cafe\u0301", "किताब"], ["cafe", "क"]),
        ("他住在北京。", ["北京", "住在北京。"], ["。", "在京"]),
    ],
)
def test_what_a_word_is(backend, document, quotes, others):
    quote = ost.Quote(document)
    compiled = Language(backend.compile(quote))
    for text in quotes:
        assert text in compiled
        assert [document[start:end] for start, end in quote.spans(text)] == [text]
    assert not any(text in compiled or quote.spans(text) for text in others)


def test_in_a_field(language):
    quote = ost.Quote('He said "no"\nand left, and never came back.')

    class Answer(BaseModel):
        evidence: Annotated[str, quote, Field(max_length=20)]
        names: set[Annotated[str, quote]]

    compiled, rng = language(Answer), random.Random(0)
    assert compiled.has({"evidence": '"no"\nand left', "names": ["He", "and"]})
    assert not compiled.has({"evidence": "left, and never came back", "names": []})
    for _ in range(20):
        answer = Answer.model_validate_json(compiled.walk(rng))
        assert all(map(quote.spans, [answer.evidence, *answer.names]))


@pytest.mark.parametrize("different", [1, 2, 5000])
def test_a_long_document_takes_work_in_proportion(byte_vocabulary, different):
    rng = random.Random(0)
    words = [f"w{rng.randrange(different)}" for _ in range(10_000)]
    limits = ost.Limits(compile_work=150 * len(words), mean_step_work=2000)
    compiled = ost.get_backend("native", byte_vocabulary, limits=limits).compile(ost.Quote(" ".join(words)))
    assert " ".join(words[3000:5000]) in Language(compiled)


def test_it_is_saved(backend, tmp_path):
    backend.compile(ost.Quote("one two")).save(tmp_path / "quote.ostg")
    loaded = Language(backend.load(tmp_path / "quote.ostg"))
    assert "two" in loaded and "two one" not in loaded


@pytest.mark.parametrize("document", ["", " ... ", b"bytes", "lone \ud800"])
def test_a_bad_document_is_refused(backend, document):
    with pytest.raises(ost.ConstraintError, match="document"):
        backend.compile(ost.Quote(document))
