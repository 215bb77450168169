"""`outlines-structured generate`, and the options of `serve`."""

import io
import json
import socket

import pytest

from outlines_structured.cli import main

from ..tiny_model import ANSWERS, RECORD
from .records import Person


@pytest.fixture
def generate(tiny_folder, capsys):
    def run(*arguments):
        status = main(["generate", "--model", tiny_folder, "--runtime", "transformers", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def schema(tmp_path):
    path = tmp_path / "person.json"
    path.write_text(json.dumps(Person.model_json_schema()))
    return path


def test_only_the_text_goes_to_standard_output(generate, schema):
    status, out, err = generate("indented", "--schema", schema, "--stats")
    assert (status, out) == (0, ANSWERS["indented"] + "\n")
    assert json.loads(err.splitlines()[-1])["accepted"] > 0


def test_a_text_that_is_cut_off_fails(generate, schema):
    status, _, err = generate("spaced", "--schema", schema, "--max-tokens", 9)
    assert status == 1 and "cut off at 9 tokens" in err


def test_a_text_that_is_closed_early_passes(generate):
    status, out, err = generate("spaced", "--json-object", "--max-tokens", 9, "--close-by-limit")
    assert status == 0 and "closed early" in err
    assert list(json.loads(out)) == ["full_name"]


def test_a_prompt_from_a_file_or_standard_input(generate, tmp_path, monkeypatch):
    (tmp_path / "prompt.txt").write_text("birds\r\n", encoding="utf-16")
    assert generate("--prompt-file", tmp_path / "prompt.txt")[:2] == (0, ANSWERS["birds"] + "\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"count\n")))
    assert generate("-", "--stop", ", three")[:2] == (0, "one, two\n")


def test_json_lines(generate, schema, tmp_path):
    lines = [
        "compact",
        {"id": 7, "messages": [{"role": "user", "content": "spaced"}]},
        {"prompt": "count", "choice": ["one"]},
        {"prompt": "count", "regex": "~{99}"},
    ]
    (tmp_path / "in.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    status, out, _ = generate(
        "--input", tmp_path / "in.jsonl", "--schema", schema, "--max-tokens", 60, "--batch-size", 2
    )
    answers = [json.loads(line) for line in out.splitlines()]
    assert [answer["value"] for answer in answers] == [RECORD, RECORD, "one", None]
    assert (status, answers[1]["id"], answers[3]["finish_reason"]) == (1, 7, "length")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "line 2, column 2"),
        ("{}", "line 2: expected either"),
        ("7", "line 2: a prompt is"),
        ('{"prompt": "a", "regex": "("}', "line 2: line 1, column"),
    ],
)
def test_a_bad_line_is_named_before_anything_is_generated(generate, tmp_path, line, message):
    (tmp_path / "in.jsonl").write_text(f'"count"\n{line}\n')
    status, out, err = generate("--input", tmp_path / "in.jsonl")
    assert (status, out) == (2, "") and message in err


def test_serve_names_bad_options_before_it_loads_a_model(capsys, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for options, message in [
            ([], "cannot listen"),
            (["--api-key", ""], "key is empty"),
            (["--max-batch", "0"], "above 0"),
        ]:
            assert main(["serve", "--model", str(tmp_path), "--port", port, *options]) == 2
            assert message in capsys.readouterr().err
