"""`generate`: let a model answer a prompt, or a file of prompts."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from ..constraints import Constraint
from ..errors import Error
from ..generation.job import Job
from ..generation.loading import RUNTIMES, load
from ..generation.model import BATCH_SIZE, Compile, Model, Stream, compile_once
from ..generation.options import OPTION_NAMES, Options
from ..generation.result import Result
from .files import read_text
from .options import (
    EXIT_ERROR,
    EXIT_NO_FIT,
    EXIT_OK,
    Subparsers,
    add_constraint_options,
    add_model_options,
    constraint_from,
    print_notes,
)
from .rows import Row, misspelling_notes, read_rows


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
    rows = None if args.input is None else read_rows(args.input, options, constraint)
    if rows is not None:
        print_notes(misspelling_notes(rows) if rows else [f"{args.input} has no rows"])
        if all(row.error for row in rows):
            return max((_print_error(row, row.error) for row in rows if row.error), default=EXIT_OK)
    prompt = args.prompt
    if prompt == "-" or args.prompt_file is not None:
        prompt = read_text(prompt or args.prompt_file).removesuffix("\n")
    model = load(args.model, runtime=args.runtime, backend=args.backend)
    compile_ = compile_once()
    if constraint is not None and options.enforce:
        print_notes(compile_(model._backend, constraint).notes)
    if rows is not None:
        return _answer_rows(model, rows, args.batch_size, compile_, {constraint if options.enforce else None})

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


def _answer_rows(
    model: Model, rows: list[Row], batch_size: int, compile_: Compile, noted: set[Constraint | None]
) -> int:
    """`noted` holds the constraints whose notes have been printed."""
    jobs = []
    for row in rows:
        if row.error:
            continue
        try:
            job = model._job(row.prompt, row.constraint, row.options, 0, compile_)
        except Error as error:
            row.error = error
            continue
        jobs.append(job)
        if row.constraint is not None and row.options.enforce and row.constraint not in noted:
            noted.add(row.constraint)
            print_notes(f"{row.place}: {note}" for note in compile_(model._backend, row.constraint).notes)
    done = model._run(jobs, batch_size, None)
    return max(_print_error(row, row.error) if row.error else _print_answer(row, next(done)) for row in rows)


def _print_answer(row: Row, job: Job) -> int:
    try:
        result = job.result()
        answer = {"text": result.text, "value": result.value, "finish_reason": result.finish_reason}
    except (
        Exception
    ) as error:  # the model's library may raise anything, and the other rows keep their answers
        return _print_error(row, error)
    if result.reasoning is not None:
        answer["reasoning"] = result.reasoning
    _print_line({**row.copied, **answer, "stats": asdict(result.stats)})
    return _report_end(result, row.options, f"{row.place}: ")


def _print_error(row: Row, error: Exception) -> int:
    message = f"{row.place}: {error}"
    _print_line({**row.copied, "error": message})
    print(message, file=sys.stderr)
    return EXIT_ERROR


def _print_line(fields: dict[str, Any]) -> None:
    text = json.dumps(fields, ensure_ascii=False)
    print(text.encode(errors="backslashreplace").decode(), flush=True)  # escapes a lone surrogate
