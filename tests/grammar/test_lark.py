import pytest

import outlines_structured as ost

from .samples import lark_oracle, texts


@pytest.mark.parametrize(
    ("grammar", "alphabet"),
    [
        ('start: NUMBER ".." NUMBER | NUMBER\n%import common.NUMBER', "1.e"),
        ('start: INT ".." INT | F\nF: /\\d+\\.\\d+/\n%import common.INT', "1."),
        ("start: ESCAPED_STRING+\n%import common.ESCAPED_STRING", '"\\a'),
        ('start: "a"*\n%import common (C_COMMENT, WS)\n%ignore C_COMMENT', "/*a"),
        ('start: "a" N\nN.2: /[ab]+/\n%ignore /#[^\\n]*/', "a#\n"),
        ('start: A "b"\nA: "a" | "ab" | "a" "b"+ "a"', "ab"),
        ('start: /[ab]b|a/ "b"\n%ignore / +/', "ab "),
        ('start: A "b"?\nA: /a|ab/', "ab"),
        ('start: /a(?=b)/ /(?<=a)b+\\b/ "-"?', "ab-"),
        ('start: "a"i~2..3 /b/i ("c".."d")~1', "AaBd"),
        ('start: pair{"a", pair{B, b}}\npair{x, y}: x [y]\nb: B B\nB: "b"', "ab"),
        ('start: twice{more, "a"}\ntwice{f, x}: f{x} f{"b"}\nmore{y}: y+', "ab"),
        ('?start.2: _x -> one\n  | y -> two\n!y: "b"\n_x: "a" \\\n "a" // note\n', "ab"),
        ('start: x\nx: "a"\n%extend x: "b"\n%extend start: y\ny: "c"\n%override y: "cc"', "abc"),
        ('start: INT\n%import common (INT, DIGIT)\n%extend DIGIT: "a"', "1a"),
        ('start: INT "-" DIGIT\n%import common (INT, DIGIT)\n%override DIGIT: "a"', "1a-"),
        ('start: N DIGIT\nDIGIT: "a"\n%import common.INT -> N', "1a"),
        ('start: Q+\nQ: /(?P<q>[ab])a*?(?P=q)/ | "-"', "ab-"),
        ('start: S+\nS: /"(\\\\["\\\\]|.)*?"/', '"\\a'),
        ("start: /a # one\n  b/x /./s", "ab\n"),
    ],
)
@pytest.mark.parametrize("lexer", ["greedy", "complete"])
def test_the_language_is_that_of_lark(grammar, alphabet, lexer, fitting):
    candidates = list(texts(alphabet, 8 - len(alphabet)))
    expected = list(filter(lark_oracle(grammar, lexer), candidates))
    assert expected
    assert fitting(ost.Lark(grammar, lexer=lexer), candidates) == expected


def test_terminals_take_the_syntax_of_other_dialects(byte_backend, fitting):
    # The wider alternative is tried first, so each has to be measured as it is meant.
    grammar = ost.Lark('start: A "-"\nA: /[[:digit:]]/ | /(?<x>\\p{Lu})/ | /[[:digit:]]\\P{L}/')
    assert fitting(grammar, ["1-", "1--", "É-", "é-", "d]-"]) == ["1--", "É-"]
    notes = byte_backend.compile(grammar).notes
    assert len(notes) == 4 and all(note.startswith("in the regex of A, ") for note in notes)


def test_lazy_strings_of_many_kinds_beside_a_comment(fitting):
    # A string can end at an escaped quote if no later one could close it, and such guards pile up.
    grammar = r"""
start: (SHORT | LONG | NAME | RAW) ("," start)?
SHORT: /"(\\["'\\]|.)*?"/ | /'(\\["'\\]|.)*?'/ | /`(\\[`\\]|.)*?`/
LONG: /"{3}(\\["'\\]|\n|.)*?"{3}/ | /'{3}(\\["'\\]|\n|.)*?'{3}/
RAW: "r" LONG | "r" SHORT
NAME: /[a-z]+/ | /[0-9]+(\.[0-9]+)?/
%ignore /[ \n]+/
%ignore /#.*/
"""
    pieces = ['"a"', '"\\"', "'\\'", '"""\\"""', '"""a\n\'"""', '"', "a", 'a#"', "a#\n"]
    candidates = [first + comma + second for first in pieces for comma in (",", "\n,") for second in pieces]
    expected = list(filter(lark_oracle(grammar), candidates))
    assert 0 < len(expected) < len(candidates)
    assert fitting(ost.Lark(grammar), candidates) == expected


def test_any_rule_can_start(fitting):
    assert fitting(ost.Lark('start: "a" b\nb: "b"', start="b"), ["ab", "b"]) == ["b"]


def test_a_byte_order_mark_and_crlf_change_nothing(fitting):
    assert fitting(ost.Lark('\ufeff// x\r\nstart: "a"\r\n  | "b"\r\n'), ["a", "b", "ab"]) == ["a", "b"]


def test_a_terminal_that_swallows_what_follows_suggests_the_other_lexer(byte_backend):
    with pytest.raises(ost.ConstraintError, match="complete"):
        byte_backend.compile(ost.Lark('start: /[a-z]+/ "ing"'))


def test_a_terminal_that_can_be_empty_is_optional(byte_backend, fitting):
    constraint = ost.Lark('start: /a*/ "b"')
    assert fitting(constraint, ["b", "aab", "a"]) == ["b", "aab"]
    assert any("optional" in note for note in byte_backend.compile(constraint).notes)


def test_files_are_read_only_from_the_import_paths(tmp_path, monkeypatch, fitting):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "lists.lark").write_text('list{x}: item ("," x)*\n%import .items.item\n%ignore " "')
    (tmp_path / "lib" / "items.lark").write_text("item: INT\n%import common.INT")
    grammar = 'start: list{item}\nitem: "a"\n%import .lib.lists.list'
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ost.ConstraintError, match="import_paths"):
        fitting(ost.Lark(grammar), [])
    assert fitting(ost.Lark(grammar, import_paths=tmp_path), ["1,a", "a,a", "1,1", "1, a"]) == ["1,a"]


def test_a_circular_import_is_named(tmp_path, byte_backend):
    (tmp_path / "loop.lark").write_text('a: "a"\n%import loop.a -> b')
    with pytest.raises(ost.ConstraintError, match="imports itself"):
        byte_backend.compile(ost.Lark("start: a\n%import loop.a", import_paths=[tmp_path]))


@pytest.mark.parametrize(
    ("grammar", "place", "cause"),
    [
        ('start: "a" itme\nitem: "b"', (1, 12), "rule 'itme' is used but not defined"),
        ('start: "a"\nunused: B', (2, 9), "terminal 'B' is used but not defined"),
        ("start: A\nA: B", (2, 4), "terminal 'B' is used but not defined"),
        ('start: "a"\n%ignore WS', (2, 9), "terminal 'WS' is used but not defined"),
        ('start: a\na: "(" a ")"', (2, 1), "'a' can never finish"),
        ('start: ("a"', (1, 12), r"'\)' missing"),
        ('start "a"', (1, 7), "expected ':'"),
        ('start: "a', (1, 8), "never closed"),
        ('start: "a" @', (1, 12), "unexpected '@'"),
        ('start: "a"\nstart: "b"', (2, 1), "defined twice"),
        ("start: _INDENT\n%declare _INDENT", (2, 10), "%declare is supported only .* with indent=True"),
        ('start: "a"\n%declare X', (2, 10), "%declare"),
        ('start: A\nA: "a" A?', (2, 1), "contains itself"),
        ('start: A\nA: b\nb: "b"', (2, 4), "cannot contain a rule"),
        ("start: A\nA: /(a+)\\1/", (2, 1), "back-references"),
        ("start: /a(/", (1, 8), "missing"),
        ('start: A\nA: /a(/ | "b"', (2, 4), "malformed"),
        ('start: "ab".."z"', (1, 8), "one character"),
        ('start: ""', (1, 8), "Empty"),
        ('start: "\\x"', (1, 8), "escape"),
        ('start: "a"~3..2', (1, 11), "out of order"),
        ("start: t\nt{x}: x", (1, 8), "needs arguments"),
        ('start: t{"a", "b"}\nt{x}: x', (1, 8), "not a template with 2"),
        ("start: X\n%import common.X", (2, 9), "does not define X"),
        ("start: X\n%import nowhere.X", (2, 9), "cannot import nowhere"),
    ],
)
def test_errors_name_the_place_and_the_cause(grammar, place, cause, byte_backend):
    with pytest.raises(ost.ConstraintError, match=cause) as caught:
        byte_backend.compile(ost.Lark(grammar))
    assert (caught.value.line, caught.value.column) == place
    assert str(caught.value).endswith(f"  {grammar.splitlines()[place[0] - 1]}\n {' ' * place[1]}^")


def test_a_missing_start_rule_is_named(byte_backend):
    with pytest.raises(ost.ConstraintError, match="no rule 'start'"):
        byte_backend.compile(ost.Lark('root: "a"'))
