"""The `outlines-structured` command.

A command is a module with `add_parser(subparsers)`, which returns its parser, and `run(args)`, which
returns the exit code. It imports what is slow inside `run`, so that `--help` stays quick.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from ..errors import Error
from .options import EXIT_ERROR

_COMMANDS: tuple[str, ...] = (
    # one module of this package to a line
    "check",
    "compile",
    "convert",
    "extract",
    "generate",
    "mlx_server",
    "serve",
)
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8 whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        return _EXIT_BROKEN_PIPE
    except (Error, OSError) as error:
        print(f"{parser.prog}: error: {_describe(error)}", file=sys.stderr)
        return EXIT_ERROR
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="outlines-structured",
        description="Let a language model write only what fits a JSON Schema, a regex or a grammar.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('outlines-structured')}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        command = import_module(f".{name}", __name__)
        command.add_parser(subparsers).set_defaults(run=command.run)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
