"""The request bodies. A field that is not named here is refused, so that none is ever ignored."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, NoReturn, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from .errors import ApiError

# Fields that we cannot honour, and the values with which they ask for nothing. Many clients always send them.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "annotations": ([],),
    "best_of": (1,),
    "cache_prompt": (False,),
    "disable_additional_properties": (False,),
    "disable_any_whitespace": (False,),
    "echo": (False,),
    "frequency_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "min_p": (0,),
    "modalities": (["text"],),
    "presence_penalty": (0,),
    "repeat_penalty": (1,),
    "repetition_penalty": (1,),
    "service_tier": ("auto", "default"),
    "store": (False,),
    "suffix": ("",),
    "top_logprobs": (0,),
}


def _is_neutral(name: str, value: Any) -> bool:
    # `logprobs: 0` asks for some, and equals False in Python.
    return any(
        value == plain and isinstance(value, bool) == isinstance(plain, bool)
        for plain in _NEUTRAL.get(name, ())
    )


class _Object(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {
            name: value for name, value in data.items() if value is not None and not _is_neutral(name, value)
        }


class NamedSchema(_Object):
    name: str = ""
    description: str = ""
    strict: bool = True
    """A schema is enforced either way."""
    schema_: Any = Field(None, alias="schema")


class ResponseFormat(_Object):
    type: Literal["text", "json_object", "json_schema", "gbnf", "lark"]
    json_schema: NamedSchema | None = None
    schema_: Any = Field(None, alias="schema")
    """Where llama-server's clients put it."""
    grammar: str | None = None
    enforce: bool = True


class StructuredOutputs(_Object):
    json_: Any = Field(None, alias="json")
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    json_object: bool = False


class StreamOptions(_Object):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class Function(_Object):
    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool = True


class Tool(_Object):
    type: Literal["function"]
    function: Function


class TextPart(_Object):
    type: Literal["text"]
    text: str


class CalledFunction(_Object):
    name: str
    arguments: str
    parsed_arguments: Any = None
    """The `openai` package adds this copy, and sends it back with the conversation."""


class ToolCall(_Object):
    id: str = ""
    index: int = 0
    type: Literal["function"] = "function"
    function: CalledFunction


class Message(_Object):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[TextPart] | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    parsed: Any = None
    """A copy of the content, as with `parsed_arguments`."""

    @model_validator(mode="before")
    @classmethod
    def _content_as_parts(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("content"), str):
            return {**data, "content": [{"type": "text", "text": data["content"]}]}
        return data


class Body(_Object):
    """What both endpoints take."""

    model: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = Field(None, ge=-1)
    seed: int | None = None
    stop: (
        Annotated[str, Field(max_length=1024)]
        | Annotated[list[Annotated[str, Field(max_length=1024)]], Field(max_length=64)]
    ) = []
    n: int = Field(1, ge=1)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()

    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    grammar: str | None = None
    json_schema: Any = None
    drafts: bool = True
    close_by_limit: bool = False

    # Labels for the caller's own records, which ask nothing of the answer.
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    metadata: dict[str, str] | None = None


class CompletionBody(Body):
    prompt: str | list[str] | list[int] | list[list[int]]


class ChatBody(Body):
    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: int | None = None
    tools: list[Tool] = Field([], max_length=128)
    tool_choice: Literal["none", "auto", "required"] | Tool = "auto"
    parallel_tool_calls: bool = True
    """Permits several calls. An answer always has one."""
    start_after: str | None = Field(None, max_length=1024)


_Body = TypeVar("_Body", bound=Body)


def parse_body(kind: type[_Body], data: bytes) -> _Body:
    try:
        return kind.model_validate(json.loads(data, parse_constant=_refuse_constant))
    except ValidationError as error:
        raise _first_fault(error) from None
    except RecursionError:
        raise ApiError("the request body is nested too deeply") from None
    except ValueError as error:
        raise ApiError(f"the request body is not JSON: {error}") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _first_fault(error: ValidationError) -> ApiError:
    fault = error.errors(include_url=False)[0]
    place = ""
    for part in fault["loc"]:
        if isinstance(part, int):
            place += f"[{part}]"
        elif not place or (part.isidentifier() and part not in ("str", "Tool")):  # not the branch of a union
            place += f".{part}" if place else part
    if fault["type"] == "extra_forbidden":
        return ApiError(
            f"{place}: this server does not support that field", place, code="unsupported_parameter"
        )
    cause = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    return ApiError(f"{place or 'the request body'}: {cause}", place or None)
