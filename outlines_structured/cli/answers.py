"""Runs the rows of `generate`, and turns what the model gave into the fields of their lines."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from ..chat import Reply
from ..constraints import Constraint
from ..errors import Error
from ..extraction.asking import Asker
from ..extraction.checkpoint import digest
from ..extraction.quoted import quoting_anything
from ..extraction.rows import Request, run_rows
from ..extraction.tables import describe_job
from ..generation.classify import Classification
from ..generation.options import Options
from ..generation.probabilities import finite
from ..generation.result import Logprob, Result
from ..generation.runner import Generation, samples
from .exact_json import dumps, loads, with_digits_of
from .options import EXIT_ERROR, EXIT_NO_FIT, EXIT_OK, UsageError, print_notes
from .output import Output, Write
from .rows import InputRow

_MOST_NOTES = 1000


class Answerer:
    """One run of the command. What is wrong for all rows alike is raised when it is made."""

    def __init__(
        self, asker: Asker, constraint: Constraint | None, options: Options, args: argparse.Namespace
    ) -> None:
        self._asker, self._constraint, self._options, self._args = asker, constraint, options, args
        self._classify = asker.classifier(args.classify) if args.classify else None
        self._noted: set[str] = set()
        if constraint is not None and options.enforce:
            self._note("", asker.runner.notes(quoting_anything(constraint), options, asker.compile))
        if constraint is not None:
            asker.lesson(constraint)

    def run(self, rows: Iterable[InputRow], output: Output) -> int:
        """Returns the exit code."""
        args, status = self._args, EXIT_OK
        requests = (_Sample(self, row, it) for row in rows for it in samples(row.options, args.n))
        # On a terminal the lines themselves show the progress, and a bar would be mixed up with them.
        progress = None if args.input and (output.path or not sys.stdout.isatty()) else False
        failed: InputRow | None = None
        with output.checkpoint(self._job) as checkpoint, output.writer() as write:
            for sample, outcome in run_rows(
                self._asker.runner, requests, checkpoint, args.batch_size, progress
            ):
                row = sample.row
                if not isinstance(outcome, Exception):
                    write(row.copied, outcome)
                    if "finish_reason" in outcome:
                        end = outcome["finish_reason"], outcome["stats"]["tokens"]
                        status = max(status, report_end(*end, row.options, f"{row.place}: "))
                elif row is not failed:  # one line says it for all the row's samples
                    failed, status = row, report_error(row, outcome, write)
        return status

    def start(self, row: InputRow, options: Options) -> Generation | Classification:
        if self._classify:
            if row.constraint:
                raise UsageError("--classify takes no constraint")
            return self._classify(row.prompt, options)
        job = self._asker.job(row.prompt, row.constraint, options)
        if options.enforce:
            self._note(f"{row.place}: ", job.notes)
        return job

    def fields(self, row: InputRow, task: Generation | Classification) -> dict[str, Any]:
        if isinstance(task, Classification):
            shares = task.result()
            return {"value": max(shares, key=shares.__getitem__), "probabilities": shares}
        result = self._asker.runner.result(task)
        if self._args.explain:
            print(f"{row.place}: {result.explain()}", file=sys.stderr)
        return _fields(result)

    def _job(self) -> dict[str, str]:
        args = self._args
        job = describe_job(self._asker, self._constraint, self._options)
        return job | {"template": digest(args.template), "n or labels": digest([args.n, args.classify])}

    def _note(self, place: str, notes: Iterable[str]) -> None:
        new = [note for note in notes if note not in self._noted and len(self._noted) < _MOST_NOTES]
        self._noted.update(new)
        print_notes(place + note for note in new)


@dataclass
class _Sample(Request[dict[str, Any]]):
    """One answer to a row."""

    answerer: Answerer
    row: InputRow
    options: Options

    def key(self) -> str:
        if self.row.error:
            raise self.row.error
        return digest([self.row.prompt, self.row.own])

    def start(self) -> Generation | Classification:
        if self.row.error:
            raise self.row.error
        return self.answerer.start(self.row, self.options)

    def finish(self, task: Generation | Classification) -> tuple[dict[str, Any], str]:
        """The checkpoint gets the fields as text, in which numbers keep their digits."""
        fields = self.answerer.fields(self.row, task)
        return fields, dumps(fields)

    def restore(self, data: str) -> dict[str, Any]:
        return dict(loads(data))


def report_error(row: InputRow, error: Exception, write: Write) -> int:
    kind = "" if isinstance(error, Error | ValueError | RecursionError) else f"{type(error).__name__}: "
    message = f"{row.place}: {kind}{error}"
    write(row.copied, {"error": message})
    print(message, file=sys.stderr)
    return EXIT_ERROR


def report_end(finish_reason: str, tokens: int, options: Options, place: str = "") -> int:
    """Says so if the tokens ran out, and returns the exit code."""
    if finish_reason == "stop":
        return EXIT_OK
    what = "closed early" if options.close_by_limit else "cut off"
    print(f"{place}the text was {what} at {tokens} tokens; raise --max-tokens", file=sys.stderr)
    return EXIT_OK if options.close_by_limit else EXIT_NO_FIT


def _fields(result: Result) -> dict[str, Any]:
    value = asdict(result.value) if isinstance(result.value, Reply) else result.value
    value = with_digits_of(result.text, value)
    answer = {"text": result.text, "value": value, "finish_reason": result.finish_reason}
    if result.reasoning is not None:
        answer["reasoning"] = result.reasoning
    if result.overruled:
        answer["overruled"] = list(map(asdict, result.overruled))
    if result.confidence is not None:
        answer["confidence"] = result.confidence
    if result.logprobs is not None:
        answer["logprobs"] = [{**_token(it), "top": list(map(_token, it.top))} for it in result.logprobs]
    return {**answer, "stats": asdict(result.stats)}


def _token(token: Logprob) -> dict[str, Any]:
    return {"token": token.token, "token_id": token.token_id, "logprob": finite(token)}
