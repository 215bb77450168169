"""The decoding loop, for every runtime, and for `generate` and the server alike.

A row reads its prompt in a separate cache, with other new rows if their prompts are about as long, and a
chunk for each step if it is long and the runtime `can_chunk`. So prompts neither pad nor stall the rest. Then
it joins the shared cache. What the prompt cache knows is not read, and a row waits while another reads a long
prefix that they have in common. Both hold only among rows of one scope.
One step feeds each row its unread tokens and its draft in a single forward pass; the row says how much of
that it keeps, and the rest is dropped from the cache. At the end of the step finished rows leave, and the new
rows of a search start as copies. Where a cache cannot copy a row, they read their whole text.

A text that is longer than the runtime's `short_context` cannot use keys that were made for a shorter one. Its
row stays alone, and reads the whole text in one pass: at the start, or when it grows past that length.

Invariant: between steps, the cache holds the first `row.held` tokens of each row's history.
Use a loop from one thread; only `cancel` may be called from another.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from .prompt_cache import common_length
from .row import Row, Search
from .runtimes.base import Cache, Runtime
from .runtimes.key_values import KeyValueCache, States

_PROMPT_CHUNK = 512
# The fixed cost of a forward pass, in tokens: about what a CPU shows. It is higher on a GPU.
_PASS_COST = 48

Task = TypeVar("Task", bound=Row | Search)


@dataclass(eq=False)
class _Group:
    """Rows that share a cache, in its order."""

    rows: list[Row]
    cache: Cache | None = None
    may_merge: bool = True
    known: dict[int, list[States]] | None = None
    """What the prompt cache has for the rows, until there is a cache to put it in."""


class Loop(Generic[Task]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._prompts = runtime.prompts_for_a_call()
        self._tasks: dict[Task, Hashable | None] = {}  # each with its scope
        self._scopes: dict[Row | Search, Hashable] = {}  # of those that have begun, with the weights' version
        self._groups: list[_Group] = []
        self._new: list[Row] = []

    def __len__(self) -> int:
        return len(self._tasks)

    def add(self, task: Task, scope: Hashable | None = "") -> None:
        """Tasks share what they have read only if their `scope` is equal. With None, one shares nothing."""
        self._tasks[task] = scope
        for row in task.rows if isinstance(task, Search) else [task]:
            assert isinstance(row, Row)
            self._start(row)

    def step(self) -> list[Task]:
        """Move every row on by one forward pass. Returns the tasks that left: ended, failed or cancelled."""
        groups = self._groups + self._group_new_rows()
        self._groups = []
        shared: _Group | None = None
        for group in groups:
            try:
                self._advance(group)
            except Exception as error:
                self._recover(group.rows, error)
                continue
            if not group.rows:
                continue
            if not group.may_merge or any(len(row.unread) > 1 for row in group.rows):
                self._groups.append(group)
            elif shared is None:
                shared = group
            else:
                shared = self._merge(shared, group)
        if shared:
            self._groups.insert(0, shared)
        rows = self._new + [row for group in self._groups for row in group.rows]
        staying = {row.search or row for row in rows}
        left = [task for task in self._tasks if task not in staying]
        for task in left:
            del self._tasks[task]
            self._scopes.pop(task, None)
        return left

    def _group_new_rows(self) -> list[_Group]:
        """Prompts share a pass while padding costs less than a pass of their own, and they fit one chunk."""
        known = self._look_up_new_rows()
        groups: list[_Group] = []
        for row in sorted(known, key=lambda row: -len(row.unread)):
            peers = groups[-1].rows if groups and self._runtime.can_batch else []
            width = len(peers[0].unread) if peers else 0
            padding = width - len(row.unread)
            if (
                peers
                and padding < min(_PASS_COST, self._short_room(row))
                and width * len(peers) + width <= _PROMPT_CHUNK
            ):
                peers.append(row)
            else:
                groups.append(_Group([row], may_merge=self._runtime.can_batch))
        for group in groups:
            group.known = {number: known[row] for number, row in enumerate(group.rows) if known[row]}
        return groups

    def _look_up_new_rows(self) -> dict[Row, list[States]]:
        """The rows that start now, with what the prompt cache has of each. The others stay in `_new`."""
        new, self._new = [row for row in self._new if not row.is_done], []
        prompts = self._prompts
        if not new or prompts is None:
            return {row: [] for row in new}
        version = prompts.check_weights()
        for task, given in self._tasks.items():
            if given is not None:
                self._scopes.setdefault(task, (version, given))
        readers = [row for group in self._groups for row in group.rows if row.held < len(row.prompt)]
        known: dict[Row, list[States]] = {}
        for row in new:
            if (scope := self._scope(row)) is None:
                known[row] = []
                continue
            count, states = prompts.find(scope, row.history[:-1])  # the last token is read for its logits
            end = count + _PASS_COST
            if end < len(row.history) and any(
                self._scope(other) == scope and other.held < end and other.history[:end] == row.history[:end]
                for other in readers
            ):
                self._new.append(row)
                continue
            row.held, known[row] = count, states
            readers.append(row)
            if not row.work.forward_passes:
                row.work.cached_tokens = count
        return known

    def _scope(self, row: Row) -> Hashable | None:
        return self._scopes.get(row.search or row)

    def _advance(self, group: _Group) -> None:
        self._arrange(group, [row for row in group.rows if row.is_done], {})
        rows = group.rows
        if not rows:
            return
        if group.cache is None:
            group.cache = self._runtime.new_cache([row.prompt for row in rows])
            if group.known and isinstance(group.cache, KeyValueCache):
                group.cache.restore(group.known)
            group.known = None
        for work in {row.work for row in rows}:
            work.forward_passes += 1
        is_short = min(map(self._short_room, rows)) >= 0
        readers = [row for row in rows if row.held < len(row.prompt)]
        if is_short and self._runtime.can_chunk and len(rows) == 1 and len(rows[0].unread) > _PROMPT_CHUNK:
            group.cache.step([rows[0].unread[:_PROMPT_CHUNK]], 1)
            rows[0].held += _PROMPT_CHUNK
            self._remember(group, readers)
            return
        _decode(rows, group.cache, [self._short_room(row) if is_short else row.context_room for row in rows])
        if is_short:
            self._remember(group, [row for row in rows if row in readers or (row.is_done and not row.search)])
        parents = self._branch(rows)
        leaving = [row for row in rows if row.is_done or (is_short and self._short_room(row) < 0)]
        self._arrange(group, leaving, parents)
        for row in leaving:
            self._start_alone(row)

    def _remember(self, group: _Group, rows: list[Row]) -> None:
        prompts = self._prompts
        if prompts is not None and isinstance(group.cache, KeyValueCache):
            for row in rows:
                if row.error is None and (scope := self._scope(row)) is not None:
                    prompts.store(scope, row.history[: row.held], group.cache, group.rows.index(row))

    def _branch(self, rows: list[Row]) -> dict[Row, Row]:
        """Lets the searches go on. Returns the new rows that start as copies, each with its parent."""
        parents: dict[Row, Row] = {}
        may_copy = self._runtime.can_batch and min(map(self._short_room, rows)) >= 0
        most_unread = min(_PASS_COST, *map(self._short_room, rows))  # more would pad the others too much
        for search in dict.fromkeys(row.search for row in rows if row.search):
            for new in search.advance():
                shared = {
                    row: min(row.held, common_length(row.history, new.history[:-1]))
                    for row in rows
                    if row.search is search and row.error is None
                }
                new.held = max(shared.values(), default=0)
                if may_copy and shared and len(new.unread) <= most_unread <= self._short_room(new):
                    parents[new] = max(shared, key=shared.__getitem__)
                else:
                    self._start(new)
        return parents

    def _arrange(self, group: _Group, leaving: list[Row], parents: dict[Row, Row]) -> None:
        """Rows leave and copies join. A row keeps its place if it can, since to move it is to copy it."""
        if not leaving and not parents:
            return
        old = group.rows
        rows = [row for row in old if row not in leaving] + list(parents)
        places = {at: row for at, row in enumerate(old[: len(rows)]) if row not in leaving}
        for row, parent in parents.items():
            if (at := old.index(parent)) < len(rows):
                places.setdefault(at, row)
        others = (row for row in rows if row not in places.values())
        group.rows = [places.get(at) or next(others) for at in range(len(rows))]
        sources = [parents.get(row, row) for row in group.rows]
        if group.known:
            known = {old[at]: states for at, states in group.known.items()}
            group.known = {at: known[row] for at, row in enumerate(group.rows) if row in known}
        if group.cache and rows:
            group.cache.keep([old.index(source) for source in sources])
            surplus = [source.held - row.held for source, row in zip(sources, group.rows, strict=True)]
            if any(surplus):
                group.cache.drop(surplus)

    def _short_room(self, row: Row) -> int:
        """How far the row's text is from the end of the short context; negative once it is past it."""
        runtime = self._runtime
        if runtime.short_context is None or runtime.context_length is None:
            return row.context_room
        return row.context_room - max(0, runtime.context_length - runtime.short_context)

    def _start(self, row: Row) -> None:
        if self._short_room(row) < 0:
            self._start_alone(row)
        else:
            row.held = 0
            self._new.append(row)

    def _start_alone(self, row: Row) -> None:
        if not row.is_done:
            row.held = 0
            self._groups.append(_Group([row], may_merge=False))

    def _merge(self, shared: _Group, group: _Group) -> _Group | None:
        assert shared.cache and group.cache
        shared.rows += group.rows
        try:
            shared.cache.extend(group.cache)
        except Exception as error:
            self._recover(shared.rows, error)
            return None
        return shared

    def _recover(self, rows: list[Row], error: Exception) -> None:
        """A cache is lost. If it was shared, each row goes on alone, so that only the one at fault fails."""
        if len(rows) == 1:
            rows[0].fail(error)
        for search in dict.fromkeys(row.search for row in rows if row.search):
            rows = rows + search.advance()
        for row in rows:
            self._start_alone(row)


def _decode(rows: list[Row], cache: Cache, rooms: list[int]) -> None:
    """`rooms` says how many tokens, of a draft or of padding, may follow the history of each row."""
    unread = [row.unread for row in rows]
    fewest, most = min(map(len, unread)), max(map(len, unread))
    room = min(len(tokens) + room for tokens, room in zip(unread, rooms, strict=True)) - most
    drafts = [row.draft() for row in rows]
    longest = _draft_width([len(draft) for draft in drafts], max(0, room))
    drafts = [draft[:longest] for draft in drafts]
    fed = [tokens + draft for tokens, draft in zip(unread, drafts, strict=True)]
    width = max(map(len, fed))
    logits = cache.step([tokens + [0] * (width - len(tokens)) for tokens in fed], width - fewest + 1)
    for row in rows:
        row.prepare()
    surplus = []
    for number, (row, tokens, draft) in enumerate(zip(rows, unread, drafts, strict=True)):
        kept = len(tokens) + row.verify(draft, logits[number, len(tokens) - fewest :])
        row.held += kept
        surplus.append(width - kept)
    if any(surplus):
        cache.drop(surplus)


def _draft_width(lengths: list[int], room: int) -> int:
    """How many draft tokens to verify in each row: the most tokens for the work, given that rows are padded.

    What is cut from a draft is proposed again in the next step.
    """

    def tokens_for_the_work(width: int) -> float:
        return sum(1 + min(length, width) for length in lengths) / (_PASS_COST + len(lengths) * (1 + width))

    return max(range(min(max(lengths), room) + 1), key=tokens_for_the_work)
