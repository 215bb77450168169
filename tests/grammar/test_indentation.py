"""`Lark(indent=True)`, against `lark` with its indenter."""

import random
from importlib.resources import files

import pytest

import outlines_structured as ost

from ..helpers import feed, mask
from .samples import OUTLINE, indenter_oracle, texts

PYTHON = (files("lark") / "grammars" / "python.lark").read_text()
LINES = ["if a:", "else:", "while b:  # c", "x = 1", "f(a,", "b)", "y = [", "]", "", "# note", "pass", "ifa:"]
MARGINS = ["", "", "  ", "  ", "    ", "\t", " " * 8, " \t"]


@pytest.fixture(scope="module")
def python(byte_backend):
    return byte_backend.compile(ost.Lark(PYTHON, start="file_input", indent=True))


@pytest.fixture(scope="module")
def is_python():
    return indenter_oracle(PYTHON, "file_input")


def fits(compiled, text):
    matcher = compiled.matcher()
    return feed(matcher, text) and matcher.is_complete


@pytest.mark.parametrize(
    ("grammar", "alphabet"),
    [
        (OUTLINE, "a \n"),
        (OUTLINE, "a()\n"),
        (OUTLINE.replace("/(\\n[ \\t]*)+/", "/\\n */").replace("item+\n", "(item | _NL)+\n", 1), "a \n"),
        (OUTLINE.replace('"a"', "/[a ]+/").replace('%ignore " "', ""), "a \n"),
        (OUTLINE.replace("item+ _DEDENT", 'item~0..2 "b"? _DEDENT'), "ab \n"),
    ],
)
def test_every_short_text(grammar, alphabet, fitting):
    candidates = list(texts(alphabet, 14 - 2 * len(alphabet)))
    expected = list(filter(indenter_oracle(grammar, newline="_NL"), candidates))
    assert len(expected) > 5
    assert fitting(ost.Lark(grammar, indent=True), candidates) == expected


def test_python_line_by_line(python, is_python):
    rng = random.Random(0)
    taken = 0
    for _ in range(150):
        text = ""
        for _ in range(8):
            longer = text + rng.choice(MARGINS) + rng.choice(LINES) + rng.choice(["\n", "\n", "\r\n"])
            assert fits(python, longer) == is_python(longer), longer
            taken += is_python(longer)
            if feed(python.matcher(), longer):
                text = longer
    assert taken > 100


@pytest.mark.parametrize(
    "line",
    ["import", "if = 1", "x = not", "iffy = 1", "for _ in x: pass", "match = case.match", "f(a for a in b)"],
)
def test_keywords_and_names(line, python, is_python):
    assert fits(python, line + "\n") == is_python(line + "\n")


def test_a_walk_through_python_meets_no_dead_end(python, byte_vocabulary):
    rng = random.Random(0)
    for _ in range(15):
        matcher = python.matcher()
        assert feed(matcher, "if a:\n  if b:\n")
        for _ in range(60):
            allowed = mask(matcher, byte_vocabulary)[:256].nonzero()[0].tolist()
            assert allowed
            assert matcher.accept_token(rng.choice([b for b in allowed if b in b" \t\n:()a1"] or allowed))
        assert all(map(matcher.accept_token, matcher.completion())) and matcher.is_complete


def test_the_deepest_column_is_noted(byte_backend):
    compiled = byte_backend.compile(ost.Lark(OUTLINE, indent=True))
    assert compiled.notes == ("a line is indented by at most 64 columns",)
    assert fits(compiled, "a\n" + " " * 64 + "a\n") and not fits(compiled, "a\n" + " " * 65 + "a\n")


@pytest.mark.parametrize(
    ("grammar", "line", "cause"),
    [
        ('start: "a"', None, "_NEWLINE or _NL"),
        ('start: "a" _NL\n_NL: /\\n+/', 2, "the blanks after it"),
        ('start: "a" _NL x _DEDENT\nx: _INDENT "a"\n_NL: /\\n */\n%declare _INDENT _DEDENT', 2, "partner"),
        ('start: "(" x\nx: ")" _NL\n_NL: /\\n */', 1, "partner"),
        ('start: "a" _NL X\n_NL: /\\n */\n%declare X', 3, "%declare"),
    ],
)
def test_errors_name_the_line_and_the_cause(grammar, line, cause, byte_backend):
    with pytest.raises(ost.ConstraintError, match=cause) as caught:
        byte_backend.compile(ost.Lark(grammar, indent=True))
    assert caught.value.line == line
