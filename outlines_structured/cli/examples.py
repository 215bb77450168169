"""`--examples`: a file in which each record has a text and its value."""

from __future__ import annotations

import argparse
from typing import Any

from ..chat import Tools
from ..constraints import Constraint, JsonObject, JsonSchema
from ..constraints.schema_text import json_text, load_schema
from ..extraction.templates import columns_of
from ..grammar.readers.json_schema.references import follow_reference
from .options import UsageError
from .records import read_records
from .rows import prompt_of, typed
from .spreadsheets import Cell

_TEXTS = ("prompt", "text", "input")
_VALUES = ("value", "label", "output", "answer")


def read_examples(
    args: argparse.Namespace, constraint: Constraint | None, template: str | None = None
) -> list[tuple[Any, Any]] | None:
    if args.examples is None:
        if args.shots is not None:
            raise UsageError("--shots needs --examples")
        return None
    needs = [*([columns_of(template)] if template else []), *([name] for name in _TEXTS)]
    schema = _schema_of(constraint)
    pairs = []
    for record in read_records(args.examples, needs, args.encoding):
        try:
            if record.error:
                raise record.error
            pairs.append(_pair(record.data, template, schema))
        except (ValueError, RecursionError, OSError) as error:
            raise UsageError(f"{record.place}: {error}") from None
    if not pairs:
        raise UsageError(f"{args.examples} has no examples")
    return pairs


def _schema_of(constraint: Constraint | None) -> dict[str, Any] | None:
    constraint = constraint.answer if isinstance(constraint, Tools) else constraint
    if not isinstance(constraint, JsonSchema):
        return {} if isinstance(constraint, JsonObject) else None
    root = load_schema(constraint.text)
    return root if isinstance(root, dict) else {}


def _pair(data: Any, template: str | None, schema: dict[str, Any] | None) -> tuple[Any, Any]:
    fields = {"text": data[0], "value": data[1]} if isinstance(data, list) and len(data) == 2 else data
    if not isinstance(fields, dict):
        raise UsageError('an example is an object with "text" and "value", or a list of the two')
    if "finish_reason" in fields and "input_text" in fields:  # a line of the command's own output
        fields = fields | {"text": fields["input_text"]}
    columns = columns_of(template or "")
    name = next((it for it in _TEXTS if it in fields), None)
    if template and (name is None or {*columns} <= {*fields}):
        text, used = prompt_of(template, fields), columns
    elif name is None:
        raise UsageError(f'an example needs a "text", and this one has {", ".join(fields):.200}')
    elif template and name != "prompt" and len(columns) == 1:
        text, used = prompt_of(template, {columns[0]: fields[name]}), [name]
    else:
        text, used = fields[name].tidy if isinstance(fields[name], Cell) else fields[name], [name]
    return text, _value({key: it for key, it in fields.items() if key not in used}, schema)


def _value(fields: dict[str, Any], schema: dict[str, Any] | None) -> Any:
    """It is one field, or else the fields that the schema names make a record."""
    properties = (schema or {}).get("properties", {})
    named = [name for name in fields if name in properties]
    whole = next((key for it in _VALUES for key in fields if key.lower() == it), None)
    if whole is not None and (whole not in properties or isinstance(fields[whole], dict)):
        return _read(fields[whole], schema, schema)
    if schema and named:
        values = {name: _read(fields[name], properties[name], schema) for name in named}
        return {
            name: it for name, it in values.items() if it is not None or name in schema.get("required", ())
        }
    if len(fields) == 1:
        return _read(next(iter(fields.values())), schema, schema)
    raise UsageError(f'an example needs a "value", and this one has {", ".join(fields) or "none":.200}')


def _read(value: Any, schema: Any, root: Any) -> Any:
    """A cell stays a text where its schema takes one, so that `12` can be a house number."""
    if not isinstance(value, Cell):
        return value
    if schema is None:
        return value.tidy
    if not value.tidy:
        return None
    if isinstance(schema, dict) and "$ref" in schema:
        schema = follow_reference(root, schema["$ref"])
    written, parsed = json_text(schema), typed(value)
    takes_text = '"string"' in written or json_text(value.tidy) in written
    return (
        parsed if isinstance(parsed, dict | list) or not (takes_text or type(parsed) is str) else value.tidy
    )
