"""`close_by_limit`: makes sure that the text is a whole sentence when the tokens run out.

Invariant: the last of `_endings` holds tokens that finish the sentence from the present place, checked on a
matcher, and there is room for all of them. A sampled token is taken if it is the first of those, or if an
ending from its own place fits. Otherwise it is forbidden and another is drawn, so an ending stays in reach.
"""

from __future__ import annotations

from ..errors import RequestError
from ..interface import ByteMatcher, Matcher
from ..interface.lead_in import LeadInMatcher
from ..interface.start_after import StartAfterMatcher
from ..vocabulary import Vocabulary
from ..vocabulary.encoding import split_references
from .guides import Enforcer, drops_next_space, forbid, grammar_matcher
from .runtimes.base import Logits
from .sampling import Sampler

# Inside a string nearly the whole vocabulary would be drawn and refused, one token after another.
_MOST_DRAWS = 12
_PREFIX = -1


class Closer(Enforcer):
    def __init__(self, matcher: Matcher, vocabulary: Vocabulary, room: int) -> None:
        start = matcher.inner if isinstance(matcher, LeadInMatcher) else matcher
        if not isinstance(start, ByteMatcher):
            raise RequestError("close_by_limit needs the native backend", "close_by_limit")
        super().__init__(matcher, vocabulary)
        self._splits = vocabulary.derived(_Splits)
        text = start.completion()
        shortest = self._splits.fewest_tokens(text)
        if text and drops_next_space(matcher):
            ways = (shortest, self._splits.fewest_tokens(b" " + text))
            shortest = min(
                (way for way in ways if way and _finishes(matcher.fork(), way)), key=len, default=None
            )
        if shortest is None:
            raise RequestError(
                "close_by_limit found no way to write this constraint with the model's tokens",
                "close_by_limit",
            )
        self._shortest = shortest
        first = self._after_reasoning(matcher)
        self._endings: list[list[int] | None] = [first]  # at the start, and after each token
        if len(first) > room:
            raise RequestError(
                f"close_by_limit needs {len(first)} tokens for the shortest text that fits, "
                f"and max_tokens or the context leaves {room}",
                "max_tokens",
            )
        self._last_completion: tuple[bytes, list[int] | None] = (b"", [])

    def sentence(self, text: bytes, *, cut_off: bool) -> bytes | None:
        return text if self._matcher.is_complete else None

    def follow(self, tokens: list[int], room: int) -> bool:
        ending = self._ending_after(self._matcher.fork(), tokens, room)
        if ending is None:
            return False
        self._endings += [None] * (len(tokens) - 1) + [ending]
        return super().follow(tokens, room)

    def could_follow(self, back: int, tokens: list[int], room: int) -> bool:
        matcher = self._fork_before(back)
        return matcher is not None and self._ending_after(matcher, tokens, room) is not None

    def go_back(self, count: int, text: bytes) -> None:
        super().go_back(count, text)
        del self._endings[len(self._endings) - count :]

    def _pick(self, logits: Logits, sample: Sampler, room: int) -> int:
        known = self._endings[-1] or self._ending_after(self._matcher.fork(), [], room + 1)
        safe = known[0] if known else self._vocabulary.eos_token_ids[0]
        for _ in range(_MOST_DRAWS):
            token = super()._pick(logits, sample, room)
            ending = self._ending_after(self._matcher.fork(), [token], room)
            if ending is not None:
                self._endings.append(ending)
                return token
            if token == safe:
                break
            self.closed_early = True
            forbid(self.allowed(), token)
        self._endings.append(known and known[1:])
        return safe

    def _ending_after(self, matcher: Matcher, tokens: list[int], room: int) -> list[int] | None:
        """An ending of at most `room` tokens, if one is found. It uses up the matcher."""
        if not all(map(matcher.accept_token, tokens)):
            return None
        if matcher.is_complete:
            return []
        inner = grammar_matcher(matcher)
        ending = (
            self._spell(inner.completion())
            if isinstance(inner, ByteMatcher)
            else self._after_reasoning(matcher)
        )
        return ending if ending is not None and len(ending) <= room and _finishes(matcher, ending) else None

    def _after_reasoning(self, matcher: Matcher) -> list[int]:
        """The shortest answer, after the marker of `start_after`. Any other reasoning is in the grammar."""
        if not isinstance(matcher, StartAfterMatcher):
            return self._shortest
        return matcher.marker.closing_tokens(matcher.progress) + self._shortest

    def _spell(self, completion: bytes) -> list[int] | None:
        if completion != self._last_completion[0]:  # it stays the same all through a string
            self._last_completion = completion, self._splits.fewest_tokens(completion)
        return self._last_completion[1]


def _finishes(matcher: Matcher, ending: list[int]) -> bool:
    return all(map(matcher.accept_token, ending)) and matcher.is_complete


class _Splits:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ids = {token[:end]: _PREFIX for token in vocabulary.tokens for end in range(1, len(token))}
        self._ids.update((token, id_) for id_, token in enumerate(vocabulary.tokens) if token)

    def fewest_tokens(self, data: bytes) -> list[int] | None:
        """The shortest split of `data`, which is not always the tokenizer's own. None if there is none."""
        ids: list[int] = []
        for piece in split_references(data):
            found = [piece] if isinstance(piece, int) else self._split(piece)
            if found is None:
                return None
            ids += found
        return ids

    def _split(self, data: bytes) -> list[int] | None:
        # For each offset, the best way on from there: how many tokens, the first of them, and where it ends.
        best = {len(data): (0, _PREFIX, len(data))}
        for start in reversed(range(len(data))):
            ways = []
            end = start + 1
            while end <= len(data) and (id_ := self._ids.get(data[start:end])) is not None:
                if id_ != _PREFIX and end in best:
                    ways.append((best[end][0] + 1, id_, end))
                end += 1
            if ways:
                best[start] = min(ways)
        if 0 not in best:
            return None
        ids, at = [], 0
        while at < len(data):
            _, id_, at = best[at]
            ids.append(id_)
        return ids
