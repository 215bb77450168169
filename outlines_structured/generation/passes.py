"""One forward pass over several rows: how wide it is, and what each row keeps of it.

The rows of a pass are padded to one width. Attention layers can drop padding and rejected drafts afterwards.
Recurrent layers cannot: a row that does not keep the whole pass returns to where it stood before, and its
tokens are unread again. It reads them in its next pass, along with the new ones.
"""

from __future__ import annotations

from collections.abc import Sequence

from .row import Row
from .runtimes.cache import Cache

PASS_COST = 48
"""The fixed cost of a forward pass, in tokens: about what a CPU shows. It is higher on a GPU."""
LONGEST_REPLAY = 24
"""With recurrent layers, a row that has more unread tokens risks no draft."""


def decode(rows: list[Row], cache: Cache, rooms: list[int], *, is_recurrent: bool) -> None:
    """`rooms` says how many tokens, of a draft or of padding, may follow the history of each row.

    Afterwards `row.held` is the most that the row can keep. The cache still has to drop the rest.
    """
    unread = [row.unread for row in rows]
    counts = list(map(len, unread))
    widest = min(count + room for count, room in zip(counts, rooms, strict=True))
    if is_recurrent:
        drafts = [row.draft() if row.held and len(row.unread) <= LONGEST_REPLAY else [] for row in rows]
        width = _recurrent_width(counts, list(map(len, drafts)), widest)
    else:
        drafts = [row.draft() for row in rows]
        longest = _draft_width(list(map(len, drafts)), max(0, widest - max(counts)))
        drafts = [draft[:longest] for draft in drafts]
        width = max(count + len(draft) for count, draft in zip(counts, drafts, strict=True))
    fed = [(tokens + draft)[:width] for tokens, draft in zip(unread, drafts, strict=True)]
    logits = cache.step([tokens + [0] * (width - len(tokens)) for tokens in fed], width - min(counts) + 1)
    for row in rows:
        row.prepare()
    for number, (row, count, tokens) in enumerate(zip(rows, counts, fed, strict=True)):
        start = row.held
        row.held += len(tokens)  # a row that rewrites its history lowers it
        if count <= width:
            own = logits[number : number + 1, count - min(counts) :].squeeze(0)  # MLX copies for an index
            equal = row.verify(tokens[count:], own)
            row.held = min(row.held, start + count + equal, len(row.history) - (not row.is_done))


def _draft_width(lengths: list[int], room: int) -> int:
    """How many draft tokens to verify in each row: the most tokens for the work, given that rows are padded.

    What is cut from a draft is proposed again in the next step.
    """

    def tokens_for_the_work(width: int) -> float:
        return sum(1 + min(length, width) for length in lengths) / (PASS_COST + len(lengths) * (1 + width))

    return max(range(min(max(lengths), room) + 1), key=tokens_for_the_work)


def _recurrent_width(unread: list[int], drafts: list[int], widest: int) -> int:
    """The width with the most progress for the work. Each token has to be written, and then read for good.

    A row that is too long for the pass reads a part and writes nothing. One that is too short writes, and
    has read nothing for good.
    """
    rows = list(zip(unread, drafts, strict=True))

    def progress_for_the_work(width: int) -> float:
        written = sum(1 + min(draft, width - count) for count, draft in rows if count <= width)
        read = width * sum(count + draft >= width for count, draft in rows)
        return (written + read) / (PASS_COST + len(rows) * width)

    widths = {min(count + extra, widest) for count, draft in rows for extra in (0, draft)}
    return max(sorted(widths), key=progress_for_the_work)


def stragglers(rows: Sequence[Row], rooms: Sequence[int]) -> list[Row]:
    """The rows with so much to read that a pass of their own, and the copying, cost less than the padding."""
    ordered = sorted(zip(rows, rooms, strict=True), key=lambda pair: -len(pair[0].unread))
    counts = [len(row.unread) for row, _ in ordered]
    if counts[0] == counts[-1]:
        return []

    def cost(apart: int) -> int:
        return apart * 2 * PASS_COST + sum(counts[:apart]) + (len(rows) - apart) * counts[apart]

    def has_room(apart: int) -> bool:
        return all(counts[apart] - len(row.unread) <= room for row, room in ordered[apart:])

    return [row for row, _ in ordered[: min(filter(has_room, range(len(rows))), key=cost)]]
