"""The quotes of a document as one pattern: the suffix automaton of its words.

That automaton is deterministic, so a step costs the same however often the document repeats itself, and it
has under two states and three edges for each word. All the edges into a state read the same word.
"""

from __future__ import annotations

from ...constraints.quote import Quote, can_open, is_word
from ...errors import ConstraintError
from .. import ir
from ..meter import NODE_COST, Meter


def read_quote(quote: Quote, meter: Meter) -> ir.Node:
    try:
        quote.document.encode()
    except UnicodeEncodeError as error:
        raise ConstraintError(f"the document of the Quote has a lone surrogate at {error.start}") from None
    meter.charge(len(quote.document))
    pieces = quote._pieces()
    meter.charge(2 * NODE_COST * len(pieces))
    edges, lengths, last_pieces = _suffix_automaton(pieces)
    texts = {piece: ir.Text(piece) for piece in edges[0]}
    # For each state, its word and all that can follow. An edge leads to a state of longer texts.
    entries: list[ir.Node] = [ir.NOTHING] * len(edges)
    rests = entries.copy()
    backwards = sorted(range(1, len(edges)), key=lengths.__getitem__, reverse=True)
    for state in backwards:
        rests[state] = rest = ir.Alt((ir.EMPTY, *map(entries.__getitem__, edges[state].values())))
        entries[state] = ir.Seq((texts[last_pieces[state]], rest))
    quotes = []
    for piece, state in edges[0].items():
        if can_open(piece):
            rest_of_quote = rests[state]
            if not is_word(piece):  # a mark alone is no quote
                rest_of_quote = ir.Alt([entries[following] for following in edges[state].values()])
            quotes.append(ir.Seq((ir.Text(piece.lstrip()), rest_of_quote)))
    # The pattern is as deep as the document is long. The engine builds nodes in order and each only once,
    # so naming them last to first, in a part that matches nothing but "", keeps its recursion shallow.
    in_order = ir.Repeat(ir.Alt([entries[state] for state in backwards]), 0, 0)
    return ir.Seq((in_order, ir.Alt(quotes)))


def _suffix_automaton(pieces: list[str]) -> tuple[list[dict[str, int]], list[int], list[str]]:
    """Blumer and others' construction: each state's edges, longest text and last piece. State 0 starts."""
    edges: list[dict[str, int]] = [{}]
    lengths, last_pieces, links = [0], [""], [-1]
    whole = 0
    for count, piece in enumerate(pieces, 1):
        suffix, whole = whole, len(edges)
        edges.append({})
        lengths.append(count)
        last_pieces.append(piece)
        links.append(0)
        while suffix >= 0 and piece not in edges[suffix]:
            edges[suffix][piece] = whole
            suffix = links[suffix]
        if suffix < 0:
            continue
        known = links[whole] = edges[suffix][piece]
        if lengths[known] > lengths[suffix] + 1:  # only its shorter texts also end here, so it splits
            shorter = len(edges)
            edges.append(edges[known].copy())
            lengths.append(lengths[suffix] + 1)
            last_pieces.append(piece)
            links.append(links[known])
            links[known] = links[whole] = shorter
            while suffix >= 0 and edges[suffix][piece] == known:
                edges[suffix][piece] = shorter
                suffix = links[suffix]
    return edges, lengths, last_pieces
