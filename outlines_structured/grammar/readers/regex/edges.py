"""Turns the anchors at the edges of a regex into plain structure, which is cheaper than assertions."""

from __future__ import annotations

from .tree import ANY_CHAR, EMPTY, LAST_LINE_END, TEXT_END, TEXT_START, Anchor, Branch, Concat, Loop, Tree

_FIRST, _LAST = 0, -1
_PADDING = Loop(ANY_CHAR, 0, None)


def for_fullmatch(tree: Tree) -> Tree:
    """`tree` without the anchors that a full match satisfies by itself."""
    return _close(_close(tree, _FIRST, (TEXT_START,), EMPTY), _LAST, (TEXT_END, LAST_LINE_END), EMPTY)


def for_search(tree: Tree) -> Tree:
    """A regex that fully matches the texts in which a search finds `tree`."""
    return _close(_close(tree, _FIRST, (TEXT_START,), _PADDING), _LAST, (TEXT_END,), _PADDING)


def _close(tree: Tree, edge: int, anchors: tuple[Anchor, ...], padding: Tree) -> Tree:
    """`tree` with `padding` at that edge, except along the paths that are anchored there."""
    if tree in anchors:
        return EMPTY
    match tree:
        case Concat([_, *_] as items):
            closed = list(items)
            closed[edge] = _close(items[edge], edge, anchors, padding)
            return Concat(closed)
        case Branch(items) if _has_anchor(tree, edge, anchors):
            return Branch([_close(item, edge, anchors, padding) for item in items])
        case Loop(item, 0, 1) if _has_anchor(item, edge, anchors):
            return Branch([_close(item, edge, anchors, padding), padding])
        case Loop(item, least) if padding is _PADDING and tree is not _PADDING:
            tree = Loop(item, least, least)  # the padding covers any further turns
    if padding is EMPTY or tree is _PADDING:
        return tree
    return Concat([padding, tree] if edge == _FIRST else [tree, padding])


def _has_anchor(tree: Tree, edge: int, anchors: tuple[Anchor, ...]) -> bool:
    match tree:
        case Concat([_, *_] as items):
            return _has_anchor(items[edge], edge, anchors)
        case Branch(items):
            return any(_has_anchor(item, edge, anchors) for item in items)
        case Loop(item, 0, 1):
            return _has_anchor(item, edge, anchors)
    return tree in anchors
