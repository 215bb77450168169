"""Lets the validators of a Python type steer the decoding.

As soon as a member of the answer is finished, its validators judge it. If one objects, the job takes back the
value that it objects to, and the model writes that anew. Meanwhile the model sees a longer conversation: its
own answer so far, and the objection as the user's reply. Once the member passes, the view is the plain one
again, as if the model had been right at once. All these views begin alike, so the cache keeps the prompt and
the answer before the value. A validator of the whole class objects to the whole, which is then written anew.

A small model often repeats the value that was just refused. It is then led to its next likeliest one. If
no try passes, the answer keeps the first.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from ..chat.prompts import Prompt
from ..constraints import JsonSchema
from ..errors import RequestError
from ..generation.guides import Enforcer, allowed_ids
from ..generation.options import Options
from ..generation.probabilities import likeliest
from ..generation.prompt_cache import common_length
from ..generation.repair.repairer import Repairer
from ..generation.rewriting import Rewriter, Steps
from ..generation.runner import Generation, make_job
from ..generation.runtimes.base import Logits, Runtime
from ..interface import CompiledGrammar
from .members import finished_members, start_of

if TYPE_CHECKING:
    from ..constraints.python_types.objections import Objection, Validators

Path: TypeAlias = tuple[str | int, ...]

_DETOURS = 2  # for each retry
_ALTERNATIVES = 32  # of each token, among which to look for another value
_LAYOUT = b" \t\r\n,]}"
_LONGEST_MESSAGE = 500  # characters
_MISSING = object()


def make_steered_job(
    runtime: Runtime,
    prompt: Prompt,
    options: Options,
    compiled: CompiledGrammar | None = None,
    answer: CompiledGrammar | None = None,
) -> Generation:
    """`make_job`, with validators that steer where there are any."""
    schema = prompt.turn.answer if prompt.turn.tools is None else None
    may_steer = options.retries and options.enforce and options.beams == 1
    validators = schema.validators() if may_steer and isinstance(schema, JsonSchema) else None
    if validators is None:
        return make_job(runtime, prompt, options, compiled, answer)
    job = (
        _SteeredRepairer(runtime, prompt, options, compiled)
        if options.repair
        else _Steered(runtime, prompt.ids, options, prompt.turn, compiled)
    )
    job.steer(validators, prompt)
    return job


@dataclass
class _Retry:
    """A value that is being written anew."""

    path: Path
    start: int
    """Its offset in the turn."""
    refused: list[Any] = field(default_factory=list)
    detours: int = 0
    """How many more times a repeated value may be passed over."""
    regret: float = 0.0
    """By how much the present way is less likely than the model's own, in nats."""
    others: list[tuple[float, list[int]]] = field(default_factory=list)
    """Ways not taken: the regret of each, and all of the answer's tokens up to where it parts."""


class _Steered(Rewriter):
    def steer(self, validators: Validators, prompt: Prompt) -> None:
        self._validators, self._first_prompt = validators, prompt
        self._turns: list[dict[str, str]] = []  # the refused answers and the objections that are in view
        self._plain_context: list[int] | None = None  # while there are such
        self._retries: Counter[Path] = Counter()  # by the member of the outermost value
        self._first_tries: dict[Path, list[int]] = {}  # likewise: the tokens when it was first refused
        self._retry: _Retry | None = None
        self._respelled: set[tuple[int, str]] = set()  # the offsets and values for which that was tried
        self._judged = b""  # the answer, as far as it has passed
        self._has_given_up = self._is_streamed = False

    def take_text(self) -> str:
        self._is_streamed = True
        return super().take_text()

    def step(self) -> Steps[None]:
        yield from super().step()
        yield from self._judge()

    def _judge(self) -> Steps[None]:
        start, text = self._answer_so_far()
        is_whole = self.finish_reason == "stop"
        if self._has_given_up or not text or self.finish_reason == "length":
            return
        end, closed = (len(text), text.decode()) if is_whole else finished_members(text)
        if not is_whole and (self._judged.startswith(text[:end]) or start + end > super().held_from()):
            return
        data = json.loads(closed)
        if (yield from self._take_detour(data)):
            return
        for path, message in self._objections(closed, data, is_whole):
            member, offset = path[:1], start + start_of(text, path)
            if (yield from self._respell(offset, _value_at(data, path), message)):
                return
            if self._retries[member] < self.options.retries and self.can_go_back_to(offset):
                self._first_tries.setdefault(member, list(self.tokens))
                self._write_anew(path, offset, _value_at(data, path), text[:end].decode(), message)
                return
            self._has_given_up = not (path and isinstance(data, list))  # other records are still of use
            if self._has_given_up or member in self._first_tries:
                yield from self._restore(self._first_tries.pop(member, self.tokens))
                return
        self._judged = text[:end]
        if not is_whole and () not in self._first_tries:
            self._return_to_plain_view()

    def _respell(self, offset: int, value: Any, message: str) -> Steps[bool]:
        """For "High", the objection "it must be low or high" has the spelling, and the model is not asked."""
        if not (isinstance(value, str) and value[:1].isalpha()) or (offset, value.lower()) in self._respelled:
            return False
        self._respelled.add((offset, value.lower()))
        named = set(re.findall(rf"(?<!\w){re.escape(value)}(?!\w)", message, re.IGNORECASE)) - {value}
        if len(named) != 1 or not (
            yield from self.replace(offset, json.dumps(named.pop(), ensure_ascii=False).encode())
        ):
            return False
        self._forget_what_went()
        yield from self._judge()
        return True

    def _restore(self, tokens: list[int]) -> Steps[None]:
        """If no try passes, the first is the most telling."""
        self._return_to_plain_view()
        count = common_length(self.tokens, tokens)
        if count < min(len(tokens), len(self.tokens)) and self.can_go_back_to(self.cursor.places[count].size):
            self._take_back(self.cursor.places[count].size)
            yield from self.write(tokens[len(self.tokens) :])

    def held_from(self) -> int:
        """A stream waits only for what a validator is likely to object to."""
        place, held = self.cursor.place, super().held_from()
        if self._has_given_up or place.scanner is None:
            return held
        if not self._is_streamed or self._validators.judge_the_whole:
            return min(held, place.start)
        text = self._answer_so_far()[1]
        key = place.scanner.path[0] if place.scanner.path else None
        is_free = key is not None and not self._validators.judge_member(key)
        is_free = is_free and self._judged.startswith(text[: finished_members(text)[0]])
        return held if is_free else min(held, place.start + len(self._judged))

    def write_choice(self, own: Logits, *, notes: bool = True) -> None:
        retry, mask, scanner = self._retry, self.guide.allowed(), self.cursor.place.scanner
        super().write_choice(own, notes=notes)
        if retry is None or mask is None or (scanner and (scanner.in_key or scanner.end)):
            return
        if scanner and scanner.path[: len(retry.path)] != retry.path:
            return
        scores = self.runtime.arrays.log_softmax(own)
        ids, (*before, token), spelled = allowed_ids(mask, len(scores)), self.tokens, self.vocabulary.tokens
        is_inside = scanner is not None and scanner.start is not None
        ranked = ids[likeliest(scores[ids], _ALTERNATIVES)].tolist()
        for other in [it for it in ranked if _differ(spelled[token], spelled[it], is_inside)][:_DETOURS]:
            retry.others.append((retry.regret + float(scores[token] - scores[other]), [*before, other]))

    def _answer_so_far(self) -> tuple[int, bytes]:
        """Where it begins in the turn, and its JSON text."""
        place = next((it for it in reversed(self.cursor.places) if it.scanner), None)
        if place is None or place.scanner is None:
            return 0, b""
        is_over = self.finish_reason and self.tokens[-1] in self.vocabulary.eos_token_ids
        end = place.scanner.end or (self.cursor.places[-2] if is_over else place).size
        return place.start, bytes(self.cursor.text[place.start : end])

    def _objections(self, text: str, data: Any, is_whole: bool) -> list[tuple[Path, str]]:
        """In the order of the text. Before the end, only a member's own validators count."""
        if not is_whole:
            keys = list(data if isinstance(data, dict) else range(len(data)))
            passed = len(json.loads(finished_members(self._judged + b",")[1] or "[]"))
            if not any(map(self._validators.judge_member, keys[passed:])):
                return []
        objections: list[Objection] = self._validators.objections(text)
        raised = [it for it in objections if it.is_from_code]
        found = [(_path_in(data, it.steps), it.message) for it in raised or objections * is_whole]
        return sorted(
            (it for it in found if it[0] or is_whole), key=lambda it: start_of(text.encode(), it[0])
        )

    def _write_anew(self, path: Path, offset: int, value: Any, answer: str, message: str) -> None:
        self._retries[path[:1]] += 1
        refused = self._retry.refused if self._retry and self._retry.path == path else []
        self._retry = _Retry(
            path, offset, [*refused, value], 1 if isinstance(value, dict | list) else _DETOURS
        )
        name = next((it for it in reversed(path) if isinstance(it, str)), "value")
        what = f"The {name} {json.dumps(value, ensure_ascii=False):.200}" if path else "That answer"
        objection = f"{what} is not valid: {message[:_LONGEST_MESSAGE].rstrip('.')}. Correct it."
        self._turns += [{"role": "assistant", "content": answer}, {"role": "user", "content": objection}]
        self._plain_context = self._plain_context or self.context
        with suppress(RequestError):  # where the context has no room, the detours still lead elsewhere
            self.context = self._context_with_turns(self._plain_context)
        self._take_back(offset)

    def _context_with_turns(self, plain: list[int]) -> list[int]:
        prompt = self._first_prompt
        if prompt.messages is None or prompt.is_open or self.runtime.decoder_start:
            text = "\n\n".join([*(it["content"] for it in self._turns), self.turn.begun or ""])
            return [*plain, *self.encode(text.removeprefix(self.turn.begun or "").encode(), plain)]
        messages = [*prompt.messages, *self._turns]
        return self.runtime.prompter.make_prompt(messages, self.turn.answer, self.options).ids

    def _take_detour(self, data: Any) -> Steps[bool]:
        """If the model has repeated a refused value, go on along the likeliest other way."""
        retry = self._retry
        if not (retry and retry.detours and _value_at(data, retry.path) in retry.refused):
            return False
        assert isinstance(self.guide, Enforcer)
        count = self.cursor.tokens_before(retry.start)
        retry.others.sort(reverse=True)
        while retry.others and self.can_go_back_to(retry.start):
            retry.regret, tokens = retry.others.pop()
            room = self.max_tokens - len(tokens)
            is_same_start = tokens[:count] == self.tokens[:count] and len(tokens) > count
            if is_same_start and self.guide.could_follow(len(self.tokens) - count, tokens[count:], room):
                retry.detours -= 1
                self._take_back(retry.start)
                yield from self.write(tokens[count:])
                yield from self._judge()
                return True
        return False

    def _take_back(self, offset: int) -> None:
        self.go_back(offset)
        self._forget_what_went()

    def _forget_what_went(self) -> None:
        text = self._answer_so_far()[1]
        self._judged = text[: min(len(self._judged), finished_members(text)[0])]

    def _return_to_plain_view(self) -> None:
        if self._plain_context is not None:
            self.context, self._plain_context, self._turns = self._plain_context, None, []
            self.see_answer()
        self._retry = None


class _SteeredRepairer(_Steered, Repairer):
    pass


def _differ(one: bytes, other: bytes, is_inside: bool) -> bool:
    """Whether two tokens say different things, and not the same in another layout or split.

    `is_inside` a value, punctuation says that it ends. Elsewhere it says nothing.
    """
    one, other = one.strip(_LAYOUT), other.strip(_LAYOUT)
    return not (one.startswith(other) or other.startswith(one)) or (is_inside and bool(one) != bool(other))


def _path_in(data: Any, steps: Path) -> Path:
    """Those steps of Pydantic's location that lead through the data."""
    path: Path = ()
    for step in steps:
        if (inner := _value_at(data, (step,))) is not _MISSING:
            path, data = (*path, step), inner
    return path


def _value_at(data: Any, path: Path) -> Any:
    for step in path:
        is_there = (
            step in data if isinstance(data, dict) else isinstance(data, list) and step in range(len(data))
        )
        data = data[step] if is_there else _MISSING
    return data
