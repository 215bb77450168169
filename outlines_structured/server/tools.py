"""Tool calls. The model writes `{"name": ..., "arguments": ...}`, under a branch for each tool."""

from __future__ import annotations

import json
import re

from ..constraints import JsonSchema
from .bodies import ChatBody, Function
from .errors import ApiError

_HEAD = re.compile(r'\s*\{\s*"name"\s*:\s*("[^"]*")\s*,\s*"arguments"\s*:\s*(?=\S)')


def callable_tools(body: ChatBody) -> list[Function]:
    """The tools of which the answer must call one; none if it is to be text."""
    tools = [tool.function for tool in body.tools]
    if len({tool.name for tool in tools}) < len(tools):
        raise ApiError("two tools have the same name", "tools")
    choice = body.tool_choice
    if choice == "none" or (choice == "auto" and not tools):
        return []
    if choice == "auto":
        raise ApiError(
            'tool_choice "auto", the default, is not supported; use "required" or name a tool', "tool_choice"
        )
    chosen = [tool for tool in tools if isinstance(choice, str) or tool.name == choice.function.name]
    if not chosen:
        raise ApiError("tool_choice asks for a tool that is not among the tools", "tool_choice")
    return chosen


def call_schema(tools: list[Function]) -> JsonSchema:
    """Each tool's parameters stay a document of their own, with their own references, draft and pointers."""
    documents = {f"tool:{tool.name}": tool.parameters or {"additionalProperties": False} for tool in tools}
    branches = [
        {
            "type": "object",
            "properties": {"name": {"const": tool.name}, "arguments": {"type": "object", "$ref": uri}},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for tool, uri in zip(tools, documents, strict=True)
    ]
    return JsonSchema({"anyOf": branches}, references=documents)


def instruction(tools: list[Function]) -> str:
    """For a model whose chat template does not know about tools."""
    listed = (tool.model_dump(exclude={"strict"}, exclude_none=True) for tool in tools)
    lines = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in listed)
    return f'Answer with a call to one of these tools, as {{"name": ..., "arguments": {{...}}}}.\n{lines}'


class CallReader:
    """Takes the name and the arguments out of a call while it is being written."""

    def __init__(self) -> None:
        self.name: str | None = None
        self._held = ""

    def read(self, text: str) -> str:
        """More of the arguments. The last brace is held back, for it may be the one that closes the call."""
        self._held += text
        if self.name is None:
            head = _HEAD.match(self._held)
            if not head:
                return ""
            self.name, self._held = json.loads(head[1]), self._held[head.end() :]
        ready = self._held.rstrip().removesuffix("}").rstrip()
        self._held = self._held[len(ready) :]
        return ready
