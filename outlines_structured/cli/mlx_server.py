"""`mlx-server`: mlx-lm's own server, with formats and tool choices enforced."""

from __future__ import annotations

import argparse
import sys

from ..chat.named import NAMED
from ..extras import import_extra
from .options import EXIT_OK, Subparsers


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "mlx-server",
        help="run mlx-lm's server, and enforce response_format and tool_choice",
        add_help=False,
        prefix_chars="\0",  # every flag but --tool-format is mlx-lm's, --help too
    )
    parser.add_argument("flags", nargs=argparse.REMAINDER)
    parser.set_defaults(prog=parser.prog)
    return parser


def run(args: argparse.Namespace) -> int:
    own = argparse.ArgumentParser(args.prog, add_help=False, allow_abbrev=False)
    own.add_argument("--tool-format", choices=NAMED)
    known, flags = own.parse_known_args(args.flags)
    server = import_extra("mlx_lm.server", "mlx")
    import_extra("outlines_structured.integrations.mlx_server._patch", "mlx").install(
        server, known.tool_format
    )
    sys.argv = [args.prog, *flags]
    server.main()
    return EXIT_OK
