"""What the bodies of OpenAI's routes share: formats, tools and parts of a content."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, Field

from outlines_structured.chat.effort import Effort
from outlines_structured.chat.messages import joined
from outlines_structured.constraints import Gbnf, JsonObject, Lark, StructuralTag

from ..body import Body, DataUrl, Marker, Stops, ToolName, schema_constraint
from ..errors import ApiError
from ..fields import Entries, Items, Object, branch, by_type
from ..request import RequestedConstraint, RequestedTool

HOSTED = (
    "(web_search|computer|tool_search)\\w*|apply_patch|clock|code_interpreter|file_search|image_generation"
    "|local_shell|mcp|programmatic_tool_calling|shell|video_read"
)
"""The types of the tools that OpenAI runs, or whose schema only its models know."""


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

    def constraints(self, param: str) -> Iterator[RequestedConstraint]:
        fields = {name.rstrip("_"): value for name, value in self if value is not None}
        present = [name for name in fields if name not in ("type", "name", "enforce")]
        requested = partial(RequestedConstraint, enforce=self.enforce)
        match self.type, present:
            case "text", []:
                pass
            case "json_object", []:
                yield requested(param, JsonObject)
            case "json_object" | "json_schema", ["schema"]:
                yield requested(f"{param}.schema", partial(schema_constraint, self.schema_))
            case "json_schema", ["json_schema"] | []:
                schema = self.json_schema and self.json_schema.schema_
                place = "schema" if param == "text.format" and not present else "json_schema.schema"
                yield requested(f"{param}.{place}", partial(schema_constraint, schema))
            case "gbnf" | "lark", ["grammar"]:
                kind = Gbnf if self.type == "gbnf" else Lark
                yield requested(f"{param}.grammar", lambda: kind(self.grammar or ""))
            case "structural_tag", ["format"] | ["structures", "triggers"]:
                yield requested(param, partial(StructuralTag, {it: fields[it] for it in ("type", *present)}))
            case "structural_tag", _:
                raise ApiError(
                    f"{param} of type structural_tag needs format, or structures and triggers", param
                )
            case _:
                fault = f"does not take {' and '.join(present)}" if present else "needs a grammar"
                raise ApiError(f"{param} of type {self.type} {fault}", param)


class StreamOptions(Object):
    hints = frozenset({"include_obfuscation"})
    include_usage: bool = False


class ReasoningOptions(Object):
    """As `/v1/responses` has it, with what OpenRouter's clients add."""

    hints = frozenset({"summary", "generate_summary", "context", "exclude"})
    effort: Effort | None = None
    enabled: bool | None = None
    max_tokens: int | None = Field(default=None, ge=0, lt=1 << 31)


class _Declared(Object):
    hints = frozenset({"strict", "cache_control", "defer_loading"})  # the model is shown every tool
    name: ToolName
    description: str | None = None

    def requested(self, namespace: str | None = None) -> RequestedTool:
        fields = {
            name: value
            for name, value in self
            if value is not None and name not in ("type", "name", "namespace")
        }
        return RequestedTool(self.name, fields, isinstance(self, Custom), namespace)


class Function(_Declared):
    parameters: Any = None


class Custom(_Declared):
    format: Entries[Any] | None = None


class TextPart(Object):
    hints = frozenset({"prompt_cache_breakpoint", "cache_control", "annotations", "logprobs", "parsed", "id"})
    type: str
    text: str


class RefusalPart(Object):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class ImageUrl(Object):
    hints = frozenset({"detail"})
    url: DataUrl


class ImagePart(Object):
    hints = frozenset({"prompt_cache_breakpoint", "cache_control", "detail", "type"})
    image_url: DataUrl | ImageUrl


def _content_of(part: TextPart | RefusalPart | ImagePart) -> Any:
    if not isinstance(part, ImagePart):
        return part.text
    return [
        {"type": "image", "image": part.image_url if isinstance(part.image_url, str) else part.image_url.url}
    ]


_Part: TypeAlias = Annotated[
    Annotated[TextPart, branch("text")]
    | Annotated[TextPart, branch("input_text")]
    | Annotated[TextPart, branch("output_text")]
    | Annotated[TextPart, branch("reasoning_text")]
    | Annotated[TextPart, branch("summary_text")]
    | Annotated[RefusalPart, branch("refusal")]
    | Annotated[ImagePart, branch("image_url")]
    | Annotated[ImagePart, branch("input_image")],
    by_type("text"),
    AfterValidator(_content_of),
]
Content: TypeAlias = Annotated[
    str | Items[_Part], AfterValidator(lambda given: given if isinstance(given, str) else joined(given, "\n"))
]
"""Once it is validated, that of a normal message: a string, unless it has an image."""


class OpenAiBody(Body):
    hints = Body.hints | {"store", "include", "verbosity", "prediction", "client_metadata"}
    metadata: Entries[str] | None = None
    stream_options: StreamOptions = StreamOptions()
    top_logprobs: int = Field(0, ge=0, le=20)
    stop: Marker | Stops = Field([])
    system: str | None = None

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        return super()._options(constraint) | {"stop": self.stop or ()}
