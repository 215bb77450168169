"""What the decoding loop runs: rows, which are sequences of tokens, and searches, which own several."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from .runtimes.base import Logits, Runtime

_ASSUMED_CONTEXT = 1 << 15  # for a model that names none, such as a recurrent one


@dataclass(eq=False)
class Work:
    """What has been done for one prompt. The rows of a search share it."""

    forward_passes: int = 0
    drafted: int = 0
    accepted: int = 0
    cached_tokens: int = 0


class Row(ABC):
    """An error in one of its steps ends the row and stays in `error`; the loop never sees it."""

    def __init__(
        self, runtime: Runtime, prompt: list[int], max_tokens: int | None, search: Search | None = None
    ) -> None:
        self.prompt = prompt
        self.search = search
        self.work = search.work if search else Work()
        self.history = list(runtime.decoder_start or prompt)
        self.held = 0
        """How many tokens of `history` the cache holds."""
        self.error: Exception | None = None
        self._context_length = runtime.context_length or len(self.history) + (max_tokens or _ASSUMED_CONTEXT)
        self._is_over = False

    @property
    def unread(self) -> list[int]:
        return self.history[self.held :]

    @property
    def context_room(self) -> int:
        return self._context_length - len(self.history)

    @property
    def is_done(self) -> bool:
        return self._is_over or (self.search is not None and self.search.is_cancelled)

    @property
    def settled(self) -> int:
        """How much of `history` is unlikely to be rewritten. To go back further may mean to read it again."""
        return len(self.history)

    def rewrite(self, at: int, tokens: Sequence[int]) -> None:
        """Replace the history from `at` on. Only `verify` may call it."""
        self.history[at:] = tokens
        self.held = min(self.held, at)

    def cancel(self) -> None:
        self._is_over = True

    def fail(self, error: Exception) -> None:
        self.error, self._is_over = self.error or error, True

    @abstractmethod
    def draft(self) -> list[int]:
        """Tokens that are likely to come next, to be read in the same pass."""

    def prepare(self) -> None:  # noqa: B027
        """Do what needs no logits, while the device is busy with the pass."""

    @abstractmethod
    def verify(self, draft: list[int], logits: Logits) -> int:
        """Add to `history` the first tokens of the draft, and return how many. Unless done, add one more.

        `logits[i]` follows the first `i` tokens of the draft. The row may also add several more, or
        `rewrite` its history; the loop then reads whatever is new.
        """


class Search(ABC):
    """Rows that start from one prompt. A new row takes over what the cache holds of the nearest other."""

    def __init__(self) -> None:
        self.work = Work()
        self.is_cancelled = False
        self.rows: list[Row] = []
        """Those that `advance` has not yet seen done. At first, the one that reads the prompt."""

    @property
    def is_done(self) -> bool:
        return self.is_cancelled or not self.rows

    def cancel(self) -> None:
        self.is_cancelled = True

    @abstractmethod
    def advance(self) -> list[Row]:
        """Called when rows have moved or failed. Brings `rows` up to date, and returns the new ones."""
