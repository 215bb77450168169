"""The body of `/v1/messages`, and its blocks as the messages of a chat."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from outlines_structured.chat.effort import Effort
from outlines_structured.chat.messages import REASONING, Content, joined

from ..body import (
    MOST_MESSAGES,
    ConversationBody,
    DataUrl,
    Stops,
    ToolName,
    schema_constraint,
    speaks_of_reasoning,
    with_thinking,
)
from ..fields import Hosted, Items, Object, branch, by_type
from ..request import MOST_TOOLS, Mode, RequestedConstraint, RequestedTool, RequestedTools

_HOSTED = r"\w+_\d{8}|tool_search_tool_\w+|mcp_toolset"
"""The types of the tools that Anthropic runs, or whose schema only its models know."""
_MODES: dict[str, Mode] = {"auto": "auto", "any": "required", "tool": "required", "none": "none"}


class _Block(Object):
    hints = frozenset({"type", "cache_control"})


class TextBlock(_Block):
    hints = _Block.hints | {"citations", "parsed_output"}  # the SDK adds the last, and sends it back
    text: str

    def shown(self) -> Content:
        return self.text


class Base64Source(Object):
    type: Literal["base64"]
    media_type: str
    data: str


class UrlSource(Object):
    type: Literal["url"]
    url: DataUrl


class ImageBlock(_Block):
    hints = _Block.hints | {"transformations"}
    source: Annotated[
        Annotated[Base64Source, branch("base64")] | Annotated[UrlSource, branch("url")], by_type()
    ]

    def shown(self) -> Content:
        source = self.source
        url = (
            source.url if isinstance(source, UrlSource) else f"data:{source.media_type};base64,{source.data}"
        )
        return [{"type": "image", "image": url}]


_Simple: TypeAlias = Annotated[TextBlock, branch("text")] | Annotated[ImageBlock, branch("image")]


class TextSource(Object):
    hints = frozenset({"type", "media_type"})
    content: str = Field(alias="data")


class ContentSource(Object):
    hints = frozenset({"type"})
    content: str | Items[Annotated[_Simple, by_type()]]


class DocumentBlock(_Block):
    hints = _Block.hints | {"citations"}
    source: Annotated[
        Annotated[TextSource, branch("text")] | Annotated[ContentSource, branch("content")], by_type()
    ]
    title: str = ""
    context: str = ""

    def shown(self) -> Content:
        return joined([self.title, self.context, _shown(self.source.content)], "\n")


class SearchResultBlock(_Block):
    hints = DocumentBlock.hints
    source: str
    title: str
    content: Items[TextBlock]

    def shown(self) -> Content:
        return joined([self.title, self.source, _shown(self.content)], "\n")


_Shown: TypeAlias = (
    _Simple
    | Annotated[DocumentBlock, branch("document")]
    | Annotated[SearchResultBlock, branch("search_result")]
)


def _shown(content: str | list[Any]) -> Content:
    return content if isinstance(content, str) else joined((block.shown() for block in content), "\n")


class ThinkingBlock(_Block):
    hints = _Block.hints | {"signature", "data"}  # only Anthropic can read these
    thinking: str = ""


class ToolUseBlock(_Block):
    hints = _Block.hints | {"caller"}
    id: str
    name: str
    input: dict[str, Any]


class ToolResultBlock(_Block):
    tool_use_id: str
    content: str | Items[Annotated[_Shown, by_type()]] = ""
    is_error: bool = False
    status: Literal["completed", "failed"] = "completed"

    def message(self) -> dict[str, Any]:
        label = "Error:" if self.is_error or self.status == "failed" else ""
        content = joined([label, _shown(self.content)], " ")
        return {"role": "tool", "tool_call_id": self.tool_use_id, "content": content}


_AnyBlock: TypeAlias = Annotated[
    _Shown
    | Annotated[ThinkingBlock, branch("thinking")]
    | Annotated[ThinkingBlock, branch("redacted_thinking")]
    | Annotated[ToolUseBlock, branch("tool_use")]
    | Annotated[ToolResultBlock, branch("tool_result")],
    by_type("text"),
]


class Message(Object):
    role: Literal["user", "assistant", "system"]
    content: str | Items[_AnyBlock]

    def messages(self) -> Iterator[dict[str, Any]]:
        """Results are blocks of the user's message here, and messages of their own in a chat."""
        blocks = [TextBlock(text=self.content)] if isinstance(self.content, str) else self.content
        results = [block.message() for block in blocks if isinstance(block, ToolResultBlock)]
        said = [it for it in blocks if not isinstance(it, ThinkingBlock | ToolUseBlock | ToolResultBlock)]
        yield from results
        if len(results) < len(blocks) or not results:
            yield {
                "role": self.role,
                "content": _shown(said),
                REASONING: joined(block.thinking for block in blocks if isinstance(block, ThinkingBlock)),
                "tool_calls": [
                    {"id": block.id, "function": {"name": block.name, "arguments": block.input}}
                    for block in blocks
                    if isinstance(block, ToolUseBlock)
                ],
            }


class Tool(Object):
    hints = frozenset({"type", "cache_control", "strict", "eager_input_streaming", "defer_loading"})
    name: ToolName
    description: str = ""
    input_schema: Any
    input_examples: Items[Any] = Field([])

    def requested(self) -> RequestedTool:
        examples = (f"Example: {json.dumps(it, ensure_ascii=False)}" for it in self.input_examples)
        description = joined([self.description, *examples], "\n")
        return RequestedTool(self.name, {"description": description, "parameters": self.input_schema})


class ToolChoice(Object):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool = False


class Thinking(Object):
    hints = frozenset({"display", "block_binding"})
    type: Literal["enabled", "disabled", "adaptive", "between_tools"]
    budget_tokens: int | None = Field(None, ge=0, lt=1 << 31)


class OutputFormat(Object):
    type: Literal["json_schema"]
    schema_: Any = Field(alias="schema")


class OutputConfig(Object):
    hints = frozenset({"task_budget"})
    effort: Effort | None = None
    format: OutputFormat | None = None


class Metadata(Object):
    user_id: str | None = None


class MessagesBody(ConversationBody):
    # `context_management` lets a server leave out old parts, and this one leaves out nothing.
    hints = ConversationBody.hints.union(
        {"context_management", "inference_geo", "speed", "diagnostics", "betas", "billing_policy"},
        {"fallbacks", "fallback_credit_token", "server_timeout_minutes"},
    )
    messages: Items[Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    system: str | Items[TextBlock] = ""
    max_tokens: int | None = None
    stop_sequences: Stops = Field([])
    metadata: Metadata = Metadata()
    user_profile_id: str | None = None
    workspace_id: str | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig = OutputConfig()
    output_format: OutputFormat | None = None
    """Where older clients put `output_config.format`."""
    tools: Items[
        Annotated[
            Annotated[Tool, branch("custom")] | Annotated[Hosted, branch("hosted")],
            by_type("custom", hosted=_HOSTED),
        ]
    ] = Field([], max_length=MOST_TOOLS)
    tool_choice: ToolChoice = ToolChoice(type="auto")

    def _messages(self) -> list[dict[str, Any]]:
        system = [{"role": "system", "content": _shown(self.system)}] if self.system else []
        return [*system, *(it for message in self.messages for it in message.messages())]

    def _user(self) -> tuple[str | None, ...]:
        return (*super()._user(), self.metadata.user_id, self.user_profile_id, self.workspace_id)

    def _constraints(self) -> Iterator[RequestedConstraint]:
        formats = {"output_config.format": self.output_config.format, "output_format": self.output_format}
        for param, given in formats.items():
            if given:
                yield RequestedConstraint(f"{param}.schema", partial(schema_constraint, given.schema_))
        yield from super()._constraints()

    def _tools(self) -> RequestedTools:
        choice = self.tool_choice
        return RequestedTools(
            [tool.requested() for tool in self.tools if isinstance(tool, Tool)],
            _MODES[choice.type],
            [choice.name] if choice.type == "tool" else None,
            not (choice.disable_parallel_tool_use or choice.type == "tool"),
            [tool.type for tool in self.tools if isinstance(tool, Hosted)],
        )

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        """A last message of the assistant's is the beginning of its answer."""
        last = [*self.messages[-1].messages()][-1]
        is_begun = last["role"] == "assistant" and not last["tool_calls"]
        options = {"continue_final_message": is_begun} | super()._options(constraint)
        options |= {"system": None, "stop": self.stop_sequences}
        if self.thinking is None:
            return with_thinking(options, None, self.output_config.effort)
        enabled = self.thinking.type != "disabled"
        return with_thinking(options, enabled, self.output_config.effort, self.thinking.budget_tokens)

    def _with_defaults(self, given: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Clients that ask for no thinking take the first block for the text."""
        options = super()._with_defaults(given, defaults)
        return options if speaks_of_reasoning(options) else with_thinking(options, False)
