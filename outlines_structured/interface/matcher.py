"""A matcher follows one sequence. A backend writes the abstract methods; all else here is built on those."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bitmask: TypeAlias = NDArray[np.int32]
"""Shape `[rows, ceil(vocab_size / 32)]`. Token `t` is bit `t & 31` of word `t >> 5`; 1 allows."""

NO_TOKEN = -1
_ROOT = -1


class Matcher(ABC):
    """The place of one sequence in a compiled grammar. Use it from one thread at a time."""

    @abstractmethod
    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        """Overwrite a row with the tokens that may come next. Raises `MatcherError` if there are none."""

    @abstractmethod
    def accept_token(self, token_id: int) -> bool:
        """Move past a token. Returns False, and stays put, when it is not allowed."""

    @abstractmethod
    def rollback(self, count: int) -> None:
        """Undo the last `count` accepted tokens, end-of-sequence tokens included."""

    @abstractmethod
    def fork(self) -> Matcher:
        """An independent matcher with the same history."""

    @abstractmethod
    def reset(self) -> None:
        """Go back to the empty text."""

    @property
    @abstractmethod
    def is_complete(self) -> bool:
        """Whether the text so far is a whole sentence."""

    @property
    @abstractmethod
    def is_terminated(self) -> bool:
        """Whether an end-of-sequence token was accepted."""

    def forced_tokens(self) -> list[int]:
        """The tokens that the grammar dictates next. A backend that cannot tell returns none."""
        return []

    def validate_tokens(self, token_ids: Iterable[int]) -> int:
        """How many of the tokens would be accepted, one after another. The matcher stays put."""
        count = 0
        try:
            for token_id in _integers(token_ids):
                if not self.accept_token(token_id):
                    break
                count += 1
        finally:
            self.rollback(count)
        return count

    def fill_draft_bitmasks(self, bitmask: Bitmask, token_ids: Iterable[int], parents: Iterable[int]) -> None:
        """Overwrite row `i` with the mask after draft `i` of a tree. The matcher stays put.

        Draft `i` follows draft `parents[i]`, or the text so far if that is -1. The row of a draft that is
        not allowed is all zeros, and so is that of every draft below it.
        """
        token_ids, parents = _integers(token_ids), _integers(parents)
        if len(token_ids) != len(parents):
            raise ValueError("each draft needs one token and one parent")
        bitmask = as_bitmask(bitmask, rows=len(token_ids))
        allowed, path = {_ROOT}, [_ROOT]
        try:
            for draft in _depth_first(parents):
                while parents[draft] in allowed and path[-1] != parents[draft]:
                    self.rollback(1)
                    path.pop()
                if parents[draft] in allowed and self.accept_token(token_ids[draft]):
                    path.append(draft)
                    allowed.add(draft)
                    self.fill_bitmask(bitmask, draft)
                else:
                    bitmask[draft] = 0
        finally:
            self.rollback(len(path) - 1)

    @staticmethod
    def step_rows(
        matchers: Sequence[Any], token_ids: Sequence[int], bitmask: Bitmask, rows: Sequence[int]
    ) -> list[bool]:
        """`step_rows` for matchers of one class, which the native matcher does in one call."""
        bitmask = as_bitmask(bitmask, rows=max(rows) + 1)
        accepted: list[bool] = []
        try:
            for matcher, token_id, row in zip(matchers, token_ids, rows, strict=True):
                accepted.append(token_id == NO_TOKEN or bool(matcher.accept_token(token_id)))
                matcher.fill_bitmask(bitmask, row)
        except BaseException:
            _step_back(matchers, token_ids, accepted)
            raise
        return accepted


def step_batch(matchers: Sequence[Matcher], token_ids: Iterable[int], bitmask: Bitmask) -> list[bool]:
    """Let each matcher accept its token (-1 for none), and then overwrite its row with its mask.

    Returns whether each token was accepted; a matcher that refuses its token stays put, and fills its row
    from there. The matchers may be of any grammars and backends. If the call raises, none has moved.
    """
    token_ids = _integers(token_ids)
    if len(token_ids) != len(matchers):
        raise ValueError(f"there are {len(matchers)} matchers and {len(token_ids)} tokens")
    return step_rows(matchers, token_ids, bitmask, range(len(matchers)))


def step_rows(
    matchers: Sequence[Matcher], token_ids: Sequence[int], bitmask: Bitmask, rows: Sequence[int]
) -> list[bool]:
    """`step_batch`, for some rows of a bitmask."""
    classes: set[type[Matcher]] = set(map(type, matchers))
    for class_ in classes:
        if not issubclass(class_, Matcher):
            raise TypeError(f"a batch holds matchers only, not a {class_.__name__}")
    if len(classes) == 1:
        return matchers[0].step_rows(matchers, token_ids, bitmask, rows)
    accepted = [False] * len(matchers)
    try:
        for class_ in classes:
            group = [index for index, matcher in enumerate(matchers) if type(matcher) is class_]
            ours = [matchers[i] for i in group]
            answers = class_.step_rows(ours, [token_ids[i] for i in group], bitmask, [rows[i] for i in group])
            for index, answer in zip(group, answers, strict=True):
                accepted[index] = answer
    except BaseException:
        _step_back(matchers, token_ids, accepted)
        raise
    return accepted


def as_bitmask(bitmask: Any, rows: int = 0) -> Bitmask:
    """A caller's numpy array or CPU tensor, checked, as a numpy array on the same memory."""
    array = bitmask.numpy() if getattr(bitmask, "is_cpu", False) else bitmask
    if not (
        isinstance(array, np.ndarray) and array.dtype == np.int32 and array.ndim == 2 and array.flags["W"]
    ):
        raise ValueError("the bitmask must be a writable 2-D int32 array in host memory")
    if rows > len(array):
        raise IndexError(f"row {rows - 1} is outside a bitmask of {len(array)} rows")
    return array


def allow_only(row: Bitmask, token_ids: Iterable[int]) -> None:
    """Overwrite one row of a bitmask."""
    words = row.view(np.uint32)
    words[:] = 0
    for token_id in token_ids:
        words[token_id >> 5] |= np.uint32(1 << (token_id & 31))


def tokens_in(row: Bitmask) -> set[int]:
    return set(np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist())


def _integers(numbers: Any) -> list[int]:
    return list(map(operator.index, numbers.tolist() if hasattr(numbers, "tolist") else numbers))


def _step_back(matchers: Sequence[Matcher], token_ids: Sequence[int], accepted: Sequence[bool]) -> None:
    for matcher, token_id, moved in zip(matchers, token_ids, accepted, strict=False):
        if moved and token_id != NO_TOKEN:
            matcher.rollback(1)


def _depth_first(parents: Sequence[int]) -> list[int]:
    """The drafts of a tree in an order that has each one straight before all those below it."""
    children: dict[int, list[int]] = {}
    for draft, parent in enumerate(parents):
        children.setdefault(parent, []).append(draft)
    order, pending = [], children.get(_ROOT, [])
    while pending:
        order.append(pending.pop())
        pending += children.get(order[-1], ())
    if len(order) < len(parents):
        raise ValueError("each parent must be -1 or the index of another draft, with no cycle")
    return order
