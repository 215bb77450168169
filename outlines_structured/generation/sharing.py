"""How the rows of one loop use the prompt cache: what they take from it, wait for, and leave in it.

A row waits while another of its scope reads a long prefix that they have in common.

With recurrent layers, a text can be taken up again only where a pass ended. So a row pauses where others are
likely to part from it: after its first and its last message, where it left the texts that were seen before,
and where a waiting row differs.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from weakref import WeakKeyDictionary

from .passes import PASS_COST
from .prompt_cache import PromptCache, common_length
from .row import Row, Search
from .runtimes.base import Runtime
from .runtimes.row_cache import Prefix, RowCache


class Sharing:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._prompts = runtime.prompt_cache
        self._task_count = 0
        self._scopes: WeakKeyDictionary[Row | Search, Hashable] = WeakKeyDictionary()
        self._versions: WeakKeyDictionary[Row | Search, int] = WeakKeyDictionary()  # of the weights
        self._pauses: WeakKeyDictionary[Row, set[int]] = WeakKeyDictionary()

    def add(self, task: Row | Search, scope: Hashable | None) -> None:
        if scope is not None:
            self._scopes[task] = scope
        self._task_count += 1
        if self._task_count == 2 and self._runtime.call_cache_bytes:  # one alone has nobody to share with
            self._prompts = PromptCache(self._runtime.call_cache_bytes)

    def admit(self, new: Sequence[Row], running: Sequence[Row]) -> dict[Row, Prefix]:
        """Those of the new rows that start now, each with what it need not read."""
        if self._prompts is None or not new:
            return dict.fromkeys(new, Prefix())
        version = self._prompts.check_weights()
        readers = [row for row in running if row.held < len(row.prompt)]
        admitted = {}
        for row in new:
            self._versions.setdefault(row.search or row, version)
            prefix = self._look_up(self._prompts, row, readers)
            if prefix is not None:
                admitted[row] = prefix
                readers.append(row)
        return admitted

    def next_pause(self, row: Row) -> int | None:
        """The next length at which a checkpoint is worth a pass."""
        pauses = self._pauses.get(row, ())
        return min((at for at in pauses if row.held + PASS_COST <= at < len(row.history)), default=None)

    def store(self, row: Row, cache: RowCache, number: int) -> None:
        if self._prompts is not None and row.error is None and (scope := self._scope(row)) is not None:
            self._prompts.store(scope, row.history[: row.held], cache, number)

    def _scope(self, row: Row) -> Hashable | None:
        """What was read with other weights is in another scope."""
        task = row.search or row
        is_sharing = task in self._scopes and task in self._versions
        return (self._versions[task], self._scopes[task]) if is_sharing else None

    def _look_up(self, prompts: PromptCache, row: Row, readers: list[Row]) -> Prefix | None:
        """None if the row had better wait."""
        scope, is_recurrent = self._scope(row), self._runtime.is_recurrent
        if scope is None:
            return Prefix()
        tokens = row.history[:-1]  # the last token is read for its logits
        prefix, seen = prompts.find(scope, tokens, is_recurrent=is_recurrent)
        end = len(prefix.tokens) + PASS_COST
        for other in readers if end <= len(tokens) else ():
            if other.held < end and other.history[:end] == tokens[:end] and self._scope(other) == scope:
                if is_recurrent:
                    self._pauses.setdefault(other, set()).add(common_length(other.history, tokens))
                return None
        if is_recurrent:
            closers = self._runtime.vocabulary.eos_token_ids
            ends = [at + 1 for at, token in enumerate(tokens) if token in closers]
            is_chat = ends and len(tokens) - ends[-1] < PASS_COST
            self._pauses[row] = {seen, *ends[:1], ends[-1] if is_chat else len(tokens)}
        return prefix
