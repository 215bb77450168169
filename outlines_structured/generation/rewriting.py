"""A job that can take back what it has written, and show the model text that is no part of the answer.

Three things move apart here that are one in a plain `Job`:

- The *answer* is `tokens`, all of which the constraint has accepted. `go_back` and `replace` change it.
- The *view* is what the model reads, `history`. It is normally `context` and then the answer, perhaps with an
  *aside* in it. `see` and `show` leave that view for a while. The loop keeps in its cache whatever the old
  and the new view begin with.
- The *released* tokens are those that a stream has been given. They never change, so a subclass says in
  `held_from` how much it may yet take back. That is worked out whether anyone streams or not.

A subclass writes a `step` as a generator, in which `logits = yield from self.look()` asks the model about the
present view. How the loop gets those logits, with which drafts and beside which rows, cannot change the text.
A step may undo the end of the answer: the job is done only if `finish_reason` is set when a step returns.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import TypeAlias, TypeVar

from ..chat.turn import Turn
from ..interface import CompiledGrammar
from ..lazy import lazy
from .guides import Enforcer
from .job import Job
from .options import Options
from .prompt_cache import common_length
from .result import Logprob
from .runtimes.base import Logits, Runtime
from .sampling import Penalties

_T = TypeVar("_T")
Steps: TypeAlias = Generator[None, Logits, _T]


class Rewriter(Job):
    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        options: Options,
        turn: Turn | None = None,
        compiled: CompiledGrammar | None = None,
    ) -> None:
        super().__init__(runtime, prompt, options, turn, compiled)
        self.context = self._own_context = list(self.history)
        """What the model reads before the answer. Give it another list to write on after another prompt."""
        self.known: list[int] = []
        """Tokens that will be shown next whatever the logits say, so that one pass can read them all."""
        self.guess: Callable[[], list[int]] | None = None
        """Gives the drafts while the model writes something other than the answer."""
        self._aside: tuple[int, list[int]] = 0, []
        self._latest: Logits | None = None  # for the present view
        self._reader = self._reader.copy()  # the cursor's own runs ahead of what is released

    def step(self) -> Steps[None]:
        self.write_choice((yield from self.look()))

    def held_from(self) -> int:
        """The offset in the turn from which the text may yet be taken back."""
        return self.cursor.place.size

    # The view.

    def look(self) -> Steps[Logits]:
        """The model's own logits after the present view."""
        if self._latest is None:
            self._latest = yield
        return self._latest

    def show(self, tokens: Sequence[int]) -> None:
        self.history += tokens
        self._latest = None if tokens else self._latest

    def see(self, view: Sequence[int]) -> None:
        shared = common_length(self.history, view)
        if shared < len(self.history):
            self.rewrite(shared, [])
            self._has_gone_back, self._latest = True, None
        self.show(view[shared:])

    @property
    def is_answer_in_view(self) -> bool:
        return self.history == self._normal_view()

    @property
    def has_aside(self) -> bool:
        return bool(self._aside[1])

    def _normal_view(self) -> list[int]:
        at, aside = self._aside
        return [*self.context, *self.tokens[:at], *aside, *self.tokens[at:]]

    def see_answer(self) -> None:
        """Return to the normal view. Whatever was added to it goes once it leaves the answer no room."""
        view = self._normal_view()
        if len(view) - len(self.history) >= self.context_room:
            self.context, self._aside = self._own_context, (0, [])
            view = [*self.context, *self.tokens]
        self.see(view)

    def put_in_view(self, at: int, aside: list[int]) -> None:
        """From now on the model reads these tokens after the first `at` of the answer."""
        self._aside = at, aside
        self.see_answer()

    def view_before(self, offset: int) -> int:
        """How much of the normal view comes before the token at an offset of the turn."""
        count, (at, aside) = self.cursor.tokens_before(offset), self._aside
        return len(self.context) + count + (len(aside) if at <= count else 0)

    def encode(self, data: bytes, after: Sequence[int] = ()) -> list[int]:
        """As ordinary text: the name of a special token makes no such token."""
        return self.vocabulary.encode(data, after)

    # The answer.

    def can_go_back_to(self, offset: int) -> bool:
        return self.cursor.tokens_before(offset) >= self._released

    def go_back(self, offset: int) -> bytes:
        """Take back the answer from an offset on, and return to the normal view.

        Only whole tokens can go. Returns the bytes before the offset that went with them.
        """
        cursor, count = self.cursor, self.cursor.tokens_before(offset)
        assert count >= self._released and isinstance(self.guide, Enforcer)
        lead = bytes(cursor.text[cursor.places[count].size : offset])
        if back := len(self.tokens) - count:
            reader = self._reader.copy()
            for token in self.tokens[self._released : count]:
                reader.read(token)
            cursor.go_back(count, reader)
            self.guide.go_back(back, bytes(cursor.text[cursor.place.start :]))
            del self.tokens[count:], self._logprobs[count:], self._pieces[count:]
            self.penalties = Penalties(self.runtime.arrays, self.options, self._own_context)
            for token in self.tokens:
                self.penalties.note(token)
            self.finish_reason = None
        self._overrulings = {start: it for start, it in self._overrulings.items() if start < offset}
        self._aside = self._aside if self._aside[0] <= count else (0, [])
        self.see_answer()
        return lead

    def replace(self, offset: int, data: bytes) -> Steps[bool]:
        """Let the answer go on with these bytes from an offset. If they do not fit, nothing changes."""
        cursor, count = self.cursor, self.cursor.tokens_before(offset)
        if count < self._released or not isinstance(self.guide, Enforcer):
            return False
        data = bytes(cursor.text[cursor.places[count].size : offset]) + data
        tokens = self.encode(data, self.tokens[:count] or self.context)
        room = self.max_tokens - count - len(tokens)
        is_spelled = sum(len(self.vocabulary.tokens[token]) for token in tokens) == len(data)
        if not (is_spelled and room >= 0 and self.guide.could_follow(len(self.tokens) - count, tokens, room)):
            return False
        kept = {start: note for start, note in self._overrulings.items() if start <= offset}
        self.go_back(offset)
        self._overrulings = kept
        yield from self.write(tokens)
        return True

    def write(self, tokens: list[int]) -> Steps[None]:
        """Add tokens that fit. The model is asked only if their probabilities are wanted."""
        if not tokens:
            return
        is_taken = self.guide.follow(tokens, self.max_tokens - len(self.tokens) - len(tokens))
        assert is_taken
        for at, token in enumerate(tokens):
            self.known = tokens[at:]
            self._write(token, self.logprob((yield from self.look()), token) if self.notes_logprobs else None)
        self.known = []
        self._check_end()

    def start_inside(self, count: int, token: int, skip: int, logprob: Logprob | None) -> None:
        """The first token replaces the last `count` of the prompt, and begins with their `skip` bytes."""
        self.context = self._own_context = self.context[:-count]
        self.see(self.context)
        self._write(token, logprob, skip)
        self._reader.read(token, skip)
        self._released = 1
        self._check_end()

    # What the loop and the plain job call.

    @property
    def settled(self) -> int:
        return min(len(self.history), len(self.context) + self._released)

    def draft(self) -> list[int]:
        if self.guess:
            return self.guess() if self._drafts else []
        return [*self.known, *super().draft()] if self.runtime.can_drop else []

    def verify(self, draft: list[int], logits: Logits) -> int:
        known = min(len(self.known), len(draft))
        equal = super().verify(draft, logits)
        self.work.drafted -= known  # they were no guess
        self.work.accepted -= min(known, equal)
        return equal

    def _advance(self, own: Logits) -> None:
        try:
            self._steps.send(own)
        except StopIteration:
            self._latest = None

    @lazy
    def _steps(self) -> Steps[None]:
        steps = self._run()
        next(steps)
        return steps

    def _run(self) -> Steps[None]:
        while not self.is_done:
            yield from self.step()
            count = len(self.tokens) if self.finish_reason else self.cursor.tokens_before(self.held_from())
            for token in self.tokens[self._released : max(0, count)]:
                self._reader.read(token)
            self._released = max(self._released, count)
            self._finish_if_over()

    def _write(self, token: int, logprob: Logprob | None, skip: int = 0) -> None:
        super()._write(token, logprob, skip)
        self._latest = None
        if self.context_room < 1:
            self.see_answer()
