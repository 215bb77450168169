"""The body of `/v1/responses`, and its items as the messages of a chat."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from .bodies import (
    MOST_MESSAGES,
    MOST_TOOLS,
    ConversationBody,
    Custom,
    Effort,
    Function,
    Mode,
    ResponseFormat,
    Text,
)
from .fields import Items, Object, branch, by_type


class FlatFunction(Function):
    hints = Function.hints | {"output_schema"}
    type: Literal["function"]


class FlatCustom(Custom):
    type: Literal["custom"]


_Tool: TypeAlias = Annotated[
    Annotated[FlatFunction, branch("function")] | Annotated[FlatCustom, branch("custom")], by_type("function")
]


class FlatAllowedChoice(Object):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"]
    tools: Items[_Tool] = Field(max_length=MOST_TOOLS)


class _Item(Object):
    hints = frozenset({"type", "id", "status", "phase", "caller", "created_by"})


class MessageItem(_Item):
    role: Literal["system", "developer", "user", "assistant"]
    content: Text


class FunctionCallItem(_Item):
    hints = _Item.hints | {"parsed_arguments"}
    call_id: str
    name: str
    arguments: str


class CustomCallItem(_Item):
    call_id: str
    name: str
    input: str


class OutputItem(_Item):
    call_id: str | None = None
    name: str | None = None
    output: Text


class ReasoningItem(_Item):
    hints = _Item.hints | {"encrypted_content"}
    summary: Text = ""
    content: Text = ""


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


class Reasoning(Object):
    hints = frozenset({"summary", "generate_summary", "context"})
    effort: Effort | None = None


class ResponsesBody(ConversationBody):
    # `max_tool_calls` counts only calls to hosted tools.
    hints = ConversationBody.hints | {"max_tool_calls", "access_programs", "storage_routing", "image"}
    input: str | Annotated[Items[_AnyItem], Field(max_length=MOST_MESSAGES)] = Field([])
    instructions: str | None = None
    max_output_tokens: int | None = None
    include: Items[str] = Field([])
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    tools: Items[_Tool] = Field([], max_length=MOST_TOOLS)
    tool_choice: Annotated[
        Annotated[Mode, branch("string")]
        | Annotated[FlatFunction, branch("function")]
        | Annotated[FlatCustom, branch("custom")]
        | Annotated[FlatAllowedChoice, branch("allowed_tools")],
        by_type("function"),
    ] = "auto"

    def messages(self) -> list[dict[str, Any]]:
        """The reasoning, the text and the calls of one turn are several items, and one message."""
        messages: list[dict[str, Any]] = []
        if self.instructions:
            messages.append({"role": "system", "content": self.instructions})
        if isinstance(self.input, str):
            return [*messages, {"role": "user", "content": self.input}]

        def turn(*, without: str | None = None) -> dict[str, Any]:
            if not messages or messages[-1]["role"] != "assistant" or messages[-1].get(without or ""):
                messages.append({"role": "assistant", "content": ""})
            return messages[-1]

        for item in self.input:
            match item:
                case MessageItem(role="assistant"):
                    turn(without="content")["content"] = item.content
                case MessageItem():
                    role = "system" if item.role == "developer" else item.role
                    messages.append({"role": role, "content": item.content})
                case ReasoningItem() if thought := item.content or item.summary:
                    turn(without="content")["reasoning_content"] = thought
                case FunctionCallItem() | CustomCallItem():
                    kind = "function" if isinstance(item, FunctionCallItem) else "custom"
                    call = {"id": item.call_id, "type": kind, kind: item.model_dump(exclude={"call_id"})}
                    turn().setdefault("tool_calls", []).append(call)
                case OutputItem():
                    message = {"role": "tool", "tool_call_id": item.call_id, "name": item.name}
                    messages.append({**message, "content": item.output})
        return messages
