import re

import pytest
from outlines_structured.backends.native import solver

import outlines_structured as ost
from outlines_structured.constraints.dialect import grammar_constraint
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import reachable
from outlines_structured.grammar.readers.constraint import read_constraint

from .samples import texts


@pytest.mark.parametrize(
    ("grammar", "accepted", "rejected"),
    [
        ('\ufeff# é\r\nroot ::=\r\n  "a" # x\r\n  | b_c\r\nb_c ::= "b"', ["a", "b"], ["", "ab"]),
        (r'root ::= "\x41\u00e9\U0001F989\t\"\\\[" .', ['Aé🦉\t"\\[\n'], ['Aé🦉\t"\\[']),
        (r"root ::= [a-] [-b] [^^\n] [+--]", ["--é,", "aba+"], ["bba+", "ab^+", "ab\n+"]),
        ('root ::= "ab"{ 1 , 2 } "c"{,1} "d"+?', ["ab", "ababcdd"], ["abb", "ababab", "abcc"]),
        ('root ::= "a"{0} | "b" |', ["", "b"], ["a"]),
        ('root ::= "a"\nroot ::= "b"', ["b"], ["a"]),
        ('root ::= "a\nb" "::=" "#"', ["a\nb::=#"], ["ab::=#"]),
        ('root ::= "a" root "a" | "b" root "b" | [ab]?', ["abba", "aba", ""], ["ab", "abab"]),
        ("root ::= [z-a] | [b]", ["b"], ["a", "z"]),
        ('root ::= a.b.\na ::= "a"\nb ::= "b" # a.b. ::=\nc ::= "a.b. ::="', ["a-b-"], ["ab"]),
        (r'root ::= "\x41b"', ["Ab"], ["Л"]),
    ],
)
def test_the_dialect(grammar, accepted, rejected, fitting):
    assert fitting(ost.Gbnf(grammar), accepted + rejected) == accepted


@pytest.mark.parametrize(
    ("grammar", "place", "cause"),
    [
        ('root ::= "a" itme\nitem ::= "b"', (1, 14), "'itme' is used but not defined"),
        ('start ::= "a"', (1, 1), "no rule 'root'"),
        ('root ::= a\na ::= "x" b\nb ::= "(" b ")"', (3, 1), "'b' can never finish"),
        ('root ::= "a', (1, 10), "never closed"),
        ("root ::= [a", (1, 10), "never closed"),
        ('root ::= ("a"', (1, 10), "never closed"),
        ('root ::= "a")', (1, 13), "closes no group"),
        ('root ::= "a"\nb = "b"', (2, 2), "expected '::='"),
        ('root ::= "a" (= "b") | "c"', (1, 22), "last thing in its rule"),
        ('root ::= ("a" (= "b"))', (1, 15), "last thing in its rule"),
        ('root ::= "a" (= b)', (1, 17), "'b' is used but not defined"),
        ('root ::= a\na[max_chars=2] ::= "a"+', (2, 3), "option max_chars"),
        ('root ::= a\na[lazy] ::= "(" a ")" | "a"', (2, 1), "must be regular"),
        ('root ::= TagDispatch(("a"))', (1, 22), "a trigger and a rule"),
        ('root ::= TagDispatch(stop_str=("a"))', (1, 22), "has the options"),
        (r'root ::= "\d"', (1, 11), "cannot stand in quotes"),
        ("root ::= Token(3)", (1, 10), "macro Token"),
        ('root ::= Regex("a(")', (1, 10), "never closed"),
        ('root ::= Regex("(?=a).")', (1, 10), "look-around"),
        ('root ::= Regex("a", lazy=true)', (1, 19), "expected json_string"),
        ('root ::= "a"{-1}', (1, 13), "expected {n}"),
        ('root ::= a |\na ::= "b"', (2, 3), "unfinished"),
        ('root = "a"', (1, 5), "expected '::='"),
        (r"root ::= [\q]", (1, 11), "unknown escape"),
        (r'root ::= "\ud83d"', (1, 11), "surrogate"),
        ('root ::= "a"{3,2}', (1, 13), "out of order"),
        ('root ::= "a"{x}', (1, 13), "expected {n}"),
        ("root ::= *", (1, 10), "nothing to repeat"),
        ("root ::= <think>", (1, 10), "no token .<think>."),
    ],
)
def test_errors_name_the_place_and_the_cause(grammar, place, cause, byte_backend):
    with pytest.raises(ost.ConstraintError, match=cause) as caught:
        byte_backend.compile(ost.Gbnf(grammar))
    assert (caught.value.line, caught.value.column) == place
    assert str(caught.value).endswith(f"  {grammar.splitlines()[place[0] - 1]}\n {' ' * place[1]}^")


@pytest.mark.parametrize(
    ("grammar", "accepted", "rejected", "note"),
    [
        (r'root ::= "\a\b\e\f\v" [\0-\x1f]', ["\a\b\x1b\f\v\0"], ["abefv0"], r"\0 is U+0000"),
        (r'root ::= "\x9" [\x1-\x2]', ["\t\x01"], ["\t\x03"], "one digit"),
        ('root ::= a "."\na ::= [a-z]+\n  (= "." [^a])', ["ab."], ["ab", "ab.."], "hint"),
        ('root ::= a.b .c\na.b ::= "x"\n.c\n::= "y"\na ::= "a"\nb ::= "b"', ["xy"], ["a-by"], "a dot"),
        ('root ::= "a" # x\r\n  b\n\n  "c"\n  * | "d"\nb ::= "b"', ["ab", "abcc", "d"], ["a"], "next line"),
        ('root ::= "a"{2, -1}', ["aa", "aaaa"], ["a"], "no upper bound"),
        (r'root ::= "<" Regex("^a\\d.$", flags="i")+', ["<A1\n", "<a1ba2c"], ["<a٤b"], "Regex"),
        ('root ::= Regex("[^a]", json_string=true)', ["b", "é"], ['"', "\\", "\t"], "Regex"),
        ('root ::= Regex("a")\nRegex ::= "b" . "\\0"?', ["b-a"], ["a"], "U+0000"),
        ("root ::= [^]", ["\n", "]"], [""], "any character"),
    ],
)
def test_the_ebnf_of_xgrammar(grammar, accepted, rejected, note, byte_backend, fitting):
    assert fitting(ost.Gbnf(grammar), accepted + rejected) == accepted
    assert any(note in each for each in byte_backend.compile(ost.Gbnf(grammar)).notes)


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= h "b" | "aab"\nh[lazy] ::= "a"+',
        'root ::= h h\nh[capture="x", lazy] ::= t "bc"\nt ::= [abc]*',
        'h[lazy] ::= [abc]* "b"\nroot ::= "c" h "a"?',
        'root ::= TagDispatch(("a", r), ("cb", s))\nr ::= "b"\ns ::= "a" s "c" | ""',
        'root ::= TagDispatch(\n  ("a", r),\n  loop_after_dispatch=false,\n  excludes=("cc",)\n)\nr ::= "b"',
        'root ::= "c" TagDispatch(("aa", r), excludes=("c")) "c"\nr ::= "c" | "b"',
    ],
)
def test_lazy_rules_and_dispatch_mean_what_they_do_in_xgrammar(grammar, fitting):
    xgrammar = pytest.importorskip("xgrammar")
    compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1).compile_grammar(grammar)

    def accepts(text):
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        return matcher.accept_string(text) and matcher.is_terminated()

    candidates = list(texts("abc", 5))
    assert fitting(grammar_constraint(grammar), candidates) == list(filter(accepts, candidates)) != []


@pytest.mark.parametrize("atom", [r"[\d]", r"\w", r"[^\s]", r"[\D]", r"[\W\d]", r"\S", r"[\w-]", r"[a\s-]"])
def test_the_shorthands_of_a_regex_hold_ascii(atom, fitting):
    candidates = [*map(chr, range(128)), "é", "٤", "\xa0"]
    expected = [text for text in candidates if re.fullmatch(atom, text, re.ASCII)]
    assert fitting(ost.Gbnf(f"root ::= {atom}"), candidates) == expected


def test_what_xgrammar_prints_means_what_it_does_there(fitting):
    xgrammar = pytest.importorskip("xgrammar")
    properties = {"a.b": {"type": "string"}, "l": {"type": "array", "items": {"enum": ["é", 1.5]}}}
    properties["p"] = {"type": "string", "pattern": "^f:.+$"}
    printed = str(xgrammar.Grammar.from_json_schema({"type": "object", "properties": properties}))
    good = ["{}", '{"p": "f:é"}', '{"a.b": "x\\n", "l": ["é", 1.5, 1.5]}']
    candidates = [*good, '{"p": "f:"}', '{"a.b": "\0"}', '{"a-b": ""}', '{"l": [1]}', '{"a.b": "x"']
    assert [text for text in candidates if xgrammar.testing._is_grammar_accept_string(printed, text)] == good
    assert fitting(grammar_constraint(printed), candidates) == good


def test_a_rule_that_cannot_finish_is_named_in_a_note(byte_backend):
    compiled = byte_backend.compile(ost.Gbnf('root ::= "a" | "b" loop\nloop ::= "c" loop'))
    assert any("'loop' can never finish" in note for note in compiled.notes)
    assert not compiled.matcher().accept_token(ord("b"))


def terminals_of(grammar):
    start = read_constraint(ost.Gbnf(grammar), solver(ost.Limits())).start
    return [node for node in reachable(start) if isinstance(node, ir.Terminal)]


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= word (" " word)*\nword ::= letter+\nletter ::= [a-z]',
        'root ::= ws "a"\nws ::= ([ \\t] ws)?',
        'root ::= root "," [a-z] | [a-z]',
        'root ::= "a" odd | ""\nodd ::= "a" root | "b" odd',
    ],
)
def test_a_regular_grammar_is_one_terminal(grammar):
    assert len(terminals_of(grammar)) == 1


@pytest.mark.parametrize(
    "grammar",
    ['root ::= item*\nitem ::= [a-z] | "(" root ")"', 'root ::= [a-z] root | "(" root ")" root | ""'],
)
def test_a_run_of_characters_beside_recursion_is_one_terminal(grammar):
    assert [type(terminal.pattern) for terminal in terminals_of(grammar)] == [ir.Repeat]


def test_an_ambiguous_rule_is_left_as_it_is():
    start = read_constraint(ost.Gbnf('root ::= root root | "x"'), solver(ost.Limits())).start
    assert [node for node in reachable(start) if isinstance(node, ir.Rule | ir.Repeat)] == [start]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('root ::= "a"', ost.Gbnf),
        ('\ufeff\n# start: "a"\n\nmy-rule\t::= "a"', ost.Gbnf),
        ('a.b ::= "a"', ost.Gbnf),
        ('start: "::="', ost.Lark),
        ('// root ::= "a"\nstart: "a"', ost.Lark),
        ('# root ::= "a"\n%import common.INT\nstart: INT /\nroot ::= /x', ost.Lark),
    ],
)
def test_the_dialects_are_told_apart(text, kind):
    assert grammar_constraint(text) == kind(text)
