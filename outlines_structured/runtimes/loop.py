"""The decoding loop, for every runtime, and for `generate` and the server alike.

A job starts in a cache of its own and reads its prompt there, a chunk for each step, so that a long
prompt neither pads nor stalls the others. Then it joins the shared cache. One step feeds each row its
last token and its draft in a single forward pass; the job says how much of that it keeps, and the rest
is dropped from the cache. Rows of finished jobs leave at the end of the step.

Invariant: between steps, a job's row holds all of its tokens except those in `job.unread`.
Use a loop from one thread; only `Job.cancel` may be called from another.
"""

from __future__ import annotations

from dataclasses import dataclass

from .base import Cache, Runtime
from .job import Job

_PROMPT_CHUNK = 512
# The fixed cost of a forward pass, in tokens: about what a CPU shows. It is higher on a GPU.
_PASS_COST = 48


@dataclass(eq=False)
class _Group:
    """Jobs that share a cache, in the order of its rows."""

    jobs: list[Job]
    cache: Cache | None = None
    may_merge: bool = True


class Loop:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._groups: list[_Group] = []

    def __len__(self) -> int:
        return sum(len(group.jobs) for group in self._groups)

    def add(self, job: Job) -> None:
        self._groups.append(_Group([job], may_merge=self._runtime.can_batch))

    def step(self) -> list[Job]:
        """Move every job on by one forward pass. Returns those that have left: ended, failed or cancelled."""
        jobs = [job for group in self._groups for job in group.jobs]
        groups, self._groups = self._groups, []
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
        self._remove_done(group)
        if not group.jobs:
            return
        first = group.jobs[0]
        if group.cache is None:
            group.cache = self._runtime.new_cache(first.prompt)
        if len(first.unread) > _PROMPT_CHUNK:
            group.cache.step([first.read_ahead(_PROMPT_CHUNK)], 1)
            return
        drafts = [job.draft() for job in group.jobs]
        width = _draft_width([len(draft) for draft in drafts], min(job.context_room for job in group.jobs))
        drafts = [draft[:width] for draft in drafts]
        rows = [
            [*job.unread, *draft, *[0] * (width - len(draft))]
            for job, draft in zip(group.jobs, drafts, strict=True)
        ]
        logits = group.cache.step(rows, width + 1)
        kept = [
            job.verify(draft, logits[row])
            for row, (job, draft) in enumerate(zip(group.jobs, drafts, strict=True))
        ]
        if min(kept) < width:
            group.cache.drop([width - count for count in kept])
        self._remove_done(group)

    @staticmethod
    def _remove_done(group: _Group) -> None:
        rows = [row for row, job in enumerate(group.jobs) if not job.is_done]
        if group.cache and 0 < len(rows) < len(group.jobs):
            group.cache.keep(rows)
        group.jobs = [group.jobs[row] for row in rows]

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
            if not job.is_done:
                job.forget_cache()
                self._groups.append(_Group([job], may_merge=False))


def _draft_width(lengths: list[int], room: int) -> int:
    """How many draft tokens to verify in each row: the most tokens for the work, given that rows are padded.

    What is cut from a draft is proposed again in the next step.
    """

    def tokens_for_the_work(width: int) -> float:
        return sum(1 + min(length, width) for length in lengths) / (_PASS_COST + len(lengths) * (1 + width))

    return max(range(min(max(lengths), room) + 1), key=tokens_for_the_work)
