"""The rows of `generate --input`: what each asks for, and what of it goes into its answer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from ..constraints import Choice, Constraint, JsonSchema, Regex
from ..constraints.dialect import grammar_constraint
from ..extraction.templates import columns_of, fill, is_empty_cell
from ..generation.options import OPTION_NAMES, Options
from .exact_json import Written, dumps, loads
from .options import UsageError, print_notes
from .records import read_records
from .spreadsheets import Cell

_PROMPTS = ("prompt", "messages")
_CONSTRAINTS: dict[str, Callable[[Any], Constraint]] = {
    "schema": lambda schema: JsonSchema(dumps(schema) if isinstance(schema, dict) else schema),
    "regex": Regex,
    "choice": Choice,
    "grammar": grammar_constraint,
}
_ANSWER_FIELDS = ("text", "value", "finish_reason", "reasoning", "overruled", "stats", "error")
# These shape the output, so only the command sets them; and they are likely names for a column of data.
_ROW_OPTIONS = [name for name in OPTION_NAMES if name not in ("confidence", "logprobs")]
_MEANINGFUL = (*_PROMPTS, *_CONSTRAINTS, *_ROW_OPTIONS)
_TEXTS = ("prompt", "schema", "regex", "grammar", "system", "start_after")
_COUNTS = ("max_tokens", "top_k", "seed", "beams", "max_reasoning_tokens", "retries")
_MOST_NAMES = 1000  # that are looked at for misspellings


@dataclass
class InputRow:
    place: str
    options: Options
    constraint: Constraint | None
    prompt: Any = None
    own: dict[str, Any] = field(default_factory=dict)
    """The fields that replace the command's constraint and options."""
    copied: dict[str, Any] = field(default_factory=dict)
    """The fields that go into the answer, such as an id."""
    error: Exception | None = None
    """Why the row cannot be run."""


def read_rows(
    path: str,
    options: Options,
    constraint: Constraint | None,
    template: str | None = None,
    n: int = 1,
    encoding: str | None = None,
) -> Iterator[InputRow]:
    """`options` and `constraint` are the command's, and hold where a row has none of its own."""
    needs = [[name] for name in _PROMPTS] if template is None else [columns_of(template)]
    seen: set[str] = set()
    has_met_blank = False
    for number, record in enumerate(read_records(path, needs, encoding)):
        seeded = options if options.seed is None else replace(options, seed=options.seed + number * n)
        row = InputRow(record.place, seeded, constraint, error=record.error)
        try:
            if not row.error and template is None:
                _read_request(row, record.data)
                print_notes(_misspellings(row.copied, seen))
            elif not row.error and template is not None:
                _read_data(row, record.data, template)
                if not has_met_blank and all(_is_absent(record.data[name]) for name in needs[0]):
                    has_met_blank = True
                    print_notes(
                        [f"{row.place} is the first row in which the template's fields are all empty"]
                    )
        except Exception as error:  # a row may hold anything, and the others must still run
            row.error = error
        yield row


def prompt_of(template: str, fields: Mapping[str, Any]) -> str:
    return fill(template, {name: _shown(it) for name, it in fields.items()})


def without_clashes(fields: dict[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """The fields, with `input_` before each name that is taken."""

    def free_name(name: str) -> str:
        while name in fields:
            name = f"input_{name}"
        return name

    return {free_name(name) if name in taken else name: it for name, it in fields.items()}


def typed(value: Any) -> Any:
    """A spreadsheet's cell as the JSON that it holds, if it holds any."""
    if not isinstance(value, Cell):
        return value
    with suppress(ValueError):
        return loads(value.tidy.lower() if value.tidy in ("TRUE", "FALSE", "True", "False") else value)
    return str(value)


def _read_data(row: InputRow, fields: Any, template: str) -> None:
    """Under a template every field is data, whatever its name."""
    if not isinstance(fields, dict):
        raise UsageError(f"with --template, a row is an object with fields, not {dumps(fields):.60}")
    row.copied = _copied(fields)
    row.prompt = prompt_of(template, fields)


def _read_request(row: InputRow, value: Any) -> None:
    if isinstance(value, list) and not all(isinstance(it, dict) and "role" in it for it in value):
        raise UsageError("a list must be the messages of one conversation; give each row a line of its own")
    fields = value if isinstance(value, dict) else {"prompt": value}
    row.copied = _copied({name: it for name, it in fields.items() if name not in (*_PROMPTS, *_CONSTRAINTS)})
    given = {name: _setting(name, it) for name, it in fields.items() if name in _MEANINGFUL}
    row.own = {name: it for name, it in given.items() if not _is_absent(fields[name])}
    prompts = [row.own.pop(name) for name in _PROMPTS if name in row.own]
    kinds = [name for name in _CONSTRAINTS if name in row.own]
    if len(prompts) != 1:
        raise UsageError('expected either "prompt" or "messages"')
    if len(kinds) > 1:
        raise UsageError(f"expected at most one of {', '.join(_CONSTRAINTS)}")
    row.prompt = prompts[0]
    row.constraint = _CONSTRAINTS[kinds[0]](row.own[kinds[0]]) if kinds else row.constraint
    if options := {name: _option(name, it) for name, it in row.own.items() if name in _ROW_OPTIONS}:
        row.options = replace(row.options, **options)


def _copied(fields: dict[str, Any]) -> dict[str, Any]:
    """What is nested is written here and now, where too deep a nest is the row's own error."""
    flat = {name: Written(dumps(it)) if isinstance(it, dict | list) else it for name, it in fields.items()}
    return without_clashes(flat, _ANSWER_FIELDS)


def _misspellings(names: Collection[str], seen: set[str]) -> Iterator[str]:
    """A note for each new field that is only copied, though its name is close to one that has a meaning."""
    for name in names:
        if name not in seen and name not in _MEANINGFUL and len(seen) < _MOST_NAMES:
            seen.add(name)
            for nearest in get_close_matches(name.lower(), _MEANINGFUL, 1, cutoff=0.7):
                yield f"the field {name!r} is only copied to the output; did you mean {nearest!r}?"


def _is_absent(value: Any) -> bool:
    return not value.strip() if isinstance(value, Cell) else is_empty_cell(value)


def _shown(value: Any) -> Any:
    return (
        value.tidy if isinstance(value, Cell) else dumps(value) if isinstance(value, dict | list) else value
    )


def _setting(name: str, value: Any) -> Any:
    if isinstance(value, Cell) and (name in _TEXTS or (name == "stop" and not value.startswith('["'))):
        return value.tidy if name == "prompt" else str(value)
    return typed(value)


def _option(name: str, value: Any) -> Any:
    if isinstance(getattr(Options, name), bool) and not isinstance(value, bool):
        raise UsageError(f"{name} must be true or false, not {value!r}")
    # pandas writes 20.0 for 20 in a column with empty cells.
    return int(value) if name in _COUNTS and isinstance(value, float) and value.is_integer() else value
