"""The bodies of `/v1/chat/completions` and `/v1/completions`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, Field

from outlines_structured.chat.effort import Effort

from ..body import MOST_MESSAGES, ConversationBody, with_thinking
from ..errors import ApiError
from ..fields import Hosted, Items, Object, branch, by_type
from ..request import MOST_TOOLS, Mode, RequestedConstraint, RequestedTool, RequestedTools
from .shared import HOSTED, Content, Custom, Function, OpenAiBody, ReasoningOptions, ResponseFormat

_COMPLETION_TOKENS = 16  # OpenAI's default; a constraint says for itself where the text ends


class FunctionTool(Object):
    hints = frozenset({"cache_control"})
    type: Literal["function"]
    function: Function

    def requested(self) -> RequestedTool:
        return self.function.requested()


class CustomTool(Object):
    hints = FunctionTool.hints
    type: Literal["custom"]
    custom: Custom

    def requested(self) -> RequestedTool:
        return self.custom.requested()


_Tool: TypeAlias = Annotated[
    Annotated[FunctionTool, branch("function")]
    | Annotated[CustomTool, branch("custom")]
    | Annotated[Hosted, branch("hosted")],
    by_type("function", hosted=HOSTED),
]


class AllowedTools(Object):
    mode: Literal["auto", "required"]
    tools: Items[_Tool] = Field(max_length=MOST_TOOLS)


class AllowedChoice(Object):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class CalledFunction(Object):
    hints = frozenset({"parsed_arguments"})  # a copy that the `openai` package adds, and sends back
    name: str
    arguments: str | dict[str, Any]


class CalledCustom(Object):
    name: str
    input: str


class FunctionCall(Object):
    hints = frozenset({"index", "cache_control"})
    id: str = ""
    type: Literal["function"] = "function"
    function: CalledFunction


class CustomCall(Object):
    hints = FunctionCall.hints
    id: str = ""
    type: Literal["custom"] = "custom"
    custom: CalledCustom


_Call: TypeAlias = Annotated[
    Annotated[FunctionCall, branch("function")] | Annotated[CustomCall, branch("custom")],
    by_type("function"),
    AfterValidator(lambda call: call.model_dump()),
]


class Message(Object):
    hints = frozenset({"id", "annotations", "parsed", "cache_control", "provider_specific_fields"})
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content | None = None
    refusal: str | None = None
    name: str | None = None
    reasoning: Any = None
    reasoning_content: str | None = None
    tool_calls: Items[_Call] = Field([], max_length=1024)
    tool_call_id: str | None = None


class ChoicesBody(OpenAiBody):
    """What the routes that answer with choices take."""

    max_tokens: int | None = None
    n: int = Field(1, ge=1)
    response_format: ResponseFormat | None = None
    logprobs: Annotated[int, Field(ge=0, le=20)] | bool = False

    def _n(self) -> int:
        return self.n

    def _constraints(self) -> Iterator[RequestedConstraint]:
        yield from self.response_format.constraints("response_format") if self.response_format else ()
        yield from super()._constraints()

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        if self.logprobs is False and self.top_logprobs:
            raise ApiError("top_logprobs needs logprobs", "top_logprobs")
        top = max(0 if self.logprobs is True else self.logprobs, self.top_logprobs)
        return super()._options(constraint) | {"logprobs": None if self.logprobs is False else top}


class CompletionBody(ChoicesBody):
    prompt: str | Items[str] | Items[int] | Items[Items[int]]

    def _prompts(self) -> list[Any]:
        prompt = self.prompt
        return (
            [prompt] if isinstance(prompt, str) or not prompt or isinstance(prompt[0], int) else list(prompt)
        )

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        limit = {} if constraint else {"max_tokens": _COMPLETION_TOKENS}
        return limit | super()._options(constraint) | {"chat": False}


class ChatBody(ChoicesBody, ConversationBody):
    messages: Items[Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    max_completion_tokens: int | None = None
    add_generation_prompt: bool = True
    reasoning_effort: Effort | None = None
    reasoning: ReasoningOptions | bool = ReasoningOptions()
    parallel_tool_calls: bool = True
    tools: Items[_Tool] = Field([], max_length=MOST_TOOLS)
    tool_choice: Annotated[
        Annotated[Mode, branch("string")]
        | Annotated[FunctionTool, branch("function")]
        | Annotated[CustomTool, branch("custom")]
        | Annotated[AllowedChoice, branch("allowed_tools")],
        by_type("function"),
    ] = "auto"

    def _messages(self) -> list[dict[str, Any]]:
        return [dict(message) for message in self.messages]

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        if not (self.add_generation_prompt or self.continue_final_message):
            name = "add_generation_prompt"
            raise ApiError(f"{name} can be false only with continue_final_message", name)
        said = (
            ReasoningOptions(enabled=self.reasoning) if isinstance(self.reasoning, bool) else self.reasoning
        )
        return with_thinking(super()._options(constraint), said.enabled, said.effort, said.max_tokens)

    def _tools(self) -> RequestedTools:
        choice = self.tool_choice
        declared = [tool.requested() for tool in self.tools if not isinstance(tool, Hosted)]
        hosted = [tool.type for tool in self.tools if isinstance(tool, Hosted)]
        if isinstance(choice, str):
            return RequestedTools(declared, choice, None, self.parallel_tool_calls, hosted)
        if not isinstance(choice, AllowedChoice):
            return RequestedTools(declared, "required", [choice.requested().name], False, hosted)
        allowed = [
            tool.requested().name for tool in choice.allowed_tools.tools if not isinstance(tool, Hosted)
        ]
        return RequestedTools(declared, choice.allowed_tools.mode, allowed, self.parallel_tool_calls, hosted)
