"""`outlines-structured convert`: write a constraint in another notation."""

from __future__ import annotations

import argparse

from ..convert import gbnf_with_notes
from ..limits import Limits
from .options import (
    EXIT_OK,
    Subparsers,
    add_constraint_options,
    ignore_model_options,
    print_notes,
    required_constraint_from,
)
from .tokenizer import vocabulary_if_needed


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "convert",
        help="write a constraint as GBNF, for llama.cpp",
        description="Write a constraint as GBNF. What GBNF cannot say is narrowed, with a note, or refused.",
    )
    parser.add_argument("--to", required=True, choices=("gbnf",), help="the notation to write")
    add_constraint_options(parser)
    ignore_model_options(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    constraint = required_constraint_from(args)
    text, notes = gbnf_with_notes(constraint, Limits(), vocabulary_if_needed(args.model, constraint))
    print_notes(notes)
    print(text, end="")
    return EXIT_OK
