"""The flags of `generate` and `extract` that stand for the options of a generation."""

from __future__ import annotations

import argparse
import json
from typing import Any

from ..chat.effort import BUDGETS
from ..chat.named import NAMED
from ..extraction.examples import SHOTS
from ..generation.loading import RUNTIMES
from ..generation.options import OPTION_NAMES, Options
from ..generation.runner import BATCH_SIZE, checked_batch_size


def options_from(args: argparse.Namespace) -> Options:
    checked_batch_size(args.batch_size)
    return Options(**{name: getattr(args, name) for name in OPTION_NAMES if name in args})


def add_runtime_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runtime", choices=RUNTIMES, help="(default: mlx on Apple Silicon, otherwise transformers)"
    )


def add_generation_options(parser: argparse.ArgumentParser) -> None:
    """Those that both commands take."""
    parser.add_argument(
        "--encoding", type=_encoding, metavar="NAME", help="of texts and examples in no UTF, such as cp1252"
    )
    group = parser.add_argument_group("generation")
    group.add_argument(
        "--max-tokens",
        "--max-new-tokens",
        type=int,
        metavar="N",
        default=Options.max_tokens,
        help="(default: %(default)s)",
    )
    group.add_argument(
        "--temperature",
        "--temp",
        type=float,
        metavar="T",
        help="0 is greedy (default: 0, or 1 with any of the next four, or with -n)",
    )
    group.add_argument("--top-p", type=float, metavar="P", help="sample from this much of the probability")
    group.add_argument("--top-k", type=int, metavar="K", help="sample from this many tokens")
    group.add_argument(
        "--min-p", type=float, metavar="P", help="leave out tokens below this share of the best"
    )
    group.add_argument("--seed", type=int, metavar="N", help="make sampling repeatable")
    group.add_argument("--start-after", metavar="MARKER", help="leave the text free up to this marker")
    group.add_argument("--max-reasoning-tokens", type=int, metavar="N", help="then end the reasoning")
    group.add_argument(
        "--no-drafts", dest="drafts", action="store_false", help="take one token for each forward pass"
    )
    group.add_argument(
        "--batch-size",
        type=int,
        metavar="N",
        default=BATCH_SIZE,
        help="answers at a time (default: %(default)s)",
    )
    group.add_argument("--system", metavar="TEXT", help="a system message")
    add_template_options(group)
    group.add_argument("--generation-config", action="store_true", help="take the model's own settings")
    group.add_argument("--logit-bias", type=_json, metavar="JSON", help="a number to add for each token id")
    group.add_argument("--repetition-penalty", type=float, metavar="X", help="above 1, repeats are rarer")
    group.add_argument(
        "--presence-penalty", type=float, metavar="X", help="taken off a token once it is written"
    )
    group.add_argument(
        "--frequency-penalty", type=float, metavar="X", help="taken off each time it is written"
    )

    group = parser.add_argument_group("right answers")
    group.add_argument("--examples", metavar="FILE", help="texts with their values; the nearest are shown")
    group.add_argument("--shots", type=int, metavar="N", help=f"how many examples to show (default: {SHOTS})")
    group.add_argument(
        "--retries",
        type=int,
        metavar="N",
        default=Options.retries,
        help="when a class's validator objects (default: %(default)s)",
    )
    group.add_argument("--no-repair", dest="repair", action="store_false", help="let the mask alone decide")
    group.add_argument("--beams", type=int, metavar="K", default=1, help="look for the likeliest valid text")


def add_answer_options(parser: argparse.ArgumentParser) -> None:
    """Those of `generate` alone."""
    group = parser.add_argument_group("prompt and answer")
    group.add_argument("--show-constraint", action="store_true", help="describe the constraint in the prompt")
    group.add_argument(
        "--no-chat", dest="chat", action="store_false", help="do not apply the chat template to a text"
    )
    group.add_argument(
        "--continue-final-message", action="store_true", help="go on from the assistant's last message"
    )
    group.add_argument(
        "--stop", action="append", default=[], metavar="TEXT", help="end a free text here; can be repeated"
    )
    group.add_argument("--close-by-limit", action="store_true", help="finish the text within --max-tokens")
    group.add_argument(
        "--no-enforce", dest="enforce", action="store_false", help="use the constraint only for drafts"
    )
    group.add_argument(
        "-n", "--n", type=int, metavar="N", help="draw this many answers, a JSON line for each"
    )
    group.add_argument(
        "--classify", nargs="+", metavar="OPTION", help="print JSON, with each one's probability"
    )
    group.add_argument("--confidence", action="store_true", help="print JSON, with each value's probability")
    group.add_argument(
        "--logprobs", type=int, metavar="K", help="print JSON, with each token's logprob and the K likeliest"
    )
    group.add_argument("--explain", action="store_true", help="say what the mask did, on standard error")
    group.add_argument("--stats", action="store_true", help="print the counts of tokens and forward passes")


def add_template_options(group: Any) -> None:
    group.add_argument(
        "--chat-template-kwargs", type=_json, metavar="JSON", help="the chat template's variables"
    )
    group.add_argument("--reasoning-effort", choices=BUDGETS, help="how hard the model is to think")
    group.add_argument("--tool-format", choices=NAMED, help="for a template whose format cannot be learned")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from None


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no encoding of text") from None
    return name
