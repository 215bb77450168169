"""Regexes and grammars made to exhaust the stack, time or memory."""

import pytest

import outlines_structured as ost

from ..helpers import allowed_tokens

DEEP = 50_000


def chain(template, count):
    return "".join(template.format(number, number + 1) for number in range(count))


PAST_A_LIMIT = {
    "regex brackets": lambda: ost.Regex("(" * DEEP + "a" + ")" * DEEP),
    "pattern brackets": lambda: ost.JsonSchema({"type": "string", "pattern": "(" * DEEP + ")" * DEEP}),
    "gbnf brackets": lambda: ost.Gbnf("root ::= " + "(" * DEEP + '"a"' + ")" * DEEP),
    "gbnf quantifiers": lambda: ost.Gbnf('root ::= "a"' + "*" * DEEP),
    "lark brackets": lambda: ost.Lark("start: " + "[" * DEEP + '"a"' + "]" * DEEP),
    "lark regex brackets": lambda: ost.Lark("start: /" + "(" * DEEP + "a" + ")" * DEEP + "/"),
    "lark terminal chain": lambda: ost.Lark("start: T0\n" + chain("T{}: T{}\n", 1000) + 'T1000: "a"'),
    "lark doubling terminals": lambda: ost.Lark("start: T0\n" + chain("T{0}: T{1} T{1}\n", 60) + 'T60: "a"'),
    "lark endless template": lambda: ost.Lark('start: t{"a"}\nt{x}: x | t{u{x}}\nu{x}: x x'),
    "lark unrolled guards": lambda: ost.Lark("start: /.{0,100000000}a/"),
    "regex with a long common prefix": lambda: ost.Regex("a" * 50_000 + "b|" + "a" * 50_000),
    "gbnf empty alternatives": lambda: ost.Gbnf("root ::= " + "|" * 200_000),
    "lark blank strings": lambda: ost.Lark("start: " + '" "' * 200_000),
    "llguidance negations": lambda: ost.Lark("start: A\nA: " + "~" * DEEP + '"a"'),
    "llguidance nested grammars": lambda: ost.Lark("start: %lark {\n" * DEEP),
    "llguidance nested json": lambda: ost.Lark("start: %json " + "[" * DEEP),
    "llguidance regex brackets": lambda: ost.Lark("start: /" + "[" * 1000 + "/{1}"),
    "llguidance substrings": lambda: ost.Lark('start: %regex {"substring_chars": "' + "a" * DEEP + '"}'),
    "llguidance rivals": lambda: ost.Lark("start: (" + chain("/a+{}/ | ", 3000) + '"a"){1,}'),
    "indentation of many rules": lambda: ost.Lark(
        'start: r0\n_NL: /\\n */\n%declare _INDENT _DEDENT\nr500: "a"\n'
        + chain('r{0}: "a" _NL [_INDENT r{1} _DEDENT] r{1}\n', 500),
        indent=True,
    ),
    "64 MB regex": lambda: ost.Regex("a" * (64 << 20)),
    "64 MB choice": lambda: ost.Choice(["a" * (1 << 20)] * 64),
    "64 MB gbnf": lambda: ost.Gbnf('root ::= "a"\n' * (5 << 20)),
    "64 MB lark": lambda: ost.Lark('start: "a"\n' * (6 << 20)),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_comes_an_error(name, byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(compile_work=3_000_000))
    with pytest.raises(ost.LimitError):
        backend.compile(PAST_A_LIMIT[name]())


@pytest.mark.parametrize(
    "constraint",
    [
        ost.Regex("((a{1000}){1000}){1000}"),
        ost.Regex("(a|b)*a(a|b){40}"),
        ost.Regex("(b|a" * 100 + ")*" * 100),
        ost.Gbnf("root ::= " + '("b" root | "a"' * 100 + ")*" * 100),
        ost.Gbnf("root ::= r0\n" + chain("r{0} ::= r{1} r{1}\n", 60) + 'r60 ::= "a"'),
        ost.Gbnf("root ::= r0\n" + chain('r{} ::= "a" r{}\n', 3000) + 'r3000 ::= "a"'),
        ost.Lark("start: r0\n" + chain('r{}: "a" r{}\n', 1500) + 'r1500: "a"'),
        ost.Lark('start: "a"~999999999'),
        ost.Lark('start: (/a/ | "ab"){99,999999999} "b"\n%ignore " "'),
        ost.Lark("start: r0{1}\n" + chain('r{}: "a" r{}\n', 1500) + 'r1500: "a"'),
        ost.Lark('start: "a"+' + "\n" * 1_000_000),
        ost.Lark("start: " + '("b" | "a"' * 100 + ")*" * 100),
    ],
    ids=lambda constraint: repr(constraint)[:40],
)
def test_within_the_limits_it_works(constraint, byte_backend):
    matcher = byte_backend.compile(constraint).matcher()
    for _ in range(50):
        assert ord("a") in allowed_tokens(matcher, byte_backend.vocabulary)
        assert matcher.accept_token(ord("a"))


def test_a_long_rule_name_is_not_copied_to_every_terminal(byte_backend):
    name = "n" * 100_000
    body = " ".join(f'[a-z] "{number}" root?' for number in range(100))
    compiled = byte_backend.compile(ost.Gbnf(f"root ::= {name}\n{name} ::= {body}"))
    assert len(compiled._compiled.dump()) < 2 * len(name)


def test_converting_counts_the_size_of_the_grammar():
    with pytest.raises(ost.LimitError, match="compile_work"):
        ost.to_gbnf(ost.Choice(map(str, range(20_000))), limits=ost.Limits(compile_work=1_000_000))


def test_an_open_string_of_backslashes_does_not_hang_the_lexer_of_lark(byte_backend):
    with pytest.raises(ost.ConstraintError, match="never closed"):
        byte_backend.compile(ost.Lark('start: "' + "\\" * 200))


@pytest.mark.parametrize(
    "constraint",
    [ost.Gbnf('root ::= "(" root? ")"'), ost.Lark('start: "(" start? ")"')],
    ids=["gbnf", "lark"],
)
def test_the_text_may_nest_deeply(constraint, fitting):
    balanced = "(" * DEEP + ")" * DEEP
    assert fitting(constraint, [balanced, balanced[:-1], balanced + ")"]) == [balanced]


def test_an_ambiguous_grammar_stops_at_the_limit_for_one_step(byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(step_work=20_000))
    matcher = backend.compile(ost.Lark('start: e\ne: e e | "x"')).matcher()
    with pytest.raises(ost.MatcherError, match="step_work"):
        for _ in range(5000):
            assert matcher.accept_token(ord("x"))
