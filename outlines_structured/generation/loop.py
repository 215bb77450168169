"""The decoding loop, for every runtime, and for `generate` and the server alike.

A row reads its prompt in a separate cache, with other new rows if their prompts are about as long, and a
chunk for each step if it is long. So prompts neither pad nor stall the rest. Then it joins the rows whose
texts are about as long as its own: a cache is as wide as its longest row, so one long text stays apart from
many short ones.

One step feeds each row its unread tokens and its draft in a single forward pass; the row says how much of
that it keeps, and the rest is dropped from the cache. At the end of the step finished rows leave, and the new
rows of a search start as copies. A row that is left with much to read takes its copy to a cache of its own.
Where a cache cannot copy a row or go back far enough, the row starts again.

A text that is longer than the runtime's `short_context` cannot use keys that were made for a shorter one. Its
row stays alone, and reads the whole text in one pass: at the start, or when it crosses that length.

Invariant: between steps, the cache holds the first `row.held` tokens of each row's history.
Use a loop from one thread; only `cancel` may be called from another.
"""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .passes import LONGEST_REPLAY, PASS_COST, decode, stragglers
from .prompt_cache import common_length
from .row import Row, Search
from .runtimes.base import Runtime
from .runtimes.cache import Cache
from .runtimes.image_tokens import images_in
from .runtimes.row_cache import Prefix, RowCache
from .sharing import Sharing

# Rows share a cache while its padding is within one of these: a share of their tokens, a number of tokens, or
# a share of the weights, which a pass of their own would have to read once more.
_PADDING_SHARE = 1 / 5
_PADDING_TOKENS = 256
_PADDING_WEIGHTS = 1 / 16

Task = TypeVar("Task", bound=Row | Search)


@dataclass(eq=False)
class _Group:
    """Rows that share a cache, in its order."""

    rows: list[Row]
    may_merge: bool
    prefixes: dict[Row, Prefix] = field(default_factory=dict)
    """What the rows start from, until there is a cache to put it in."""
    cache: Cache | None = None


class Loop(Generic[Task]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sharing = Sharing(runtime)
        self._tasks: list[Task] = []
        self._groups: list[_Group] = []
        self._new: list[Row] = []
        self._working: ExitStack | None = None

    def __len__(self) -> int:
        return len(self._tasks)

    def add(self, task: Task, scope: Hashable | None = "") -> None:
        """Tasks share what they have read only if their `scope` is equal. With None, one shares nothing."""
        self._tasks.append(task)
        self._sharing.add(task, scope)
        for row in task.rows if isinstance(task, Search) else [task]:
            assert isinstance(row, Row)
            self._start(row)

    def step(self) -> list[Task]:
        """Move every row on by one forward pass. Returns the tasks that left: ended, failed or cancelled."""
        if self._working is None:
            self._working = ExitStack()
            self._working.enter_context(self._runtime.working())
        self._advance_all()
        staying = {row.search or row for row in self._new + self._running}
        left = [task for task in self._tasks if task not in staying]
        self._tasks = [task for task in self._tasks if task in staying]
        if not self._tasks:
            self._working.close()
            self._working = None
        return left

    @property
    def _running(self) -> list[Row]:
        return [row for group in self._groups for row in group.rows]

    def _advance_all(self) -> None:
        groups = self._groups + self._group_new_rows()
        self._groups = []
        most_unread = LONGEST_REPLAY if self._runtime.is_recurrent else 1
        ready: list[_Group] = []
        for group in groups:
            try:
                has_decoded = self._advance(group)
            except Exception as error:
                self._recover(group.rows, error)
                continue
            if not group.rows:
                continue
            is_ready = has_decoded and all(len(row.unread) <= most_unread for row in group.rows)
            (ready if is_ready and group.may_merge else self._groups).append(group)
        self._groups = self._merge(ready) + self._groups

    def _group_new_rows(self) -> list[_Group]:
        new = [row for row in self._new if not row.is_done]
        prefixes = self._sharing.admit(new, self._running)
        self._new = [row for row in new if row not in prefixes]
        for row, prefix in prefixes.items():
            row.held = len(prefix.tokens)
            if not row.work.forward_passes:
                row.work.cached_tokens = row.held
        groups: list[_Group] = []
        for row in sorted(prefixes, key=lambda row: (-len(row.unread), row.held)):
            if not (groups and self._may_start_together(groups[-1].rows, row)):
                groups.append(_Group([], self._runtime.can_batch))
            groups[-1].rows.append(row)
            groups[-1].prefixes[row] = prefixes[row]
        return groups

    def _may_start_together(self, peers: list[Row], row: Row) -> bool:
        """Prompts share a pass while padding costs less than a pass of their own, and they fit one chunk."""
        runtime, first = self._runtime, peers[0]
        width = len(first.unread)
        padding = width - len(row.unread)
        if not runtime.can_batch or self._reads_alone(first) or self._reads_alone(row):
            return False
        if runtime.is_recurrent and (padding or row.held != first.held):
            return False
        lengths = [it.held + width for it in (*peers, row)]
        return (
            padding < min(PASS_COST, self._short_room(row))
            and width * len(lengths) <= (runtime.chunk_size or 0)
            and _is_little_padding(lengths, _PADDING_TOKENS)
        )

    def _reads_alone(self, row: Row) -> bool:
        return bool(self._pause(row) or images_in(row.unread))

    def _pause(self, row: Row) -> int | None:
        """The length at which the row's next pass has to stop, short of the end of its text."""
        chunk_size = self._runtime.chunk_size
        if chunk_size is None or self._short_room(row) < 0:
            return None
        end = min(row.held + chunk_size, self._sharing.next_pause(row) or len(row.history))
        match images_in(row.history[row.held : end]):
            case [(at, image)]:
                end = max(end, row.held + at + image.length)
            case [_, (at, _), *_]:
                end = row.held + at
        return end if end < len(row.history) else None

    def _advance(self, group: _Group) -> bool:
        """False if the pass only read a part of a prompt."""
        self._arrange(group, {row: row for row in group.rows if not row.is_done})
        rows, runtime = group.rows, self._runtime
        if not rows:
            return False
        if group.cache is None:
            prefixes = [group.prefixes.get(row, Prefix()) for row in rows]
            group.cache, group.prefixes = runtime.new_cache([row.prompt for row in rows], prefixes), {}
        cache = group.cache
        for work in {row.work for row in rows}:
            work.forward_passes += 1
        is_short = min(map(self._short_room, rows)) >= 0
        pause = self._pause(rows[0]) if len(rows) == 1 else None
        if pause:
            cache.step([rows[0].history[rows[0].held : pause]], 0)
            rows[0].held = pause
            self._store(group, rows)
        else:
            # A recurrent state after the whole prompt is of little use: the next turn may differ at its end.
            readers = [row for row in rows if row.held < len(row.prompt) and not runtime.is_recurrent]
            rooms = [self._short_room(row) if is_short else row.context_room for row in rows]
            decode(rows, cache, rooms, is_recurrent=runtime.is_recurrent)
            for number, row in enumerate(rows):
                row.held = cache.reach(number, row.held)
            if is_short:
                self._store(
                    group, [row for row in rows if row in readers or (row.is_done and not row.search)]
                )
            self._arrange(group, self._next_rows(group, is_short))
        if group.rows:
            cache.settle([len(row.prompt) if row.search else row.settled for row in group.rows])
        return not pause

    def _store(self, group: _Group, rows: list[Row]) -> None:
        if isinstance(group.cache, RowCache):
            for row in rows:
                self._sharing.store(row, group.cache, group.rows.index(row))

    def _next_rows(self, group: _Group, is_short: bool) -> dict[Row, Row]:
        """The rows that go on in this cache, each with the row whose tokens it takes. Starts the others."""
        parents = self._branch(group, may_copy=is_short)
        sources = {row: row for row in group.rows if not row.is_done} | parents
        for row in list(sources):
            is_stuck = len(row.unread) > 1 and self._runtime.chunk_size is None
            if is_stuck or not row.held or is_short != (self._short_room(row) >= 0):
                del sources[row]
                self._start(row)
        if len(sources) > 1:
            assert isinstance(group.cache, RowCache)
            apart = [row for row in sources if len(row.unread) > 1 and self._reads_alone(row)]
            rest = [row for row in sources if row not in apart]
            if rest:
                rooms = list(map(self._short_room, rest))
                apart += stragglers(rest, rooms) if self._runtime.can_batch else rest[1:]
            for row in apart:
                prefix = group.cache.prefix(group.rows.index(sources.pop(row)), row.history[: row.held])
                self._groups.append(_Group([row], group.may_merge, {row: prefix}))
        return sources

    def _branch(self, group: _Group, *, may_copy: bool) -> dict[Row, Row]:
        """Lets the searches go on. Returns the new rows that start as copies, each with its parent."""
        parents: dict[Row, Row] = {}
        cache = group.cache
        for search in dict.fromkeys(row.search for row in group.rows if row.search):
            for new in search.advance():
                shared = {
                    row: cache.reach(number, min(row.held, common_length(row.history, new.history[:-1])))
                    for number, row in enumerate(group.rows)
                    if may_copy and isinstance(cache, RowCache) and row.search is search and row.error is None
                }
                if shared:
                    parents[new] = max(shared, key=shared.__getitem__)
                    new.held = shared[parents[new]]
                else:
                    self._start(new)
        return parents

    def _arrange(self, group: _Group, sources: dict[Row, Row]) -> None:
        """Go on with these rows. A row keeps its source's place if it can, since to move it is to copy it."""
        old, cache = group.rows, group.cache
        if sources.keys() != set(old):
            places: dict[int, Row] = {}
            for row, source in sources.items():
                if (at := old.index(source)) < len(sources):
                    places.setdefault(at, row)
            others = (row for row in sources if row not in places.values())
            group.rows = [places.get(at) or next(others) for at in range(len(sources))]
            if isinstance(cache, RowCache) and sources:
                cache.keep([old.index(sources[row]) for row in group.rows])
        if cache and sources:
            surplus = [length - row.held for length, row in zip(cache.lengths, group.rows, strict=True)]
            if any(surplus):
                cache.drop(surplus)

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

    def _merge(self, groups: list[_Group]) -> list[_Group]:
        """Join the groups whose texts are about as long."""
        merged: list[_Group] = []
        for group in sorted(groups, key=lambda group: max(row.held for row in group.rows)):
            if not (merged and self._may_merge(merged[-1], group)):
                merged.append(group)
                continue
            smaller, larger = sorted((merged.pop(), group), key=lambda it: sum(row.held for row in it.rows))
            assert isinstance(larger.cache, RowCache) and isinstance(smaller.cache, RowCache)
            larger.rows += smaller.rows
            try:
                larger.cache.extend(smaller.cache)
                merged.append(larger)
            except Exception as error:
                self._recover(larger.rows, error)
            smaller.cache = None  # its memory is free before the next is copied
        return merged

    def _may_merge(self, one: _Group, other: _Group) -> bool:
        assert isinstance(one.cache, RowCache)
        if not (token_bytes := one.cache.token_bytes):
            return True
        free = max(_PADDING_TOKENS, self._runtime.weight_bytes * _PADDING_WEIGHTS / token_bytes)
        return _is_little_padding([row.held for row in one.rows + other.rows], free)

    def _recover(self, rows: list[Row], error: Exception) -> None:
        """A cache is lost. If it was shared, each row goes on alone, so that only the one at fault fails."""
        if len(rows) == 1:
            rows[0].fail(error)
        for search in dict.fromkeys(row.search for row in rows if row.search):
            rows = rows + search.advance()
        elsewhere = {*self._new, *self._running}
        for row in rows:
            if row not in elsewhere:
                self._start_alone(row)


def _is_little_padding(lengths: list[int], free: float) -> bool:
    return max(lengths) * len(lengths) - sum(lengths) <= max(free, sum(lengths) * _PADDING_SHARE)
