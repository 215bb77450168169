"""The regex readers against `re`, without the engine."""

import random
import re

import pytest

import outlines_structured as ost
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import has_assertion, reachable
from outlines_structured.grammar.meter import Meter
from outlines_structured.grammar.readers.regex import read_ecma_pattern, read_python_regex
from outlines_structured.grammar.readers.regex.lower import Lowering
from outlines_structured.grammar.readers.regex.python import parse_python

from .patterns import match_ends, matches
from .samples import random_regex, seeds

LIMITS = ost.Limits()


def preferred(regex, **options):
    budget = Meter(LIMITS)
    return Lowering(budget).preferred_match(parse_python(regex, budget), **options)


def random_texts(rng, alphabet="aaabbé×\n"):
    return {"".join(rng.choices(alphabet, k=rng.randint(0, 6))) for _ in range(20)}


def test_python_patterns_match_what_fullmatch_does():
    for seed in seeds(200):
        rng = random.Random(seed)
        regex = random_regex(rng)
        pattern = read_python_regex(regex, Meter(LIMITS))
        for text in random_texts(rng):
            assert matches(pattern, text) == bool(re.fullmatch(regex, text)), (regex, text)


def test_the_preferred_match_ends_where_match_does():
    for seed in seeds(300):
        rng = random.Random(seed)
        regex = random_regex(rng, rng.randint(2, 4), ["a", "b", "[ab]"], assertions=seed % 2)
        pattern, alone = preferred(regex), preferred(regex, ends_text=True)
        for text in random_texts(rng, "aaabb "):
            start = rng.randint(0, min(1, len(text)))
            found = re.compile(regex).match(text, start)
            assert match_ends(pattern, text, start) == ({found.end()} if found else set()), (
                regex,
                text,
                start,
            )
            takes_all = bool(found) and found.end() == len(text)
            assert (len(text) in match_ends(alone, text, start)) == takes_all, (regex, text, start)


def test_ecma_patterns_match_where_a_search_succeeds():
    # Within ASCII, and without \n or the empty text, the two dialects agree.
    for seed in seeds(200):
        rng = random.Random(seed)
        regex = random_regex(rng, atoms=["a", "b", "[^a]", ".", r"\w", "^", "$"])
        if "(?<" in regex:
            regex = regex.replace("(?<", "(?")
        pattern = read_ecma_pattern(regex, Meter(LIMITS))
        for text in random_texts(rng, "aab ") - {""}:
            assert matches(pattern, text) == bool(re.search(regex, text)), (regex, text)


@pytest.mark.parametrize(
    "regex",
    [
        r"\w",
        r"\d",
        r"[^\s\d]",
        r"(?a)[\W_]",
        r"(?a)(?u:\w)",
        r"(?i)k",
        r"(?i)[^s]",
        r"(?i)[i-k]",
        r"(?ia)[i-s]",
        r"(?i)[^\Wß]",
        r"(?i)[σǅ]",
        r"(?i)[\U00010400-\U00010410]",
        r"(?s).",
    ],
)
def test_a_class_holds_exactly_the_characters_of_re(regex):
    everything = "".join(map(chr, range(0x20000)))
    expected = [(run.start(), run.end() - 1) for run in re.finditer(regex + "+", everything)]
    ranges = read_python_regex(regex, Meter(LIMITS)).ranges
    assert [(low, min(high, 0x1FFFF)) for low, high in ranges if low < 0x20000] == expected


@pytest.mark.parametrize(
    ("regex", "guards"),
    [
        ("select", 0),
        (r"[a-z_][a-z0-9_]*", 1),
        (r'"(?:[^"\\]|\\.)*"', 0),
        (r"(?i:inner|into|outer)", 0),
        (r"(?:\d+\.){1000}", 0),
        (r"\d{1,100000}", 1),
        (r"<.{0,100000}?>", 1),
        ("|".join(f"w{number};" for number in range(3000)), 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_guards_are_left_out_where_they_change_nothing(regex, guards):
    assert sum(isinstance(node, ir.Ahead) for node in reachable(preferred(regex))) == guards


@pytest.mark.parametrize("read", [read_python_regex, read_ecma_pattern])
@pytest.mark.parametrize("regex", ["^a$", "^a$|^b$", "(^a|b)c(d$|e)", "^$", "(^a)?b"])
def test_outer_anchors_need_no_assertion(read, regex):
    assert not has_assertion(read(regex, Meter(LIMITS)))


@pytest.mark.parametrize(
    ("regex", "accepted", "rejected"),
    [
        (r"^\d\w$", ["1_"], ["٤a", "1é", "1a\n"]),
        (r"^\s$", ["\ufeff", "\xa0", "\u2028"], ["\x1c", "\x85"]),
        (r"^.$", ["🦉", "\x85"], ["\r", "\u2029"]),
        (r"^[^]$", ["\n"], [""]),
        (r"a[]", [], ["a", "a]"]),
        (r"^\p{Lu}\P{L}\pN$", ["É-٤"], ["é-1", "Éa1"]),
        (r"^[\p{Letter}\d]+$", ["é1"], ["-"]),
        (r"^\ud83d\ude00\u{1F600}\x41\cJ\0$", ["😀😀A\n\0"], []),
        (r"^[\w-.]+$", ["a-."], [","]),
        (r"^{a}]\-\_a{,2}$", ["{a}]-_a{,2}"], ["{a}]-_a"]),
        (r"^(?<year>\d{2})(?P<x>a)[\b]\101$", ["12a\bA"], []),
        (r"(?i)^a(?-i:b)[^c]$", ["Abd"], ["ABd", "abC"]),
        (r"(?<=a+)b", ["aab"], ["b"]),
        (r"^ab{2}c{$", ["abbc{"], ["ababc{"]),
        (r"\B", [""], ["a"]),
    ],
)
def test_the_ecma_dialect(regex, accepted, rejected):
    pattern = read_ecma_pattern(regex, Meter(LIMITS))
    assert [text for text in accepted + rejected if matches(pattern, text)] == accepted


def test_scripts_come_from_the_regex_package():
    pytest.importorskip("regex")
    pattern = read_ecma_pattern(r"^\p{Script=Greek}$", Meter(LIMITS))
    assert matches(pattern, "λ") and not matches(pattern, "l")


@pytest.mark.parametrize(
    ("read", "regex", "column", "cause"),
    [
        (read_python_regex, r"(.)[\1]\1", 8, "back-references"),
        (read_python_regex, r"(?P<x>a+)(?P=x)", 10, "over 1,024 texts"),
        (read_python_regex, r"(a)\1(?<x>\p{L})\k<x>", 17, "over 1,024 texts"),
        (read_python_regex, r"(?:(a)|b\1)+", 9, "earlier turn"),
        (read_python_regex, r"(?=(a))\1", 8, "look-around"),
        (read_python_regex, r"([a-z])([a-z])([a-z])\3\2\1", 22, "together"),
        (read_python_regex, r"\p{L}[[:alpha:]](", 17, "missing"),
        (read_python_regex, r"a\p{Nonsense}", 2, "Nonsense"),
        (read_python_regex, r"[[:digits:]]", 2, "unknown POSIX class"),
        (read_python_regex, r"[\p{L}&&[^a]]", 7, "between sets"),
        (read_python_regex, r"(a)?(?(1)b|c)", 5, "conditional"),
        (read_python_regex, r"(?<=a)b(?<=a+)", 8, "fixed width"),
        (read_python_regex, r"ab(c", 3, "missing"),
        (read_python_regex, r"a{99999999999}", 1, "too large"),
        (read_ecma_pattern, r"(.)\1", 4, "back-references"),
        (read_ecma_pattern, r"(?<x>a+)\k<x>", 9, "back-references"),
        (read_ecma_pattern, r"(?<x>a)\k<y>", 8, "no group is named 'y'"),
        (read_ecma_pattern, r"[[:digits:]]", 2, "unknown POSIX class"),
        (read_ecma_pattern, r"a(b", 2, "never closed"),
        (read_ecma_pattern, r"a[b", 2, "never closed"),
        (read_ecma_pattern, r"a)", 2, "closes no group"),
        (read_ecma_pattern, r"a|*", 3, "nothing to repeat"),
        (read_ecma_pattern, r"[z-a]", 2, "out of order"),
        (read_ecma_pattern, r"a{3,2}", 2, "out of order"),
        (read_ecma_pattern, r"a\p{Nonsense}", 2, "Nonsense"),
        (read_ecma_pattern, "a\\", 2, "backslash"),
    ],
)
def test_errors_name_the_place_and_the_cause(read, regex, column, cause):
    with pytest.raises(ost.ConstraintError, match=cause) as caught:
        read(regex, Meter(LIMITS))
    assert (caught.value.line, caught.value.column) == (1, column)
