"""Tokens by name, literals that may hold them, and free text up to such a literal.

A special token has no bytes, so it can stand only where a grammar names it. A *marker* is a literal in which
the whole name of a special token may be that token or be spelled in ordinary ones. Free text never holds a
marker's spelling, so a marker has the same effect either way.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...errors import ConstraintError, NoTokenizerError
from ...vocabulary import Vocabulary
from .. import ir
from ..build import alt, seq
from ..meter import Meter


class Markers:
    """Each method gives a node for the body of a rule, and raises a `ConstraintError` that has no place yet.

    With no vocabulary, as for an export, a literal is only text, and a token by name has no ids.
    """

    def __init__(self, vocabulary: Vocabulary | None, meter: Meter) -> None:
        self.vocabulary = vocabulary
        self.named_ends: set[ir.Terminal] = set()
        """The terminals for which only an end-of-sequence token will do."""
        self.were_named = False
        """Whether anything read so far depends on the special tokens of the tokenizer."""
        self.meter = meter
        self._literals: dict[str, ir.Node] = {}

    def token_id(self, token: str | int) -> int:
        """Of a special token or an ordinary one, by its name or its id."""
        self.were_named = True
        if self.vocabulary is None:
            if isinstance(token, str):
                raise NoTokenizerError(f"the id of the token {token!r} cannot be known without a tokenizer")
            return token
        return self.vocabulary.token_id(token)

    def token(self, token: str | int) -> ir.Node:
        self.were_named = True
        if self.vocabulary is None and isinstance(token, str):
            return ir.Terminal(ir.TokenIds(()), ir.Encoding.TOKEN, token)
        id_ = self.token_id(token)
        return self.tokens([(id_, id_)], token if isinstance(token, str) else f"<[{id_}]>")

    def tokens(self, ranges: Iterable[tuple[int, int]], name: str) -> ir.Node:
        """Any token in these inclusive ranges of ids."""
        ranges = [(self.token_id(first), self.token_id(last)) for first, last in ranges]
        self.meter.charge(len(ranges) * (1 + len(self._ends)))
        ends = [id_ for id_ in self._ends if any(first <= id_ <= last for first, last in ranges)]
        terminals = [_terminal([(id_, id_)], name) for id_ in ends]
        self.named_ends.update(terminals)
        others = _without(ranges, [(id_, id_) for id_ in ends])
        return alt([*terminals, *([_terminal(others, name)] if others else [])])

    def tokens_but(self, ranges: Iterable[tuple[int, int]], name: str) -> ir.Node:
        """Any token, special ones too, but these and those that end the sequence."""
        self.were_named = True
        if self.vocabulary is None:
            raise NoTokenizerError(f"the tokens of {name} cannot be known without a tokenizer")
        ranges = [(self.token_id(first), self.token_id(last)) for first, last in ranges]
        left = _without(self.vocabulary.used_ranges, [*ranges, *((id_, id_) for id_ in self._ends)])
        self.meter.charge(len(ranges) + len(left))
        return _terminal(left, name) if left else ir.NOTHING

    def literal(self, text: str) -> ir.Node:
        self.were_named |= bool(text)
        if text not in self._literals:
            self._literals[text] = self._read_literal(text)
        return self._literals[text]

    def _read_literal(self, text: str) -> ir.Node:
        self.meter.charge(1 + len(text))
        _require_scalars(text)
        pieces = [(text, None)] if self.vocabulary is None else self.vocabulary.split_at_special_names(text)
        return seq(
            ir.Text(piece) if id_ is None else ir.Alt([_terminal([(id_, id_)], piece), ir.Text(piece)])
            for piece, id_ in pieces
            if piece
        )

    def free_text(
        self,
        excludes: Sequence[str] = (),
        *,
        before: str = "",
        stops: Sequence[str] = (),
        max_tokens: int | None = None,
    ) -> ir.Node:
        """Any text that holds none of `excludes` and `stops`.

        It is followed by the marker `before`, which is no part of the result. So it also does not end in
        such a way that one of `stops` would begin in it and end in that marker.
        """
        if max_tokens == 0:
            return ir.EMPTY
        banned = sorted({*excludes, *stops})
        for text in banned:
            self.meter.charge(len(text) * (4 + len(before) // 64))
            _require_scalars(text)
        overlaps = {
            stop[:cut] for stop in stops for cut in range(1, len(stop)) if before.startswith(stop[cut:])
        }
        self.meter.charge(sum(map(len, overlaps)))
        endings = [ir.Seq([ir.Text(text), ir.ANYTHING]) for text in banned]
        pattern = ir.Not(ir.Seq([ir.ANYTHING, ir.Alt([*endings, *map(ir.Text, sorted(overlaps))])]))
        return ir.Terminal(
            pattern if banned else ir.ANYTHING, name="free text", max_tokens=max_tokens, runs_on=True
        )

    def text_until(self, marker: str, excludes: Sequence[str] = (), max_tokens: int | None = None) -> ir.Node:
        """Free text, and then the marker where it first appears."""
        text = self.free_text(excludes, before=marker, stops=[marker], max_tokens=max_tokens)
        return seq([text, self.literal(marker)])

    @property
    def _ends(self) -> Sequence[int]:
        return () if self.vocabulary is None else self.vocabulary.eos_token_ids


def _terminal(ranges: Sequence[tuple[int, int]], name: str) -> ir.Terminal:
    return ir.Terminal(ir.TokenIds(ranges), ir.Encoding.TOKEN, name[: ir.LONGEST_NAME])


def _without(ranges: Iterable[tuple[int, int]], holes: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    left, pending = [], sorted(holes, reverse=True)
    passed = -1  # every id up to here is dealt with
    for first, last in sorted(ranges):
        while pending and pending[-1][0] <= last:
            start, end = pending.pop()
            left.append((max(first, passed + 1), start - 1))
            passed = max(passed, end)
        left.append((max(first, passed + 1), last))
        passed = max(passed, last)
    return [(first, last) for first, last in left if first <= last]


def _require_scalars(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ConstraintError(f"{text[:60]!r} holds a lone surrogate") from None
