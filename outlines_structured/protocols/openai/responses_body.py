"""The body of `/v1/responses`, and its items as the messages of a chat."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from outlines_structured.chat.messages import REASONING, joined

from ..body import MOST_MESSAGES, ConversationBody, ToolName, with_thinking
from ..errors import ApiError
from ..fields import Hosted, Items, Object, branch, by_type
from ..request import MOST_TOOLS, Mode, RequestedConstraint, RequestedTool, RequestedTools, name_for_model
from .shared import HOSTED, Content, Custom, Function, OpenAiBody, ReasoningOptions, ResponseFormat


class FlatFunction(Function):
    hints = Function.hints | {"output_schema"}
    type: Literal["function"]
    namespace: str | None = None
    """In a choice."""


class FlatCustom(Custom):
    type: Literal["custom"]
    namespace: str | None = None


_Called: TypeAlias = Annotated[FlatFunction, branch("function")] | Annotated[FlatCustom, branch("custom")]


class Namespace(Object):
    type: Literal["namespace"]
    name: ToolName
    description: str = ""
    tools: Items[Annotated[_Called, by_type("function")]] = Field(max_length=MOST_TOOLS)


_Tool: TypeAlias = Annotated[
    _Called | Annotated[Namespace, branch("namespace")] | Annotated[Hosted, branch("hosted")],
    by_type("function", hosted=HOSTED),
]


def _requested(tools: list[FlatFunction | FlatCustom | Namespace | Hosted]) -> Iterator[RequestedTool]:
    """What a namespace says of itself is told with its first tool."""
    for tool in tools:
        if isinstance(tool, FlatFunction | FlatCustom):
            yield tool.requested(tool.namespace)
        for at, inner in enumerate(tool.tools) if isinstance(tool, Namespace) else ():
            assert isinstance(tool, Namespace)
            found = inner.requested(tool.name)
            if tool.description and not at:
                about = f"About the tools of {tool.name}: {tool.description}"
                description = joined([inner.description or "", about])
                found = replace(found, fields=found.fields | {"description": description})
            yield found


class FlatAllowedChoice(Object):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"]
    tools: Items[_Tool] = Field(max_length=MOST_TOOLS)


class _Item(Object):
    hints = frozenset({"type", "id", "status", "phase", "caller", "created_by"})


class MessageItem(_Item):
    role: Literal["system", "developer", "user", "assistant"]
    content: Content


class _CallItem(_Item):
    call_id: str
    name: str
    namespace: str | None = None


class FunctionCallItem(_CallItem):
    hints = _Item.hints | {"parsed_arguments"}
    arguments: str


class CustomCallItem(_CallItem):
    input: str


class OutputItem(_Item):
    hints = _Item.hints | {"namespace"}
    call_id: str | None = None
    name: str | None = None
    output: Content


class ReasoningItem(_Item):
    hints = _Item.hints | {"encrypted_content"}
    summary: Content = ""
    content: Content = ""


_AnyItem: TypeAlias = Annotated[
    Annotated[MessageItem, branch("message")]
    | Annotated[FunctionCallItem, branch("function_call")]
    | Annotated[OutputItem, branch("function_call_output")]
    | Annotated[CustomCallItem, branch("custom_tool_call")]
    | Annotated[OutputItem, branch("custom_tool_call_output")]
    | Annotated[ReasoningItem, branch("reasoning")],
    by_type("message"),
]


class TextOptions(Object):
    hints = frozenset({"verbosity"})
    format: ResponseFormat | None = None


class ResponsesBody(OpenAiBody, ConversationBody):
    # `max_tool_calls` counts only calls to hosted tools.
    hints = OpenAiBody.hints | {"max_tool_calls", "access_programs", "storage_routing", "image"}
    input: str | Annotated[Items[_AnyItem], Field(max_length=MOST_MESSAGES)] = Field([])
    instructions: str | None = None
    max_output_tokens: int | None = None
    include: Items[str] = Field([])
    text: TextOptions = TextOptions()
    reasoning: ReasoningOptions = ReasoningOptions()
    parallel_tool_calls: bool = True
    tools: Items[_Tool] = Field([], max_length=MOST_TOOLS)
    tool_choice: Annotated[
        Annotated[Mode, branch("string")] | _Called | Annotated[FlatAllowedChoice, branch("allowed_tools")],
        by_type("function"),
    ] = "auto"

    def _constraints(self) -> Iterator[RequestedConstraint]:
        yield from self.text.format.constraints("text.format") if self.text.format else ()
        yield from super()._constraints()

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        said = self.reasoning
        options = with_thinking(super()._options(constraint), said.enabled, said.effort, said.max_tokens)
        has_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        return options | {"logprobs": self.top_logprobs if has_logprobs else None}

    def _tools(self) -> RequestedTools:
        choice, declared = self.tool_choice, list(_requested(self.tools))
        hosted = [tool.type for tool in self.tools if isinstance(tool, Hosted)]
        if isinstance(choice, str):
            return RequestedTools(declared, choice, None, self.parallel_tool_calls, hosted)
        if not isinstance(choice, FlatAllowedChoice):
            return RequestedTools(
                declared, "required", [name_for_model(choice.name, choice.namespace)], False, hosted
            )
        allowed = [name_for_model(tool.name, tool.namespace) for tool in _requested(choice.tools)]
        return RequestedTools(declared, choice.mode, allowed, self.parallel_tool_calls, hosted)

    def _messages(self) -> list[dict[str, Any]]:
        """The reasoning, the text and the calls of one turn are several items, and one message."""
        messages: list[dict[str, Any]] = []
        if self.instructions:
            messages.append({"role": "system", "content": self.instructions})

        def add(key: str, value: Any, *, after: tuple[str, ...]) -> None:
            """To the last message, unless that already has what would come `after` this in a turn."""
            if not messages or messages[-1]["role"] != "assistant" or any(map(messages[-1].get, after)):
                messages.append({"role": "assistant", "content": ""})
            earlier = messages[-1].get(key, value[:0])
            messages[-1][key] = [*earlier, *value] if key == "tool_calls" else joined([earlier, value])

        for item in (
            [MessageItem(role="user", content=self.input)] if isinstance(self.input, str) else self.input
        ):
            match item:
                case MessageItem(role="assistant"):
                    add("content", item.content, after=("content",))
                case MessageItem():
                    messages.append({"role": item.role, "content": item.content})
                case ReasoningItem() if thought := item.content or item.summary:
                    add(REASONING, thought, after=("content",))
                case FunctionCallItem() | CustomCallItem():
                    kind = "function" if isinstance(item, FunctionCallItem) else "custom"
                    called = item.model_dump(include={"arguments", "input"})
                    called["name"] = name_for_model(item.name, item.namespace)
                    add("tool_calls", [{"id": item.call_id, "type": kind, kind: called}], after=())
                case OutputItem():
                    message = {"role": "tool", "tool_call_id": item.call_id, "name": item.name}
                    messages.append({**message, "content": item.output})
        if not messages:
            raise ApiError("input is empty", "input")
        return messages
