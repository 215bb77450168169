"""The quotes of a document as one pattern: the suffix automaton of its words.

That automaton is deterministic, so a step costs the same however often the document repeats itself, and it
has under two states and three edges for each word. All the edges into a state read the same word.
"""

from __future__ import annotations

from typing import Any

from ...constraints.quote import Quote, can_open, is_word
from ...errors import ConstraintError
from .. import ir
from ..meter import NODE_COST, Meter

_LONGEST_DESCENT = 32

_Edges = dict[str, int]


def read_quote(quote: Quote, meter: Meter) -> ir.Node:
    try:
        quote.document.encode()
    except UnicodeEncodeError as error:
        raise ConstraintError(f"the document of the Quote has a lone surrogate at {error.start}") from None
    meter.charge(len(quote.document))
    pieces = quote.document_pieces()
    meter.charge(2 * NODE_COST * len(pieces))
    return _quotes(pieces)


def _quotes(pieces: list[str]) -> ir.Node:
    edges, lengths, last_pieces = _suffix_automaton(pieces)
    firsts = edges[0] or {}
    texts = {piece: ir.Text(piece) for piece in firsts}
    # For each state, its word and all that can follow. An edge leads to a state of longer texts.
    entries: list[ir.Node] = [ir.NOTHING] * len(edges)
    rests: list[ir.Node] = [ir.EMPTY] * len(edges)
    landmarks = []
    for state in sorted(range(1, len(edges)), key=lengths.__getitem__, reverse=True):
        if branches := edges[state]:
            rests[state] = ir.Alt((ir.EMPTY, *map(entries.__getitem__, branches.values())))
        elif state < len(pieces):
            rests[state] = ir.Repeat(entries[state + 1], 0, 1)
        entries[state] = ir.Seq((texts[last_pieces[state]], rests[state]))
        if branches or not state % _LONGEST_DESCENT:
            landmarks.append(entries[state])
    quotes = []
    for piece, state in firsts.items():
        if can_open(piece):
            rest = rests[state]
            quotes.append(ir.Seq((ir.Text(piece.lstrip()), rest if is_word(piece) else _not_empty(rest))))
    # The pattern is as deep as the document is long. The engine builds nodes in order and each only once,
    # so naming them last to first, in a part that matches nothing but "", keeps its recursion shallow.
    return ir.Seq((ir.Repeat(ir.Alt(landmarks), 0, 0), ir.Alt(quotes)))


def _not_empty(rest: ir.Node) -> ir.Node:
    """For what follows a mark, which alone is no quote."""
    if isinstance(rest, ir.Alt):
        return ir.Alt(rest.items[1:])
    return rest.item if isinstance(rest, ir.Repeat) else ir.NOTHING


def _suffix_automaton(pieces: list[str]) -> tuple[list[_Edges | None], list[int], list[str]]:
    """Blumer and others' construction: each state's edges, longest length and last piece.

    State `n` is that of the first `n` pieces, and the others follow. Most are met only once in the document.
    Their one edge leads to `n + 1`, and is given as None.
    """
    edges: list[Any] = [{pieces[0]: 1}, *[None] * len(pieces)]
    lengths, last_pieces = list(range(len(edges))), ["", *pieces]
    links = [-1, *[0] * len(pieces)]
    for whole, piece in enumerate(pieces, 1):
        suffix = links[whole - 1]
        while suffix >= 0 and (known := edges[suffix].setdefault(piece, whole)) == whole:
            suffix = links[suffix]
        if suffix < 0:
            continue
        onward = edges[known] or {pieces[known]: known + 1}
        if lengths[known] == lengths[suffix] + 1:
            edges[known], links[whole] = onward, known
            continue
        shorter = len(edges)  # only the shorter texts of `known` also end here, so it splits
        edges.append(onward.copy())
        lengths.append(lengths[suffix] + 1)
        last_pieces.append(piece)
        links.append(links[known])
        links[known] = links[whole] = shorter
        while suffix >= 0 and edges[suffix][piece] == known:
            edges[suffix][piece] = shorter
            suffix = links[suffix]
    return edges, lengths, last_pieces
