"""Finds the tools in a request, and which of them may be called."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..chat import Tools
from ..constraints import Constraint
from .bodies import AllowedChoice, Body, ChatBody, Custom, CustomTool, Function, FunctionTool, Mode
from .errors import ApiError
from .responses_body import ResponsesBody


@dataclass(frozen=True)
class Toolset:
    """Tools as a request gave them. `build` may raise `ConstraintError`, just as compiling may."""

    declared: tuple[Function | Custom, ...] = ()
    choice: Mode = "none"
    allowed: tuple[str, ...] | None = None
    parallel: bool = True

    @property
    def custom_names(self) -> frozenset[str]:
        """The tools that take a text. To the model, that is the one argument of a function."""
        return frozenset(tool.name for tool in self.declared if isinstance(tool, Custom))

    def build(
        self, answer: Constraint | None = None, reasoning: bool | int = True, format: str | None = None
    ) -> Tools:
        return Tools(
            [_declaration(tool) for tool in self.declared],
            format,
            choice=self.choice,
            parallel=self.parallel,
            answer=answer,
            allowed=self.allowed,
            reasoning=reasoning,
        )


def find_tools(body: Body) -> Toolset | None:
    if not isinstance(body, ChatBody | ResponsesBody):
        return None
    declared = tuple(map(_unwrapped, body.tools))
    names = {tool.name for tool in declared}
    if len(names) < len(declared):
        raise ApiError("two tools have the same name", "tools")
    given = body.tool_choice
    choice = given.allowed_tools if isinstance(given, AllowedChoice) else given
    if isinstance(choice, str):
        toolset = Toolset(declared, choice, None, body.parallel_tool_calls)
    elif isinstance(choice, FunctionTool | CustomTool | Function | Custom):
        toolset = Toolset(declared, "required", (_unwrapped(choice).name,), parallel=False)
    else:
        allowed = tuple(_unwrapped(tool).name for tool in choice.tools)
        toolset = Toolset(declared, choice.mode, allowed, body.parallel_tool_calls)
    chosen = names if toolset.allowed is None else set(toolset.allowed)
    if chosen - names or (toolset.choice == "required" and not chosen):
        raise ApiError("tool_choice asks for a tool that is not among the tools", "tool_choice")
    return toolset if declared else None


def _unwrapped(tool: FunctionTool | CustomTool | Function | Custom) -> Function | Custom:
    if isinstance(tool, FunctionTool):
        return tool.function
    return tool.custom if isinstance(tool, CustomTool) else tool


def _declaration(tool: Function | Custom) -> dict[str, Any]:
    kind = "function" if isinstance(tool, Function) else "custom"
    return {"type": kind, kind: {name: value for name, value in tool if value is not None and name != "type"}}
