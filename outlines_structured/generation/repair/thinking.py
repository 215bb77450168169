"""Lets the model write without the mask, outside the answer, and turns what it wrote into a value."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import takewhile
from typing import TypeAlias

import numpy as np

from ..conflicts import Conflict
from ..rewriting import Rewriter, Steps
from ..slot import Slot
from .mentions import Mention
from .thoughts import ThoughtReader, echo, is_refusal, leads_to_data, opens_code, usual_next

SURE = math.log(0.75)
"""The logprob from which a choice of the model's counts as certain."""
CUE = "Answer:"
"""Follows a thought, where the model is asked again."""

LONGEST_THOUGHT = 160  # tokens
_MEANT = math.log(0.1)
_ECHO_REACH = 512  # tokens
_SPARE_CONTEXT = 8  # tokens

IsEnough: TypeAlias = Callable[[str, str], bool]
"""Whether to end a thought, given its text and the token that would come next."""


def write_freely(
    job: Rewriter, text: bytes, token: int, is_over: Callable[[bytes, bytes], bool], most: int
) -> Steps[tuple[bytes, bytes]]:
    """The model goes on from `text` with `token`, in the view alone, for at most so many tokens.

    `is_over` gets the text and the bytes that would come next, and those two are returned.
    """
    tokens, following = job.vocabulary.tokens, b""
    job.guess = job.guess or list
    for _ in range(min(most, job.context_room // 2 - _SPARE_CONTEXT)):
        if not tokens[token] or token in job.vocabulary.eos_token_ids:
            break
        if is_over(text, tokens[token]):
            following = tokens[token]
            break
        text += tokens[token]
        job.show([token])
        token = int(job.penalties.apply((yield from job.look())).argmax())
    job.guess = None
    return text, following


def think(job: Rewriter, said: bytes, token: int, is_enough: IsEnough) -> Steps[str]:
    """A thought that goes on from `said` with `token`."""

    def is_over(*parts: bytes) -> bool:
        text, following = (part.decode(errors="replace") for part in parts)
        return is_refusal(text + following) or opens_code(text) or is_enough(text, following)

    def guess() -> list[int]:
        """A thought tends to repeat its question, with "is" for the question mark, and then to end."""
        tokens = job.vocabulary.tokens
        echoed = echo(job.history, tokens, _ECHO_REACH)
        kept = list(takewhile(lambda it: tokens[it] and b"?" not in tokens[it], echoed))
        is_asked = any(b"?" in tokens[it] for it in echoed[len(kept) : len(kept) + 1])
        return kept + job.encode(
            b" is " if is_asked else b"" if kept else usual_next(tokens[job.history[-1]])
        )

    job.guess = guess
    text, following = yield from write_freely(job, said, token, is_over, LONGEST_THOUGHT)
    whole = (text + following).decode(errors="replace")
    return whole if is_refusal(whole) else text.decode(errors="replace")


def take_answer(
    job: Rewriter, conflict: Conflict, reader: ThoughtReader, thought: str, allowed: float
) -> Steps[bool]:
    """Writes the value that a thought gives, if it gives any. The view ends with the thought."""
    answers, view = reader.answers(thought), list(job.history)
    if not (answers.mentions and conflict.slot):
        return False
    choices, is_sure = answers.mentions, True
    if not answers.is_ranked:
        mention, is_sure = yield from _choose_among(job, choices)
        choices = [mention]
    for mention in choices:
        if mention.value and (yield from put(job, conflict.start, conflict.slot, mention.value)):
            if answers.is_guess or not is_sure:
                job.note_overruled(conflict, allowed, thought)
            return True
    job.see(view)
    return False


def put(
    job: Rewriter, start: int, slot: Slot, value: bytes, rest: bytes = b"", *, is_whole: bool = True
) -> Steps[bool]:
    """Writes a value, or its start. `rest` is how the model went on after its own, which keeps its layout."""
    size = job.cursor.place.size
    lead = slot.lead[size - start :] if start > size else b""
    for data in dict.fromkeys([value + rest, value]):
        if (yield from job.replace(min(start, size), lead + data)):
            job.finish_reason = "stop" if slot.is_root and is_whole else job.finish_reason
            return True
    return False


def as_aside(job: Rewriter, tokens: list[int], thought: str, cue: str = "") -> list[int]:
    """What the model is to read before it answers. A refusal would only be repeated."""
    if leads_to_data(thought) and thought.endswith("\n"):
        return tokens
    line = f"{cue}\n".lstrip().encode()
    return (
        job.encode(line) if is_refusal(thought) or not tokens else tokens + job.encode(b"\n\n" + line, tokens)
    )


def _choose_among(job: Rewriter, mentions: list[Mention]) -> Steps[tuple[Mention, bool]]:
    """The one with which the model goes on after the cue, and whether it had little doubt."""
    cue = job.encode(f"\n\n{CUE}".encode(), job.history)
    left = [(it, job.encode(f" {it.words}\n".encode(), cue)) for it in mentions]
    longest = max(len(tokens) for _, tokens in left)
    if len(left) == 1 or job.context_room <= len(cue) + longest:
        return mentions[-1], len(left) == 1
    job.show(cue)
    for at in range(longest):
        choices = sorted({tokens[at] for _, tokens in left if at < len(tokens)})
        if len(left) == 1 or not choices:
            break
        if len(choices) > 1:
            scores = job.runtime.arrays.log_softmax((yield from job.look()))[choices]
            is_sure = scores.max() - np.logaddexp.reduce(scores) > SURE
            if scores.max() < _MEANT or not is_sure:  # then the rule is that a thought ends with its answer
                return left[-1][0], False
            choices = [choices[int(scores.argmax())]]
        left = [it for it in left if it[1][at : at + 1] == choices]
        job.show(choices)
    return left[0][0], len(left) == 1
