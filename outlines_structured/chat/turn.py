"""The assistant's turn that follows a prompt: what the mask enforces and the reader expects."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields, replace
from typing import Any

from ..constraints import Concat, Constraint, JsonObject, JsonSchema, OneOf, Shorthand
from ..constraints.composition import Part
from ..errors import ConstraintError
from ..lazy import lazy
from .declarations import Tool
from .formats import PLAIN, Format, Link, Stage
from .grammar import answer_of, calls_of, ending_of, late_paths_to, paths_to
from .syntax import Content, Syntax, syntax_for


@dataclass(frozen=True)
class Turn(Shorthand):
    """The constraint is on the answer. What surrounds that, such as reasoning or a header, is the *frame*."""

    format: Format = PLAIN
    """As `Format.after` gives it for the prompt."""
    tools: tuple[Tool, ...] | None = None
    """All that are declared. If None, the value of the turn is its answer, and not a `Reply`."""
    allowed: tuple[str, ...] = ()
    """The names of the tools that may be called."""
    required: bool = False
    parallel: bool = True
    answer: Constraint | None = None
    budget: int | None = None
    """The most tokens that the reasoning may take."""
    begun: str | None = None
    """The content so far, if the prompt ends inside it."""
    start_after: str | None = None
    """The caller's own marker for the end of the reasoning, in place of the format's."""

    def output(self) -> tuple[Constraint | None, str | None, int | None]:
        """The arguments of `compile_output`. A turn without a frame is its bare answer."""
        is_bare = self.tools is None and (self.answer is None or self.syntax.format is PLAIN)
        return self.answer if is_bare else self, self.start_after, self.budget if self.start_after else None

    @property
    def end_of_reasoning(self) -> str:
        """What is written for a model that no mask holds, once its budget is spent."""
        links = self.syntax.format.links
        closers = (it.text for it in links if it.source is Stage.REASONING and it.target is Stage.CONTENT)
        return self.start_after or next(closers, "")

    @lazy
    def syntax(self) -> Syntax:
        format = self._open_format()
        choice = "required" if self.required else "auto" if self._callable else "none"
        names = tuple(tool.name for tool in self.tools or ())
        return syntax_for(format, "text" if format is PLAIN else self._content(), choice, names)

    def expand(self) -> Constraint:
        return self._expanded

    def sources(self) -> list[Constraint]:
        return [*(tool.schema for tool in self._callable), *([] if self.answer is None else [self.answer])]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @lazy
    def _callable(self) -> list[Tool]:
        allowed = set(self.allowed if self.begun is None or self.answer is None else ())
        return [tool for tool in self.tools or () if tool.name in allowed]

    def _content(self) -> Content:
        if isinstance(self.answer, JsonSchema):
            schema = json.loads(self.answer.text)
            return "object" if isinstance(schema, dict) and schema.get("type") == "object" else "json"
        return "prose" if self.answer is None else "object" if isinstance(self.answer, JsonObject) else "text"

    def _open_format(self) -> Format:
        """The part of the format that is still to be written."""
        format = self.format
        if self.tools is None:
            first = [link for link in format.open_links() if link.source is Stage.START]
            # A constraint that names the marker has its own place for the reasoning.
            source = self.answer.source_text() if self.answer and self._content() == "text" else ""
            has_own_frame = self.start_after or (format.reasoning and format.reasoning.closer in source)
            is_direct = all(link.target is Stage.CONTENT and not link.text.strip() for link in first) or (
                self.budget == 0 and self.answer is not None and format.may_begin_with_content
            )
            return PLAIN if is_direct or has_own_frame or self.begun is not None else format
        if self.begun is None:
            return replace(format, prompted="closed") if self.start_after else format
        later = (it for it in format.links if it.source not in (Stage.START, Stage.REASONING))
        first = [Link(Stage.START, "", stage) for stage in (Stage.PREAMBLE, Stage.CONTENT)]
        return replace(format, links=(*first, *later), prompted="nothing")

    @lazy
    def _expanded(self) -> Constraint:
        syntax, budget = self.syntax, None if self.start_after else self.budget
        for name in syntax.reserved.intersection(tool.name for tool in self._callable):
            raise ConstraintError(f"the tool {name!r} has a name that this format uses for something else")
        branches: list[Part] = []
        for shape in range(len(syntax.shapes)) if self._callable else ():
            usual = paths_to(syntax, shape, budget, not self.required or self.begun is not None)
            for lead, is_late in ((usual, False), (late_paths_to(syntax, shape, budget), True)):
                if lead is not None:
                    calls = calls_of(syntax, shape, self._callable, parallel=self.parallel, is_late=is_late)
                    branches.append(Concat(lead, calls, ending_of(syntax, shape)))
        if not (self.required and branches):
            content = answer_of(syntax, self.answer)
            # After JSON alone nothing is left to choose, so the model need not be asked for the end.
            is_over = self.tools is None and syntax.content in ("json", "object")
            ending = "" if is_over else ending_of(syntax, Stage.CONTENT)
            branches.append(Concat(paths_to(syntax, Stage.CONTENT, budget, True), content, ending))
        return OneOf(*branches)
