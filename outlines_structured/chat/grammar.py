"""The parts of a turn as composed constraints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

from ..constraints import Concat, Constraint, OneOf, Regex, Repeat
from ..constraints.arguments import Arguments
from ..constraints.composition import Part
from ..constraints.turns import GAP, Answer, Prose, Recurring, Spaced, ToolInput
from .declarations import Tool
from .formats import Slot, Stage, State
from .syntax import Syntax

_LONGEST_PREAMBLE = 256
"""In tokens, beside a constrained answer: the turn cannot end in it, so a model might ramble for ever."""


@lru_cache(maxsize=512)
def paths_to(syntax: Syntax, target: State, budget: int | None, preamble: bool) -> Part | None:
    """All that can be written before the target. None if there is no way to it."""
    paths: list[Part] = [_literals(texts)] if (texts := syntax.texts(Stage.START, target)) else []
    closers = syntax.texts(Stage.REASONING, target)
    if closers and (budget != 0 or not paths) and (thought := _reasoning(syntax, budget)):
        paths.append(Concat(thought, _literals(closers)))
    texts = syntax.texts(Stage.PREAMBLE, target) if preamble else []
    if texts and (lead := paths_to(syntax, Stage.PREAMBLE, budget, False)) is not None:
        most = None if syntax.content == "prose" else _LONGEST_PREAMBLE
        paths.append(Concat(lead, prose_of(syntax, Stage.PREAMBLE, most), _literals(texts)))
    return _recurring(_one_of(paths)) if paths else None


@lru_cache(maxsize=512)
def late_paths_to(syntax: Syntax, shape: int, budget: int | None) -> Part | None:
    """The same for calls that stand in reasoning which is left open."""
    cues = [cue.link.text for cue in syntax.late_calls if cue.link.target == shape]
    is_allowed = budget != 0 or not syntax.texts(Stage.START, shape)
    if (
        cues
        and is_allowed
        and syntax.texts(Stage.REASONING, shape)
        and (thought := _reasoning(syntax, budget))
    ):
        return Recurring(Concat(thought, _literals(cues)))
    return None


def _reasoning(syntax: Syntax, budget: int | None) -> Part | None:
    """Its opener and its text."""
    thought: Part = prose_of(syntax, Stage.REASONING, budget)
    if (again := syntax.texts(Stage.REASONING, Stage.REASONING)) and budget is None:
        thought = Repeat(thought, separator=_literals(again))
    openers = syntax.texts(Stage.START, Stage.REASONING)
    return Concat(_literals(openers), thought) if openers else None


@lru_cache(maxsize=512)
def ending_of(syntax: Syntax, source: State) -> Part:
    ending = _literals(syntax.texts(source, Stage.END))
    if not (texts := syntax.texts(source, Stage.AFTERWORD)):
        return _recurring(ending)
    afterword = prose_of(syntax, Stage.AFTERWORD)
    return Recurring(OneOf(ending, Concat(_literals(texts), afterword, ending_of(syntax, Stage.AFTERWORD))))


def prose_of(syntax: Syntax, stage: Stage, max_tokens: int | None = None) -> Prose:
    if stage is Stage.REASONING:
        return Prose(syntax.triggers[stage], (), syntax.false_starts[stage], max_tokens)
    # A preamble and an answer begin alike, so they are one terminal.
    alike = (stage,) if stage is Stage.AFTERWORD else (Stage.PREAMBLE, Stage.CONTENT)
    starts = {text for one in alike for text in syntax.false_starts[one]}
    if syntax.format.reasoning and stage is not Stage.AFTERWORD:
        starts.add(syntax.format.reasoning.opener)  # or reasoning that is over would go on in the content
    starts -= {*syntax.triggers[stage]}
    return Prose(syntax.triggers[stage], syntax.call_markers, tuple(sorted(starts)), max_tokens)


def answer_of(syntax: Syntax, answer: Constraint | None) -> Part:
    """The parser takes a text that begins as reasoning or a call for that, so no answer may begin so."""
    if answer is None:
        return prose_of(syntax, Stage.CONTENT)
    starts = syntax.false_starts[Stage.CONTENT]
    return Answer(answer, starts) if starts and syntax.content == "text" else answer


def calls_of(syntax: Syntax, shape: int, tools: Sequence[Tool], *, parallel: bool, is_late: bool) -> Part:
    call = OneOf(*[_call_to(syntax, shape, tool, is_late) for tool in tools])
    separator = _between(syntax, shape) if parallel else None
    return call if separator is None else Repeat(call, separator=separator)


@lru_cache(maxsize=4096)
def _call_to(syntax: Syntax, shape: int, tool: Tool, is_late: bool) -> Part:
    def part_for(piece: Slot | tuple[str, ...]) -> Part:
        if piece is Slot.NAME:
            return tool.name
        if piece is Slot.ARGUMENTS:
            style = syntax.format.style
            arguments = tool.schema if style is None else Arguments(tool.schema, style)
            closers = syntax.sure_closers if is_late else ()
            return ToolInput(tool.name, arguments, loose_escapes=style is None, excludes=closers)
        return Regex(syntax.format.slot_pattern(piece)) if isinstance(piece, Slot) else _literals(piece)

    return Recurring(Concat(*map(part_for, syntax.shapes[shape])))


@lru_cache(maxsize=512)
def _between(syntax: Syntax, shape: int) -> Part | None:
    """What separates two calls. None if there can be only one."""
    separators = syntax.texts(shape, shape)
    return _recurring(_literals(separators)) if separators else None


def _recurring(part: Part) -> Part:
    return Recurring(part) if isinstance(part, Concat | OneOf) else part


def _literals(patterns: Iterable[str]) -> Part:
    return _one_of(Spaced(pattern) if GAP in pattern else pattern for pattern in patterns)


def _one_of(parts: Iterable[Part]) -> Part:
    first, *others = parts
    return OneOf(first, *others) if others else first
