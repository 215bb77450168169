"""For an answer that the mask made begin as a JSON container, where the model would have written prose.

Most such answers are fine, and a thought costs many passes. So the model gets its thought only if it is
unsure of the first value, is overruled in it, or leaves the container empty. Until then a stream waits.
"""

from __future__ import annotations

import json
import math
import re
from functools import partial

import numpy as np

from ...constraints import JsonSchema
from ...lazy import lazy
from ..conflicts import REACH, Conflict
from ..guides import Enforcer
from ..rewriting import Rewriter, Steps
from ..runtimes.base import Logits
from ..slot import NONSENSE, Slot
from .fillers import number_tokens
from .lists import Items, find_items, has_listed_all
from .thinking import LONGEST_THOUGHT, SURE, IsEnough, as_aside, put, take_answer, think
from .thoughts import (
    ThoughtReader,
    is_data_next,
    is_denial,
    is_lead_in,
    is_refusal,
    leads_to_data,
    question_in,
)

_AFTER_A_VALUE = (b",", b"}", b"]")
_VERY_SURE = math.log(0.9)
_ANY_KEY = b'{"' + NONSENSE.encode()


class Prose:
    """Watches one answer until its first value `is_settled`.

    Args:
        start: The offset at which the container opened.
        token: The one with which the prose would have begun.
        allowed: The probability that the mask left there.
        said: All of the prose, if it was written as a preamble. The model then has it in view.
    """

    def __init__(
        self, job: Rewriter, prompt: str, start: int, token: int, allowed: float, said: str | None = None
    ) -> None:
        self.start = start
        self.is_settled = False
        self._job, self._prompt = job, prompt
        self._token, self._allowed, self._said = token, allowed, said

    @lazy
    def _fields(self) -> int:
        return declared_fields(self._job)

    def check(self, own: Logits) -> Steps[None]:
        """After each token of the answer, which was chosen from these logits."""
        job, cursor = self._job, self._job.cursor
        scanner, first = cursor.place.scanner, cursor.values[0] if cursor.values else None
        start = first.start if first else scanner.start if scanner else None
        assert isinstance(job.guide, Enforcer)
        if scanner and start is None and scanner.path == (None,) and scanner.in_string:
            return (yield from self._check_key(own))
        if scanner is None or start is None:
            self.is_settled = cursor.place.size - self.start > 2 * REACH
            return None
        pointer = first.pointer if first else scanner.pointer
        is_empty_list = cursor.text.startswith(b"[", start)
        if is_empty_list:
            pointer, start = f"{pointer}/0", start + 1
        slot = job.conflicts.slot_at(job.guide, start, b"", _AFTER_A_VALUE, is_json=True)
        is_in_value, token = first is None or first.end > cursor.places[-2].size, job.tokens[-1]
        has_content = is_in_value and re.search(rb"\w", job.vocabulary.tokens[token])
        has_doubt = has_content and self._is_unsure(own) if is_in_value else self._would_go_on(own)
        if slot and cursor.text.startswith(b"{", start) and slot.fits(_ANY_KEY):
            yield from self._think_of_members(Conflict(pointer, start, b"", slot), is_empty=True)
        elif slot and (is_empty_list or has_doubt):
            yield from self.think_of(Conflict(pointer, start, b"", slot))
        elif first or not slot or (slot.takes_prose and (has_content or not pointer.endswith("/0"))):
            self.is_settled = True
        return None

    def think_of(self, conflict: Conflict) -> Steps[bool]:
        """False if a thought would not help with this value."""
        job, slot, self.is_settled = self._job, conflict.slot, True
        if not slot or slot.takes_container or any(it.end <= conflict.start for it in job.cursor.values):
            return False
        # Beside other fields, a thought does not say which of its items are this list's.
        if conflict.pointer == "/0" or (re.fullmatch("/[^/]*/0", conflict.pointer) and self._fields == 1):
            yield from self._think_of_items(conflict, slot)
            return True
        if slot.takes_prose or conflict.pointer.endswith("/0"):
            return False
        reader = ThoughtReader(slot, self._prompt)
        if self._said is not None:
            is_clear = len(reader.answers(self._said).mentions) == 1
            return is_clear and (yield from take_answer(job, conflict, reader, self._said, self._allowed))
        if is_lead_in(job.vocabulary.tokens[self._token]):
            return False
        thought, tokens = yield from self._think(reader.is_over)
        is_its_value = self._fields == 1 or reader.says_one_value(thought)
        if not (is_its_value and (yield from take_answer(job, conflict, reader, thought, self._allowed))):
            self._write_anew(conflict.start, thought, tokens)
        return True

    def _is_unsure(self, own: Logits) -> bool:
        """A record of one field says no more than the prose would, so there the model has to be surer."""
        job = self._job
        logprob = float(job.runtime.arrays.log_softmax(own)[job.tokens[-1]])
        return logprob < SURE or (logprob < _VERY_SURE and self._fields == 1)

    def _would_go_on(self, own: Logits) -> bool:
        """Whether the number that has just ended might as well have had more digits."""
        job = self._job
        scores = job.runtime.arrays.log_softmax(own)[job.vocabulary.derived(number_tokens)]
        return bool(np.exp(scores).sum() > 1 - math.exp(_VERY_SURE))

    def _check_key(self, own: Logits) -> Steps[None]:
        """In an object that takes any key, the keys are part of the answer."""
        job = self._job
        assert isinstance(job.guide, Enforcer)
        self.is_settled = job.cursor.place.size - self.start > 2 * REACH
        if re.search(rb"\w", job.vocabulary.tokens[job.tokens[-1]]) and self._is_unsure(own):
            slot = job.conflicts.slot_at(job.guide, self.start, b"", (), is_json=True)
            if slot and slot.fits(_ANY_KEY) and not self._fields:
                yield from self._think_of_members(Conflict("", self.start, b"", slot), is_empty=False)

    def _think_of_items(self, conflict: Conflict, slot: Slot) -> Steps[None]:
        """Even after "Here are", since a list is more often given in words than in JSON."""
        job, start, question = self._job, conflict.start, question_in(self._prompt)
        thought, tokens = yield from self._think(partial(has_listed_all, slot=slot, question=question))
        is_answer = not (leads_to_data(thought) or is_refusal(thought))
        # The line that leads to the data tends to repeat the question.
        said = thought if is_answer else thought.rstrip().rpartition(":")[0].rpartition("\n")[0]
        items = find_items(said, slot, question) if len(tokens) < LONGEST_THOUGHT else Items([])
        whole = Conflict(conflict.pointer[:-2], job.cursor.text.rindex(b"[", 0, start), b"", None)
        is_taken = bool(items.values) and (is_answer or not items.is_guess)
        is_taken = is_taken and (yield from put(job, start, slot, b", ".join(items.values) + b"]"))
        if not is_taken and slot.takes_prose and is_answer:  # it would copy the thought's sentences as items
            job.see_answer()
        elif not is_taken:
            self._write_anew(start, thought, tokens)
        if items.is_guess if is_taken else is_answer and not is_denial(thought):
            job.note_overruled(whole, self._allowed, thought)

    def _think_of_members(self, conflict: Conflict, *, is_empty: bool) -> Steps[None]:
        """Of an object that takes any key. One that the model left empty is not made to have a member."""
        job, self.is_settled = self._job, True
        thought, tokens = yield from self._think(is_data_next)
        if is_denial(thought) or is_refusal(thought):
            job.see_answer()
            return
        self._write_anew(conflict.start, thought, tokens)
        if is_empty and not leads_to_data(thought):
            job.note_overruled(conflict, self._allowed, thought)
        elif conflict.slot:
            yield from put(job, conflict.start, conflict.slot, b'{"', is_whole=False)

    def _think(self, is_enough: IsEnough) -> Steps[tuple[str, list[int]]]:
        job = self._job
        if self._said is not None:
            return self._said, job.encode(self._said.encode())
        first = job.view_before(self.start)
        job.see(job.history[:first])
        thought = yield from think(job, b"", self._token, is_enough)
        return thought, job.history[first:]

    def _write_anew(self, start: int, thought: str, tokens: list[int]) -> None:
        """From `start` on, by a model that reads the thought before the answer."""
        job = self._job
        if is_refusal(thought):
            job.see_answer()
        else:
            job.go_back(start)
            job.put_in_view(job.cursor.tokens_before(self.start), as_aside(job, tokens, thought))


def declared_fields(job: Rewriter) -> int:
    """How many keys the answer's schema declares."""
    schema = json.loads(job.turn.answer.text) if isinstance(job.turn.answer, JsonSchema) else None
    return len(schema.get("properties", ())) if isinstance(schema, dict) else 0
