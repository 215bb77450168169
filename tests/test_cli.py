"""The frame of the command, the files that it reads, `check` and `convert`."""

import io
import json
import subprocess
import sys
from functools import partial

import pytest

import outlines_structured as ost
from outlines_structured.cli import main, yaml_schema
from outlines_structured.cli.files import read_schema

SCHEMA = {"type": "object", "properties": {"city": {"enum": ["Łódź", "no", 1e3]}}, "required": ["city"]}
YAML = "# a city\ntype: object\nproperties:\n  city:\n    enum: [Łódź, no, 1e3]\nrequired: [city]\n"
SUMS = 'start: sum\nsum: INT ("+" INT)*\n%import common (INT, WS)\n%ignore WS\n'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with the given files; returns its exit code, output and errors."""

    def run(*argv, **files):
        monkeypatch.chdir(tmp_path)
        for name, content in files.items():
            (tmp_path / name.replace("_", ".")).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return main(argv), *capsys.readouterr()

    return run


def test_a_text_that_fits(run):
    assert run("check", "t", "--grammar", "g", t="1 + 2", g=SUMS) == (0, "t: fits\n", "")


def test_a_structural_tag(run):
    tag = "type: tag\nbegin: <n>\ncontent: {type: json_schema, json_schema: {const: 1}}\nend: </n>\n"
    assert run("check", "t", "--structural-tag", "s.yaml", t="<n>1</n>", s_yaml=tag) == (0, "t: fits\n", "")
    assert run("check", "t", "--structural-tag", "s.yaml", t="<n>2</n>")[0] == 1
    status, out, _ = run("convert", "--to", "gbnf", "--structural-tag", "s.yaml")
    assert status == 0 and "<n>" in out


def test_the_dialect_and_the_indentation_of_a_lark_grammar(run):
    spaced = 'start: "a" "b"\n%ignore " "\n'
    assert run("check", "t", "--grammar", "g", "--dialect", "lark", t=" a b", g=spaced)[0] == 0
    assert run("check", "t", "--grammar", "g", "--dialect", "llguidance")[0] == 1
    block = 'start: "a" _NL _INDENT "b" _NL _DEDENT\n_NL: /\\n */\n%declare _INDENT _DEDENT\n'
    assert run("check", "t", "--grammar", "g", "--indent", t="a\n  b\n", g=block)[0] == 0
    assert run("check", "t", "--grammar", "g", "--indent", t="a\nb\n")[0] == 1


def test_a_misfit_shows_the_place_and_what_was_expected(run):
    status, out, _ = run("check", "t", "--grammar", "g", t="1 +\n 22 + é", g=SUMS)
    assert status == 1
    assert out.startswith("t: line 2, column 7: unexpected 'é'\n   22 + é\n        ^\nexpected ")
    assert "'0' to '9'" in out and "INT" in out


def test_a_misfit_inside_a_character_points_at_the_character(run):
    status, out, _ = run("check", "t", "--regex", "éé!", t="éè")
    assert status == 1 and "column 2: unexpected 'è'" in out and "expected 'é!'" in out


def test_a_text_that_ends_too_early(run):
    status, out, _ = run("check", "t", "--json-object", t='{"a": [1')
    assert status == 1 and "column 9: the text ends too early" in out and "']'" in out


def test_line_ends_from_an_editor_are_overlooked_with_a_note(run):
    status, _, err = run("check", "t", "--regex", r"a\nb", t="a\r\nb\r\n")
    assert status == 0 and "final line break" in err
    assert run("check", "t", "--regex", r"a\nb", "--exact")[0] == 1
    assert run("check", "t", "--regex", r"a\r\nb\r\n") == (0, "t: fits\n", "")


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"ab")))
    assert run("check", "-", "--regex", "ab")[:2] == (0, "<stdin>: fits\n")


@pytest.mark.parametrize(
    ("digits", "bound", "status"), [(40, None, 0), (41, None, 1), (41, "none", 0), (3, "3", 0), (4, "3", 1)]
)
def test_max_digits(run, digits, bound, status):
    flag = ["--max-digits", bound] if bound else []
    assert run("check", "t", "--schema", "s", *flag, t="1" * digits, s='{"type": "integer"}')[0] == status


def test_the_options_reach_the_constraint(run):
    files = {"t": "going", "g": 'word: /[a-z]+/ "ing"'}
    assert run("check", "t", "--grammar", "g", "--start", "word", "--lexer", "complete", **files)[0] == 0
    files = {"t": '{"b": 1, "a": 1}', "s": '{"properties": {"a": {}, "b": {}}, "required": ["a", "b"]}'}
    assert run("check", "t", "--schema", "s", **files)[0] == 1
    assert run("check", "t", "--schema", "s", "--key-order", "any")[0] == 0
    assert run("check", "t", "--schema", "s", "--key-order", "any", "--whitespace", "compact")[0] == 1


def test_convert_writes_the_grammar_and_reports_narrowing(run):
    status, gbnf, err = run("convert", "--to", "gbnf", "--schema", "s", s=json.dumps(SCHEMA))
    assert status == 0 and "at most one key" in err
    assert run("check", "t", "--grammar", "g", t='{"city": "no"}', g=gbnf)[0] == 0
    assert run("check", "t", "--grammar", "g", t='{"city": "yes"}')[0] == 1


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["s.json", "s.yaml", "json", "yaml"])
def test_a_schema_reads_the_same_however_it_was_saved(tmp_path, name, line_end, encoding):
    text = YAML if "yaml" in name else json.dumps(SCHEMA, indent=2, ensure_ascii=False)
    (tmp_path / name).write_bytes(text.replace("\n", line_end).encode(encoding))
    assert json.loads(read_schema(str(tmp_path / name))) == SCHEMA


def test_yaml_is_not_parsed_past_the_limit_on_work(monkeypatch):
    monkeypatch.setattr(yaml_schema, "Limits", partial(ost.Limits, compile_work=50_000))
    with pytest.raises(ost.LimitError):  # and not the syntax error at the end
        yaml_schema.yaml_to_json("enum: [" + "1," * 1000)


def test_yaml_means_what_it_does_in_version_1_2(tmp_path):
    text = 'a: &x {on: [2024-01-01, 1_0, 010, 0x10, "1", !!str 2, ~, true]}\n200:\n  <<: *x\n  b: .5'
    (tmp_path / "s.yml").write_text(text)
    first = {"on": ["2024-01-01", "1_0", 10, 16, "1", "2", None, True]}
    assert (
        yaml_schema.yaml_to_json("~: [0.1000000000000000000001, 1e400]")
        == '{"~": [0.1000000000000000000001, 1E+400]}'
    )
    assert json.loads(read_schema(str(tmp_path / "s.yml"))) == {"a": first, "200": first | {"b": 0.5}}


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        (["--schema", "none.json"], {}, "none.json: No such file"),
        (["--schema", "s"], {"s": ""}, "s: line 1, column 1: the file is empty"),
        (["--schema", "s"], {"s": '{\n  // x\n  "type": "null"}'}, "line 2, column 3: JSON has no comments"),
        (
            ["--schema", "s"],
            {"s": '{\n"type": "null",\n}'},
            "line 2, column 15: JSON has no trailing commas",
        ),
        (["--schema", "s"], {"s": b'{\n"const": "\xe9"}'}, "line 2: byte 0xe9 is not UTF-8"),
        (["--schema", "s"], {"s": b'\xef\xbb\xbf{\n"\xe9"}'}, "line 2: byte 0xe9 is not UTF-8"),
        (["--schema", "s"], {"s": "{\n}".encode("utf-16")[:-1]}, "line 2: byte 0x7d is not UTF-16"),
        (["--schema", "s.yaml"], {"s_yaml": "a: [1\nb: 2"}, "line 2, column 2: not YAML"),
        (
            ["--schema", "s.yaml"],
            {"s_yaml": "type: a\ntype: b"},
            'line 2, column 1: not YAML: while constructing a mapping, found duplicate key "type"',
        ),
        (["--schema", "s.yaml"], {"s_yaml": "a: &x [*x]"}, "nests too deeply"),
        (["--schema", "s"], {"s": "just words"}, "schema"),
        (["--grammar", "g"], {"g": "root ::= a"}, "'a' is used but not defined"),
        (["--regex", "a", "--start", "b"], {}, "need a Lark --grammar"),
        (["--regex", "a", "--no-strict"], {}, "need --schema"),
    ],
)
def test_bad_input_gets_one_message(run, options, files, message):
    status, out, err = run("check", "t", *options, t="a", **files)
    assert (status, out) == (2, "")
    assert err.startswith("outlines-structured: error: ") and message in err


def test_help_loads_no_heavy_library():
    script = (
        "import atexit, sys; from outlines_structured.cli import main\n"
        "atexit.register(lambda: print({'torch', 'lark', 'yaml', 'fastapi'} & set(sys.modules)))\n"
        "main(['--help'])"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "check" in out and out.endswith("set()\n")
