"""What the bodies of all routes share, and how a body becomes a `Request`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, NoReturn, Self, TypeAlias

from pydantic import Field, ValidationError

from ..chat.effort import THINKING_SWITCHES
from ..constraints import Choice, Constraint, Gbnf, JsonObject, JsonSchema, Regex, StructuralTag
from ..constraints.dialect import grammar_constraint
from ..errors import ConstraintError
from ..generation.options import OPTION_NAMES, Options
from .errors import ApiError
from .fields import Entries, Items, Object, first_fault
from .json_size import check_json_size
from .request import Request, RequestedConstraint, RequestedTools

MOST_MESSAGES = 10_000
Marker: TypeAlias = Annotated[str, Field(max_length=1024)]
Stops: TypeAlias = Annotated[Items[Marker], Field(max_length=64)]
ToolName: TypeAlias = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
DataUrl: TypeAlias = Annotated[str, Field(pattern=r"^data:")]
"""No request can make the server fetch a URL or read a file."""

_LIMIT_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens")
_NO_LIMIT = -1  # as llama.cpp's clients say it
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "generation_config")
_VARIABLES = "chat_template_kwargs"
_REASONING = {"reasoning_effort", "max_reasoning_tokens", "start_after", *THINKING_SWITCHES}
"""Options, and variables of the template."""


class StructuredOutputs(Object):
    json_: Any = Field(None, alias="json")
    regex: str | None = None
    choice: Items[str] | None = None
    grammar: str | None = None
    json_object: bool = False
    structural_tag: Any = None

    def constraints(self) -> Iterator[RequestedConstraint]:
        kinds: tuple[tuple[str, Any, Callable[[Any], Constraint]], ...] = (
            ("json", self.json_, schema_constraint),
            ("regex", self.regex, Regex),
            ("choice", self.choice, Choice),
            ("grammar", self.grammar, grammar_constraint),
            ("json_object", self.json_object or None, lambda _: JsonObject()),
            ("structural_tag", self.structural_tag, StructuralTag),
        )
        for name, given, make in kinds:
            if given is not None:
                yield RequestedConstraint(f"structured_outputs.{name}", partial(make, given))


def schema_constraint(schema: Any) -> JsonSchema:
    if not isinstance(schema, dict | str | bool):
        raise ConstraintError("expected a JSON Schema")
    if isinstance(schema, str):
        check_json_size(schema.encode(errors="replace"), "the schema")
    return JsonSchema(schema)


class Body(Object):
    """What every route takes. A field with the name of an option of `generate` sets that option."""

    hints = frozenset({"service_tier", "cache_control", "prompt_cache_options", "prompt_cache_retention"})
    model: str | None = None
    stream: bool = False

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = Field(None, ge=-1)
    min_p: float | None = None
    seed: int | None = None
    logit_bias: Entries[float] | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    max_new_tokens: int | None = None

    structured_outputs: StructuredOutputs | None = None
    grammar: str | None = None
    json_schema: Any = None

    prompt_cache_key: str | None = None
    cache_salt: str | None = None
    user: str | None = None
    safety_identifier: str | None = None
    cache_prompt: bool = True

    drafts: bool = True
    enforce: bool = True
    repair: bool = True
    close_by_limit: bool = False
    generation_config: bool = False
    beams: int = 1
    confidence: bool = False
    show_constraint: bool = False

    @classmethod
    def parse(cls, data: bytes) -> Self:
        try:
            if (encoding := json.detect_encoding(data)) != "utf-8":
                data = data.decode(encoding).encode()
            check_json_size(data, "the request body")
            return cls.read(json.loads(data.decode(errors="surrogatepass"), parse_constant=_refuse_constant))
        except RecursionError:
            raise ApiError("the request body is nested too deeply") from None
        except ValueError as error:
            raise ApiError(f"the request body is not JSON: {error}") from None

    @classmethod
    def read(cls, value: Any) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise first_fault(error, value) from None

    def request(self, defaults: Mapping[str, Any], client: tuple[str, ...] = ()) -> Request:
        """`defaults` are the operator's options. `client` is what the headers say of who is asking."""
        constraint, tools = self._constraint(), self._tools()
        if tools.may_call and constraint and not constraint.enforce:
            constraint = None  # calls are always enforced, and this one would only have offered drafts
        given = self._options(constraint) | {"enforce": constraint is None or constraint.enforce}
        options = Options(**self._with_defaults(given, defaults))
        labels = (self.prompt_cache_key, self.cache_salt, self._user(), self.safety_identifier)
        scope = (*client, *labels) if self.cache_prompt else None
        return Request(self._prompts(), options, self._n(), constraint, tools, scope)

    def _prompts(self) -> list[Any]:
        raise NotImplementedError

    def _n(self) -> int:
        return 1

    def _user(self) -> tuple[str | None, ...]:
        return (self.user,)

    def _tools(self) -> RequestedTools:
        return RequestedTools([])

    def _constraints(self) -> Iterator[RequestedConstraint]:
        yield from self.structured_outputs.constraints() if self.structured_outputs else ()
        if self.grammar:  # llama-server's clients send "" for none
            yield RequestedConstraint("grammar", partial(Gbnf, self.grammar))
        if self.json_schema is not None:
            yield RequestedConstraint("json_schema", partial(schema_constraint, self.json_schema))

    def _constraint(self) -> RequestedConstraint | None:
        found = list(self._constraints())
        if len(found) > 1:
            names = " and ".join(it.param for it in found)
            raise ApiError(f"{names} each constrain the answer; give only one", found[1].param)
        return found[0]._replace(enforce=found[0].enforce and self.enforce) if found else None

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        """Those that the body sets."""
        given = {name: value for name, value in self if name in self.model_fields_set}
        options = {name: value for name, value in given.items() if name in OPTION_NAMES}
        limits = {name: value for name, value in given.items() if name in _LIMIT_NAMES}
        for name, limit in limits.items():
            if limit < 1 and limit != _NO_LIMIT:
                raise ApiError(f"{name} must be a positive integer, or -1 for no limit, not {limit}", name)
        if limits:
            options["max_tokens"] = min((it for it in limits.values() if it != _NO_LIMIT), default=None)
        if self.top_k == -1:  # vLLM's clients say so for all
            options["top_k"] = 0
        if self.min_p == 0:
            options["min_p"] = None
        return options

    def _with_defaults(self, given: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """A default gives way also to what says the same in other words, or cannot go with it."""
        dropped = {*_SAMPLING} if self.beams > 1 else set()
        if speaks_of_reasoning(given) or not isinstance(self, ConversationBody):
            dropped |= _REASONING
        inherited = {name: value for name, value in defaults.items() if name not in dropped}
        shared = {name: it for name, it in defaults.get(_VARIABLES, {}).items() if name not in dropped}
        return {"max_tokens": None} | inherited | given | {_VARIABLES: shared | given.get(_VARIABLES, {})}


class ConversationBody(Body):
    """What the routes that continue a conversation take."""

    chat_template_kwargs: Entries[Any] | None = None
    enable_thinking: bool | None = None
    start_after: Marker | None = None
    max_reasoning_tokens: int | None = Field(None, ge=0, lt=1 << 31)
    tool_format: str | None = None
    continue_final_message: bool = False

    def _prompts(self) -> list[Any]:
        messages = self._messages()
        calls = (call for message in messages for call in message.get("tool_calls", ()))
        texts = (call["function"]["arguments"] for call in calls if "function" in call)
        arguments = ",".join(text for text in texts if isinstance(text, str))
        check_json_size(arguments.encode(errors="replace"), "the text of the calls' arguments", "messages")
        return [messages]

    def _messages(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def _options(self, constraint: RequestedConstraint | None) -> dict[str, Any]:
        if "tools" in (self.chat_template_kwargs or ()):
            raise ApiError("chat_template_kwargs cannot set tools; use that field", "chat_template_kwargs")
        return with_thinking(super()._options(constraint), self.enable_thinking)


def speaks_of_reasoning(options: Mapping[str, Any]) -> bool:
    return not _REASONING.isdisjoint([*options, *options.get(_VARIABLES, ())])


def with_thinking(
    options: dict[str, Any], enabled: bool | None, effort: str | None = None, budget: int | None = None
) -> dict[str, Any]:
    """The options, with one of the ways in which a client speaks of reasoning. Those set already win."""
    said = {"reasoning_effort": "none" if enabled is False else effort, "max_reasoning_tokens": budget}
    options = {name: value for name, value in said.items() if value is not None} | options
    if enabled and options.get("reasoning_effort") != "none":
        switches = dict.fromkeys(THINKING_SWITCHES, True)
        options[_VARIABLES] = switches | options.get(_VARIABLES, {})
    return options


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
