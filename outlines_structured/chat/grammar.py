"""A turn as a composed constraint, in which each tool's arguments stand once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from ..constraints import Concat, Constraint, OneOf, Regex, Repeat
from ..constraints.composition import Part
from ..constraints.turns import Prose
from .declarations import Tool
from .formats import Format, Slot, Stage, State
from .turn import TEXTS, Turn


def turn_constraint(
    turn: Turn,
    tools: Sequence[Tool],
    *,
    required: bool,
    parallel: bool,
    answer: Part | None,
    reasoning: int | None,
) -> Constraint:
    """`tools` may be called. `reasoning` is the most tokens that the reasoning may take."""
    branches: list[Part] = []
    for shape in range(len(turn.format.shapes)) if tools else ():
        call = OneOf(*(_call(turn.format, shape, tool) for tool in tools))
        separators = turn.texts(shape, shape) if parallel else []
        calls = Repeat(call, separator=_one_of(separators)) if separators else call
        lead = _paths_to(turn, shape, reasoning, not required)
        if lead is not None:
            branches.append(Concat(lead, calls, _ending(turn, shape)))
    if not required:
        content = _prose(turn, Stage.CONTENT) if answer is None else answer
        lead = _paths_to(turn, Stage.CONTENT, reasoning, False)
        branches.append(Concat(lead, content, _ending(turn, Stage.CONTENT)))
    return OneOf(*branches)


@lru_cache(maxsize=512)
def _paths_to(turn: Turn, target: State, reasoning: int | None, preamble: bool) -> Part | None:
    """All that can be written before the target. None if there is no way to it."""
    paths: list[Part] = list(turn.texts(Stage.START, target))
    sources = [Stage.REASONING] if reasoning != 0 or not paths else []
    for source in (*sources, *([Stage.PREAMBLE] if preamble else [])):
        texts = turn.texts(source, target)
        if texts and (lead := _paths_to(turn, source, reasoning, False)) is not None:
            text = _prose(turn, source, reasoning if source is Stage.REASONING else None)
            paths.append(Concat(lead, text, _one_of(texts)))
    return _one_of(paths) if paths else None


@lru_cache(maxsize=512)
def _ending(turn: Turn, source: State) -> Part:
    endings: list[Part] = list(turn.texts(source, Stage.END))
    if texts := turn.texts(source, Stage.AFTERWORD):
        endings.append(Concat(_one_of(texts), _prose(turn, Stage.AFTERWORD), _ending(turn, Stage.AFTERWORD)))
    return _one_of(endings)


def _prose(turn: Turn, stage: Stage, max_tokens: int | None = None) -> Prose:
    assert stage in TEXTS
    if stage is Stage.REASONING:
        return Prose(turn.triggers[stage], (), turn.false_starts[stage], max_tokens)
    # A preamble and an answer begin alike, so they are one terminal.
    alike = (stage,) if stage is Stage.AFTERWORD else (Stage.PREAMBLE, Stage.CONTENT)
    starts = {text for one in alike for text in turn.false_starts[one]} - {*turn.triggers[stage]}
    return Prose(turn.triggers[stage], turn.strays, tuple(sorted(starts)))


def _call(format: Format, shape: int, tool: Tool) -> Concat:
    parts: list[Part] = []
    for piece in format.shapes[shape]:
        part: Part
        if piece is Slot.NAME:
            part = tool.name
        elif piece is Slot.ARGUMENTS:
            part = tool.constraint(format.style)
        else:
            part = Regex(format.slot_pattern(piece)) if isinstance(piece, Slot) else _one_of(piece)
        parts.append(part)
    return Concat(*parts)


def _one_of(parts: Iterable[Part]) -> Part:
    first, *others = parts
    return OneOf(first, *others) if others else first
