"""`generate`: let a model answer a prompt, or each row of a file."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from itertools import chain

from ..chat import Tools
from ..constraints import Constraint
from ..errors import GenerationError
from ..extraction.asking import Asker
from ..extraction.templates import columns_of
from ..generation.classify import read_labels
from ..generation.images import image_source
from ..generation.loading import load
from ..generation.options import PROMPT_OPTIONS, Options
from ..generation.runner import samples
from ..generation.streams import Stream
from .answers import Answerer, report_end, report_error
from .examples import read_examples
from .files import read_schema, read_text
from .generation_options import add_answer_options, add_generation_options, add_runtime_option, options_from
from .options import (
    EXIT_ERROR,
    EXIT_OK,
    Subparsers,
    UsageError,
    add_constraint_options,
    add_model_options,
    constraint_from,
    print_notes,
)
from .output import Output, add_output_options, print_line
from .rows import InputRow, read_rows

_MOST_BAD_ROWS = 1000  # that are held back at the start, to see whether a model is needed at all


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "generate",
        help="let a model write a text that fits",
        description="Print a model's answer. The exit code is 1 if it was cut off by --max-tokens.",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("prompt", nargs="?", metavar="PROMPT", help="the prompt, or - for standard input")
    source.add_argument("--prompt-file", metavar="FILE", help="read the prompt from a file")
    source.add_argument("--input", metavar="FILE", help="answer each row of JSON Lines, CSV, TSV or Parquet")
    parser.add_argument(
        "--template", metavar="TEXT", help="with --input, the prompt; {name} stands for a row's field"
    )
    parser.add_argument(
        "--image", action="append", metavar="FILE", help="show an image before the prompt; may be repeated"
    )
    add_model_options(parser)
    add_runtime_option(parser)
    add_output_options(parser)
    add_constraint_options(parser, required=False)
    group = parser.add_argument_group("tools")
    group.add_argument(
        "--tools", metavar="FILE", help="a list of tools, in JSON or YAML; prints the reply as JSON"
    )
    group.add_argument(
        "--tool-choice", metavar="CHOICE", help="auto (the default), required, none or a tool's name"
    )
    add_generation_options(parser)
    add_answer_options(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    options = options_from(args)
    constraint = _with_tools(args, constraint_from(args))
    _check_usage(args, options, constraint)
    # Files are opened before the model is loaded, so that a mistake in one shows at once.
    output = Output(args)
    examples = read_examples(args, constraint, args.template)
    rows = _rows(args, options, constraint)
    first: list[InputRow] = []
    for row in rows:
        first.append(row)
        if not row.error or len(first) > _MOST_BAD_ROWS:
            break
    else:
        return _report_no_work(first, output, args)
    asker = Asker(load(args.model, runtime=args.runtime, backend=args.backend).runner, examples, args.shots)
    has_fields = args.classify or args.n or args.tools or options.confidence or options.logprobs is not None
    if args.input is not None or has_fields or output.is_table:
        return Answerer(asker, constraint, options, args).run(chain(first, rows), output)
    return _print_text(asker, first[0], output, args)


def _with_tools(args: argparse.Namespace, answer: Constraint | None) -> Constraint | None:
    if args.tools is None:
        if args.tool_choice is not None:
            raise UsageError("--tool-choice needs --tools")
        return answer
    declared = json.loads(read_schema(args.tools))  # which has checked it
    if isinstance(declared, dict):  # a request, the listing of an MCP server, or one tool
        declared = declared.get("tools", [declared])
    return Tools(declared, choice=args.tool_choice or "auto", answer=answer)


def _check_usage(args: argparse.Namespace, options: Options, constraint: Constraint | None) -> None:
    samples(options, args.n)
    if args.input is None and (args.template is not None or args.resume):
        raise UsageError(f"{'--resume' if args.resume else '--template'} needs --input")
    if args.template is not None and not columns_of(args.template):
        raise UsageError("--template names no field; write one as {name}")
    if args.image and (args.input is not None or not options.chat):
        raise UsageError(
            "--image goes with one prompt, sent as a chat; a row of --input gives images in messages"
        )
    if args.classify:
        read_labels(args.classify)
        plain = Options(stop=[], **{name: getattr(options, name) for name in PROMPT_OPTIONS})
        if constraint or args.n or options != plain:
            raise UsageError("--classify takes no constraint, and only the options that shape the prompt")


def _rows(args: argparse.Namespace, options: Options, constraint: Constraint | None) -> Iterator[InputRow]:
    if args.input is not None:
        return read_rows(args.input, options, constraint, args.template, args.n or 1, args.encoding)
    prompt = args.prompt
    if prompt == "-" or args.prompt_file is not None:
        prompt = read_text(prompt or args.prompt_file, args.encoding).removesuffix("\n")
    if args.image:
        images = [{"type": "image", "image": image_source(path)} for path in args.image]
        prompt = [{"role": "user", "content": [*images, prompt]}]
    return iter([InputRow("the prompt", options, constraint, prompt)])


def _report_no_work(bad_rows: list[InputRow], output: Output, args: argparse.Namespace) -> int:
    """Errors alone make no output file, which would only be in the way of the next try."""
    for row in bad_rows:
        assert row.error is not None
        report_error(row, row.error, (lambda *_: None) if output.path else print_line)
    if bad_rows:
        return EXIT_ERROR
    print_notes([f"{args.input} has no rows"])
    if output.path:
        output.path.touch()
    return EXIT_OK


def _print_text(asker: Asker, row: InputRow, output: Output, args: argparse.Namespace) -> int:
    job = asker.job(row.prompt, row.constraint, row.options)
    print_notes(job.notes if row.options.enforce else ())
    stream = Stream(asker.runner, job)
    with output.path.open("w", encoding="utf-8") if output.path else nullcontext(sys.stdout) as file:
        for piece in stream:
            print(piece, end="", file=file, flush=True)
        print(file=file, flush=True)
    result = stream.result
    if result.reasoning:
        print(f"reasoning: {result.reasoning}", file=sys.stderr)
    if args.stats:
        print(json.dumps(asdict(result.stats)), file=sys.stderr)
    if args.explain:
        print(result.explain(), file=sys.stderr)
    else:
        print_notes(f"overruled: {it}" for it in result.overruled)
    if result.error:
        raise GenerationError(str(result.error))
    return report_end(result.finish_reason, result.stats.tokens, row.options)
