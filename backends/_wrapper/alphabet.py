"""How the characters of a plain grammar meet a vocabulary, which may lack some bytes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from weakref import WeakKeyDictionary

from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Usable, finishable, reachable
from outlines_structured.grammar.export.plain.nodes import clip, scalar_ranges
from outlines_structured.grammar.export.plain.prune import prune
from outlines_structured.vocabulary import Vocabulary

_UTF8_BYTES = frozenset(range(0xF5)) - {0xC0, 0xC1}
_MAX_NAMED = 6
_missing_bytes: WeakKeyDictionary[Vocabulary, frozenset[int]] = WeakKeyDictionary()


def is_wide(ranges: Iterable[tuple[int, int]]) -> bool:
    """Whether a class has most of the small letters, and so begins a large share of the tokens."""
    return sum(last - first + 1 for first, last in clip(ranges, ord("a"), ord("z"))) > 13


def restrict_to_vocabulary(start: ir.Rule, vocabulary: Vocabulary) -> ir.Rule:
    """Drops the branches that no tokens can write. If that is all of them, the error names the bytes."""
    if vocabulary not in _missing_bytes:
        _missing_bytes[vocabulary] = _UTF8_BYTES.difference(b"".join(vocabulary.tokens))
    missing = _missing_bytes[vocabulary]
    if not missing:
        return start
    usable = _avoids(missing)
    if kept := prune(start, usable):
        return kept
    leaves = (node for node in reachable(start) if isinstance(node, ir.Text | ir.Chars) and not usable(node))
    wanted = dict.fromkeys(byte for leaf in leaves for byte in next(_spellings(leaf)) if byte in missing)
    vital = [byte for byte in wanted if start not in finishable(start, _avoids(frozenset([byte])))]
    names = [
        repr(chr(byte)) if byte < 0x80 else f"0x{byte:02X}" for byte in islice(vital or wanted, _MAX_NAMED)
    ]
    raise ConstraintError(
        f"the constraint needs the byte {(' and ' if vital else ' or ').join(names)}, which no token of "
        "this vocabulary has; use another model or another constraint"
    )


def _avoids(missing: frozenset[int]) -> Usable:
    return cache(lambda leaf: any(map(missing.isdisjoint, _spellings(leaf))))


def _spellings(leaf: ir.Text | ir.Chars) -> Iterator[bytes]:
    if isinstance(leaf, ir.Text):
        yield leaf.text.encode()
    else:
        for first, last in scalar_ranges(leaf.ranges):
            yield from (chr(code).encode() for code in range(first, last + 1))
