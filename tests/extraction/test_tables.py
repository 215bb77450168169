import json
import shutil
import sys
from collections import namedtuple
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

import outlines_structured as ost
from outlines_structured.extraction import tables
from outlines_structured.generation.runner import Runner

FIXTURE = Path(__file__).parents[1] / "data" / "checkpoint-1.jsonl"
ROWS = [{"style": style} for style in ("spaced", "count", "compact", "birds", "indented")]


class Person(BaseModel):
    full_name: str


def echo(turns):
    return turns[-1][1]


@pytest.fixture
def started(monkeypatch):
    """The prompts that were run."""
    prompts, job = [], Runner.job
    monkeypatch.setattr(
        Runner, "job", lambda self, given, *rest: prompts.append(given) or job(self, given, *rest)
    )
    return prompts


def test_rows_of_any_kind_fill_the_template(replier):
    pandas = pytest.importorskip("pandas")
    model, template = replier.replying(echo), '{name} {{name}} {"n": {n}}'
    frame = pandas.DataFrame({"name": ["{n}", None], "n": pandas.array([7, None], "Int64")}, index=[5, 3])
    assert [it.text for it in model.map(frame, template)] == ['{n} {name} {"n": 7}', ' {name} {"n": }']
    rows = iter([{"name": "a"}, namedtuple("Row", "name")("b"), SimpleNamespace(name="c"), "007"])
    assert [it.text for it in model.map(rows, "Is {name}")] == ["Is a", "Is b", "Is c", "Is 007"]
    with pytest.raises(ost.GenerationError, match="names the field 'nmae'"):
        model.map(frame, "{nmae}")


def test_a_bad_row_gets_its_error_and_the_others_run(tiny):
    rows = [{"style": "count"}, {"other": 1}, {"style": "x y " * 3000}, None, {"style": "birds"}]
    results = tiny.map(rows, "{style}", batch_size=2)
    assert [results[0], results[4]] == [
        replace(it, stats=r.stats)
        for it, r in zip(tiny.generate(["count", "birds"]), results[::4], strict=True)
    ]
    assert [it.error is None for it in results] == [True, False, False, False, True]
    assert "'style'" in str(results[1].error) and results[1].finish_reason == "error"
    with pytest.raises(ost.GenerationError, match="context length"):
        _ = results[2].value


def test_an_interrupt_loses_no_finished_row_and_the_next_run_does_the_rest(tiny, tmp_path, started):
    def interrupted():
        yield from ROWS[:4]
        raise KeyboardInterrupt

    path, options = tmp_path / "run.jsonl", {"seed": 3, "max_tokens": 12, "logprobs": 1, "batch_size": 1}
    with pytest.raises(KeyboardInterrupt):
        tiny.map(interrupted(), "{style}", checkpoint=path, **options)
    path.write_bytes(path.read_bytes()[:-9])  # as a kill may leave it
    started.clear()
    resumed = tiny.map(ROWS, "{style}", checkpoint=path, **options)
    assert started == ["birds", "indented"]
    assert [it.text for it in resumed] == [it.text for it in tiny.map(ROWS, "{style}", **options)]
    started.clear()
    assert tiny.map(ROWS, "{style}", checkpoint=path, **options) == resumed and not started


def test_a_row_is_stored_before_those_ahead_of_it_are_done(tiny_torch, tmp_path):
    path = tmp_path / "run.jsonl"
    tiny_torch.map(["indented", "count"], checkpoint=path)
    assert [json.loads(line).get("row") for line in path.read_text().splitlines()] == [None, 1, 0]


@pytest.mark.parametrize(
    "constraint",
    [
        Person,
        ost.Concat(Person, ost.Regex("!?")),
        ost.Tools([Person], "hermes", choice="required", parallel=False),
    ],
)
def test_a_stored_row_has_the_same_value(replier, tmp_path, constraint):
    record = '{"full_name": "é"}'
    model = replier.replying(
        [record, f'<tool_call>\n{{"name": "Person", "arguments": {record}}}\n</tool_call>']
    )
    first, second = (model.map(["a"], None, constraint, checkpoint=tmp_path / "run")[0] for _ in range(2))
    assert first.value and second.value == first.value and second == first


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"template": "{style}!"}, "template"),
        ({"constraint": Person}, "constraint"),
        ({"max_tokens": 3}, "options"),
        ({"examples": [("a", "b")]}, "examples"),
        ({"rows": ROWS[::-1]}, "row 0"),
    ],
)
def test_a_checkpoint_of_another_job_is_refused(tiny_torch, tmp_path, change, cause):
    job = {"rows": ROWS, "template": "{style}", "checkpoint": tmp_path / "run", "max_tokens": 2}
    tiny_torch.map(**job)
    before = job["checkpoint"].read_bytes()
    with pytest.raises(ost.GenerationError, match=f"another job.*{cause}"):
        tiny_torch.map(**job | change)
    assert job["checkpoint"].read_bytes() == before


def test_a_checkpoint_of_another_model_is_refused(tiny_torch, replier, tmp_path):
    tiny_torch.map(["a"], checkpoint=tmp_path / "run", max_tokens=1)
    with pytest.raises(ost.GenerationError, match="differs in its model"):
        replier.replying("a").map(["a"], checkpoint=tmp_path / "run", max_tokens=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("my notes", "some other file"),
        ('{"format": "outlines-structured checkpoint", "version": 9}\n', "version 9"),
    ],
)
def test_any_other_file_is_left_alone(tiny_torch, tmp_path, content, cause):
    (path := tmp_path / "file").write_text(content)
    with pytest.raises(ost.GenerationError, match=cause):
        tiny_torch.map(["a"], checkpoint=path)
    assert path.read_text() == content


def test_two_runs_cannot_share_a_checkpoint(tiny_torch, tmp_path):
    def rows():
        yield tiny_torch.map([], checkpoint=tmp_path / "run")

    with pytest.raises(ost.GenerationError, match="in use"):
        tiny_torch.map(rows(), checkpoint=tmp_path / "run")


STORED_JOB = {
    "rows": [{"name": "Ada"}, {"name": "Zoë"}],
    "template": "Who is {name}?",
    "constraint": {"type": "object", "properties": {"name": {"x-outlines": {"quoted": True}}}},
    "examples": [("Who is Al?", {"name": "Al"})],
    "confidence": True,
    "logprobs": 1,
}


def test_a_checkpoint_of_version_1_opens(replier, tmp_path, monkeypatch):
    """Never write the fixture anew: users have such files."""
    monkeypatch.setattr(replier, "weight_samples", lambda: [[0.5, -1.0]])
    model = replier.replying(lambda turns: f'{{"name": "{turns[-1][1][7:-1]}"}}')
    results = model.map(**STORED_JOB, checkpoint=shutil.copy(FIXTURE, tmp_path))
    assert [it.value for it in results] == STORED_JOB["rows"] and not replier.conversations
    assert results[1].confidence["/name"] > 0.99 and results[1].logprobs[0].token == '{"'


def test_rows_are_read_only_a_little_ahead(replier):
    from outlines_structured.extraction.asking import Asker
    from outlines_structured.generation.options import Options

    runner, rows = replier.replying("a").runner, iter(range(10_000))
    requests = (tables._RowRequest(Asker(runner), str(it), None, None, Options()) for it in rows)
    assert next(tables.run_rows(runner, requests, None, 2))[1].text == "a"
    assert next(rows) < 10


def test_generate_takes_a_series_or_a_generator_and_names_the_prompt_that_is_too_long(tiny_torch):
    pandas = pytest.importorskip("pandas")
    texts = [it.text for it in tiny_torch.generate(["count", "birds"])]
    for prompts in (pandas.Series(["count", "birds"], index=[9, 0]), iter(["count", "birds"])):
        assert [it.text for it in tiny_torch.generate(prompts)] == texts
    with pytest.raises(ost.GenerationError, match=r"prompt 1 \('x y x y.*context length"):
        tiny_torch.generate(["count", "x y " * 3000])


@pytest.mark.parametrize("kernel", [None, object()])
def test_a_notebook_gets_the_progress_bar(tiny_torch, monkeypatch, capsys, kernel):
    shell = SimpleNamespace(kernel=kernel)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    tiny_torch.generate(["count"] * 3, batch_size=2, max_tokens=1)
    assert ("3/3" in capsys.readouterr().err) == bool(kernel)
