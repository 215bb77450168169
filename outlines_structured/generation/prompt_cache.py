"""Keeps the keys and values of texts that the model has read, so that a common prefix is read once.

The texts form a tree. A node holds a run of tokens, and a child may go on from any place in that run, so no
token is stored twice and no node is ever split. Each scope has its own branches, and all share the budget.

Invariant: in `_recent` a node stands after all of its children. So the oldest node is a leaf, and can go.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .runtimes.key_values import KeyValueCache, States

SHORTEST_PREFIX = 16
"""Fewer tokens are read about as quickly as they are copied."""


@dataclass(eq=False)
class _Node:
    tokens: Sequence[int] = ()
    states: States = field(default_factory=dict)
    children: dict[Hashable, _Node] = field(default_factory=dict)
    """By how many of these tokens come before the child (at the root, by scope), and by its first token."""

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.states.values())


class PromptCache:
    """Safe to use from several threads."""

    def __init__(self, budget: int, weights: Callable[[], object] | None = None) -> None:
        """`weights` gives a fingerprint of a model that may change while the cache lives."""
        self.budget = budget
        self.size = 0
        """In bytes, as `budget` is."""
        self._root = _Node()
        self._recent: dict[_Node, tuple[_Node, Hashable]] = {}  # each with its parent, and its key there
        self._weights = weights
        self._fingerprint: object = None
        self._version = 0
        self._lock = threading.Lock()

    def check_weights(self) -> int:
        """Forget everything if the model has changed. Returns a number that stays the same until it does."""
        with self._lock:
            if self._weights and (fingerprint := self._weights()) != self._fingerprint:
                self._fingerprint = fingerprint
                self._version += 1
                self._shrink(0)
            return self._version

    def find(self, scope: Hashable, tokens: Sequence[int]) -> tuple[int, list[States]]:
        """How many of the first tokens are known, and their states."""
        with self._lock:
            path = self._path(scope, tokens)
            known = sum(count for _, count in path)
            if known < SHORTEST_PREFIX:
                return 0, []
            self._touch(path)
        return known, [{slot: it[:, :count] for slot, it in node.states.items()} for node, count in path]

    def store(self, scope: Hashable, tokens: Sequence[int], cache: KeyValueCache, row: int) -> None:
        """`tokens` are the first of the row. Of a text that is larger than the budget, the start is kept."""
        if len(tokens) < SHORTEST_PREFIX:
            return
        with self._lock:
            path = self._path(scope, tokens)
            start = sum(count for _, count in path)
            room = self.budget - sum(node.size for node, _ in path)
            end = min(len(tokens), start + room // cache.token_bytes)
            if end <= start:
                return
            self._touch(path)
            self._shrink(self.budget - (end - start) * cache.token_bytes)
            node = _Node(tokens[start:end], cache.export(row, start, end))
            parent, place = path[-1] if path else (self._root, scope)
            parent.children[place, tokens[start]] = node
            self._recent[node] = parent, (place, tokens[start])
            self.size += node.size
            self._touch(path)

    def _path(self, scope: Hashable, tokens: Sequence[int]) -> list[tuple[_Node, int]]:
        """The nodes along the longest known prefix, each with how many of its tokens are part of that."""
        path = []
        node, place, at = self._root, scope, 0
        while at < len(tokens) and (child := node.children.get((place, tokens[at]))):
            node, count = child, common_length(child.tokens, tokens[at : at + len(child.tokens)])
            path.append((node, count))
            place, at = count, at + count
        return path

    def _touch(self, path: list[tuple[_Node, int]]) -> None:
        for node, _ in reversed(path):
            self._recent[node] = self._recent.pop(node)

    def _shrink(self, size: int) -> None:
        while self.size > size:
            node = next(iter(self._recent))
            parent, key = self._recent.pop(node)
            del parent.children[key]
            self.size -= node.size


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))
