"""Respells JSON that a model nests or labels otherwise than the constraint does."""

from __future__ import annotations

import re

from ...json_scanner import JsonScanner
from ..conflicts import REACH, Conflict, as_words
from ..cursor import Cursor
from ..guides import Enforcer
from ..rewriting import Rewriter, Steps
from ..slot import Slot
from .mentions import twin
from .thinking import put, write_freely

_LONGEST_CONTAINER = 48  # tokens
_LONGEST_WRAPPER = 12  # tokens
_WRAPPER = re.compile(rb'(\[\s*|\{\s*"[\w -]+"\s*:\s*)([\[{])')
_WRAPPER_START = re.compile(rb'\[\s*|\{\s*(?:"[\w -]*(?:"\s*(?::\s*)?)?)?')
_FIRST_KEY = re.compile(rb'\{\s*("[^"\\]*(?:"\s*(?::\s*)?)?|)\Z')


def first_key(cursor: Cursor, end: int) -> int | None:
    """Where the key begins that comes before an offset, if it is the first of its object."""
    found = _FIRST_KEY.search(cursor.text, max(0, end - REACH), end)
    return found.start(1) if found else None


def begins_wrapper(job: Rewriter, favourite: int) -> bool:
    """Whether the model may be about to wrap its answer: in `{"items": [` for a list, or `{"person": {`."""
    place = job.cursor.place
    if place.part != "answer" or job.has_aside or not job.cursor.has_json_answer:
        return False
    wanted = job.cursor.text[place.start : place.start + REACH] + job.vocabulary.tokens[favourite]
    return _WRAPPER_START.fullmatch(wanted) is not None and job.can_go_back_to(place.start)


def skip_wrapper(job: Rewriter, favourite: int) -> Steps[bool]:
    """If it is, the wrapper stays in its view, and the answer begins inside."""
    start, guide = job.cursor.place.start, job.guide
    written = bytes(job.cursor.text[start:])
    assert isinstance(guide, Enforcer)
    slot = job.conflicts.slot_at(guide, start, b"", (), is_json=True)
    if slot is None or not slot.takes_container:
        return False

    def is_over(*parts: bytes) -> bool:
        return not _WRAPPER_START.fullmatch(b"".join(parts))

    parts = yield from write_freely(job, written, favourite, is_over, _LONGEST_WRAPPER)
    found = _WRAPPER.match(b"".join(parts))
    if not (found and slot.fits(found[2])):
        job.see_answer()
        return False
    yield from job.write(job.encode(job.go_back(start), job.tokens))
    job.put_in_view(len(job.tokens), job.encode(found[1], job.history))
    return True


def unwrap(job: Rewriter, conflict: Conflict, slot: Slot, favourite: int) -> Steps[bool]:
    """The model opens a container where a plain value is due, and may finish it without the mask.

    `{"Peru": {"capital": "Lima"}}` becomes `{"Peru": "Lima"}`. `{"stock": {"nuts": 7, "bolts": 3}}` loses its
    only key. Where several values fit, the first is often not the one, so the model writes under the mask.
    """
    allowed, size = job.allowed_share((yield from job.look())), job.cursor.place.size
    key = first_key(job.cursor, min(conflict.start, size))

    def read(*parts: bytes) -> tuple[bytes, bytes | None, list[bytes | None]]:
        """The container so far, what follows it once it is closed, and its values as the slot takes them."""
        data, scanner = b"".join(parts)[max(0, conflict.start - size) :], JsonScanner()
        spans = [it for it in scanner.feed(data) if it.end <= (scanner.end or it.end)]
        words = (as_words(data[it.start : it.end]) for it in spans)
        after = data[scanner.end :].strip() if scanner.end else None
        return data[: scanner.end], after, [slot.spell(it) or twin(it, slot) for it in words]

    def is_over(*parts: bytes) -> bool:
        _, after, values = read(*parts)
        return bool(after) or (key is None and sum(map(bool, values)) > 1)

    data, after, values = read(*(yield from write_freely(job, b"", favourite, is_over, _LONGEST_CONTAINER)))
    fitting = [it for it in values if it]
    comma = b"," if after and after.startswith(b",") else b""  # without it the model may end the object here
    is_only_member = after is not None and not comma
    if len(fitting) > 1 and key and is_only_member and (yield from job.replace(key, data[1:-1].strip())):
        return True
    is_all = len(values) == 1
    is_saved = len(fitting) == 1 and after is not None and (is_all or not slot.takes_prose)
    is_saved = is_saved and (yield from put(job, conflict.start, slot, fitting[0], comma))
    if not is_saved:
        job.see_answer()
    if not (is_all if is_saved else slot.takes_prose):
        job.note_overruled(conflict, allowed, data.decode(errors="replace"))
    return is_saved


def take_as_key(job: Rewriter, conflict: Conflict, wanted: bytes, question: str) -> Steps[bool]:
    """For a table from names to numbers, `{"name": "Lev"` becomes `{"Lev":`."""
    key, words = first_key(job.cursor, min(conflict.start, job.cursor.place.size)), as_words(wanted)
    is_name = wanted.startswith(b'"') and words[:1].isalpha() and words.lower() in question.lower()
    return key is not None and is_name and (yield from job.replace(key, wanted + b":"))
