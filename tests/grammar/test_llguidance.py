"""llguidance's dialect of Lark, against llguidance itself."""

import json
import random

import pytest

import outlines_structured as ost

from ..helpers import mask, new_byte_backend
from .samples import LEXEME_DEFINITIONS, LEXEMES, llguidance_oracle, texts

BLANK = '\n%ignore " "'
PERMUTATIONS = """start: rest::0x0
rest::_: "" %if is_ones([0:3])  // all three
  | "a" rest::set_bit(0) %if bit_clear(0)
  | "b" rest::set_bit(1) %if bit_clear(1)
  | "c" rest::set_bit(2) %if bit_clear(2)"""
TOOLS = '\ntool: head "!"\nhead[lazy]: TEXT "<a"\nTEXT: /(.|\\n)*/'


def dialect(text, **options):
    return ost.Lark(text, dialect="llguidance", **options)


@pytest.mark.parametrize(
    ("grammar", "alphabet"),
    [
        ('start: "a" "b"?' + BLANK, "ab "),
        ('start: "a"{2,3} "b"{,2}' + BLANK, "ab "),
        ('start: ("a" | "b"){2}' + BLANK, "ab "),
        ('start: "b" /a*/ "b"' + BLANK, "ab "),
        ('start: "b" /[a ]+/' + BLANK, "ab "),
        ('start: start "a" | "b"' + BLANK, "ab "),
        ('%llguidance {"allow_initial_skip": true}\nstart: "a"*' + BLANK, "a "),
        ('%llguidance {"ignore_once": true}\nstart: "a" "b"\n%ignore / {1,2}/', "ab "),
        ('start: "a" x "b"\nx: %lark {\nstart: "a" "b"\n%ignore "-"\n}' + BLANK, "ab -"),
        ('start: /[ab]+/ x\nx: %lark {\nstart: "a" | "-"\n}', "ab-"),
        ('start: "a" %json {"type": "boolean", "const": true} | %json {"const": 1} "a"' + BLANK, "a1 "),
        ('start: /a+/ "b" | /a+bc/', "abc"),
        ('start: "a" "bb" | "abc"', "abc"),
        ('start: A "b"\nA: /a(bc)?/', "abc"),
        ('start: "ab" NAME "-" | NAME "-"\nNAME: /[ab]+/' + BLANK, "ab -"),
        ('start: x "b" | /a+c/ | "a" "c"\nx[lazy]: /a+/', "abc"),
        ('start: x "b"\nx[suffix=END, capture="x"]: /[ab]*/\nEND: /c+/ | "ba"', "abc"),
        ('start: x\nx[temperature=0.5]: "a" "b"' + BLANK, "ab "),
        ("start: tool* TEXT" + TOOLS, "<a!"),
        ("start: tool? TEXT" + TOOLS, "<a!"),
        ("start: tool{1,2} TEXT" + TOOLS, "<a!"),
        ('start: A "c"\nA: /[abc]+/ & ~/.*bc.*/', "abc"),
        ('start: A\nA: "a" ~"b" & /.{2,3}/ | "b"~2', "ab"),
        ('start: %regex {"substring_chars": "abaab"} "b"', "ab"),
        ('start: %regex {"substring_words": "a b.,ab  a"}', "ab .,"),
        ("start: (ESCAPED_STRING | C_COMMENT)+\n%import common (ESCAPED_STRING, C_COMMENT)", '"\\/*'),
        ('start: x "c"\nx[stop="b"]: /[ac]*/', "abc"),
        ('start: x "c" | x\nx[stop=/b+c|cc/, capture]: /[abc]*/', "abc"),
        ('start: x "bc"\nx[stop="b"]: /[abc]*/', "abc"),
        (PERMUTATIONS, "abc"),
        (
            'start: x::0\nx::_: "a" x::incr([0:2]) %if lt([0:2], 2) | "b" x::incr([2:3]) | "" %if ne(_, 4)',
            "ab",
        ),
        (
            'start: x::3\nx::_: "a" x::decr(_) %if gt(_, 0) | y::bit_and(0x2) "b"'
            '\ny::_: "c" %if bit_set(1) | "a"',
            "abc",
        ),
        (
            'start: x::7\nx::_: "a" x::clear_bit(1) | "b" x::bit_or(2)'
            ' | "c" %if or(not(true), is_zeros([1:2]))',
            "abc",
        ),
        (
            'start: x::0\nx::_: "a" x::set_bit(0) | "b" x::set_bit(5) | "" %if and(true, bit_count_eq(_, 1))',
            "ab",
        ),
        ('start: a-b\na-b: "\\x61" "" "\\/"i', "a/"),
    ],
)
def test_the_language_is_that_of_llguidance(grammar, alphabet, fitting):
    candidates = list(texts(alphabet, 9 - len(alphabet)))
    expected = list(filter(llguidance_oracle(grammar), candidates))
    assert expected
    assert fitting(dialect(grammar), candidates) == expected


@pytest.mark.parametrize(
    "options",
    [
        {
            "whitespace_flexible": False,
            "whitespace_pattern": None,
            "item_separator": ", ",
            "key_separator": ": ",
        },
        {"item_separator": ",", "key_separator": ":", "coerce_one_of": True, "lenient": True},
        {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": " ?:"},
        {"whitespace_pattern": "\\n"},
        {"whitespace_pattern": ""},
        {"json_allowed_escapes": 'n"'},
        {"json_allowed_escapes": "u"},
        {"json_allow_general_unicode_escapes": True},
    ],
)
def test_x_guidance_means_what_it_does_to_llguidance(options, fitting):
    schema = {"properties": {"a": {"items": {"type": "string"}}, "b": {"const": [1, {"c": 2}]}}}
    grammar = f"start: %json {json.dumps(schema | {'x-guidance': options})}"
    values = [{"a": ["x", "y"], "b": [1, {"c": 2}]}, {"z": [{}, {"y": []}]}]
    layouts = [(",", ":"), (", ", ": "), (", ", " :"), ("\n,", ":\n"), (",\n\n", ":")]
    candidates = [json.dumps(value, separators=layout) for value in values for layout in layouts]
    candidates += ["[ ]", "[\n]", "[ 1]", "[1 ]"]
    candidates += [f'{{"a":["\\{escape}"]}}' for escape in ("n", "t", '"', "u000A", "u007f", "u00e9")]
    expected = list(filter(llguidance_oracle(grammar), candidates))
    assert expected
    assert fitting(dialect(grammar), candidates) == expected


def test_a_stop_that_begins_all_that_follows_is_written_once(fitting):
    grammar = dialect('start: x y\nx[stop="bb", max_tokens=3]: /[abc]*/\ny: "bba" | "bbc"')
    assert fitting(grammar, ["bba", "babbc", "bbbba", "abbba", "aaaabba", "abb"]) == ["bba", "babbc"]


def test_a_parametric_rule_with_too_many_numbers_is_past_the_limit():
    with pytest.raises(ost.LimitError, match="compile_work"):
        new_byte_backend(limits=ost.Limits(compile_work=500_000)).compile(
            ost.Lark('start: x::0\nx::_: "a" x::incr(_) | ""')
        )


REGEXES = r"""[a-z&&[^b]] [a-k--b] [a-b~~b-k] [[:alpha:]1] [[:^alpha:]] []a] [--a] [a-b-k] [a-]
    \w \W \s \d . (?s).
    (?i)k (?i)i (?i)[^k] (?i:é)a (?i)a(?-i)b (?-u:\w) \p{Lu} \PL \x{e9} \u{61} a{1,2}? a** (?<n>a)|(?P<m>b)
    ^a$|^b\z a}|] \-\] (?x)a#b (|a)b"""


@pytest.mark.parametrize("regex", REGEXES.split())
def test_regexes_are_those_of_rust(regex, fitting):
    grammar = f"start: /{regex}/"
    candidates = list(texts("abkAK\u212aiİéÉ1²٣\u0301_-]} \x1c\x85\r\n", 2))
    expected = list(filter(llguidance_oracle(grammar), candidates))
    assert expected
    assert fitting(dialect(grammar), candidates) == expected


@pytest.mark.parametrize("seed", range(40))
def test_a_random_row_of_lexemes(seed, fitting):
    rng = random.Random(seed)
    first, second, third = rng.sample(LEXEMES, 3)
    row = f'{first}{rng.choice("?*+")} "-" {second}{rng.choice(["?", "+", "{1,3}"])} "-"? {third}'
    grammar = f'start: "=" | {row}\n{LEXEME_DEFINITIONS}'
    candidates = list(texts("ab-", 5))
    expected = list(filter(llguidance_oracle(grammar), candidates))
    assert fitting(dialect(grammar), candidates) == expected, grammar


@pytest.mark.parametrize("schema", ['{"type": "string"}', '{"type": "string", "maxLength": 1}'])
def test_a_json_string_has_the_escapes_of_llguidance(schema, fitting):
    inside = ["é", r"\u00e9", r"\u0041", r"\u001E", r"\u007f", "\x7f", r"\/", "/", r"\n\"", r"\\", "\n"]
    candidates = [f'"{text}"' for text in inside]
    grammar = f"start: %json {schema}"
    assert fitting(dialect(grammar), candidates) == list(filter(llguidance_oracle(grammar), candidates))


def test_only_syntax_of_its_own_chooses_the_dialect(fitting):
    candidates = [" a", "a", "aa"]
    assert fitting(ost.Lark('start: "a"~1' + BLANK), candidates) == [" a", "a"]
    assert fitting(ost.Lark('start: "a"{1}' + BLANK), candidates) == ["a"]
    with pytest.raises(ost.ConstraintError, match=r"unexpected '\{'"):
        fitting(ost.Lark('start: "a"{1}', dialect="lark"), [])


def test_the_complete_lexer_allows_every_split(fitting):
    assert fitting(dialect('start: /[a-z]+/ "ing"', lexer="complete"), ["sing", "ing"]) == ["sing"]


@pytest.fixture(scope="module")
def allowed():
    vocabulary = ost.Vocabulary([b"a", b"b", b"ab", b"!", None, None], 5)
    vocabulary.special_ids = {"<s>": 4, "</s>": 5}
    backend = ost.get_backend("native", vocabulary)

    def allowed(constraint, *tokens):
        matcher = backend.compile(constraint).matcher()
        assert all(map(matcher.accept_token, tokens))
        return mask(matcher, vocabulary).nonzero()[0].tolist()

    return allowed


@pytest.mark.parametrize(
    ("constraint", "tokens", "expected"),
    [
        (ost.Lark('start: /a+/ <s> "b"'), [0], [0, 4]),
        (ost.Lark('start: /a+/ <s> "b"'), [0, 4], [1]),
        (ost.Lark("start: <[0,2-3]>"), [], [0, 2, 3]),
        (ost.Lark("start: <[^0,2-3]>"), [], [1, 4]),
        (ost.Lark("start: <[*]>"), [], [0, 1, 2, 3, 4]),
        (ost.Lark('start: x "!"\nx[max_tokens=2]: /[ab]*/'), [2], [0, 1, 2, 3]),
        (ost.Lark('start: x "!"\nx[max_tokens=2]: /[ab]*/'), [2, 0], [3]),
        (ost.Lark('start: x\nx[max_tokens=1, suffix="!"]: /.*/'), [2], [3]),
        (ost.Gbnf('root ::= <s> !<s>* <[4]> "b"'), [], [4]),
        (ost.Gbnf('root ::= <s> !<s>* <[4]> "b"'), [4, 2, 3], [0, 1, 2, 3, 4]),
        (ost.Gbnf('root ::= <s> !<s>* <[4]> "b"'), [4, 2, 4], [1]),
        (ost.Gbnf('root ::= ("a" | <[1]>)+ | !<[2]>'), [0], [0, 1, 5]),
    ],
)
def test_tokens_by_name_and_by_count(constraint, tokens, expected, allowed):
    assert allowed(constraint, *tokens) == expected


@pytest.mark.parametrize(
    ("grammar", "place", "cause"),
    [
        ('start: x\nx[stop="a", suffix="b"]: /b/', (2, 13), "malformed option suffix"),
        ("start: x\nx[eager]: /b/", (2, 3), "unknown or malformed option eager"),
        ('start: x\nx[lazy]: y\ny: "a"', (2, 1), "only terminals"),
        ("start: x\nx[max_tokens=2]: /a{4}/", (2, 1), "can end anywhere"),
        ('start: %int_ranges {"min": 1}', (1, 8), "%int_ranges is not supported"),
        ('start: x::0\nx: "a"', (1, 9), "defined with ::_"),
        ('start: "a" %if bit_set(0)', (1, 12), "needs the number"),
        ('start: x::0\nx::_: "a" %if bit_set(64)', (2, 11), "below 64"),
        ('start: x::0\nx::_: "a" x::grow(1)', (2, 12), "'grow' is unknown"),
        ("start: @other", (1, 8), "other grammars"),
        ('start: %json {"type": }', (1, 23), "the JSON of %json"),
        ('start: %json {"type": "text"}', (1, 14), "in this %json, at #/type"),
        ('start: %json {"x-guidance": {"lax": true}}', (1, 14), "no option 'lax'"),
        ('start: %regex {"words": "a"}', (1, 15), "substring_chunks"),
        ("start: A\nA: <s>", (2, 4), "cannot contain a token"),
        ("start: <nope>", (1, 8), "no token '<nope>'"),
        ("start: <[2-1]>", (1, 8), "no token id"),
        ('start: "a" & "b"', (1, 12), "only in a terminal"),
        ('start: "a"{2} /b(?=c)/', (1, 17), "no look-around"),
        ('start: "a"{2} /b$c/', (1, 17), "anchor"),
        ('start: "a"{2} "\\d"', (1, 15), "escape"),
        ("start: %lark {\nstart: x\n}", (2, 8), "'x' is used but not defined"),
    ],
)
def test_errors_name_the_place_and_the_cause(grammar, place, cause, byte_backend):
    with pytest.raises(ost.ConstraintError, match=cause) as caught:
        byte_backend.compile(ost.Lark(grammar))
    assert (caught.value.line, caught.value.column) == place
