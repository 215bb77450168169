"""The decoding loop, for every runtime, and for `generate` and the server alike.

A job reads its prompt in a separate cache, with other new jobs if their prompts are about as long, and a
chunk for each step if it is long and the runtime `can_chunk`. So prompts neither pad nor stall the rest. Then
it joins the shared cache.
One step feeds each row its unread tokens and its draft in a single forward pass; the job says how much of
that it keeps, and the rest is dropped from the cache. Rows of finished jobs leave at the end of the step.

A text that is longer than the runtime's `short_context` cannot use keys that were made for a shorter one. Its
job stays alone, and reads the whole text in one pass: at the start, or when it grows past that length.

Invariant: between steps, a job's row holds all of its tokens except those in `job.unread`.
Use a loop from one thread; only `Job.cancel` may be called from another.
"""

from __future__ import annotations

from dataclasses import dataclass

from .job import Job
from .runtimes.base import Cache, Runtime

_PROMPT_CHUNK = 512
# The fixed cost of a forward pass, in tokens: about what a CPU shows. It is higher on a GPU.
_PASS_COST = 48


@dataclass(eq=False)
class _Group:
    """Jobs that share a cache, in the order of its rows."""

    jobs: list[Job]
    cache: Cache | None = None
    may_merge: bool = True

    def remove(self, leaving: list[Job]) -> None:
        rows = [row for row, job in enumerate(self.jobs) if job not in leaving]
        if self.cache and 0 < len(rows) < len(self.jobs):
            self.cache.keep(rows)
        self.jobs = [self.jobs[row] for row in rows]


class Loop:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._groups: list[_Group] = []
        self._new: list[Job] = []

    def __len__(self) -> int:
        return len(self._new) + sum(len(group.jobs) for group in self._groups)

    def add(self, job: Job) -> None:
        if self._short_room(job) < 0:
            self._start_alone(job)
        else:
            self._new.append(job)

    def step(self) -> list[Job]:
        """Move every job on by one forward pass. Returns those that have left: ended, failed or cancelled."""
        groups = self._groups + _group_new_jobs(self._new, self._runtime.can_batch)
        jobs = [job for group in groups for job in group.jobs]
        self._groups, self._new = [], []
        shared: _Group | None = None
        for group in groups:
            try:
                self._advance(group)
            except Exception as error:
                self._recover(group.jobs, error)
                continue
            if not group.jobs:
                continue
            if not group.may_merge or any(len(job.unread) > 1 for job in group.jobs):
                self._groups.append(group)
            elif shared is None:
                shared = group
            else:
                shared = self._merge(shared, group)
        if shared:
            self._groups.insert(0, shared)
        staying = {job for group in self._groups for job in group.jobs}
        return [job for job in jobs if job not in staying]

    def _advance(self, group: _Group) -> None:
        group.remove([job for job in group.jobs if job.is_done])
        if not group.jobs:
            return
        if group.cache is None:
            group.cache = self._runtime.new_cache([job.prompt for job in group.jobs])
        short_room = min(map(self._short_room, group.jobs))
        is_short = short_room >= 0
        if is_short and self._runtime.can_chunk and len(group.jobs[0].unread) > _PROMPT_CHUNK:
            group.cache.step([group.jobs[0].read_ahead(_PROMPT_CHUNK)], 1)  # such a job is alone in its group
            return
        room = min(job.context_room for job in group.jobs)
        _decode(group.jobs, group.cache, min(room, short_room) if is_short else room)
        leaving = [job for job in group.jobs if job.is_done or (is_short and self._short_room(job) < 0)]
        group.remove(leaving)
        for job in leaving:
            self._start_alone(job)

    def _short_room(self, job: Job) -> int:
        """How far the job's text is from the end of the short context; negative once it is past it."""
        runtime = self._runtime
        if runtime.short_context is None or runtime.context_length is None:
            return job.context_room
        return job.context_room - max(0, runtime.context_length - runtime.short_context)

    def _start_alone(self, job: Job) -> None:
        if not job.is_done:
            job.forget_cache()
            self._groups.append(_Group([job], may_merge=False))

    def _merge(self, shared: _Group, group: _Group) -> _Group | None:
        assert shared.cache and group.cache
        shared.jobs += group.jobs
        try:
            shared.cache.extend(group.cache)
        except Exception as error:
            self._recover(shared.jobs, error)
            return None
        return shared

    def _recover(self, jobs: list[Job], error: Exception) -> None:
        """A cache is lost. If it was shared, each job goes on alone, so that only the one at fault fails."""
        if len(jobs) == 1:
            jobs[0].fail(error)
            return
        for job in jobs:
            self._start_alone(job)


def _group_new_jobs(jobs: list[Job], can_batch: bool) -> list[_Group]:
    """Prompts share a pass while padding them costs less than a pass of their own, and they fit one chunk."""
    groups: list[_Group] = []
    for job in sorted(jobs, key=lambda job: -len(job.unread)):
        peers = groups[-1].jobs if groups and can_batch else []
        width = len(peers[0].unread) if peers else 0
        if peers and width - len(job.unread) < _PASS_COST and width * (len(peers) + 1) <= _PROMPT_CHUNK:
            peers.append(job)
        else:
            groups.append(_Group([job], may_merge=can_batch))
    return groups


def _decode(jobs: list[Job], cache: Cache, room: int) -> None:
    """`room` is the longest draft that every row has room for."""
    drafts = [job.draft() for job in jobs]
    longest = _draft_width([len(draft) for draft in drafts], room)
    drafts = [draft[:longest] for draft in drafts]
    rows = [job.unread + draft for job, draft in zip(jobs, drafts, strict=True)]
    width, fewest_unread = max(map(len, rows)), min(len(job.unread) for job in jobs)
    logits = cache.step([row + [0] * (width - len(row)) for row in rows], width - fewest_unread + 1)
    surplus = []
    for row, (job, draft) in enumerate(zip(jobs, drafts, strict=True)):
        unread = len(job.unread)
        surplus.append(width - unread - job.verify(draft, logits[row, unread - fewest_unread :]))
    if any(surplus):
        cache.drop(surplus)


def _draft_width(lengths: list[int], room: int) -> int:
    """How many draft tokens to verify in each row: the most tokens for the work, given that rows are padded.

    What is cut from a draft is proposed again in the next step.
    """

    def tokens_for_the_work(width: int) -> float:
        return sum(1 + min(length, width) for length in lengths) / (_PASS_COST + len(lengths) * (1 + width))

    return max(range(min(max(lengths), room) + 1), key=tokens_for_the_work)
