"""Finds the matcher for each row of a batch from nothing but the row's token ids.

A host never says where its prompt ends, which beam a row came from, or that it has dropped a draft. So
each sequence is remembered as a `_Track`: its ids, and a matcher that stands at their end. A row

- that is a track plus one token advances that track: the usual step;
- that is, but for its last token, the beginning of a track forks it and rolls the fork back: a beam that
  splits, or a rewind. The old track stays, since another row may yet continue it;
- that is neither starts a new generation, with all of its ids as the prompt.

A token that breaks the grammar *breaks* its track: from there on the row may only end. `Faults` works out
whether the host meant that token, or was only trying it.

Where tracks with different prompts fit a row, the one used last wins. Tracks change only after the
matchers have moved, so all rows of a call see the same past.

A track's grammar, ids and prompt are all there is to know: its matcher can be made again from them. That
is how a history outlives an error, a copy, a pickle, or a fork in the middle of a call.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..interface.compiled import CompiledGrammar
from ..interface.forks import Locked
from ..interface.matcher import NO_TOKEN, Bitmask, Matcher, allow_only, step_rows
from ..vocabulary import Vocabulary
from .faults import Faults, Seen

_ID = np.dtype(np.int32).itemsize

# No host says that a sequence is over, so a track is freed once it has been idle for a while. A host that
# passes one row a call may interleave many sequences; a batch holds all that are alive, and ages the rest
# faster. The few tracks that were used last are kept however old, for a stream that is only paused.
_MAX_IDLE_CALLS = 512
_CALLS_PER_BATCH = 64
_ALWAYS_KEPT = 4


@dataclass(eq=False, slots=True)
class _Track:
    grammar: CompiledGrammar
    matcher: Matcher
    ids: bytes
    prompt_end: int
    """An offset into `ids`, as is `matched_end`."""
    matched_end: int
    """How far the matcher has read. Beyond lies the padding after the end, or else a forbidden token."""

    @property
    def is_broken(self) -> bool:
        return self.matched_end < len(self.ids) and not self.matcher.is_terminated

    def fits(self, ids: bytes) -> bool:
        """Whether `ids` is this track's prompt, or one token longer than a history on this track."""
        if len(ids) <= self.prompt_end:
            return len(ids) == self.prompt_end and self.ids.startswith(ids)
        # Rows tend to share their beginnings, so the latest tokens tell them apart sooner.
        recent = max(0, len(ids) - 16 * _ID)
        return self.ids.startswith(ids[recent:-_ID], recent) and self.ids.startswith(memoryview(ids)[:-_ID])

    def ends_at(self, ids: bytes) -> bool:
        """Whether this track, which fits `ids`, reaches them with no rollback."""
        return len(self.ids) == len(ids) - _ID or self.ids == ids

    def fork(self, ids: bytes) -> _Track:
        """A track like this one, which fits `ids`, that stands just before their last generated token."""
        end = max(self.prompt_end, len(ids) - _ID)
        matcher = self.matcher.fork()
        if self.matched_end > end:
            matcher.rollback((self.matched_end - end) // _ID)
        return _Track(self.grammar, matcher, ids[:end], self.prompt_end, min(end, self.matched_end))


class History(Locked):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._clock = 0
        self._last_used: OrderedDict[_Track, int] = OrderedDict()
        """Oldest first."""
        self._previous: dict[int, _Track] = {}
        """The track of each row in the last call, which most rows continue."""
        self._stale: list[_Track] = []
        """The tracks whose matchers must be made again before the next call."""
        self.faults = Faults(vocabulary)

    def fill_bitmask(
        self, grammars: Sequence[CompiledGrammar | None], input_ids: NDArray[Any], bitmask: Bitmask
    ) -> None:
        """Move to each row of `input_ids` and write its mask. Rows with no grammar are left alone."""
        with self._lock:
            while self._stale:
                self._replay(self._stale[-1])
                self._stale.pop()
            self._follow(grammars, input_ids, bitmask)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            bare = {track: replace(track, matcher=cast(Matcher, None)) for track in self._tracks()}
            last_used = OrderedDict((bare[track], clock) for track, clock in self._last_used.items())
            previous = {row: bare[track] for row, track in self._previous.items()}
        state = {"_clock": self._clock, "_last_used": last_used, "_previous": previous, "faults": self.faults}
        return History, (self._vocabulary,), state | {"_stale": list(bare.values())}

    def _recover(self) -> None:
        self._stale = list(self._tracks())

    def _tracks(self) -> set[_Track]:
        return {*self._last_used, *self._previous.values()}

    def _follow(
        self, grammars: Sequence[CompiledGrammar | None], input_ids: NDArray[Any], bitmask: Bitmask
    ) -> None:
        input_ids = input_ids.astype(np.int32, copy=False)
        last_tokens = input_ids[:, -1].tolist() if input_ids.size else []
        rows: dict[int, bytes] = {}
        tracks: dict[int, _Track] = {}
        taken: set[_Track] = set()
        moving: dict[int, int] = {}
        for row, grammar in enumerate(grammars):
            if grammar is None:
                continue
            ids = rows[row] = input_ids[row].tobytes()
            track = self._previous.get(row)
            if (  # the usual step, for which `_claim` takes several times as long
                track is not None
                and len(track.ids) == len(ids) - _ID
                and track.grammar is grammar
                and track not in taken
                and ids.startswith(track.ids)
            ):
                taken.add(track)
            else:
                track = self._claim(grammar, ids, track, taken)
            tracks[row] = track
            if len(ids) > len(track.ids) == track.matched_end and not track.matcher.is_terminated:
                moving[row] = last_tokens[row]

        try:
            moved = _step(tracks, moving, bitmask)
        except BaseException:
            self._stale += tracks.values()  # some matchers may have moved
            raise
        broken = []
        for row, track in tracks.items():
            track.ids = rows[row]
            if row in moved:
                track.matched_end += _ID
            elif track.is_broken:
                broken.append(row)
        if broken or self.faults.error:
            self._end_broken_rows(tracks, broken, bitmask)
        self._remember(tracks, calls=1 if len(grammars) == 1 else _CALLS_PER_BATCH)

    def _end_broken_rows(self, tracks: dict[int, _Track], broken: list[int], bitmask: Bitmask) -> None:
        rows = {
            row: Seen(np.frombuffer(track.ids, np.int32).tolist(), track.prompt_end // _ID)
            for row, track in tracks.items()
        }
        self.faults.forget_dropped(rows.values())
        for row in broken:
            self.faults.note(rows[row], tracks[row].matched_end // _ID, bitmask[row], rows.values())
            allow_only(bitmask[row], self._vocabulary.eos_token_ids)

    def _claim(
        self, grammar: CompiledGrammar, ids: bytes, likely: _Track | None, taken: set[_Track]
    ) -> _Track:
        """A track at `ids` or one token before, which no other row of this call will move."""
        for nearest in chain((likely,) if likely else (), reversed(self._last_used)):
            if nearest.grammar is grammar and nearest.fits(ids):
                break
        else:
            return self._start(grammar, ids)
        for track in chain((nearest,), reversed(self._last_used)):
            if track in taken or track.prompt_end != nearest.prompt_end or not track.ends_at(ids):
                continue
            if track is nearest or (track.grammar is grammar and track.fits(ids)):
                taken.add(track)
                return track
        return nearest.fork(ids)

    def _remember(self, tracks: dict[int, _Track], calls: int) -> None:
        self._clock += calls
        self._previous = tracks
        for track in tracks.values():
            self._last_used[track] = self._clock
            self._last_used.move_to_end(track)
        while len(self._last_used) > len(tracks) + _ALWAYS_KEPT:
            if self._clock - next(iter(self._last_used.values())) <= _MAX_IDLE_CALLS:
                break
            self._last_used.popitem(last=False)

    def _start(self, grammar: CompiledGrammar, prompt: bytes) -> _Track:
        return _Track(grammar, grammar.text_matcher(self._vocabulary), prompt, len(prompt), len(prompt))

    def _replay(self, track: _Track) -> None:
        track.matcher, track.matched_end = track.grammar.text_matcher(self._vocabulary), track.prompt_end
        for token_id in np.frombuffer(track.ids[track.prompt_end :], np.int32).tolist():
            if track.matcher.is_terminated or token_id < 0 or not track.matcher.accept_token(token_id):
                break
            track.matched_end += _ID


def _step(tracks: dict[int, _Track], moving: dict[int, int], bitmask: Bitmask) -> set[int]:
    """Accept the tokens and fill the rows. Returns the rows that moved."""
    token_ids = [max(moving.get(row, NO_TOKEN), NO_TOKEN) for row in tracks]
    accepted = step_rows([track.matcher for track in tracks.values()], token_ids, bitmask, list(tracks))
    return {
        row for row, id_, fits in zip(tracks, token_ids, accepted, strict=True) if fits and id_ != NO_TOKEN
    }
