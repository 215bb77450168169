"""`outlines-structured compile`: compile a constraint for a model ahead of time, and save it."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..extras import import_extra
from ..interface.native import NativeBackend
from ..limits import PRECOMPUTE_BYTES, PRECOMPUTE_SECONDS
from .options import (
    EXIT_OK,
    Subparsers,
    UsageError,
    add_constraint_options,
    add_model_options,
    print_notes,
    required_constraint_from,
)
from .tokenizer import load_vocabulary


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "compile",
        help="precompute a constraint for a model and save it",
        description="Precompute a constraint for a model's tokenizer, and save it for backend.load.",
    )
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="where to save the grammar")
    parser.add_argument(
        "--max-seconds",
        type=float,
        default=PRECOMPUTE_SECONDS,
        help="the time for precomputing (default: %(default)s)",
    )
    parser.add_argument(
        "--max-mib",
        type=float,
        default=PRECOMPUTE_BYTES >> 20,
        help="the memory for precomputing (default: %(default)s)",
    )
    add_model_options(parser, backend="native")
    add_constraint_options(parser)
    return parser


def run(args: argparse.Namespace) -> int:

    constraint = required_constraint_from(args)
    output = Path(args.output)
    if args.backend not in ("native", "auto"):
        raise UsageError("only the native backend can save a grammar")
    if not (0 <= args.max_seconds < 1e9 and args.max_mib >= 0):
        raise UsageError("--max-seconds and --max-mib must be numbers from 0 up")
    if output.is_dir() or not output.parent.is_dir():
        raise UsageError(f"cannot write {output}: name a file in a folder that exists")

    compiled = NativeBackend(load_vocabulary(args.model)).compile(constraint)
    print_notes(compiled.notes)
    layout = "precomputing {bar} {n:.1f} of at most {total:g} s"
    with import_extra("tqdm", "transformers").tqdm(total=args.max_seconds, bar_format=layout) as bar:
        built = compiled.precompute(
            max_seconds=args.max_seconds,
            max_bytes=args.max_mib * 2**20,
            progress=lambda seconds: bar.update(seconds - bar.n),
        )
    compiled.save(output)
    extent = "complete" if built.complete else "the rest is worked out on demand"
    print(f"{output}: {output.stat().st_size:,} bytes, {built.entries:,} entries, {extent}")
    return EXIT_OK
