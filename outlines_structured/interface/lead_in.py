"""A matcher that reads the first tokens of a text by a rule of its own, and passes the rest on."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Self

from .matcher import NO_TOKEN, Bitmask, Matcher, step_rows


class LeadInMatcher(Matcher):
    """`inner` stays at the empty text until the lead-in's last token, which moves it any number of steps."""

    def __init__(self, inner: Matcher) -> None:
        self.inner = inner
        self.accepted = 0
        """How many tokens."""
        self.lead_in = 0
        """How many of them were the lead-in. It is 0 until that is over."""

    def validate_tokens(self, token_ids: Iterable[int]) -> int:
        return self.inner.validate_tokens(token_ids) if self.lead_in else super().validate_tokens(token_ids)

    def fill_draft_bitmasks(self, bitmask: Bitmask, token_ids: Iterable[int], parents: Iterable[int]) -> None:
        fill = self.inner.fill_draft_bitmasks if self.lead_in else super().fill_draft_bitmasks
        fill(bitmask, token_ids, parents)

    def rollback(self, count: int) -> None:
        count = operator.index(count)
        if not 0 <= count <= self.accepted:
            raise ValueError(f"cannot roll back {count} tokens; {self.accepted} were accepted")
        self.accepted -= count
        if self.accepted < self.lead_in:
            self.inner.reset()
            self.lead_in = 0
        elif self.lead_in:
            self.inner.rollback(count)

    def fork(self) -> Self:
        fork = copy.copy(self)
        fork.inner = self.inner.fork()
        return fork

    def reset(self) -> None:
        self.rollback(self.accepted)

    @property
    def is_terminated(self) -> bool:
        return self.inner.is_terminated

    @staticmethod
    def step_rows(
        matchers: Sequence[Any], token_ids: Sequence[int], bitmask: Bitmask, rows: Sequence[int]
    ) -> list[bool]:
        inners = [matcher.inner for matcher in matchers if matcher.lead_in]
        if len(inners) < len(matchers):
            return Matcher.step_rows(matchers, token_ids, bitmask, rows)
        accepted = step_rows(inners, token_ids, bitmask, rows)
        for matcher, token_id, moved in zip(matchers, token_ids, accepted, strict=True):
            matcher.accepted += moved and token_id != NO_TOKEN
        return accepted
