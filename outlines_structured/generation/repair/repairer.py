"""Decodes under the mask, and steps in where the mask forbids the model's likeliest token, its *favourite*.

Plain masked decoding takes the best token that is left, and the model goes on from words that it never meant:
the "9" of "9 plus 6 is 15" becomes the answer. Here the model may finish, and what it said is respelled:

- In a JSON string, a character that needs an escape gets one (escapes.py).
- In a value, the model writes on without the mask to the value's end. `11 November 2023` then has a *twin*
  that fits, `2023-11-11`, and the answer goes on as if the model had written that (values.py).
- In the place of the whole answer, the model writes a *thought*, and the value is taken from that. If the
  thought has several, the model chooses. If it has none, the model answers with it in view (thinking.py).
- Prose that leads to no call is such a thought too, and so is prose in the place of a container (prose.py).
- JSON that is nested or labelled otherwise than the constraint has it is put in its shape (objects.py).

All that is written goes through the matcher, so the text always fits. Each value is tried a fixed number of
times, and what is not saved is noted as overruled. Under sampling only single tokens are respelled.
"""

from __future__ import annotations

import re
from collections import Counter

from ...chat.prompts import Prompt
from ...interface import CompiledGrammar
from ...lazy import lazy
from ..conflicts import REACH, Conflict, open_argument
from ..guides import Enforcer
from ..options import Options
from ..result import Logprob
from ..rewriting import Rewriter, Steps
from ..runtimes.base import Logits, Runtime
from ..slot import NONSENSE, Slot
from .escapes import mend, undecided_from
from .fillers import avoid_blanks, avoid_fillers, is_idling
from .healing import heal, open_tails
from .loops import Loops
from .objects import begins_wrapper, first_key, skip_wrapper, unwrap
from .prose import Prose, declared_fields
from .thinking import CUE, as_aside, put, take_answer, think
from .thoughts import (
    MESSAGE_BREAK,
    ThoughtReader,
    is_refusal,
    opens_code,
)
from .values import respell_token, respell_truth, respell_value

_LONGEST_PREAMBLE = 2048  # bytes
_OWN_WORDS = 3  # after so many that fit, the model is writing the answer itself


class Repairer(Rewriter):
    def __init__(
        self,
        runtime: Runtime,
        prompt: Prompt,
        options: Options,
        compiled: CompiledGrammar | None = None,
        answer: CompiledGrammar | None = None,
    ) -> None:
        """`answer` is the grammar of the answer alone, where the model may choose between that and a call."""
        super().__init__(runtime, prompt.ids, options, prompt.turn, compiled)
        self._given = prompt
        self._answer = answer
        self._is_greedy = not self.options.sampling_temperature
        self._is_off_course = False  # whether the mask has overruled the model yet
        self._has_tried_wrapper = False
        self._unwrapped: set[str] = set()  # the pointers at which that was tried
        self._loops = Loops(self.cursor)
        self._tries: Counter[int] = Counter()  # by the offset of the value
        self._prose: Prose | None = None
        self._tails = open_tails(self.history, self.vocabulary) if prompt.is_open else []
        if self._tails:
            self.known = self.history[-self._tails[0].count :]
            del self.history[-self._tails[0].count :]

    def step(self) -> Steps[None]:
        if tails := self._tails:
            self._tails = []
            return (yield from heal(self, tails))
        own = yield from self.look()
        favourite = self.refused_favourite(own)
        self._is_off_course = self._is_off_course or favourite is not None
        if self._is_greedy and self._is_off_course and is_idling(self.cursor):
            avoid_blanks(self)
            return self.write_choice(own, notes=False)
        if favourite is None or not (yield from self._repair(own, favourite)):
            self.write_choice(own)
        if self._prose and not self._prose.is_settled and self.cursor.place.size > self._prose.start:
            yield from self._prose.check(own)
        self._prose = None if self._prose and self._prose.is_settled else self._prose
        if self._is_greedy and self.finish_reason != "stop":
            yield from self._end_loop()
        return None

    def write_choice(self, own: Logits, *, notes: bool = True) -> None:
        if self._is_greedy and (favourite := self.refused_favourite(own)) is not None:
            avoid_fillers(self, favourite)
        super().write_choice(own, notes=notes)

    def go_back(self, offset: int) -> bytes:
        lead = super().go_back(offset)
        self._loops.go_back()
        return lead

    def held_from(self) -> int:
        cursor, guide = self.cursor, self.guide
        place, text = cursor.place, cursor.text
        if not isinstance(guide, Enforcer) or place.part == "reasoning":
            return place.size
        if self._prose:
            return self._prose.start
        if self._answer and place.part == "frame":
            return place.size - REACH
        if self._may_be_preamble and place.size - place.start <= _LONGEST_PREAMBLE:
            return place.start
        if not self._is_greedy:
            return undecided_from(cursor)
        held, start = min(undecided_from(cursor), self._loops.held_from()), self._open_value
        if place.scanner and (key := first_key(cursor, place.size if start is None else start)):
            start = text.rindex(b"{", 0, key)
        if start is None or place.size - start > REACH or not self.can_go_back_to(start):
            return held
        is_own = place.part == "answer" and not place.scanner and len(text[start:].split()) > _OWN_WORDS
        is_free = self._open_value is not None and guide.takes(NONSENSE.encode())
        return held if is_own or is_free else min(held, start)

    def _write(self, token: int, logprob: Logprob | None, skip: int = 0) -> None:
        super()._write(token, logprob, skip)
        self._loops.read()

    @lazy
    def _prompt(self) -> str:
        """What the model was given, with the user's last message at the end."""
        messages = [it for it in self._given.messages or () if it["role"] != "assistant"]
        asked = [it for it in messages if it["role"] == "user"][-1:]
        texts = [str(it["content"]) for it in (*(it for it in messages if it not in asked), *asked)]
        return MESSAGE_BREAK.join(texts) or str(self._given.text)

    @property
    def _open_value(self) -> int | None:
        """Where the value begins that the next token may belong to."""
        place, style = self.cursor.place, self.turn.format.style
        if place.scanner and re.fullmatch(rb"\d,", self.cursor.text[-2:]) and place.scanner.in_key:
            return None if place.scanner.in_string else self.cursor.values[-1].start
        if place.scanner:
            return place.scanner.start
        if place.part == "arguments" and style:
            return open_argument(self.cursor, style)[1]
        return place.start if place.part == "answer" else None

    @property
    def _may_be_preamble(self) -> bool:
        """Whether the turn is in content that may be no answer."""
        scanner = self.cursor.place.scanner
        is_in_container = scanner is not None and bool(scanner.path or scanner.end)
        return (
            self._answer is not None and self.cursor.place.part in ("prose", "answer") and not is_in_container
        )

    def _repair(self, own: Logits, favourite: int) -> Steps[bool]:
        """False if the mask is to decide."""
        if self._may_be_preamble and self.can_go_back_to(self.cursor.place.start):
            return (yield from self._answer_after_preamble(own, favourite))
        if (yield from mend(self, favourite)):
            return True
        if self._is_greedy and not self._has_tried_wrapper and begins_wrapper(self, favourite):
            self._has_tried_wrapper = True
            if (yield from skip_wrapper(self, favourite)):
                self._prose = None
                return True
        conflict = self.conflict(own, favourite)
        if conflict is None or (slot := conflict.slot) is None or not self.can_go_back_to(conflict.start):
            return False
        if not slot.is_json and self.cursor.text.startswith((b"{", b"[", b"<"), conflict.start):
            return False  # the model is writing the grammar's own notation, and no sentence
        if self._is_greedy and conflict.is_nested and conflict.pointer not in self._unwrapped:
            self._unwrapped.add(conflict.pointer)
            if (yield from unwrap(self, conflict, slot, favourite)):
                return True
        if conflict.is_structural:
            return self._is_greedy and (yield from self._open(own, conflict, slot, favourite))
        if conflict.is_nested:
            return False
        if not self._is_greedy:
            return (yield from respell_token(self, conflict, slot, self.penalties.apply(own)))
        if self._prose and (yield from self._prose.think_of(conflict)):
            return True
        self._tries[conflict.start] += 1
        tries, written = self._tries[conflict.start], bytes(self.cursor.text[conflict.start :])
        is_at_line_end = conflict.wanted[len(written) :].startswith(b"\n") and slot.is_whole(written)
        if slot.is_root and written and (is_at_line_end or (tries > 2 and slot.is_last_word(written))):
            self.finish_reason = "stop"  # any more would be the mask's choice alone
            return True
        is_quoted = slot.is_json and conflict.wanted.startswith(b'"')
        if slot.is_root and tries == 1 and not (is_quoted or slot.takes_prose):
            yield from self._answer_by_thought(own, conflict, slot, favourite)
        elif slot.is_root and (yield from respell_truth(self, conflict, slot, own)):
            pass
        elif tries <= 1 + slot.is_root:
            if not (written or slot.is_root):  # what it begins instead gets a try too
                self._tries[conflict.start] -= 1
            yield from respell_value(self, conflict, slot, favourite, self._prompt)
        else:
            return False
        return True

    def _open(self, own: Logits, conflict: Conflict, slot: Slot, favourite: int) -> Steps[bool]:
        """The model has something to say, so a token such as `[]` or `null` must not say that it has not."""
        assert isinstance(self.guide, Enforcer)
        if slot.is_root and slot.takes_container and not self._tries:
            self._tries[conflict.start] += 1
            self._prose = Prose(self, self._prompt, conflict.start, favourite, self.allowed_share(own))
        best = self.vocabulary.tokens[self.guide.likeliest(self.penalties.apply(own))].strip()
        opener = next(filter(slot.fits, (b'"', b"[", b"{")), None)
        is_empty = best.startswith((b"[]", b"{}", b'""', b"]", b"null"))
        return (
            is_empty
            and opener is not None
            and (yield from put(self, conflict.start, slot, opener, is_whole=False))
        )

    def _answer_by_thought(self, own: Logits, conflict: Conflict, slot: Slot, favourite: int) -> Steps[None]:
        reader, start, allowed = ThoughtReader(slot, self._prompt), conflict.start, self.allowed_share(own)
        first = self.view_before(start)
        thought = yield from think(self, bytes(self.cursor.text[start:]), favourite, reader.is_over)
        if (yield from take_answer(self, conflict, reader, thought, allowed)):
            return
        if self._given.is_open and not opens_code(thought):  # a raw prompt may be no question at all
            self._tries[start] += 1
            self.see_answer()
            self.write_choice(own, notes=False)
        else:
            aside = as_aside(self, self.history[first:], thought, CUE)
            yield from self._begin_anew(start, aside)
        if not (opens_code(thought) or is_refusal(thought)):  # after those, only the value itself can tell
            self.note_overruled(conflict, allowed, thought)

    def _answer_after_preamble(self, own: Logits, favourite: int) -> Steps[bool]:
        """The content has led to no call, so the turn is an answer. From here on only that is enforced."""
        assert self._answer is not None
        start, view, allowed = self.cursor.place.start, list(self.history), self.allowed_share(own)
        said, first = bytes(self.cursor.text[start:]), self.view_before(start)
        yield from self._begin_anew(start, [])
        guide = self.enforce_answer(self._answer)
        self._answer = None
        self._tries[start] += 1
        slot = self.conflicts.slot_at(guide, start, b"", (), is_json=self.cursor.has_json_answer)
        thought = said.decode(errors="replace")
        if slot and self._is_greedy and not (slot.takes_container or slot.takes_prose):
            conflict = Conflict("", start, said, slot, None if slot.is_json else b"")
            self.see(view)
            reader = ThoughtReader(slot, self._prompt)
            thought = yield from think(self, said, favourite, reader.is_over)
            if (yield from take_answer(self, conflict, reader, thought, allowed)):
                return True
            view = list(self.history)
            self.note_overruled(conflict, allowed, thought)
        elif slot and self._is_greedy and slot.takes_container and declared_fields(self) == 1:
            self._prose = Prose(self, self._prompt, start, favourite, allowed, thought)
        self.put_in_view(len(self.tokens), as_aside(self, view[first:], thought))
        return True

    def _begin_anew(self, start: int, aside: list[int]) -> Steps[None]:
        yield from self.write(self.encode(self.go_back(start), self.tokens))
        self.put_in_view(len(self.tokens), aside)

    def _end_loop(self) -> Steps[None]:
        run = self._loops.find(at_limit=self.finish_reason == "length" and not self.options.close_by_limit)
        if run and not self._tries[run.start]:
            self._tries[run.start] += 1
            repeated = self.cursor.text[run.start : run.start + REACH].decode(errors="ignore")
            if (yield from self.replace(run.start, b"]")):
                self.note_overruled(Conflict(run.pointer, run.list_start, b"", None), 1.0, f"[…{repeated}…")
