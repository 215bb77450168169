"""`extract`: the records of a document of any length.

The model is asked for the array of records of each piece. Small models end that array early, so the sentences
between its records are asked about again, without the others. Each such question is about less text than the
one before, and so the work for a piece has a bound. The same finishes an answer that was cut off.
"""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, get_args, get_origin

from ..chat.description import describe
from ..chat.prompts import TooLongError
from ..constraints import JsonObject, JsonSchema
from ..constraints.notes import warn_at_caller, warn_of
from ..errors import GenerationError, RequestError
from ..generation.options import Options
from ..generation.progress import progress_bar
from ..generation.result import Result
from ..generation.runner import Generation, optional_constraint, samples
from ..interface.values import parse
from .asking import Asker, NoQuoteError
from .hits import Hit, Hits
from .pieces import pieces, sentences
from .quoted import quoting_anything
from .records import Record, locate, merge
from .spelling import RecordsSpeller, is_blank

_PIECE_LENGTH = 1000
_SHORTEST_PIECE = 200
# It does not mention the empty array: a small model that is told of that gives nothing else.
_TASK = (
    "List the records in the user's text as a JSON array, in the order of the text. "
    "Take their values from the text."
)
_ITEM_START = re.compile(r"\s*[\[,]\s*")


class _Question(NamedTuple):
    piece: range
    """Of the sentences."""
    located: frozenset[str] = frozenset()
    """For sentences that the model passed over: the fields whose values it took from the text around them.

    To ask again invites it to invent, so a record counts only if these values stand in the text too.
    """


class Extraction:
    """One call of `extract`."""

    def __init__(
        self,
        asker: Asker,
        document: str,
        record: Any,
        instructions: str | None,
        options: Options,
        piece_length: int | None,
    ) -> None:
        if not isinstance(document, str):
            raise RequestError(f"the document must be a text, not a {type(document).__name__}", "document")
        if not isinstance(instructions, str | None):
            raise RequestError(f"instructions must be a text, not {instructions!r:.60}", "instructions")
        if piece_length is not None and (type(piece_length) is not int or piece_length < 20):
            name = "piece_length"
            raise RequestError(f"{name} must be an integer from 20 up, not {piece_length!r}", name)
        for name, needed in (("chat", True), ("enforce", True), ("continue_final_message", False)):
            if getattr(options, name) != needed:
                raise RequestError(f"extract needs {name}={needed}", name)
        self._asker, self._document = asker, document
        self._record = _read_record(record)
        warn_of(asker.grammar(quoting_anything(self._record)).notes)
        fields = describe(self._record).replace("Answer in JSON:", "A record is a")
        system = "\n\n".join(filter(None, [options.system, instructions, f"{_TASK} {fields}"]))
        self._options = replace(options, system=system, confidence=True, show_constraint=False)
        self._length = piece_length or self._usual_length()
        self._sentences = sentences(document, self._length // 2)
        self._waiting = deque(map(_Question, pieces(self._sentences, self._length)))
        self._asked: dict[Generation, _Question] = {}

    def run(self, batch_size: int, progress: bool | None) -> Hits:
        runner, answers = self._asker.runner, []
        with progress_bar(len(self._waiting), batch_size, progress, "piece") as bar:
            for job in runner.finish(self._next_job, batch_size):
                records = self._read(self._asked.pop(job), runner.result(job))
                answers += [records] if records else []
                bar.total = bar.n + 1 + len(self._asked) + len(self._waiting)
                bar.update()
        return Hits(filter(None, map(self._hit, merge(answers))), self._document)

    def _usual_length(self) -> int:
        """A model does best with pieces that are like its examples, and that leave it room."""
        lengths = sorted(map(len, self._asker.examples.texts)) if self._asker.examples else []
        length = max(_SHORTEST_PIECE, 2 * lengths[len(lengths) * 9 // 10]) if lengths else _PIECE_LENGTH
        return min(length, self._asker.runner.runtime.context_length or length)

    def _next_job(self) -> Generation | None:
        while self._waiting:
            question = self._waiting.popleft()
            start, end = self._span(question.piece)
            text = self._document[start:end].strip()
            try:
                job = self._job(text, start) if re.search(r"\w", text) else None
            except NoQuoteError:
                continue
            except TooLongError:
                if len(question.piece) == 1:
                    raise
                self._halve(question)
                continue
            if job:
                self._asked[job] = question
                return job
        return None

    def _job(self, text: str, start: int) -> Generation:
        asker, record = self._asker, self._record
        records = asker.bound(record, text).as_list()
        _, shots = asker.choose(
            text,
            (RecordsSpeller, record),
            lambda: RecordsSpeller(record, asker.runner.runtime.vocabulary, asker.grammar),
        )
        return asker.job_after(shots, text, records, samples(self._options, None, start)[0])

    def _read(self, question: _Question, result: Result) -> list[Record]:
        """Also asks what is left to ask."""
        piece = question.piece
        span, found = self._span(piece), self._sentences[piece.start : piece.stop]
        records = [
            Record(text, _below(f"/{number}", result.confidence or {}), span)
            for number, text in enumerate(_finished_items(result.text))
        ]
        records = locate([it for it in records if not is_blank(it.data)], self._document, found)
        records = [it for it in records if it.unlocated_fields().isdisjoint(question.located)]
        is_cut = result.finish_reason == "length"
        is_read = [
            any(it.start < end and start < it.end for it in records if it.spans) for start, end, _ in found
        ]
        if any(is_read) and (is_cut or all(it.spans for it in records)):
            located = {name for it in records for name in it.spans_by_field()}
            located = located.difference(*(it.unlocated_fields() for it in records))
            runs = groupby(piece, lambda at: is_read[at - piece.start])
            for run in [list(run) for was_read, run in runs if not was_read]:
                self._waiting.appendleft(_Question(range(run[0], run[-1] + 1), frozenset(located)))
        elif is_cut and len(piece) > 1:
            self._halve(question)
            return []
        if is_cut and len(piece) == 1 and not _only_repeats(result.text):
            warn_at_caller(f"the answer for the text at {span} was cut off; raise max_tokens", RuntimeWarning)
        return records

    def _halve(self, question: _Question) -> None:
        piece, middle = question.piece, len(question.piece) // 2
        for half in (piece[middle:], piece[: middle + (len(piece) > 2)]):
            self._waiting.appendleft(question._replace(piece=half))

    def _span(self, piece: range) -> tuple[int, int]:
        return self._sentences[piece[0]].start, self._sentences[piece[-1]].end

    def _hit(self, record: Record) -> Hit | None:
        try:
            return Hit(parse(self._record, record.text), record.spans, record.confidence)
        except GenerationError as error:
            warn_at_caller(
                f"the record {record.text:.200} at {record.start} is left out: {error}", RuntimeWarning
            )
            return None


def _read_record(wanted: Any) -> JsonSchema:
    """`list[Booking]` asks for just what `Booking` does."""
    is_list = get_origin(wanted) in (list, set, frozenset)
    record = optional_constraint(get_args(wanted)[0] if is_list else wanted)
    record = JsonSchema({"type": "object"}) if isinstance(record, JsonObject) else record
    if not isinstance(record, JsonSchema):
        raise RequestError(
            f"extract needs the type or the schema of a record, not {record!r:.60}; "
            "for words that fit a pattern, use Annotated[Quoted, Field(pattern=...)]"
        )
    return record


def _finished_items(array: str) -> Iterator[str]:
    """The text of each item of an array that may be cut off."""
    end, decoder = 0, json.JSONDecoder()
    while lead := _ITEM_START.match(array, end):
        try:
            _, end = decoder.raw_decode(array, lead.end())
        except ValueError:
            return
        if end < len(array) or not array[-1].isdigit():
            yield array[lead.end() : end]


def _only_repeats(array: str) -> bool:
    """Whether the model had begun to say again what it had said."""
    items = list(_finished_items(array))
    return len(items) > 2 * len({*items})


def _below(prefix: str, confidence: dict[str, float]) -> dict[str, float]:
    return {
        key.removeprefix(prefix): it for key, it in confidence.items() if f"{key}/".startswith(f"{prefix}/")
    }
