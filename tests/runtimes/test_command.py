"""`outlines-structured generate`, and the options of `serve`."""

import codecs
import io
import json
import socket

import pytest

from outlines_structured.cli import main

from ..tiny_model import ANSWERS, CONTEXT_LENGTH, RECORD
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


@pytest.fixture
def answer(generate, tmp_path):
    """Runs rows (values, or the bytes of a line); returns the exit code, the answers and the errors."""

    def run(rows, *arguments):
        lines = [row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows]
        (tmp_path / "in.jsonl").write_bytes(b"\n".join(lines))
        status, out, err = generate("--input", tmp_path / "in.jsonl", *arguments)
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def test_a_field_with_the_name_of_an_answers_field_is_kept(answer):
    mine = {"text": "a", "value": 1, "finish_reason": None, "stats": [], "reasoning": "r", "error": "e"}
    status, (first, second), _ = answer(
        [{"prompt": "count", **mine}, {"prompt": "count", "text": "a", "input_text": "b"}]
    )
    assert (status, first["text"], "error" in first) == (0, ANSWERS["count"], False)
    assert {name: first[f"input_{name}"] for name in mine} == mine
    assert (second["input_input_text"], second["input_text"]) == ("a", "b")


def test_the_options_of_a_row_hold_for_it_alone(answer):
    rows = [
        {"prompt": "count", "max_tokens": 1},
        {"prompt": "count", "max_tokens": 2.0},
        {"prompt": "count", "stop": ", three"},
        {"prompt": "count", "max_tokens": None, "messages": None, "schema": float("nan")},
    ]
    status, answers, _ = answer(rows, "--max-tokens", 50)
    assert [it["text"] for it in answers] == ["one", "one,", "one, two", ANSWERS["count"]]
    assert (status, answers[0]["max_tokens"]) == (1, 1)
    assert answer([{"prompt": "spaced", "max_tokens": 9, "close_by_limit": True}], "--json-object")[0] == 0


def test_the_seed_of_a_row_is_used_as_it_is(answer, tiny_torch):
    rows = [b"{", "count", {"prompt": "count", "seed": 3}]
    answers = answer(rows, "--seed", 7, "--temperature", 5, "--max-tokens", 8)[1]
    assert [it["text"] for it in answers[1:]] == [
        tiny_torch.generate("count", seed=seed, temperature=5, max_tokens=8).text for seed in (8, 3)
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"{", "column 2: not JSON"),
        (b"[" * 100_000, "maximum recursion"),
        (7, "a prompt is"),
        (["count", "birds"], "a list must be the messages"),
        ({"id": 5}, "expected either"),
        ({"id": 5, "prompt": "a", "regex": "("}, "line 1, column"),
        ({"id": 5, "prompt": "a", "grammar": 1}, "a Lark grammar must be a string"),
        ({"id": 5, "prompt": "a", "regex": "a", "choice": ["a"]}, "expected at most one"),
        ({"id": 5, "prompt": "a", "max_tokens": "many"}, "max_tokens must be"),
        ({"id": 5, "prompt": "a", "enforce": "false"}, "enforce must be true or false"),
        ({"id": 5, "prompt": "~" * CONTEXT_LENGTH}, "the prompt has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_gets_an_error_and_the_others_run(answer, row, message):
    status, (before, bad, after), err = answer(["count", row, codecs.BOM_UTF8 + b'"birds"'])
    assert (status, before["text"], after["text"]) == (2, ANSWERS["count"], ANSWERS["birds"])
    assert f"line 2: {message}" in bad["error"] and bad.pop("error") in err
    assert bad.get("id") == (5 if isinstance(row, dict) else None)


def test_no_model_is_loaded_if_every_row_is_bad(answer, tmp_path):
    status, answers, err = answer([b"id,prompt", b"1,count"], "--model", tmp_path)
    assert (status, [list(it) for it in answers]) == (2, [["error"], ["error"]])
    assert "cannot load" not in err
    status, answers, err = answer([], "--model", tmp_path)
    assert (status, answers) == (0, []) and "has no rows" in err


def test_rows_get_each_note_once(answer):
    row = {"prompt": "count", "max_new_tokens": 1, "id": 1, "schema": {"const": "a", "format": "colour"}}
    status, _, err = answer([row, row])
    assert (status, err.count("note: ")) == (0, 2)
    assert "did you mean 'max_tokens'" in err and "colour" in err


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


def test_a_template_makes_prompts_of_columns(generate, tmp_path):
    rows = [{"a": "co", "system": "unt", "confidence": 3}, {"a": "{system}", "system": None}, {"a": "x"}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = "--template", "{a}{system}", "--confidence", "--max-new-tokens", 20
    status, out, _ = generate("--input", tmp_path / "in.jsonl", *flags)
    first, second, third = map(json.loads, out.splitlines())
    assert (first["text"], first["input_confidence"], list(first["confidence"])) == (
        ANSWERS["count"],
        3,
        [""],
    )
    assert second["stats"]["prompt_tokens"] > first["stats"]["prompt_tokens"] + 3
    assert status == 2 and "names the field 'system'" in third["error"]


def test_samples_logprobs_and_classes_are_printed_as_json(generate):
    _, out, _ = generate("count", "-n", 2, "--temp", 0, "--logprobs", 2, "--logit-bias", '{"40": -5}')
    answers = [json.loads(line) for line in out.splitlines()]
    assert [answer["text"] for answer in answers] == [ANSWERS["count"]] * 2
    assert [len(token["top"]) for token in answers[0]["logprobs"]] == [2] * answers[0]["stats"]["tokens"]
    status, out, _ = generate("count", "--classify", "six", "one")
    assert (status, json.loads(out)["value"], list(json.loads(out)["probabilities"])) == (
        0,
        "one",
        ["six", "one"],
    )
    assert generate("count", "--classify", "six", "--beams", 2)[0] == 2
    assert generate("count", "--beams", 2, "--show-constraint", "--regex", "one|six")[0] == 0
