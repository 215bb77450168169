"""Tells a forbidden token that a host has written from one that it was only trying.

A sampler can draw a token of probability zero, as torch's does on MPS. That is a *fault*: the text no longer
fits, and the user must hear of it. But hosts also send forbidden tokens that they never keep: drafts that
they are about to verify, and beams that only fill the batch. So a fault stands from the call that shows it
until the host goes on without it.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..errors import MatcherError
from ..interface.matcher import Bitmask, tokens_in
from ..vocabulary import Vocabulary


class Seen(NamedTuple):
    """A row of a call, or the beginning of one."""

    ids: list[int]
    prompt_length: int

    def begins_with(self, ids: list[int]) -> bool:
        return self.ids[: len(ids)] == ids


class Faults:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._standing: list[Seen] = []
        """Each ends with its forbidden token."""

    @property
    def error(self) -> MatcherError | None:
        if not self._standing:
            return None
        ids, prompt_length = self._standing[0]
        return MatcherError(
            f"token {len(ids) - prompt_length} of the output, id {ids[-1]}, is one that the mask forbade, so "
            "the text was ended there and does not fit. Either the sampler drew it, a later processor "
            "allowed it, or this was a new prompt that needed processor.reset()"
        )

    def note(self, row: Seen, at: int, mask: Bitmask, call: Collection[Seen]) -> None:
        """The token at index `at` of a row was not in `mask`."""
        ends = self._vocabulary.eos_token_ids
        if at + 1 < len(row.ids):
            is_meant = row.ids[at + 1] in ends  # the host took the end that it was left
        else:
            # A search takes a forbidden token to fill its beams once the others have all that are allowed.
            taken = {other.ids[-1] for other in call if other.ids[:-1] == row.ids[:-1]}
            is_meant = len(taken) == 1 or not tokens_in(mask) <= taken.union(ends)
        fault = Seen(row.ids[: at + 1], row.prompt_length)
        if is_meant and fault not in self._standing:
            self._standing.append(fault)

    def forget_dropped(self, call: Collection[Seen]) -> None:
        if all(len(row.ids) == row.prompt_length for row in call):  # a new generation
            self._standing = []
        self._standing = [fault for fault in self._standing if not _is_dropped(fault, call)]


def _is_dropped(fault: Seen, call: Collection[Seen]) -> bool:
    if any(row.begins_with(fault.ids) for row in call):
        return False
    if len(call) > 1:  # a batch holds all the beams of a prompt that are left
        return any(row.begins_with(fault.ids[: fault.prompt_length]) for row in call)
    return any(fault.begins_with(row.ids[:-1]) for row in call)  # a rewind, unlike a row that is interleaved
