"""Decodes under the mask, and steps in where the mask forbids the model's likeliest token, its *favourite*.

Plain masked decoding takes the best token that is left, and the model goes on from words that it never meant:
the "9" of "9 plus 6 is 15" becomes the answer. Here the model may finish, and what it said is respelled:

- In a JSON string, a character that needs an escape gets one (escapes.py).
- In a value, the model writes on without the mask to the value's end. `11 November 2023` then has a *twin*
  that fits, `2023-11-11`, and the answer goes on as if the model had written that (values.py).
- In the place of the whole answer, the model writes a *thought*, and the value is taken from that. If the
  thought has several, the model chooses. If it has none, the model answers with it in view (thinking.py).
- Prose that leads to no call is such a thought too.

All that is written goes through the matcher, so the text always fits. Each value is tried a fixed number of
times, and what is not saved is noted as overruled. Under sampling only single tokens are respelled.
"""

from __future__ import annotations

import json
import re
from collections import Counter

from ...chat.prompts import Prompt
from ...constraints import JsonSchema
from ...interface import CompiledGrammar
from ...lazy import lazy
from ..conflicts import REACH, Conflict, open_argument
from ..guides import Enforcer
from ..options import Options
from ..result import Logprob
from ..rewriting import Rewriter, Steps
from ..runtimes.base import Logits, Runtime
from ..slot import NONSENSE, Slot
from .escapes import avoid_needless_escapes, mend, undecided_from
from .healing import heal, open_tails
from .loops import Loops, blank_tokens, is_idling
from .thinking import CUE, LONGEST_THOUGHT, SURE, as_aside, put, take_answer, think
from .thoughts import ThoughtReader, is_lead_in, is_refusal, opens_code
from .values import respell_token, respell_truth, respell_value

_LONGEST_PREAMBLE = 2048  # bytes
_OWN_WORDS = 3  # after so many that fit, the model is writing the answer itself
_QUESTION_LENGTH = 2000  # characters
_AFTER_A_VALUE = (b",", b"}", b"]")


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
        self._loops = Loops(self.cursor)
        self._tries: Counter[int] = Counter()  # by the offset of the value
        self._prose: tuple[int, int, float] | None = None
        """Where the mask opened a container, the token that would have begun prose, and the share left."""
        self._preamble: str | None = None  # that led to no call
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
        if (
            self._is_greedy
            and self._is_off_course
            and isinstance(self.guide, Enforcer)
            and is_idling(self.cursor)
        ):
            self.guide.avoid(*self.vocabulary.derived(blank_tokens))
            return self.write_choice(own, notes=False)
        if favourite is None or not (yield from self._repair(own, favourite)):
            self.write_choice(own)
        if self._prose and self.cursor.place.size > self._prose[0]:
            yield from self._check_first_value(own)
        if self._is_greedy and self.finish_reason != "stop":
            yield from self._end_loop()
        return None

    def write_choice(self, own: Logits, *, notes: bool = True) -> None:
        if self._is_greedy and self.refused_favourite(own) is not None:
            avoid_needless_escapes(self)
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
            return self._prose[0]
        if self._answer and place.part == "frame":
            return place.size - REACH
        if self._may_be_preamble and place.size - place.start <= _LONGEST_PREAMBLE:
            return place.start
        if not self._is_greedy:
            return undecided_from(cursor)
        held, start = min(undecided_from(cursor), self._loops.held_from()), self._open_value
        if start is None or place.size - start > REACH or not self.can_go_back_to(start):
            return held
        is_own = place.part == "answer" and not place.scanner and len(text[start:].split()) > _OWN_WORDS
        return held if is_own or guide.takes(NONSENSE.encode()) else min(held, start)

    def _write(self, token: int, logprob: Logprob | None, skip: int = 0) -> None:
        super()._write(token, logprob, skip)
        self._loops.read()

    @lazy
    def _question(self) -> str:
        said = [it["content"] for it in self._given.messages or () if it["role"] == "user"]
        return str(said[-1] if said else self._given.text)[-_QUESTION_LENGTH:]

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
        conflict = self.conflict(own, favourite)
        if conflict is None or (slot := conflict.slot) is None or not self.can_go_back_to(conflict.start):
            return False
        if not slot.is_json and self.cursor.text.startswith((b"{", b"[", b"<"), conflict.start):
            return False  # the model is writing the grammar's own notation, and no sentence
        if conflict.is_structural:
            return self._is_greedy and (yield from self._open(own, conflict, slot, favourite))
        if not self._is_greedy:
            return (yield from respell_token(self, conflict, slot, self.penalties.apply(own)))
        if self._prose and (yield from self._think_of_first_value(conflict)):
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
            self._tries[conflict.start] -= not (
                written or slot.is_root
            )  # what it begins instead gets a try too
            yield from respell_value(self, conflict, slot, favourite, self._question)
        else:
            return False
        return True

    def _open(self, own: Logits, conflict: Conflict, slot: Slot, favourite: int) -> Steps[bool]:
        """The model has something to say, so a token such as `[]` or `null` must not say that it has not."""
        assert isinstance(self.guide, Enforcer)
        if slot.is_root and slot.takes_container and not self._tries and not is_lead_in(conflict.words()):
            self._tries[conflict.start] += 1
            self._prose = conflict.start, favourite, self.allowed_share(own)
        best = self.vocabulary.tokens[self.guide.likeliest(self.penalties.apply(own))].strip()
        opener = next(filter(slot.fits, (b'"', b"[", b"{")), None)
        is_empty = best.startswith((b"[]", b"{}", b'""', b"]", b"null"))
        return (
            is_empty
            and opener is not None
            and (yield from put(self, conflict.start, slot, opener, is_whole=False))
        )

    def _answer_by_thought(self, own: Logits, conflict: Conflict, slot: Slot, favourite: int) -> Steps[None]:
        reader, start, allowed = ThoughtReader(slot, self._question), conflict.start, self.allowed_share(own)
        first = self.view_before(start)
        thought = yield from think(self, bytes(self.cursor.text[start:]), favourite, reader)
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
            thought = yield from think(self, said, favourite, reader := ThoughtReader(slot, self._question))
            if (yield from take_answer(self, conflict, reader, thought, allowed)):
                return True
            view = list(self.history)
            self.note_overruled(conflict, allowed, thought)
        elif slot and self._is_greedy and slot.takes_container and self._has_one_field:
            self._prose, self._preamble = (start, favourite, allowed), thought
        self.put_in_view(len(self.tokens), as_aside(self, view[first:], thought))
        return True

    def _begin_anew(self, start: int, aside: list[int]) -> Steps[None]:
        yield from self.write(self.encode(self.go_back(start), self.tokens))
        self.put_in_view(len(self.tokens), aside)

    def _check_first_value(self, own: Logits) -> Steps[None]:
        """A model that would have answered in prose, and is unsure of the first value, gets its thought."""
        cursor, token = self.cursor, self.tokens[-1]
        scanner, first = cursor.place.scanner, cursor.values[0] if cursor.values else None
        start = first.start if first else scanner.start if scanner else None
        assert self._prose and isinstance(self.guide, Enforcer)
        if scanner is None or start is None:
            self._prose = self._prose if cursor.place.size - self._prose[0] <= 2 * REACH else None
            return
        pointer = first.pointer if first else scanner.pointer
        is_empty_list = cursor.text.startswith(b"[", start)
        if is_empty_list:
            pointer, start = f"{pointer}/0", start + 1
        slot = self.conflicts.slot_at(self.guide, start, b"", _AFTER_A_VALUE, is_json=True)
        is_in_value = first is None or first.end > cursor.places[-2].size
        has_content = is_in_value and re.search(rb"\w", self.vocabulary.tokens[token])
        if slot and (is_empty_list or (has_content and self.runtime.arrays.log_softmax(own)[token] < SURE)):
            yield from self._think_of_first_value(Conflict(pointer, start, b"", slot))
        elif first or not slot or (slot.takes_prose and (has_content or not pointer.endswith("/0"))):
            self._prose = None

    def _think_of_first_value(self, conflict: Conflict) -> Steps[bool]:
        assert self._prose and conflict.slot
        (opener, token, allowed), self._prose, slot = self._prose, None, conflict.slot
        is_item = conflict.pointer.endswith("/0")
        is_later = any(it.end <= conflict.start for it in self.cursor.values)
        if is_later or slot.takes_container or (slot.takes_prose and not is_item):
            return False
        reader, first = ThoughtReader(slot, self._question), self.view_before(opener)
        if self._preamble is not None:  # the model has had its thought, and has it in view
            is_clear = len(reader.answers(self._preamble).mentions) == 1
            return is_clear and (yield from take_answer(self, conflict, reader, self._preamble, allowed))
        self.see(self.history[:first])
        thought = yield from think(self, b"", token, None if is_item else reader)
        tokens = self.history[first:]
        if is_item:
            items = reader.enumeration(thought) if len(tokens) < LONGEST_THOUGHT else []
            is_taken = bool(items) and (yield from put(self, conflict.start, slot, b", ".join(items) + b"]"))
        else:
            is_its_value = self._has_one_field or reader.says_one_value(thought)
            is_taken = is_its_value and (yield from take_answer(self, conflict, reader, thought, allowed))
        if is_refusal(thought) or (slot.takes_prose and not is_taken):
            self.see_answer()
        elif not is_taken:
            aside = as_aside(self, tokens, thought)
            self.go_back(conflict.start)
            self.put_in_view(self.cursor.tokens_before(opener), aside)
        return True

    @property
    def _has_one_field(self) -> bool:
        schema = json.loads(self.turn.answer.text) if isinstance(self.turn.answer, JsonSchema) else None
        return isinstance(schema, dict) and len(schema.get("properties", ())) == 1

    def _end_loop(self) -> Steps[None]:
        run = self._loops.find(at_limit=self.finish_reason == "length" and not self.options.close_by_limit)
        if run and not self._tries[run.start]:
            self._tries[run.start] += 1
            repeated = self.cursor.text[run.start : run.start + REACH].decode(errors="ignore")
            if (yield from self.replace(run.start, b"]")):
                self.note_overruled(Conflict(run.pointer, run.list_start, b"", None), 1.0, f"[…{repeated}…")
