"""The rows of `generate --input`: what each asks for, and what of it goes into its answer."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from ..constraints import Choice, Constraint, JsonSchema, Regex
from ..constraints.dialect import grammar_constraint
from ..extraction.templates import columns_of, fill, is_empty_cell
from ..generation.options import OPTION_NAMES, Options
from .files import read_text
from .options import UsageError

_PROMPTS = ("prompt", "messages")
_CONSTRAINTS: dict[str, Callable[[Any], Constraint]] = {
    "schema": JsonSchema,
    "regex": Regex,
    "choice": Choice,
    "grammar": grammar_constraint,
}
_ANSWER_FIELDS = ("text", "value", "finish_reason", "reasoning", "stats", "error")
# These shape the output, so only the command sets them; and they are likely names for a column of data.
_ROW_OPTIONS = [name for name in OPTION_NAMES if name not in ("confidence", "logprobs", "retries")]


@dataclass
class Row:
    place: str
    options: Options
    constraint: Constraint | None
    prompt: Any = None
    copied: dict[str, Any] = field(default_factory=dict)
    """The fields that go into the answer, such as an id."""
    columns: Collection[str] = ()
    """The fields that the template uses. They are data, whatever their names."""
    error: Exception | None = None
    """Why the row cannot be run."""


def read_rows(
    path: str, options: Options, constraint: Constraint | None, template: str | None = None, n: int = 1
) -> list[Row]:
    """`options` and `constraint` are the command's, and hold where a row has none of its own."""
    if template is not None and not columns_of(template):
        raise UsageError("--template names no field; write one as {name}")
    rows: list[Row] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        text = line.removeprefix("\ufeff")  # joined files keep their byte order marks
        if not text.strip():
            continue
        seed = None if options.seed is None else options.seed + len(rows) * n  # as in a batch
        row = Row(f"{path}: line {number}", replace(options, seed=seed), constraint)
        try:
            _fill(row, json.loads(text), template)
        except json.JSONDecodeError as error:
            row.error = UsageError(
                f"column {error.colno}: not JSON: {error.msg.removesuffix(' at')}; "
                "each line must be one whole JSON string or object"
            )
        except (ValueError, RecursionError) as error:
            row.error = error
        rows.append(row)
    return rows


def misspelling_notes(rows: list[Row]) -> Iterator[str]:
    """A note for each field that is only copied, though its name is close to one that has a meaning."""
    known = [*_PROMPTS, *_CONSTRAINTS, *_ROW_OPTIONS]
    for name in dict.fromkeys(
        name for row in rows for name in row.copied if name not in (*known, *row.columns)
    ):
        for nearest in get_close_matches(name.lower(), known, 1, cutoff=0.7):
            yield f"the field {name!r} is only copied to the output; did you mean {nearest!r}?"


def _fill(row: Row, value: Any, template: str | None) -> None:
    if isinstance(value, list) and not all(isinstance(it, dict) and "role" in it for it in value):
        raise UsageError("a list must be the messages of one conversation; give each row a line of its own")
    fields = value if isinstance(value, dict) else {"prompt": value}
    row.columns = columns_of(template or "")
    data = {
        name: it
        for name, it in fields.items()
        if name in row.columns or name not in (*_PROMPTS, *_CONSTRAINTS)
    }
    row.copied = without_clashes(data, _ANSWER_FIELDS)
    given = {name: it for name, it in fields.items() if not is_empty_cell(it) and name not in row.columns}
    if template is not None:
        if not given.keys().isdisjoint(_PROMPTS):
            raise UsageError(
                'with --template, a row has no "prompt" or "messages" that the template does not use'
            )
        given["prompt"] = fill(template, fields)
    prompts = [given[name] for name in _PROMPTS if name in given]
    kinds = [name for name in _CONSTRAINTS if name in given]
    if len(prompts) != 1:
        raise UsageError('expected either "prompt" or "messages"')
    if len(kinds) > 1:
        raise UsageError(f"expected at most one of {', '.join(_CONSTRAINTS)}")
    row.prompt = prompts[0]
    row.constraint = _CONSTRAINTS[kinds[0]](given[kinds[0]]) if kinds else row.constraint
    row.options = replace(
        row.options, **{name: _option(name, given[name]) for name in _ROW_OPTIONS if name in given}
    )


def without_clashes(fields: dict[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """The fields, with `input_` before each name that is taken."""

    def free_name(name: str) -> str:
        while name in fields:
            name = f"input_{name}"
        return name

    return {free_name(name) if name in taken else name: it for name, it in fields.items()}


def _option(name: str, value: Any) -> Any:
    if isinstance(getattr(Options, name), bool) and not isinstance(value, bool):
        raise UsageError(f"{name} must be true or false, not {value!r}")
    # pandas writes 20.0 for 20 in a column with empty cells.
    is_count = (
        name in ("max_tokens", "top_k", "seed", "beams", "max_reasoning_tokens")
        and isinstance(value, float)
        and value.is_integer()
    )
    return int(value) if is_count else value
