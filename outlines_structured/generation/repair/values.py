"""Respells a value that the model began in a way of its own."""

from __future__ import annotations

import re

from ..conflicts import Conflict
from ..guides import Enforcer
from ..probabilities import likeliest
from ..rewriting import Rewriter, Steps
from ..runtimes.base import Logits
from ..slot import Slot
from .mentions import twin
from .objects import take_as_key
from .thinking import put, write_freely
from .thoughts import ThoughtReader, is_refusal, question_in

_LONGEST_VALUE = 48  # tokens
_MOST_ALTERNATIVES = 32
_JSON_VALUE = re.compile(
    rb""""(?:[^"\\]|\\.)*" | '[^']*'(?!\w)
       | (?!["']) (?:[^,}\])\n] | (?<=\d),(?=\d))*+ (?=[}\])\n] | ,. | (?<!\d),)""",
    re.DOTALL | re.VERBOSE,
)
_LITERALS = {b"None": b"null", b"True": b"true", b"False": b"false"}
_LINE = re.compile(rb"[^\n]+?(?=\n|</)")


def respell_value(job: Rewriter, conflict: Conflict, slot: Slot, favourite: int, prompt: str) -> Steps[None]:
    """The model finishes the value without the mask. If that has no twin, the mask decides after all."""
    own, written = (yield from job.look()), bytes(job.cursor.text[conflict.start :])
    allowed = job.allowed_share(own)
    wanted, rest = yield from _finish(job, conflict, slot, favourite)
    words, is_new = conflict.words(wanted), wanted.strip() != written
    has_meaning = is_new and not (slot.is_json and wanted.strip() in (b"null", b"None"))  # those are no text
    value, is_doubtful = _literal(wanted, slot) or (twin(words, slot) if has_meaning else None), False
    if has_meaning and value is None and not slot.takes_prose:
        answers = ThoughtReader(slot, prompt).answers(words)
        if answers.is_ranked:
            value, is_doubtful = answers.mentions[0].value, answers.is_guess
        elif len({(it.start, it.end) for it in answers.mentions}) == 1:
            value = answers.mentions[0].value
            is_doubtful = answers.is_guess or len(answers.mentions) > 1 or slot.takes_any_word()
    if value and (yield from put(job, conflict.start, slot, value, rest)):
        if is_doubtful:
            job.note_overruled(conflict, allowed, words)
        return
    if slot.takes_only_numbers and (yield from take_as_key(job, conflict, wanted, question_in(prompt))):
        return
    job.see_answer()
    content = written.removeprefix(b'"') if slot.is_json else written
    if slot.is_root and written and slot.is_last_word(written):  # any more would be the mask's choice alone
        job.finish_reason = "stop"
    elif content.isalnum() and wanted[len(written) :].startswith(b" ") and not slot.is_whole(written):
        yield from _begin_otherwise(job, job.cursor.place.size - len(content))
    elif not (yield from respell_truth(job, conflict, slot, own)):
        job.write_choice(own, notes=False)
    if is_new or not (slot.is_root or conflict.is_doubtful):
        job.note_overruled(conflict, allowed, words)


def respell_token(job: Rewriter, conflict: Conflict, slot: Slot, logits: Logits) -> Steps[bool]:
    """Under sampling, for a value that is one word, such as `None`. The word is drawn, as any token is."""

    def twin_of(data: bytes) -> bytes | None:
        word = data.strip().decode(errors="replace")
        return _literal(data, slot) or (
            twin(word, slot) if word.isalpha() and not slot.takes_any_word() else None
        )

    if conflict.start < job.cursor.place.size or not twin_of(conflict.wanted):
        return False
    drawn = job.sample(logits)
    if isinstance(job.guide, Enforcer) and job.guide.allows(drawn):
        return (yield from job.replace(job.cursor.place.size, job.vocabulary.tokens[drawn]))
    value = twin_of(job.vocabulary.tokens[drawn])
    return value is not None and (yield from put(job, conflict.start, slot, value))


def respell_truth(job: Rewriter, conflict: Conflict, slot: Slot, own: Logits) -> Steps[bool]:
    """Where a truth is due, the likeliest word for one counts: "No" may be far likelier than `false`."""
    if conflict.start < job.cursor.place.size or not slot.takes_truths:
        return False
    ranked = likeliest(job.runtime.arrays.log_softmax(job.penalties.apply(own)), _MOST_ALTERNATIVES)
    words = (job.vocabulary.tokens[token].decode(errors="replace").strip() for token in ranked)
    value = next(filter(None, (twin(word, slot) for word in words if word.isalpha())), None)
    return value is not None and (yield from put(job, conflict.start, slot, value))


def _literal(wanted: bytes, slot: Slot) -> bytes | None:
    """JSON's word for one of Python's, even where a string would do."""
    word = _LITERALS.get(wanted.strip())
    return word if word and slot.is_json and slot.is_whole(word) else None


def _finish(job: Rewriter, conflict: Conflict, slot: Slot, favourite: int) -> Steps[tuple[bytes, bytes]]:
    """The value as the model would have it, and the rest of the token that ends it."""
    end, text = _JSON_VALUE if slot.is_json else _LINE, job.cursor.text
    skip = max(0, conflict.start - len(text))

    def is_over(said: bytes, following: bytes) -> bool:
        data = (said + following)[skip:]
        return end.match(data) is not None or is_refusal(data.decode(errors="replace"))

    said, following = yield from write_freely(
        job, bytes(text[conflict.start :]), favourite, is_over, _LONGEST_VALUE
    )
    found = end.match(data := (said + following)[skip:])
    return (found[0], data[found.end() :]) if found else (data, b"")


def _begin_otherwise(job: Rewriter, offset: int) -> Steps[None]:
    """The token at the offset began a phrase that does not fit, so the value begins with the next best."""
    token = job.tokens[job.cursor.tokens_before(offset)]
    job.go_back(offset)
    own = yield from job.look()
    assert isinstance(job.guide, Enforcer)
    job.guide.avoid(token)
    job.write_choice(own, notes=False)
