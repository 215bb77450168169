"""The options and exit codes that the commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from typing import Any, Protocol

from ..constraints import (
    DEFAULT_MAX_DIGITS,
    Constraint,
    Gbnf,
    JsonObject,
    JsonSchema,
    Lark,
    Regex,
    StructuralTag,
)
from ..constraints.dialect import grammar_constraint
from ..constraints.foreign import as_constraint
from ..constraints.json_schema import KEY_ORDERS
from ..errors import Error
from .files import read_schema, read_text
from .python_names import import_named, is_python_name

EXIT_OK = 0
EXIT_NO_FIT = 1
"""The command ran, but the text does not fit or was cut off."""
EXIT_ERROR = 2
"""The options, a file or the constraint are at fault. `argparse` uses this code too."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_SCHEMA_OPTIONS = ("key_order", "whitespace", "max_digits", "strict")
_LARK_OPTIONS = ("start", "lexer", "import_paths", "dialect", "indent")


class Subparsers(Protocol):
    """What `add_subparsers` returns, for which `argparse` has no public name."""

    def add_parser(self, name: str, **options: Any) -> argparse.ArgumentParser: ...


class UsageError(Error, ValueError):
    """The options do not go together."""


def add_model_options(parser: argparse.ArgumentParser, *, backend: str = "auto") -> None:
    """Adds `args.model` and `args.backend`."""
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a Hugging Face name or a folder (default: %(default)s)"
    )
    parser.add_argument(
        "--backend", default=backend, help="auto, native, xgrammar or regex (default: %(default)s)"
    )


def ignore_model_options(parser: argparse.ArgumentParser) -> None:
    """For a command that needs no model, so that one set of options serves every command."""
    parser.add_argument("--model", help="its tokenizer is loaded only for a constraint that names tokens")
    parser.add_argument("--backend", help="accepted and not used: the result does not depend on it")


def add_constraint_options(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Adds what `constraint_from` reads."""
    group = parser.add_argument_group("constraint")
    one = group.add_mutually_exclusive_group(required=required)
    one.add_argument("--schema", help="a file with a JSON Schema, in JSON or YAML, or module:Class")
    one.add_argument("--regex", metavar="PATTERN", help="a Python regex that the whole text matches")
    one.add_argument("--grammar", metavar="FILE", help="a Lark or GBNF grammar")
    one.add_argument("--structural-tag", metavar="FILE", help="a structural tag, in JSON or YAML")
    one.add_argument("--json-object", action="store_true", help="any JSON object")
    add_schema_options(parser)
    _add_lark_options(parser)


def add_schema_options(parser: argparse.ArgumentParser) -> None:
    schema = parser.add_argument_group("with --schema", argument_default=argparse.SUPPRESS)
    schema.add_argument(
        "--key-order", choices=KEY_ORDERS, help="which keys keep the schema's order (default: required)"
    )
    schema.add_argument(
        "--whitespace",
        type=_whitespace,
        metavar="STYLE",
        help="flexible (the default), compact, or the number of spaces to indent by",
    )
    schema.add_argument(
        "--max-digits",
        type=_max_digits,
        metavar="N",
        help=f"on each side of a number's point, or none for no bound (default: {DEFAULT_MAX_DIGITS})",
    )
    schema.add_argument(
        "--no-strict",
        dest="strict",
        action="store_false",
        help="drop and list the keywords that cannot be enforced, instead of refusing",
    )


def _add_lark_options(parser: argparse.ArgumentParser) -> None:
    lark = parser.add_argument_group("with a Lark --grammar", argument_default=argparse.SUPPRESS)
    lark.add_argument("--start", metavar="RULE", help="the start rule (default: start)")
    lark.add_argument("--lexer", choices=("greedy", "complete"), help="where terminals end (default: greedy)")
    lark.add_argument(
        "--dialect", choices=("lark", "llguidance"), help="whose Lark (default: the text shows)"
    )
    lark.add_argument("--indent", action="store_true", help="give _INDENT and _DEDENT, as in Python")
    lark.add_argument(
        "--import-path",
        dest="import_paths",
        action="append",
        metavar="FOLDER",
        help="a folder that %%import may read; can be repeated",
    )


def constraint_from(args: argparse.Namespace) -> Constraint | None:
    """The constraint that the options name; None only where they were not required."""
    schema_options, lark_options = _given(args, _SCHEMA_OPTIONS), _given(args, _LARK_OPTIONS)
    grammar = None if args.grammar is None else grammar_constraint(read_text(args.grammar))
    if schema_options and args.schema is None:
        raise UsageError("--key-order, --whitespace, --max-digits and --no-strict need --schema")
    if lark_options and not isinstance(grammar, Lark):
        raise UsageError("--start, --lexer, --dialect, --indent and --import-path need a Lark --grammar")
    if grammar:
        return grammar if isinstance(grammar, Gbnf) else Lark(grammar.text, **lark_options)
    if args.schema is not None:
        return schema_from(args)
    if args.structural_tag is not None:
        return StructuralTag(read_schema(args.structural_tag))
    if args.regex is not None:
        return Regex(args.regex)
    return JsonObject() if args.json_object else None


def schema_from(args: argparse.Namespace) -> Constraint:
    options = _given(args, _SCHEMA_OPTIONS)
    if not is_python_name(args.schema):
        return JsonSchema(read_schema(args.schema), **options)
    named = import_named(args.schema)
    return JsonSchema(named, **options) if options else as_constraint(named)


def required_constraint_from(args: argparse.Namespace) -> Constraint:
    """`constraint_from`, for a command that requires one."""
    constraint = constraint_from(args)
    assert constraint is not None
    return constraint


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if name in args}


def _max_digits(value: str) -> int | None:
    if value.lower() == "none":
        return None
    if value.isdecimal():
        return int(value)
    raise argparse.ArgumentTypeError(f"expected a number or none, not {value!r}")


def _whitespace(value: str) -> str | int:
    if value in ("flexible", "compact"):
        return value
    if value.isdecimal():
        return int(value)
    raise argparse.ArgumentTypeError(f"expected flexible, compact or a number, not {value!r}")
