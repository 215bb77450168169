"""POSIX classes, properties and back-references, against `re`, the `regex` package and node."""

import json
import random
import re
import shutil
import subprocess

import pytest
import regex

import outlines_structured as ost
from outlines_structured.grammar.meter import Meter
from outlines_structured.grammar.readers.regex import read_ecma_pattern, read_python_regex
from outlines_structured.grammar.readers.regex.lower import Lowering
from outlines_structured.grammar.readers.regex.python import parse_python

from .patterns import match_ends, matches
from .samples import seeds, texts

POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"
TEXTS = list(texts("ab", 5))


def budget():
    return Meter(ost.Limits())


@pytest.mark.parametrize("read", [read_python_regex, read_ecma_pattern])
@pytest.mark.parametrize("name", POSIX.split())
def test_a_posix_class_holds_its_ascii_characters(read, name):
    characters = "".join(map(chr, range(0x100)))
    for source in (f"[[:{name}:]]", f"[[:^{name}:]]", f"[^é[:{name}:]]"):
        pattern = read(source, budget())
        expected = regex.findall(source, characters, regex.ASCII)
        assert [char for char in characters if matches(pattern, char)] == expected, source


@pytest.mark.parametrize("read", [read_python_regex, read_ecma_pattern])
def test_case_is_ignored_before_a_posix_class_is_negated(read):
    inside, outside = read("(?i)[[:upper:]]", budget()), read("(?i)[[:^upper:]]", budget())
    assert [char for char in "aAiIkKsS1é" if matches(inside, char)] == list("aAiIkKsS")
    assert [char for char in "aAiIkKsS1é" if matches(outside, char)] == list("1é")


@pytest.mark.parametrize(
    "source",
    [
        r"\p{Lu}\P{L}?",
        r"\pL\p{^Ll}",
        r"[^\p{L}\d]",
        r"[\P{L}a]\p{Greek}",
        r"(?i)\p{Lu}\P{Lu}",
        r"(?i:[^\p{Ll}])\p{Ll}",
        r"(?a)\p{L}\P{L}",
        r"[[:digit:]-a][]a-[:digit:]]",
        r"[(]\\p|\[[:digit:]]?",
        r"(?<x>[aé])(?<!a)\p{L}",
        r"(?#[)\p{L}|[(?<a>]",
        "(?x) # [ \\p{Nonsense}\n [#\\p{Zs}] \\p{L}",
        r"\P{Any}|[a\P{Any}]",
        r"(?i)([aé])\1",
        r"([aé])(?i:\1)",
        r"(\d)\1",
    ],
)
def test_the_meaning_is_that_of_the_regex_package(source):
    pattern = read_python_regex(source, budget())
    candidates = list(texts("aAéÉλ1٤ -[]:P", 2))
    expected = [text for text in candidates if regex.fullmatch(source, text)]
    assert expected
    assert [text for text in candidates if matches(pattern, text)] == expected


def random_references(rng):
    """A regex that is valid in both dialects, with references to groups that are already closed."""
    closed, opened = [], []

    def piece(depth):
        kind = rng.random()
        if closed and kind < 0.25:
            return f"\\{rng.choice(closed)}"
        if not depth or kind < 0.35:
            return rng.choice(["a", "b", "[ab]", "[ab]", "ab"])
        if kind < 0.55:
            return group(depth)
        if kind < 0.7:
            return piece(depth - 1) + piece(depth - 1)
        if kind < 0.8:
            return f"(?:{piece(depth - 1)}|{piece(depth - 1)})"
        if kind < 0.85:
            return f"(?{rng.choice('=!')}{piece(depth - 1)})"
        return f"(?:{piece(depth - 1)}){rng.choice(['?', '??', '*', '+', '+?', '{2}', '{0,2}', '{1,2}?'])}"

    def group(depth):
        opened.append(number := len(opened) + 1)
        inner = piece(depth - 1)
        closed.append(number)
        return f"({inner})"

    start = rng.choice(["{}", "{}", "{}?", "{}*", "{}+?", "(?:{}|b)"]).format(group(rng.randint(1, 3)))
    return rng.choice(["{}", "{}", "(?:{})+"]).format(f"{start}{piece(2)}\\{rng.choice(closed)}{piece(1)}")


def readable(read, count):
    """Random regexes with what `read` makes of them. Most must be taken."""
    taken = {}
    for seed in seeds(count):
        source = random_references(random.Random(seed))
        try:
            taken[source] = read(source, budget())
        except ost.ConstraintError as error:
            assert "back-references" in str(error), source
    assert len(taken) > len(seeds(count)) / 2
    return taken


def test_back_references_match_and_end_as_in_re():
    for source, tree in readable(parse_python, 150).items():
        every, preferred = Lowering(budget()).every_match(tree), Lowering(budget()).preferred_match(tree)
        for text in TEXTS:
            assert matches(every, text) == bool(re.fullmatch(source, text)), (source, text)
            found = re.match(source, text)
            assert match_ends(preferred, text) == ({found.end()} if found else set()), (source, text)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_back_references_in_patterns_match_as_in_node():
    patterns = readable(lambda source, budget: read_ecma_pattern(f"^{source}$", budget), 150)
    for source in (r"\1(a)\1", r"(a\1)\1", r"\k<x>(?<x>a|b)\k<x>", r"(?:(a)|b\1)+", r"(a|b).*(?<!\1)"):
        patterns[source] = read_ecma_pattern(f"^{source}$", budget())
    script = """const [sources, texts] = JSON.parse(require("fs").readFileSync(0));
        console.log(JSON.stringify(sources.map(s => texts.filter(t => RegExp(`^${s}$`, "u").test(t)))))"""
    answer = subprocess.check_output(
        ["node", "-e", script], input=json.dumps([list(patterns), TEXTS]).encode()
    )
    for (source, pattern), expected in zip(patterns.items(), json.loads(answer), strict=True):
        assert [text for text in TEXTS if matches(pattern, text)] == expected, source


@pytest.mark.parametrize(
    ("read", "source", "note"),
    [
        (read_python_regex, "[[:digit:]]", "POSIX class"),
        (read_python_regex, "[:digit:]", "the POSIX class is [[:digit:]]"),
        (read_python_regex, r"\p{L}", "Unicode property"),
        (read_python_regex, "(?<x>a)", "(?P<name>"),
        (read_python_regex, r"(a)\1", "written out"),
        (read_ecma_pattern, "[[:digit:]]", "POSIX class"),
        (read_ecma_pattern, "[:digit:]", "the POSIX class is [[:digit:]]"),
        (read_ecma_pattern, r"(?P<x>a)(?P=x)", "written out"),
    ],
)
def test_a_note_says_how_it_was_read(read, source, note):
    spent = budget()
    for _ in range(2):  # the second time from the cache
        read(source, spent)
        (only,) = spent.take_notes()
        assert note in only


@pytest.mark.parametrize("read", [read_python_regex, read_ecma_pattern])
def test_what_only_looks_borrowed_gets_no_note(read):
    spent = budget()
    read(r"(a)[:;]\\p\\1\[:digit:](?<=a)", spent)
    assert not spent.take_notes()


def test_the_notes_reach_the_compiled_grammar(byte_backend):
    (note,) = byte_backend.compile(ost.Regex("[[:digit:]]")).notes
    assert "POSIX class" in note
    (note,) = byte_backend.compile(ost.JsonSchema({"type": "string", "pattern": "[[:digit:]]"})).notes
    assert "#/pattern" in note and "POSIX class" in note
