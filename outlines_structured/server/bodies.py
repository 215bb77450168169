"""The bodies of `/v1/chat/completions` and `/v1/completions`, and what `/v1/responses` shares with them."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, NoReturn, TypeAlias, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from .errors import ApiError
from .fields import Entries, Items, Object, branch, by_type, first_fault
from .json_size import check_json_size

MOST_MESSAGES = 10_000
MOST_TOOLS = 128

Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Mode: TypeAlias = Literal["none", "auto", "required"]
ToolName: TypeAlias = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
_Marker: TypeAlias = Annotated[str, Field(max_length=1024)]


class NamedSchema(Object):
    hints = frozenset({"name", "description", "strict"})  # a schema is enforced, strict or not
    schema_: Any = Field(None, alias="schema")


class ResponseFormat(Object):
    hints = frozenset({"description", "strict"})
    type: Literal["text", "json_object", "json_schema", "gbnf", "lark", "structural_tag"]
    name: str = ""
    json_schema: NamedSchema | None = None
    schema_: Any = Field(None, alias="schema")
    """Where `/v1/responses` and llama-server's clients put it."""
    grammar: str | None = None
    format: Any = None
    structures: Any = None
    triggers: Any = None
    enforce: bool = True


class StructuredOutputs(Object):
    json_: Any = Field(None, alias="json")
    regex: str | None = None
    choice: Items[str] | None = None
    grammar: str | None = None
    json_object: bool = False
    structural_tag: Any = None


class StreamOptions(Object):
    hints = frozenset({"include_obfuscation"})
    include_usage: bool = False


class Function(Object):
    hints = frozenset({"strict"})
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Custom(Object):
    name: ToolName
    description: str | None = None
    format: Entries[Any] | None = None


class FunctionTool(Object):
    type: Literal["function"]
    function: Function


class CustomTool(Object):
    type: Literal["custom"]
    custom: Custom


Tool: TypeAlias = Annotated[
    Annotated[FunctionTool, branch("function")] | Annotated[CustomTool, branch("custom")], by_type("function")
]


class AllowedTools(Object):
    mode: Literal["auto", "required"]
    tools: Items[Tool] = Field(max_length=MOST_TOOLS)


class AllowedChoice(Object):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class TextPart(Object):
    hints = frozenset({"prompt_cache_breakpoint", "cache_control", "annotations", "logprobs", "parsed", "id"})
    type: str
    text: str


class RefusalPart(Object):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


def _text_of(part: TextPart | RefusalPart) -> str:
    return part.text


def _joined(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(content)


_Part: TypeAlias = Annotated[
    Annotated[TextPart, branch("text")]
    | Annotated[TextPart, branch("input_text")]
    | Annotated[TextPart, branch("output_text")]
    | Annotated[TextPart, branch("reasoning_text")]
    | Annotated[TextPart, branch("summary_text")]
    | Annotated[RefusalPart, branch("refusal")],
    by_type("text"),
    AfterValidator(_text_of),
]
Text: TypeAlias = Annotated[str | Items[_Part], AfterValidator(_joined)]
"""A string once it is validated."""


class CalledFunction(Object):
    hints = frozenset({"parsed_arguments"})  # a copy that the `openai` package adds, and sends back
    name: str
    arguments: str


class CalledCustom(Object):
    name: str
    input: str


class FunctionCall(Object):
    hints = frozenset({"index"})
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
    hints = frozenset({"id", "annotations", "parsed"})
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Text | None = None
    refusal: str | None = None
    name: str | None = None
    reasoning: Any = None
    reasoning_content: str | None = None
    tool_calls: Items[_Call] = Field([], max_length=1024)
    tool_call_id: str | None = None


class Body(Object):
    """What every route takes."""

    hints = frozenset(
        {"user", "safety_identifier", "service_tier", "store", "include", "verbosity", "prediction"}
        | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_prompt"}
    )
    model: str | None = None
    metadata: Entries[str] | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    top_logprobs: int = Field(0, ge=0, le=20)

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = Field(None, ge=-1)
    min_p: float | None = None
    seed: int | None = None
    stop: _Marker | Annotated[Items[_Marker], Field(max_length=64)] = Field([])
    logit_bias: Entries[float] | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None

    structured_outputs: StructuredOutputs | None = None
    grammar: str | None = None
    json_schema: Any = None

    max_new_tokens: int | None = None
    drafts: bool = True
    enforce: bool = True
    close_by_limit: bool = False
    generation_config: bool = False
    beams: int = 1
    confidence: bool = False
    show_constraint: bool = False
    system: str | None = None


class ChoicesBody(Body):
    """What the routes that answer with choices take."""

    max_tokens: int | None = None
    n: int = Field(1, ge=1)
    response_format: ResponseFormat | None = None


class ConversationBody(Body):
    """What the routes that continue a conversation take."""

    parallel_tool_calls: bool = True
    chat_template_kwargs: Entries[Any] | None = None
    start_after: _Marker | None = None
    max_reasoning_tokens: int | None = Field(None, ge=0, lt=1 << 31)


class CompletionBody(ChoicesBody):
    prompt: str | Items[str] | Items[int] | Items[Items[int]]
    logprobs: Annotated[int, Field(ge=0, le=20)] | Literal[False] = False


class ChatBody(ChoicesBody, ConversationBody):
    messages: Items[Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    max_completion_tokens: int | None = None
    logprobs: bool = False
    reasoning_effort: Effort | None = None
    tools: Items[Tool] = Field([], max_length=MOST_TOOLS)
    tool_choice: Annotated[
        Annotated[Mode, branch("string")]
        | Annotated[FunctionTool, branch("function")]
        | Annotated[CustomTool, branch("custom")]
        | Annotated[AllowedChoice, branch("allowed_tools")],
        by_type("function"),
    ] = "auto"


_Body = TypeVar("_Body", bound=Body)


def parse_body(kind: type[_Body], data: bytes) -> _Body:
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        check_json_size(data, "the request body")
        return read_body(
            kind, json.loads(data.decode(errors="surrogatepass"), parse_constant=_refuse_constant)
        )
    except RecursionError:
        raise ApiError("the request body is nested too deeply") from None
    except ValueError as error:
        raise ApiError(f"the request body is not JSON: {error}") from None


def read_body(kind: type[_Body], value: Any) -> _Body:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        raise first_fault(error, value) from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
