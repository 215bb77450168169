"""`outlines-structured check`: say whether a text is a sentence, and if not, where it fails."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ..backend.base import CompiledGrammar
from ..backend.registry import get_backend
from ..errors import locate
from ..vocabulary import Vocabulary
from .files import read_text, with_plain_line_ends
from .options import (
    EXIT_NO_FIT,
    EXIT_OK,
    Subparsers,
    add_constraint_options,
    ignore_model_options,
    print_notes,
    required_constraint_from,
)

_MOST_NAMES = 12
_LONGEST_FORCED = 40


@dataclass(frozen=True)
class _Misfit:
    text: str
    offset: int
    matcher: Any
    """A native matcher that has taken the text before `offset`."""


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "check",
        help="say whether a text fits a constraint",
        description="Say whether a text fits, and if not, where it fails and what was expected there.",
    )
    parser.add_argument("file", metavar="FILE", help="the text, or - for standard input")
    parser.add_argument(
        "--exact", action="store_true", help="do not overlook CRLF line ends or a final line break"
    )
    add_constraint_options(parser)
    ignore_model_options(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    constraint = required_constraint_from(args)
    text = read_text(args.file, keep_line_ends=True)
    single_bytes = Vocabulary([bytes([byte]) for byte in range(256)], 256)
    compiled = get_backend("native", single_bytes).compile(constraint)
    print_notes(compiled.notes)
    name = "<stdin>" if args.file == "-" else args.file
    misfits = []
    for reading, overlooked in [(text, "")] if args.exact else _readings(text):
        misfit = _find_misfit(compiled, reading)
        if misfit is None:
            if overlooked:
                print_notes([f"overlooked {overlooked}; --exact would not"])
            print(f"{name}: fits")
            return EXIT_OK
        misfits.append(misfit)
    furthest = max(misfits, key=lambda misfit: locate(misfit.text, misfit.offset)[:2])
    print(f"{name}: {_report(furthest)}")
    return EXIT_NO_FIT


def _readings(text: str) -> Iterator[tuple[str, str]]:
    """The text, and then the text without what an editor may have added, with the name of that."""
    yield text, ""
    plain = with_plain_line_ends(text)
    if plain != text:
        yield plain, "the CRLF line ends"
    if plain.endswith("\n"):
        yield plain[:-1], "the final line break"


def _find_misfit(compiled: CompiledGrammar, text: str) -> _Misfit | None:
    matcher: Any = compiled.matcher()
    data = text.encode()
    fitting = matcher._accept_bytes(data)
    if fitting == len(data):
        return None if matcher.is_complete else _Misfit(text, len(text), matcher)
    before = data[:fitting].decode(errors="ignore")  # without the part of a character that did fit
    matcher._accept_bytes(before.encode())
    return _Misfit(text, len(before), matcher)


def _report(misfit: _Misfit) -> str:
    line, column, excerpt = locate(misfit.text, misfit.offset)
    char = misfit.text[misfit.offset : misfit.offset + 1]
    found = f"unexpected {char!r}" if char else "the text ends too early"
    lines = [f"line {line}, column {column}: {found}", excerpt, f"expected {_next_text(misfit.matcher)}"]
    if names := sorted(set(filter(None, misfit.matcher._expected()))):
        lines.append(f"as part of {_listing(names)}")
    return "\n".join(lines)


def _next_text(matcher: Any) -> str:
    if forced := matcher._forced_bytes().decode(errors="ignore"):
        return repr(forced[:_LONGEST_FORCED])
    allowed = sorted(matcher._next_bytes())
    options = []
    # Consecutive bytes have the same difference from their index.
    for _, pairs in groupby(
        enumerate(byte for byte in allowed if byte < 0x80), lambda pair: pair[1] - pair[0]
    ):
        run = [repr(chr(byte)) for _, byte in pairs]
        options += run if len(run) <= 3 else [f"{run[0]} to {run[-1]}"]
    if allowed and allowed[-1] >= 0x80:
        options.append("certain characters outside ASCII")
    if matcher.is_complete:
        options.append("the end of the text")
    return _listing(options, most=len(options))


def _listing(options: list[str], most: int = _MOST_NAMES) -> str:
    if len(options) > most:
        options = [*options[:most], f"{len(options) - most} more"]
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))
