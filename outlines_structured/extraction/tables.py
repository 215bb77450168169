"""`map`: an answer for each row of a table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import nullcontext
from dataclasses import asdict, fields, is_dataclass
from typing import Any

from ..chat import Reply, ToolCall, Tools
from ..chat.messages import normal_messages
from ..chat.prompts import Conversation
from ..constraints import Constraint
from ..constraints.kinds import to_json
from ..constraints.notes import warn_of
from ..errors import RequestError
from ..generation.options import Options
from ..generation.result import Logprob, Overruled, Result, Stats, failed_result, result_with
from ..generation.runner import Generation, as_prompt, optional_constraint, samples
from .asking import Asker, text_at_hand
from .checkpoint import Checkpoint, digest
from .frames import cells_of
from .quoted import has_quoted, quoting, quoting_anything
from .rows import Request, run_rows
from .templates import check_columns, columns_of, fill

_CHANGE_NO_ANSWER = ("drafts",)


def map_rows(
    asker: Asker,
    rows: Any,
    template: str | None,
    wanted: Any,
    options: Options,
    path: str | os.PathLike[str] | None,
    batch_size: int,
    progress: bool | None,
) -> list[Result]:
    """What is wrong for all rows alike is raised before the first of them runs."""
    if template is not None and not (isinstance(template, str) and columns_of(template)):
        raise RequestError(
            f"a template is a text that names a field as {{name}}, not {template!r:.60}", "template"
        )
    constraint = optional_constraint(wanted)
    if constraint is not None:
        warn_of(asker.runner.notes(quoting_anything(constraint), options, asker.compile))
    asker.lesson(constraint)
    requests = (
        _RowRequest(asker, row, template, constraint, samples(options, None, number)[0])
        for number, row in enumerate(_each_row(rows, template))
    )
    job = describe_job(asker, constraint, options) | {"template": digest(template)} if path else {}
    with nullcontext() if path is None else Checkpoint(path, job) as checkpoint:
        total = len(rows) if isinstance(rows, Sized) else None
        outcomes = run_rows(asker.runner, requests, checkpoint, batch_size, progress, total)
        return [failed_result(it) if isinstance(it, Exception) else it for _, it in outcomes]


def describe_job(asker: Asker, constraint: Constraint | None, options: Options) -> dict[str, str]:
    """For a `Checkpoint`. An option at its default is left out, so a new option changes no digest."""
    lesson = asker.lesson(constraint)
    examples = asker.examples and lesson and [asker.examples.texts, lesson.answers]
    return {
        "model": digest(asker.runner.runtime.weight_samples()),
        "constraint": digest(constraint_data(constraint)),
        "options": digest(options_data(options)),
        "examples": digest(
            [examples or bool(asker.finder), asker.shots if examples or asker.finder else None]
        ),
    }


def options_data(options: Options) -> dict[str, Any]:
    names = (it.name for it in fields(options) if getattr(options, it.name) != it.default)
    return {name: getattr(options, name) for name in names if name not in _CHANGE_NO_ANSWER}


def constraint_data(constraint: Constraint | None) -> Any:
    if isinstance(constraint, Tools):
        choices = [constraint.choice, constraint.parallel, constraint.allowed, constraint.reasoning]
        tools = [[it.name, it.description, it.shown] for it in constraint.tools]
        return [tools, choices, constraint.format_name, constraint_data(constraint.answer)]
    return None if constraint is None else to_json(constraint)


def _each_row(rows: Any, template: str | None) -> Iterator[Any]:
    """Of a DataFrame of pandas or Polars, or of any other iterable."""
    cells = cells_of(rows)
    if isinstance(rows, str | bytes | Mapping) or (cells is None and not isinstance(rows, Iterable)):
        raise RequestError(f"map takes an iterable of rows or a DataFrame, not {rows!r:.60}", "rows")
    if cells is None:
        return (row for row in rows)
    if template is None:
        raise RequestError("the rows of a DataFrame need a template", "template")
    check_columns(template, names := list(map(str, rows.columns)))
    return (dict(zip(names, it, strict=True)) for it in cells)


def _fields_of(row: Any, template: str) -> Mapping[str, Any]:
    """A row that is a text is the one field that the template names."""
    names = columns_of(template)
    if isinstance(row, str) and len(names) == 1:
        return {names[0]: row}
    if hasattr(row, "keys"):  # a mapping, a Series or a row of sqlite3
        return {str(name): row[name] for name in row.keys()}  # noqa: SIM118
    if is_dataclass(row) or hasattr(row, "_fields") or hasattr(row, "__dict__"):
        return {name: getattr(row, name) for name in names if hasattr(row, name)}
    raise RequestError(f"a row must have named fields, and this is {row!r:.60}", "rows")


class _RowRequest(Request[Result]):
    def __init__(
        self, asker: Asker, row: Any, template: str | None, constraint: Constraint | None, options: Options
    ) -> None:
        self._asker, self._constraint, self._options = asker, constraint, options
        self._row, self._template = row, template

    @property
    def _prompt(self) -> Conversation:
        template = self._template
        return as_prompt(self._row) if template is None else fill(template, _fields_of(self._row, template))

    def key(self) -> str:
        prompt = self._prompt
        return digest(prompt if isinstance(prompt, str) else normal_messages(prompt, takes_images=True))

    def start(self) -> Generation:
        return self._asker.job(self._prompt, self._constraint, self._options)

    def finish(self, task: Generation) -> tuple[Result, Any]:
        result = self._asker.runner.result(task)
        data: dict[str, Any] = {
            "text": result.text,
            "finish_reason": result.finish_reason,
            "stats": asdict(result.stats),
            "reasoning": result.reasoning,
            "overruled": [asdict(it) for it in result.overruled] or None,
            "notes": result.notes or None,
            "logprobs": None if result.logprobs is None else [_logprob_data(it) for it in result.logprobs],
            "confidence": result.confidence,
            "stop_text": result.stop_text,
            "sentence": None if task.sentence is None else task.sentence.decode(errors="surrogateescape"),
        }
        if isinstance(self._constraint, Tools) and result.value is not None:
            data["reply"] = asdict(result.value)
        return result, {name: it for name, it in data.items() if it is not None}

    def restore(self, data: Any) -> Result:
        return result_with(
            lambda: self._value(data),
            text=data["text"],
            finish_reason=data["finish_reason"],
            stats=Stats(**data["stats"]),
            reasoning=data.get("reasoning"),
            overruled=[Overruled(**it) for it in data.get("overruled", ())],
            notes=tuple(data.get("notes", ())),
            logprobs=list(map(_logprob, data["logprobs"])) if "logprobs" in data else None,
            confidence=data.get("confidence"),
            stop_text=data.get("stop_text"),
        )

    def _value(self, data: Mapping[str, Any]) -> Any:
        constraint = self._constraint
        if "sentence" not in data:
            return None
        if has_quoted(constraint):
            constraint = quoting(constraint, text_at_hand(self._prompt))
        if not isinstance(constraint, Tools):
            return self._asker.runner.value(constraint, data["sentence"].encode(errors="surrogateescape"))
        reply = data["reply"]
        calls = [ToolCall(**it) for it in reply["tool_calls"]]
        answered = None if calls or constraint.answer is None else (constraint.answer, reply["content"] or "")
        return Reply(reply["content"], reply["reasoning"], calls, answered)


def _logprob_data(it: Logprob) -> list[Any]:
    return [
        it.token_id,
        it.bytes.decode(errors="surrogateescape"),
        it.logprob,
        list(map(_logprob_data, it.top)),
    ]


def _logprob(data: list[Any]) -> Logprob:
    token_id, text, logprob, top = data
    spelled = text.encode(errors="surrogateescape")
    return Logprob(spelled.decode(errors="replace"), token_id, spelled, logprob, tuple(map(_logprob, top)))
