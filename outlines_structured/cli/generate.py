"""`generate`: let a model answer a prompt, or a file of prompts."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from ..constraints import Choice, Constraint, JsonSchema, Regex
from ..errors import Error
from ..grammar.dialect import grammar_constraint
from ..runtimes import RUNTIMES, load
from ..runtimes.model import BATCH_SIZE, Compile, Model, Stream, compile_once
from ..runtimes.options import OPTION_NAMES, Options
from ..runtimes.result import Result
from .files import read_text
from .options import (
    EXIT_ERROR,
    EXIT_NO_FIT,
    EXIT_OK,
    Subparsers,
    UsageError,
    add_constraint_options,
    add_model_options,
    constraint_from,
    print_notes,
)

_LINE_CONSTRAINTS: dict[str, Callable[[Any], Constraint]] = {
    "schema": JsonSchema,
    "regex": Regex,
    "choice": Choice,
    "grammar": grammar_constraint,
}


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "generate",
        help="let a model write a text that fits",
        description="Print a model's answer. The exit code is 1 if it was cut off by --max-tokens.",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("prompt", nargs="?", metavar="PROMPT", help="the prompt, or - for standard input")
    source.add_argument("--prompt-file", metavar="FILE", help="read the prompt from a file")
    source.add_argument(
        "--input", metavar="FILE", help="read a prompt from each line of JSON, and write JSON Lines"
    )
    add_model_options(parser)
    add_runtime_option(parser)
    add_constraint_options(parser, required=False)

    group = parser.add_argument_group("generation")
    group.add_argument(
        "--max-tokens", type=int, metavar="N", default=Options.max_tokens, help="(default: %(default)s)"
    )
    group.add_argument(
        "--temperature",
        type=float,
        metavar="T",
        help="0 is greedy (default: 0, or 1 with any of the next three)",
    )
    group.add_argument("--top-p", type=float, metavar="P", help="sample from this much of the probability")
    group.add_argument("--top-k", type=int, metavar="K", help="sample from this many tokens")
    group.add_argument("--seed", type=int, metavar="N", help="make sampling repeatable")
    group.add_argument(
        "--stop", action="append", default=[], metavar="TEXT", help="end a free text here; can be repeated"
    )
    group.add_argument("--start-after", metavar="MARKER", help="leave the text free up to this marker")
    group.add_argument("--close-by-limit", action="store_true", help="finish the text within --max-tokens")
    group.add_argument(
        "--no-drafts", dest="drafts", action="store_false", help="take one token for each forward pass"
    )
    group.add_argument(
        "--no-enforce", dest="enforce", action="store_false", help="use the constraint only for drafts"
    )
    group.add_argument(
        "--no-chat", dest="chat", action="store_false", help="do not apply the chat template to a text"
    )
    group.add_argument(
        "--batch-size", type=int, metavar="N", default=BATCH_SIZE, help="with --input (default: %(default)s)"
    )
    group.add_argument("--stats", action="store_true", help="print the counts of tokens and forward passes")
    return parser


def add_runtime_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runtime", choices=RUNTIMES, help="(default: mlx on Apple Silicon, otherwise transformers)"
    )


def run(args: argparse.Namespace) -> int:
    options = Options(**{name: getattr(args, name) for name in OPTION_NAMES})
    constraint = constraint_from(args)
    # Files are read before the model is loaded, so that a mistake in one shows at once.
    lines = None if args.input is None else _read_lines(args.input, constraint)
    prompt = args.prompt
    if prompt == "-" or args.prompt_file is not None:
        prompt = read_text(prompt or args.prompt_file).removesuffix("\n")
    model = load(args.model, runtime=args.runtime, backend=args.backend)
    compile_ = compile_once()
    if constraint is not None and options.enforce:
        print_notes(compile_(model._backend, constraint).notes)
    if lines is not None:
        return _answer_lines(model, lines, options, args.batch_size, compile_)

    stream = Stream(model._runtime, model._job(prompt, constraint, options, 0, compile_))
    result = _print_stream(stream)
    if args.stats:
        print(json.dumps(asdict(result.stats)), file=sys.stderr)
    return _report_end(result, options, "")


def _print_stream(stream: Stream) -> Result:
    for piece in stream:
        print(piece, end="", flush=True)
    print(flush=True)
    if stream.result.reasoning:
        print(f"reasoning: {stream.result.reasoning}", file=sys.stderr)
    return stream.result


def _report_end(result: Result, options: Options, place: str) -> int:
    """Says so if the tokens ran out, and returns the exit code."""
    if result.finish_reason == "stop":
        return EXIT_OK
    what = "closed early" if options.close_by_limit else "cut off"
    print(f"{place}the text was {what} at {result.stats.tokens} tokens; raise --max-tokens", file=sys.stderr)
    return EXIT_OK if options.close_by_limit else EXIT_NO_FIT


@dataclass(frozen=True)
class _Line:
    place: str
    prompt: Any
    constraint: Constraint | None
    copied: dict[str, Any]
    """The fields that mean nothing to us, such as an id. They go into the answer."""


def _read_lines(path: str, default: Constraint | None) -> list[_Line]:
    lines = []
    for number, text in enumerate(read_text(path).split("\n"), 1):
        place = f"{path}: line {number}"
        try:
            if text.strip():
                lines.append(_read_line(place, json.loads(text), default))
        except json.JSONDecodeError as error:
            raise UsageError(f"{place}, column {error.colno}: not JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{place}: {error}") from None
    return lines


def _read_line(place: str, value: Any, default: Constraint | None) -> _Line:
    fields = value if isinstance(value, dict) else {"prompt": value}
    prompts = [fields.pop(name) for name in ("prompt", "messages") if name in fields]
    constraints = [make(fields.pop(name)) for name, make in _LINE_CONSTRAINTS.items() if name in fields]
    if len(prompts) != 1:
        raise UsageError('expected either "prompt" or "messages"')
    if len(constraints) > 1:
        raise UsageError(f"expected at most one of {', '.join(_LINE_CONSTRAINTS)}")
    return _Line(place, prompts[0], constraints[0] if constraints else default, fields)


def _answer_lines(
    model: Model, lines: list[_Line], options: Options, batch_size: int, compile_: Compile
) -> int:
    jobs = []
    for number, line in enumerate(lines):
        try:
            jobs.append(model._job(line.prompt, line.constraint, options, number, compile_))
        except Error as error:
            raise UsageError(f"{line.place}: {error}") from None
    status = EXIT_OK
    for job, line in zip(model._run(jobs, batch_size, None), lines, strict=True):
        try:
            result = job.result()
            answer = {"text": result.text, "value": result.value, "finish_reason": result.finish_reason}
            answer.update(
                {} if result.reasoning is None else {"reasoning": result.reasoning},
                stats=asdict(result.stats),
            )
            status = max(status, _report_end(result, options, f"{line.place}: "))
        except Error as error:  # the other lines keep their answers
            print(f"{line.place}: {error}", file=sys.stderr)
            answer, status = {"error": str(error)}, EXIT_ERROR
        text = json.dumps({**line.copied, **answer}, ensure_ascii=False)
        print(text.encode(errors="backslashreplace").decode(), flush=True)  # escapes a lone surrogate
    return status
