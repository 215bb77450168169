"""Which branches of a `oneOf` can overlap, found without comparing every pair.

A long `oneOf` is nearly always a list of constants, or of objects told apart by the constant of one key.
Those constants are a shape's *tags*, and two shapes that both have tags overlap only if they share one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from ..context import Context
from ..shapes import UNREAD, Constants, Form, Kind, Objects, Op, Shape, Term


def with_overlaps(context: Context, branches: Sequence[tuple[Form, Form]]) -> list[tuple[Shape, Form]]:
    """Each shape of each branch, with the shapes of the other branches that it may overlap.

    A branch is the form to keep and the form to subtract, which differ where it is not exact.
    """
    key = _discriminator(context, [shape for form, _ in branches for shape in form])
    by_kind: dict[Kind, list[tuple[int, Shape]]] = {}
    by_tag: dict[tuple[Kind, Hashable], list[tuple[int, Shape]]] = {}
    for number, (_, form) in enumerate(branches):
        for shape in form:
            by_kind.setdefault(shape.kind, []).append((number, shape))
            for tag in _tags(context, shape, key) or (None,):
                by_tag.setdefault((shape.kind, tag), []).append((number, shape))
    cases = []
    for number, (form, _) in enumerate(branches):
        for shape in form:
            if tags := _tags(context, shape, key):
                near = [entry for tag in (None, *tags) for entry in by_tag.get((shape.kind, tag), ())]
            else:
                near = by_kind.get(shape.kind, [])
            context.charge(20 + 2 * len(near))
            cases.append((shape, tuple({other: None for owner, other in near if owner != number})))
    return cases


def _discriminator(context: Context, shapes: Sequence[Shape]) -> str | None:
    """The required key that takes the most different constants."""
    objects = [shape for shape in shapes if isinstance(shape, Objects)]
    if len(objects) < 2:
        return None
    pairs = {
        (name, tag): None
        for shape in objects
        for name, term in shape.properties.items()
        if name in shape.required
        for tag in _constants(context, term)
    }
    return Counter(name for name, _ in pairs).most_common(1)[0][0] if pairs else None


def _tags(context: Context, shape: Shape, key: str | None) -> list[Hashable]:
    if isinstance(shape, Constants):
        context.charge(8 * len(shape.values))
        return [(shape.kind, value) for value in shape.values]
    if isinstance(shape, Objects) and key in shape.required:
        return _constants(context, shape.properties[key])
    return []


def _constants(context: Context, term: Term) -> list[Hashable]:
    """Scalars that include every value of a term, if one of its parts plainly lists them."""
    for part in term.operands if term.op is Op.ALL else (term,):
        if part.op is UNREAD:
            part.read()
        form = part.inner
        if form and form is part.outer and all(isinstance(shape, Constants) for shape in form):
            return [tag for shape in form for tag in _tags(context, shape, None)]
    return []
