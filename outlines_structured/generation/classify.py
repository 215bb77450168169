"""`classify`: a probability for each option, from the probabilities of all its spellings.

The spellings form a tree of tokens. A row reads one path of it as a draft, and so learns the probability of
every child along the way. A side branch that has children of its own gets a copy of the row.
So the prompt and each common prefix are read once, and options of one token take a single pass.

With examples, each option also has a weight. Among many options the search then begins with the heaviest, and
leaves out a branch that cannot come near the best: the options in it divide its probability evenly.
"""

from __future__ import annotations

import enum
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin

import numpy as np

from ..chat.options import is_encodable
from ..errors import GenerationError, RequestError
from ..vocabulary import Vocabulary
from .row import Row, Search
from .runtimes.base import Logits, Runtime

_MOST_ROWS = 8
_MANY_SPELLINGS = 64
_NEGLIGIBLE = math.log(1e-3)


def read_labels(options: Any) -> dict[Any, str]:
    """The text of each option. An Enum's member has its value if that is a string, or else its name."""
    if get_origin(options) is Literal:
        options = get_args(options)
    if isinstance(options, str | bytes) or not isinstance(options, Iterable):
        raise RequestError(f"classify takes a list, a Literal or an Enum, not {options!r:.60}", "options")
    labels: dict[Any, str] = {}
    for option in options:
        if isinstance(option, enum.Enum):
            text = option.value if isinstance(option.value, str) else option.name
        elif isinstance(option, str | int | float):
            text = str(option).lower() if isinstance(option, bool) else str(option)
        else:
            raise RequestError(f"an option must be a text or a number, not {option!r:.60}", "options")
        if not text or not is_encodable(text):
            raise RequestError(f"an option must be a non-empty text, not {text!r}", "options")
        labels[option] = text
    if not labels:
        raise RequestError("classify needs at least one option", "options")
    text, count = Counter(labels.values()).most_common(1)[0]
    if count > 1:
        raise RequestError(f"{count} options are spelled {text!r}", "options")
    return labels


def spell(labels: dict[Any, str], vocabulary: Vocabulary) -> dict[tuple[int, ...], Any]:
    """The option that each run of tokens stands for. A variant that two options would share is left out."""
    owners = {text: option for option, text in labels.items()}
    for vary in (lambda text: text[0].upper() + text[1:], lambda text: f" {text}"):
        variants = [(vary(text), option) for text, option in owners.items() if vary(text) not in owners]
        counts = Counter(text for text, _ in variants)
        owners.update((text, option) for text, option in variants if counts[text] == 1)
    spellings = {}
    for text, option in owners.items():
        tokens = vocabulary.encode(text.encode())
        if b"".join(vocabulary.tokens[token] for token in tokens) == text.encode():
            spellings[tuple(tokens)] = option
    for option in labels.keys() - spellings.values():
        raise RequestError(f"the model's tokens cannot spell the option {labels[option]!r}", "options")
    return spellings


@dataclass(eq=False)
class _Node:
    tokens: tuple[int, ...] = ()
    children: dict[int, _Node] = field(default_factory=dict)
    logprob: float = 0.0
    """Of all its tokens."""
    weight: float = 0.0
    """The logarithm of the greatest weight of an option that it leads to."""
    is_read: bool = False
    """Whether its children have their probabilities."""

    @property
    def bound(self) -> float:
        return self.logprob + self.weight

    @property
    def inner_children(self) -> list[_Node]:
        return [child for child in self.children.values() if child.children]


class Classification(Search):
    def __init__(
        self,
        runtime: Runtime,
        prompt: list[int],
        labels: dict[Any, str],
        spellings: dict[tuple[int, ...], Any],
    ) -> None:
        super().__init__()
        self._runtime = runtime
        self.prompt = prompt
        self._weights = dict.fromkeys(labels, 1.0)
        self._skips = False
        self._spellings = spellings
        self._error: Exception | None = None
        self.waiting: list[_Node] = []
        self._root = _Node()
        self._ends: dict[tuple[int, ...], _Node] = {}
        self._parents: dict[tuple[int, ...], _Node] = {}
        for tokens in spellings:
            node = self._root
            for token in tokens:
                self._parents[tokens] = node
                node = node.children.setdefault(token, _Node((*node.tokens, token)))
            self._ends[tokens] = node
        longest = max(map(len, spellings))
        self.rows = [_Reader(runtime, prompt, self, self._root)]
        if longest > self.rows[0].context_room:
            raise RequestError(
                f"an option has {longest} tokens, and the context leaves {self.rows[0].context_room}",
                "options",
            )

    def weigh(self, weights: Mapping[Any, float]) -> None:
        """Before the search begins: each option's probability is to be multiplied by its weight."""
        self._weights = dict(weights)
        self._skips = len(self._spellings) > _MANY_SPELLINGS
        for tokens, option in sorted(self._spellings.items(), key=lambda it: weights[it[1]]):
            node = self._root
            for token in tokens:
                node.children = {token: node.children[token]} | node.children  # the heaviest ends up first
                node = node.children[token]
                node.weight = math.log(weights[option])

    def advance(self) -> list[Row]:
        self._error = next((row.error for row in self.rows if row.error), self._error)
        if self._error:
            self.cancel()
            return []
        self.rows = [row for row in self.rows if not row.is_done]
        if self._skips:
            self._drop_hopeless()
        count = min(len(self.waiting), (2 if self._skips else _MOST_ROWS) - len(self.rows))
        new: list[Row] = [_Reader(self._runtime, self.prompt, self, self.waiting.pop()) for _ in range(count)]
        self.rows += new
        return new

    def _drop_hopeless(self) -> None:
        known = (
            node.logprob + math.log(self._weights[self._spellings[tokens]])
            for tokens, node in self._ends.items()
            if self._parents[tokens].is_read
        )
        floor = max(known, default=-math.inf) + _NEGLIGIBLE
        for node in self.waiting:
            if node.bound < floor:
                _divide_evenly(node)
        self.waiting[:] = sorted((it for it in self.waiting if it.bound >= floor), key=lambda it: it.bound)

    def result(self) -> dict[Any, float]:
        """Where one spelling starts another, as "1" does "10", the longer one is not counted twice."""
        if self._error:
            raise self._error
        best = max(node.logprob for node in self._ends.values())
        whole = {tokens: float(np.exp(node.logprob - best)) for tokens, node in self._ends.items()}
        own = dict(whole)
        for tokens, share in whole.items():
            prefixes = (tokens[:end] for end in reversed(range(1, len(tokens))))
            if shorter := next((prefix for prefix in prefixes if prefix in whole), None):
                own[shorter] -= share
        shares = dict.fromkeys(self._weights, 0.0)
        for tokens, share in own.items():
            shares[self._spellings[tokens]] += max(share, 0.0) * self._weights[self._spellings[tokens]]
        total = sum(shares.values())
        if not total > 0:
            raise GenerationError("no option has a probability; are the model's logits NaN?")
        return {option: share / total for option, share in shares.items()}


def _divide_evenly(node: _Node) -> None:
    pending = [node]
    for parent in pending:
        for child in parent.children.values():
            child.logprob = parent.logprob - math.log(len(parent.children))
            pending.append(child)


class _Reader(Row):
    """Goes down the tree from a node, always to the first child that has children."""

    def __init__(self, runtime: Runtime, prompt: list[int], search: Classification, node: _Node) -> None:
        super().__init__(runtime, prompt, None, search)
        self.history += node.tokens
        self._runtime = runtime
        self._waiting = search.waiting
        self._node = node

    def draft(self) -> list[int]:
        node = self._node
        while self._runtime.can_drop and (inner := node.inner_children):
            node = inner[0]
        return list(node.tokens[len(self._node.tokens) :])

    def verify(self, draft: list[int], logits: Logits) -> int:
        try:
            for place in range(len(draft) + 1):
                self._descend(logits[place, : self._runtime.vocabulary.vocab_size])
        except Exception as error:
            self.fail(error)
        return len(draft)

    def _descend(self, logits: Logits) -> None:
        scores = self._runtime.arrays.log_softmax(logits)
        for token, child in self._node.children.items():
            child.logprob = self._node.logprob + float(scores[token])
        self._node.is_read = True
        if inner := self._node.inner_children:
            self._node = inner[0]
            self._waiting += inner[1:]
            self.history.append(self._node.tokens[-1])
        else:
            self.cancel()
