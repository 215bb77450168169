"""`check` and `convert` with constraints that name tokens."""

import pytest

import outlines_structured as ost
from outlines_structured.cli import check, convert, main

from ..conftest import SMOLLM

CALL = ost.Concat(ost.FreeText(), ost.Token("<|im_start|>"), int)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """No flag spells a nest, so it takes the place of the one that is given."""

    def run(constraint, *argv, text=""):
        for command in (check, convert):
            monkeypatch.setattr(command, "required_constraint_from", lambda _: constraint)
        monkeypatch.chdir(tmp_path)
        (tmp_path / "t").write_text(text)
        return main([*argv, "--json-object"]), "".join(capsys.readouterr())

    return run


def test_check_reads_the_names_of_special_tokens(run):
    assert run(CALL, "check", "t", "--model", SMOLLM, text="hi <|im_start|>12") == (0, "t: fits\n")
    status, output = run(CALL, "check", "t", "--model", SMOLLM, text="hi\n<|im_start|>x")
    assert status == 1 and "line 2, column 13: unexpected 'x'" in output
    status, output = run(CALL, "check", "t", "--model", SMOLLM, text="hi")
    assert status == 1 and "a token that the constraint names" in output


def test_check_finds_an_ordinary_token_as_the_tokenizer_does(run):
    assert run(ost.Concat(ost.Token("hello"), "!"), "check", "t", "--model", SMOLLM, text="hello!")[0] == 0


def test_check_asks_for_the_tokenizer_only_where_it_needs_one(run):
    for constraint in (CALL, ost.Token(97)):
        status, output = run(constraint, "check", "t", text="a")
        assert status == 2 and "--model" in output
    assert run(ost.Concat(ost.FreeText("</think>"), int), "check", "t", text="hm</think>1")[0] == 0
    assert run(ost.Regex("a"), "check", "t", "--model", "no/such-model", text="a")[0] == 0


def test_convert_writes_ids_for_a_model(run):
    token = ost.Token("<|im_start|>")
    assert run(token, "convert", "--to", "gbnf") == (0, "root ::= <|im_start|>\n")
    assert run(token, "convert", "--to", "gbnf", "--model", SMOLLM) == (0, "root ::= <[1]>\n")
