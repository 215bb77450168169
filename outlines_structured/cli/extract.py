"""`extract`: the records in documents of any length."""

from __future__ import annotations

import argparse
import re
import warnings
from bisect import bisect_right
from pathlib import Path
from typing import Any

from ..constraints import Constraint, JsonObject, JsonSchema
from ..errors import ConstraintWarning
from ..extraction.asking import Asker
from ..extraction.checkpoint import digest
from ..extraction.documents import Extraction
from ..extraction.hits import Hit
from ..extraction.tables import describe_job
from ..generation.loading import load
from ..generation.options import Options
from .exact_json import as_data, dumps, loads
from .examples import read_examples
from .files import read_text
from .generation_options import add_generation_options, add_runtime_option, options_from
from .options import (
    EXIT_NO_FIT,
    EXIT_OK,
    Subparsers,
    UsageError,
    add_model_options,
    add_schema_options,
    print_notes,
    schema_from,
)
from .output import Output, add_output_options


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "extract",
        help="find the records in documents of any length",
        description="Write a line of JSON for each record in the documents, with its place in the text.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="a document, or - for standard input")
    parser.add_argument(
        "--schema", required=True, help="that of one record: a file in JSON or YAML, or module:Class"
    )
    parser.add_argument("--instructions", metavar="TEXT", help="what the model is to look for")
    parser.add_argument("--piece-length", type=int, metavar="N", help="the most characters read at a time")
    add_model_options(parser)
    add_runtime_option(parser)
    add_output_options(parser)
    add_schema_options(parser)
    add_generation_options(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    options, record, output = options_from(args), schema_from(args), Output(args)
    if not isinstance(record, JsonSchema | JsonObject):
        raise UsageError(f"extract needs the schema of a record, and {args.schema} is none")
    examples = read_examples(args, record)
    # Files are read before the model is loaded, so that a mistake shows at once. Only a pipe's text is kept.
    piped = {path: text for path in args.files for text in [read_text(path, args.encoding)] if _is_pipe(path)}
    asker = Asker(load(args.model, runtime=args.runtime, backend=args.backend).runner, examples, args.shots)

    def job() -> dict[str, str]:
        asked = [args.instructions, args.piece_length, examples and dumps(examples), args.shots]
        return describe_job(Asker(asker.runner), record, options) | {
            "instructions or examples": digest(asked)
        }

    status = EXIT_OK
    noted: set[str] = set()
    with output.checkpoint(job) as checkpoint, output.writer() as write:
        for number, path in enumerate(args.files):
            document = piped[path] if path in piped else read_text(path, args.encoding)
            if not (checkpoint and (found := checkpoint.find(number, digest(document)))):
                found = _extract(asker, document, record, options, args)
                if checkpoint:
                    checkpoint.add(number, digest(document), found)
            for hit in found["hits"]:
                write({"file": path}, loads(hit))
            print_notes(note for note in found["notes"] if note not in noted)
            noted.update(found["notes"])
            print_notes(
                f"{path}: {it}" for it in found["losses"] or ["no record was found"] * (not found["hits"])
            )
            status = EXIT_NO_FIT if found["losses"] else status
    return status


def _is_pipe(path: str) -> bool:
    return path == "-" or not Path(path).is_file()


def _extract(
    asker: Asker, document: str, record: Constraint, options: Options, args: argparse.Namespace
) -> dict[str, list[str]]:
    """The hits as JSON text, the constraint's notes, and what was cut off or left out."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        extraction = Extraction(asker, document, record, args.instructions, options, args.piece_length)
        hits = extraction.run(args.batch_size, None)
    line_starts = [0, *(match.end() for match in re.finditer("\n", document))]
    return {
        "hits": [dumps(_fields(hit, line_starts)) for hit in hits],
        "notes": [str(it.message) for it in caught if it.category is ConstraintWarning],
        "losses": [str(it.message) for it in caught if it.category is RuntimeWarning],
    }


def _fields(hit: Hit, line_starts: list[int]) -> dict[str, Any]:
    line = bisect_right(line_starts, min(hit.spans.values())[0]) if hit.spans else None
    return {"line": line, "value": as_data(hit.value), "spans": hit.spans, "confidence": hit.confidence}
