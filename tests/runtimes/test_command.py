"""`outlines-structured generate`, and the options of `serve`."""

import codecs
import csv
import io
import json
import socket
import sys
from pathlib import Path

import pytest

import outlines_structured as ost
from outlines_structured.cli import main
from outlines_structured.extraction.asking import Asker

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
        ({"id": 5, "messages": [{"role": "assistant", "tool_calls": 5}]}, "message 0 must be"),
        ({"id": 5, "prompt": "a", "reasoning_effort": []}, "reasoning_effort must be"),
        (b'"caf\xe9"', "byte 0xe9 is not UTF-8"),
        (b'{"prompt": "a", "id": ' + b"[" * 700 + b"]" * 700 + b"}", "maximum recursion"),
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


def test_the_output_is_json_with_the_digits_of_the_row_and_the_answer(generate, tmp_path):
    number = "0.1234567890123456789012"
    line = f'{{"prompt": "count", "price": 1.10, "gap": NaN, "schema": {{"const": {number}}}}}'
    (tmp_path / "in.jsonl").write_text(line)
    out = generate("--input", tmp_path / "in.jsonl")[1]
    assert out.startswith(f'{{"price": 1.10, "gap": null, "text": "{number}", "value": {number}, ')


def test_rows_are_answered_before_the_input_is_read(generate, monkeypatch):
    """The reader of the output goes away after one line, as `head -1` does."""
    source = io.BytesIO(b'"count"\n' * 20_000)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(source))
    places = []

    def stop(*_):
        places.append(source.tell())
        raise KeyboardInterrupt

    monkeypatch.setattr("outlines_structured.cli.output.print_line", stop)
    assert generate("--input", "-", "--max-tokens", 2)[0] == 130
    assert places[0] < 20_000


@pytest.fixture
def started(monkeypatch):
    """The prompts that reach the model. The prompt `stop` is a Ctrl-C."""
    prompts, start = [], Asker.job

    def job(self, prompt, *others):
        if prompt == "stop" and prompt not in prompts:
            prompts.append(prompt)
            raise KeyboardInterrupt
        prompts.append(prompt)
        return start(self, prompt, *others)

    monkeypatch.setattr(Asker, "job", job)
    return prompts


def test_a_resumed_run_does_only_the_rest(generate, tmp_path, started):
    source, output = tmp_path / "in.csv", tmp_path / "out.jsonl"
    source.write_text("id,word\n007,count\n008,birds,too\n009,birds\n010,stop\n011,count\n")
    flags = (
        "--input",
        source,
        "--template",
        "{word}",
        "--output",
        output,
        "--batch-size",
        1,
        "--max-tokens",
        30,
    )
    assert generate(*flags)[:2] == (130, "")
    output.write_bytes(output.read_bytes()[:-9])  # as a kill may leave it
    assert "add --resume" in generate(*flags)[2]
    assert "differs in its options" in generate(*flags, "--resume", "--max-tokens", 31)[2]
    source.write_text(source.read_text().replace(",too", ""))
    generate(*flags, "--resume")
    assert started == ["count", "birds", "stop", "birds", "stop", "count"]
    written = output.read_text()
    answers = {it["id"]: it["text"] for it in map(json.loads, written.splitlines())}
    assert list(answers) == ["007", "008", "009", "010", "011"] and written.count("\n") == 5
    assert [answers["007"], answers["008"], answers["009"]] == [ANSWERS["count"], *[ANSWERS["birds"]] * 2]
    source.write_text("id,word\n007,birds\n")
    assert "another job" in generate(*flags, "--resume")[2] and output.read_text() == written


def test_a_file_that_is_no_output_of_ours_is_never_overwritten(generate, tmp_path):
    (source := tmp_path / "in.jsonl").write_text('"count"')
    for flags in ([], ["--resume"]):
        assert generate("--input", source, "--output", source, *flags)[0] == 2
    assert source.read_text() == '"count"'


def test_a_table_is_written_for_a_spreadsheet(generate, tmp_path):
    rows = [
        {"prompt": "spaced", "id": "007", "schema": Person.model_json_schema()},
        {"prompt": "count", "choice": ["=1+1"], "error": "mine"},
        {"id": -1.5},
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert generate("--input", tmp_path / "in.jsonl", "-o", tmp_path / "out.csv")[0] == 2
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second, third = csv.DictReader(file)
    assert (first["id"], first["value.birth_year"], json.loads(first["value.home"])) == (
        "007",
        "1815",
        RECORD["home"],
    )
    assert (second["value"], second["input_error"], second["error"]) == ("'=1+1", "mine", "")
    assert third["id"] == "-1.5" and "expected either" in third["error"]


def test_examples_are_shown_before_each_row(generate, tmp_path, tiny_torch):
    (tmp_path / "examples.csv").write_text("text,label\ncount,one\nbirds,six\n")
    flags = "count", "--examples", tmp_path / "examples.csv", "--shots", 1
    shares = tiny_torch.classify("count", ["one", "six"], examples={"count": "one", "birds": "six"}, shots=1)
    assert json.loads(generate(*flags, "--classify", "one", "six")[1])["probabilities"] == pytest.approx(
        shares
    )
    status, _, err = generate(*flags, "--regex", "one")
    assert status == 2 and "example 1 ('birds') does not fit" in err


CLASSES = """
from typing import Literal
from pydantic import BaseModel, field_validator
print("imported")

class Day(BaseModel):
    name: Literal["mon"]

    @field_validator("name")
    def upper(cls, name):
        return name.upper()

class Never(Day):
    @field_validator("name")
    def refuse(cls, name):
        raise ValueError("no such day")
"""


def test_a_schema_may_be_a_class(answer, generate, tmp_path, monkeypatch):
    (tmp_path / "users_days.py").write_text(CLASSES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    assert answer(["count"], "--schema", "users_days:Day")[1][0]["value"] == {"name": "MON"}
    status, _, err = generate("count", "--schema", f"{tmp_path}/users_days.py:Never", "--retries", 0)
    assert status == 2 and "no such day" in err
    assert "has no attribute 'Week'" in generate("count", "--schema", "users_days:Week")[2]


def test_extract_gives_each_record_with_its_place(tmp_path, monkeypatch, smollm_model, smollm_tokenizer):
    model = ost.from_transformers(smollm_model, smollm_tokenizer)
    monkeypatch.setattr("outlines_structured.cli.extract.load", lambda *_, **__: model)
    monkeypatch.chdir(tmp_path)
    Path("payment.json").write_text('{"payer": "string", "dollars": "integer"}')
    Path("examples.csv").write_text(
        "text,payer,dollars\nIt rained. Ben Cole paid $10 for tea.,Ben Cole,10\n"
        "Eva Novak paid $75.,Eva Novak,75\n"
    )
    Path("minutes.txt").write_bytes("\r\nMaria Lopez paid $120 for pâté.".encode("cp1252"))
    flags = (
        "extract minutes.txt --schema payment.json --examples examples.csv --encoding cp1252 -o found.jsonl"
    )
    assert main(flags.split()) == 0
    written = Path("found.jsonl").read_text()
    hit = json.loads(written)
    assert (hit["file"], hit["line"], hit["value"]) == (
        "minutes.txt",
        2,
        {"payer": "Maria Lopez", "dollars": 120},
    )
    assert hit["spans"]["/payer"] == [1, 12]
    Path("found.jsonl").write_text("")
    monkeypatch.setattr("outlines_structured.cli.extract.Extraction", None)
    assert main([*flags.split(), "--resume"]) == 0 and Path("found.jsonl").read_text() == written
