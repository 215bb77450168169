"""`outlines-structured check`: say whether a text is a sentence, and if not, where it fails."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ..characters.decoding import with_plain_line_ends
from ..constraints import Constraint
from ..errors import NoTokenizerError, locate
from ..grammar import ir
from ..grammar.analysis.graph import between_terminals, reachable
from ..grammar.readers.constraint import read_constraint
from ..interface import CompiledGrammar
from ..interface.native import NativeBackend, solver
from ..limits import Limits
from ..vocabulary import Vocabulary
from ..vocabulary.encoding import reference_to
from .files import read_text
from .options import (
    EXIT_NO_FIT,
    EXIT_OK,
    Subparsers,
    UsageError,
    add_constraint_options,
    ignore_model_options,
    print_notes,
    required_constraint_from,
)
from .tokenizer import vocabulary_if_needed

_MOST_NAMES = 12
_LONGEST_FORCED = 40
_REFERENCE_START = reference_to(0)[:1]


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
    known = vocabulary_if_needed(args.model, constraint)
    if known is None:
        _require_no_tokens(constraint)
    vocabulary = known or Vocabulary([bytes([byte]) for byte in range(256)], 256)
    compiled = NativeBackend(vocabulary).compile(constraint)
    print_notes(compiled.notes)
    name = "<stdin>" if args.file == "-" else args.file
    misfits = []
    for version, overlooked in [(text, "")] if args.exact else _versions(text):
        misfit = _find_misfit(compiled, version, vocabulary)
        if misfit is None or (known and _fits_as_tokens(compiled, version, known)):
            if overlooked:
                print_notes([f"overlooked {overlooked}; --exact would not"])
            print(f"{name}: fits")
            return EXIT_OK
        misfits.append(misfit)
    furthest = max(misfits, key=lambda misfit: locate(misfit.text, misfit.offset)[:2])
    print(f"{name}: {_report(furthest)}")
    return EXIT_NO_FIT


def _require_no_tokens(constraint: Constraint) -> None:
    """Without a tokenizer, a name would be unknown and an id would be taken for a byte."""
    try:
        grammar = read_constraint(constraint, solver(Limits()))
    except NoTokenizerError as error:
        raise NoTokenizerError(f"{error}\ngive one with --model") from None
    for node in reachable(grammar.start, between_terminals):
        if isinstance(node, ir.Terminal) and node.encoding is ir.Encoding.TOKEN:
            raise UsageError(f"the constraint names the token {node.name}; give its tokenizer with --model")


def _versions(text: str) -> Iterator[tuple[str, str]]:
    """The text, and then the text without what an editor may have added, with the name of that."""
    yield text, ""
    plain = with_plain_line_ends(text)
    if plain != text:
        yield plain, "the CRLF line ends"
    if plain.endswith("\n"):
        yield plain[:-1], "the final line break"


def _find_misfit(compiled: CompiledGrammar, text: str, vocabulary: Vocabulary) -> _Misfit | None:
    """The name of a special token is that token where it fits, and text elsewhere."""
    matcher: Any = compiled.continuation_matcher()
    offset = 0
    for piece, token_id in vocabulary.split_at_special_names(text):
        if token_id is None or not matcher.accept_token(token_id):
            data = piece.encode()
            fitting = matcher.accept_bytes(data)
            if fitting < len(data):
                # Without the part of a character that did fit.
                before = data[:fitting].decode(errors="ignore")
                matcher.accept_bytes(before.encode())
                return _Misfit(text, offset + len(before), matcher)
        offset += len(piece)
    return None if matcher.is_complete else _Misfit(text, len(text), matcher)


def _fits_as_tokens(compiled: CompiledGrammar, text: str, vocabulary: Vocabulary) -> bool:
    """As the tokenizer splits it, which is how a text meets an ordinary token that the constraint names."""
    pieces = vocabulary.split_at_special_names(text)
    data = b"".join(piece.encode() if id_ is None else reference_to(id_) for piece, id_ in pieces)
    ids, matcher = vocabulary.encode(data), compiled.continuation_matcher()
    is_whole = b"".join(vocabulary.tokens[id_] or reference_to(id_) for id_ in ids) == data
    return is_whole and all(map(matcher.accept_token, ids)) and matcher.is_complete


def _report(misfit: _Misfit) -> str:
    line, column, excerpt = locate(misfit.text, misfit.offset)
    char = misfit.text[misfit.offset : misfit.offset + 1]
    found = f"unexpected {char!r}" if char else "the text ends too early"
    lines = [f"line {line}, column {column}: {found}", excerpt, f"expected {_next_text(misfit.matcher)}"]
    if names := sorted(set(filter(None, misfit.matcher.expected()))):
        lines.append(f"as part of {_listing(names)}")
    return "\n".join(lines)


def _next_text(matcher: Any) -> str:
    if forced := matcher.forced_bytes().partition(_REFERENCE_START)[0].decode(errors="ignore"):
        return repr(forced[:_LONGEST_FORCED])
    allowed = sorted(matcher.next_bytes())
    options = []
    # Consecutive bytes have the same difference from their index.
    for _, pairs in groupby(
        enumerate(byte for byte in allowed if byte < 0x80), lambda pair: pair[1] - pair[0]
    ):
        run = [repr(chr(byte)) for _, byte in pairs]
        options += run if len(run) <= 3 else [f"{run[0]} to {run[-1]}"]
    if any(0x80 <= byte < _REFERENCE_START[0] for byte in allowed):
        options.append("certain characters outside ASCII")
    if _REFERENCE_START[0] in allowed:
        options.append("a token that the constraint names")
    if matcher.is_complete:
        options.append("the end of the text")
    return _listing(options, most=len(options))


def _listing(options: list[str], most: int = _MOST_NAMES) -> str:
    if len(options) > most:
        options = [*options[:most], f"{len(options) - most} more"]
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))
