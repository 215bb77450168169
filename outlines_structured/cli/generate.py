"""`generate`: let a model answer a prompt, or a file of prompts."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from ..chat import Reply, Tools
from ..constraints import Constraint
from ..errors import Error
from ..generation.classify import Classification, read_labels
from ..generation.images import image_source
from ..generation.loading import RUNTIMES, load
from ..generation.model import Stream
from ..generation.options import OPTION_NAMES, PROMPT_OPTIONS, Options
from ..generation.result import Logprob, Result
from ..generation.runner import Compile, Generation, Runner, compile_once, samples
from .files import read_schema, read_text
from .generation_options import add_generation_options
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
from .rows import Row, misspelling_notes, read_rows, without_clashes

_LOWEST_LOGPROB = -9999.0  # JSON has no minus infinity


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
    parser.add_argument(
        "--template", metavar="TEXT", help="with --input, the prompt; {name} stands for a row's field"
    )
    parser.add_argument(
        "--image", action="append", metavar="FILE", help="show an image before the prompt; may be repeated"
    )
    add_model_options(parser)
    add_runtime_option(parser)
    add_constraint_options(parser, required=False)
    group = parser.add_argument_group("tools")
    group.add_argument(
        "--tools", metavar="FILE", help="a list of tools, in JSON or YAML; prints the reply as JSON"
    )
    group.add_argument(
        "--tool-choice", metavar="CHOICE", help="auto (the default), required, none or a tool's name"
    )
    add_generation_options(parser)
    return parser


def add_runtime_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runtime", choices=RUNTIMES, help="(default: mlx on Apple Silicon, otherwise transformers)"
    )


def run(args: argparse.Namespace) -> int:
    options = Options(**{name: getattr(args, name) for name in OPTION_NAMES if name != "retries"})
    constraint = _with_tools(args, constraint_from(args))
    _check_usage(args, options, constraint)
    # Files are read before the model is loaded, so that a mistake in one shows at once.
    rows = (
        None if args.input is None else read_rows(args.input, options, constraint, args.template, args.n or 1)
    )
    if rows is not None:
        print_notes(misspelling_notes(rows) if rows else [f"{args.input} has no rows"])
        if all(row.error for row in rows):
            return max((_print_error(row, row.error) for row in rows if row.error), default=EXIT_OK)
    prompt = args.prompt
    if prompt == "-" or args.prompt_file is not None:
        prompt = read_text(prompt or args.prompt_file).removesuffix("\n")
    if args.image:
        images = [{"type": "image", "image": image_source(path)} for path in args.image]
        prompt = [{"role": "user", "content": [*images, prompt]}]
    runner = load(args.model, runtime=args.runtime, backend=args.backend).runner
    compile_ = compile_once()
    if constraint is not None and options.enforce:
        print_notes(runner.notes(constraint, options, compile_))
    prints_json = args.classify or args.n or args.tools or options.confidence or options.logprobs is not None
    if rows is not None or prints_json:
        rows = rows or [Row("the prompt", options, constraint, prompt)]
        if args.classify:
            return _classify_rows(runner, rows, args)
        return _answer_rows(runner, rows, args, compile_, {constraint if options.enforce else None})

    stream = Stream(runner, runner.job(prompt, constraint, options, compile_))
    result = _print_stream(stream)
    if args.stats:
        print(json.dumps(asdict(result.stats)), file=sys.stderr)
    _explain(result, "", args)
    return _report_end(result, options, "")


def _with_tools(args: argparse.Namespace, answer: Constraint | None) -> Constraint | None:
    if args.tools is None:
        if args.tool_choice is not None:
            raise UsageError("--tool-choice needs --tools")
        return answer
    declared = read_schema(args.tools)
    try:
        declared = json.loads(declared) if isinstance(declared, str) else declared
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{args.tools} is not JSON: {error}") from None
    if isinstance(declared, dict):  # a request, the listing of an MCP server, or one tool
        declared = declared.get("tools", [declared])
    return Tools(declared, choice=args.tool_choice or "auto", answer=answer)


def _check_usage(args: argparse.Namespace, options: Options, constraint: Constraint | None) -> None:
    samples(options, args.n)
    if args.template is not None and args.input is None:
        raise UsageError("--template needs --input")
    if args.image and (args.input is not None or not options.chat):
        raise UsageError(
            "--image goes with one prompt, sent as a chat; a row of --input gives images in messages"
        )
    if args.classify:
        read_labels(args.classify)
        plain = Options(stop=[], **{name: getattr(options, name) for name in PROMPT_OPTIONS})
        if constraint or args.n or options != plain:
            raise UsageError("--classify takes no constraint, and only the options that shape the prompt")


def _print_stream(stream: Stream) -> Result:
    for piece in stream:
        print(piece, end="", flush=True)
    print(flush=True)
    if stream.result.reasoning:
        print(f"reasoning: {stream.result.reasoning}", file=sys.stderr)
    return stream.result


def _explain(result: Result, place: str, args: argparse.Namespace) -> None:
    """An overruled value is never passed over in silence."""
    if args.explain:
        print(f"{place}{result.explain()}", file=sys.stderr)
    elif not place:  # a line of JSON has them as a field
        print_notes(f"overruled: {it}" for it in result.overruled)


def _report_end(result: Result, options: Options, place: str) -> int:
    """Says so if the tokens ran out, and returns the exit code."""
    if result.finish_reason == "stop":
        return EXIT_OK
    what = "closed early" if options.close_by_limit else "cut off"
    print(f"{place}the text was {what} at {result.stats.tokens} tokens; raise --max-tokens", file=sys.stderr)
    return EXIT_OK if options.close_by_limit else EXIT_NO_FIT


def _answer_rows(
    runner: Runner,
    rows: list[Row],
    args: argparse.Namespace,
    compile_: Compile,
    noted: set[Constraint | None],
) -> int:
    """`noted` holds the constraints whose notes have been printed."""
    jobs = []
    for row in rows:
        if row.error:
            continue
        try:
            jobs += [
                runner.job(row.prompt, row.constraint, it, compile_) for it in samples(row.options, args.n)
            ]
        except Error as error:
            row.error = error
            continue
        if row.constraint is not None and row.options.enforce and row.constraint not in noted:
            noted.add(row.constraint)
            print_notes(
                f"{row.place}: {note}" for note in runner.notes(row.constraint, row.options, compile_)
            )
    done = runner.run(jobs, args.batch_size, None)
    return max(
        _print_error(row, row.error) if row.error else _print_answer(runner, row, next(done), args)
        for row in rows
        for _ in range(1 if row.error else args.n or 1)
    )


def _classify_rows(runner: Runner, rows: list[Row], args: argparse.Namespace) -> int:
    start = runner.classifier(args.classify)
    searches = []
    for row in rows:
        if row.constraint and not row.error:
            row.error = UsageError("--classify takes no constraint")
        try:
            searches += [] if row.error else [start(row.prompt, row.options)]
        except Error as error:
            row.error = error
    done = runner.run(searches, args.batch_size, None)
    return max(_print_error(row, row.error) if row.error else _print_shares(row, next(done)) for row in rows)


def _print_shares(row: Row, search: Classification) -> int:
    try:
        shares = search.result()
    except Exception as error:  # as for an answer
        return _print_error(row, error)
    _print_answer_line(row, {"value": max(shares, key=shares.__getitem__), "probabilities": shares})
    return EXIT_OK


def _print_answer(runner: Runner, row: Row, job: Generation, args: argparse.Namespace) -> int:
    try:
        result = runner.result(job)
        value = asdict(result.value) if isinstance(result.value, Reply) else result.value
        answer = {"text": result.text, "value": value, "finish_reason": result.finish_reason}
    except Exception as error:  # the model's library may raise anything, and other rows keep their answers
        return _print_error(row, error)
    if result.reasoning is not None:
        answer["reasoning"] = result.reasoning
    if result.overruled:
        answer["overruled"] = list(map(asdict, result.overruled))
    if result.confidence is not None:
        answer["confidence"] = result.confidence
    if result.logprobs is not None:
        answer["logprobs"] = [{**_fields(it), "top": list(map(_fields, it.top))} for it in result.logprobs]
    _print_answer_line(row, {**answer, "stats": asdict(result.stats)})
    _explain(result, f"{row.place}: ", args)
    return _report_end(result, row.options, f"{row.place}: ")


def _fields(token: Logprob) -> dict[str, Any]:
    return {"token": token.token, "token_id": token.token_id, "logprob": max(token.logprob, _LOWEST_LOGPROB)}


def _print_answer_line(row: Row, answer: dict[str, Any]) -> None:
    _print_line({**without_clashes(row.copied, answer), **answer})


def _print_error(row: Row, error: Exception) -> int:
    message = f"{row.place}: {error}"
    _print_line({**row.copied, "error": message})
    print(message, file=sys.stderr)
    return EXIT_ERROR


def _print_line(fields: dict[str, Any]) -> None:
    text = json.dumps(fields, ensure_ascii=False)
    print(text.encode(errors="backslashreplace").decode(), flush=True)  # escapes a lone surrogate
