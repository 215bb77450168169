"""Keeps what the model made of the texts that it has read, so that a common prefix is read once.

The texts form a tree. A node holds a run of tokens with their keys and values, and a child may go on from any
place in that run, so no token is stored twice and no node is ever split. Each scope has its own branches, and
all share the budget.

A model with recurrent layers can go on only from a place where their states were saved. Such a checkpoint is
a child without tokens, so it can go without the text that follows it.

Invariant: in `_recent` a node stands after all of its children. So the oldest node is a leaf, and can go.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from .runtimes.arrays import States
from .runtimes.image_tokens import before_image, without_pixels
from .runtimes.row_cache import Prefix, RowCache

SHORTEST_PREFIX = 16
"""Fewer tokens are read about as quickly as they are copied."""

_Key: TypeAlias = tuple[Hashable, int | None]
"""How many of the parent's tokens come before a child (at the root, the scope), and its first token."""
_Path: TypeAlias = "list[tuple[_Node, int]]"
"""Nodes from the root down, each with how many of its tokens are on the way."""


@dataclass(eq=False)
class _Node:
    tokens: Sequence[int] = ()
    states: States = field(default_factory=dict)
    children: dict[_Key, _Node] = field(default_factory=dict)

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
        self._recent: dict[_Node, tuple[_Node, _Key]] = {}  # each with its parent, and its key there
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

    def find(self, scope: Hashable, tokens: Sequence[int], *, is_recurrent: bool) -> tuple[Prefix, int]:
        """The longest prefix to go on from, and how many of the first tokens were seen before."""
        with self._lock:
            path = self._path(scope, tokens)
            seen = _length(path)
            checkpoint: _Path = []
            if is_recurrent:
                path, checkpoint = _to_last_checkpoint(path)
            if _length(path) < SHORTEST_PREFIX:
                return Prefix(), seen
            self._touch(path + checkpoint)
        parts = [{slot: it[:, :count] for slot, it in node.states.items()} for node, count in path]
        return Prefix(tokens[: _length(path)], parts, checkpoint[0][0].states if checkpoint else {}), seen

    def store(self, scope: Hashable, tokens: Sequence[int], cache: RowCache, row: int) -> None:
        """`tokens` are the first of the row, and it can `reach` their end.

        Of a text that is larger than the budget, the start is kept, unless that would lack a checkpoint.
        """
        if len(tokens) < SHORTEST_PREFIX:
            return
        checkpoint = _Node(states=cache.recurrent_states(row, len(tokens)))
        with self._lock:
            path = self._path(scope, tokens)
            start, end = _length(path), len(tokens)
            room = self.budget - sum(node.size for node, _ in path) - checkpoint.size
            if (end - start) * cache.token_bytes > room:
                if checkpoint.states:
                    return
                end = before_image(tokens, start + room // cache.token_bytes)
            self._touch(path)
            if start < end:
                self._shrink(self.budget - (end - start) * cache.token_bytes)
                states = cache.export(row, start, end)
                if states is None:
                    return
                path.append(
                    (self._attach(scope, path, _Node(without_pixels(tokens[start:end]), states)), end - start)
                )
            if checkpoint.states and (path[-1][1], None) not in path[-1][0].children:
                self._shrink(self.budget - checkpoint.size)
                self._attach(scope, path, checkpoint)

    def _attach(self, scope: Hashable, path: _Path, node: _Node) -> _Node:
        parent, place = path[-1] if path else (self._root, scope)
        key = place, node.tokens[0] if node.tokens else None
        parent.children[key] = node
        self._recent[node] = parent, key
        self.size += node.size
        self._touch(path)
        return node

    def _path(self, scope: Hashable, tokens: Sequence[int]) -> _Path:
        """The way along the longest known prefix."""
        path = []
        node, place, at = self._root, scope, 0
        while at < len(tokens) and (child := node.children.get((place, tokens[at]))):
            node, count = child, common_length(child.tokens, tokens[at : at + len(child.tokens)])
            path.append((node, count))
            place, at = count, at + count
        return path

    def _touch(self, path: _Path) -> None:
        for node, _ in reversed(path):
            self._recent[node] = self._recent.pop(node)

    def _shrink(self, size: int) -> None:
        while self.size > size:
            node = next(iter(self._recent))
            parent, key = self._recent.pop(node)
            del parent.children[key]
            self.size -= node.size


def _length(path: _Path) -> int:
    return sum(count for _, count in path)


def _to_last_checkpoint(path: _Path) -> tuple[_Path, _Path]:
    """The path up to its last checkpoint, and that as one more step. Both are empty if there is none."""
    for depth, (node, most) in reversed(list(enumerate(path))):
        for count in range(most, 0, -1):
            if checkpoint := node.children.get((count, None)):
                return [*path[:depth], (node, count)], [(checkpoint, 0)]
    return [], []


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))
