"""The one request that every route is translated to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ..generation.options import Options
from .bodies import Body, ChatBody, ChoicesBody, CompletionBody, ConversationBody, Effort, Message
from .errors import ApiError
from .formats import Format, find_format
from .responses_body import ResponsesBody
from .tools import Toolset, find_tools

_COMPLETION_TOKENS = 16  # OpenAI's default; a constraint says for itself where the text ends
_BUDGETS: dict[Effort, int | None] = {
    "none": 0,
    "minimal": 128,
    "low": 1024,
    "medium": 4096,
    "high": 16384,
    "xhigh": None,
    "max": None,
}
_AS_GIVEN = {
    *("top_p", "seed", "logit_bias", "presence_penalty", "frequency_penalty", "repetition_penalty", "drafts"),
    *("close_by_limit", "generation_config", "beams", "confidence", "show_constraint", "system"),
    *("start_after", "chat_template_kwargs"),
}


@dataclass(frozen=True)
class Request:
    options: Options
    n: int
    format: Format | None
    prompts: list[Any]
    """Texts or lists of token ids to continue. A conversation has none."""
    messages: list[dict[str, Any]]
    tools: Toolset | None
    reasoning: bool | int | None
    """True, or the most tokens that it may take. None if the request does not speak of it."""

    @property
    def budget(self) -> int | None:
        """The most tokens of reasoning."""
        return None if self.reasoning is True else self.reasoning

    @property
    def places(self) -> int:
        """The sequences that it takes to answer."""
        return self.n * self.options.beams * (len(self.prompts) or 1)


def translate(body: Body) -> Request:
    format, tools = find_format(body), find_tools(body)
    if tools and tools.choice != "none" and format and not format.enforce:
        format = None  # calls are always enforced, and this one would only have offered drafts
    n = body.n if isinstance(body, ChoicesBody) else 1
    if n > 1 and body.beams > 1:
        raise ApiError("beams finds one text, so n must be 1", "n")
    options = Options(
        **{name: value for name, value in body if name in _AS_GIVEN},
        max_tokens=_max_tokens(body, format),
        temperature=body.temperature,
        top_k=body.top_k and max(body.top_k, 0),  # vLLM's clients say -1 for all
        min_p=body.min_p or None,
        stop=body.stop or (),
        logprobs=_logprobs(body),
        enforce=format is None or format.enforce,
        chat=isinstance(body, ConversationBody),
    )
    request = Request(options, n, format, _prompts(body), _messages(body), tools, _reasoning(body))
    if options.start_after:  # otherwise the budget is part of the turn's grammar
        return replace(request, options=replace(options, max_reasoning_tokens=request.budget))
    return request


def _max_tokens(body: Body, format: Format | None) -> int | None:
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens")
    limits: dict[str, int] = {name: value for name, value in body if name in names and value is not None}
    for name, limit in limits.items():
        if limit < 1:
            raise ApiError(f"{name} must be a positive integer, not {limit}", name)
    is_endless = isinstance(body, CompletionBody) and format is None
    return min(limits.values(), default=_COMPLETION_TOKENS if is_endless else None)


def _logprobs(body: Body) -> int | None:
    if isinstance(body, ResponsesBody):
        return (
            body.top_logprobs if body.top_logprobs or "message.output_text.logprobs" in body.include else None
        )
    assert isinstance(body, ChatBody | CompletionBody)
    if body.logprobs is False:
        if body.top_logprobs:
            raise ApiError("top_logprobs needs logprobs", "top_logprobs")
        return None
    return body.top_logprobs if body.logprobs is True else max(body.logprobs, body.top_logprobs)


def _prompts(body: Body) -> list[Any]:
    if not isinstance(body, CompletionBody):
        return []
    prompt = body.prompt
    return [prompt] if isinstance(prompt, str) or not prompt or isinstance(prompt[0], int) else list(prompt)


def _messages(body: Body) -> list[dict[str, Any]]:
    if isinstance(body, ResponsesBody):
        if not (messages := body.messages()):
            raise ApiError("input is empty", "input")
        return messages
    return [_message(message) for message in body.messages] if isinstance(body, ChatBody) else []


def _message(message: Message) -> dict[str, Any]:
    content = message.refusal if message.content is None else message.content
    said = message.reasoning if isinstance(message.reasoning, str) else None
    thought = said if message.reasoning_content is None else message.reasoning_content
    if content is None and not message.tool_calls and not thought:
        raise ApiError(f"a message of the role {message.role} has no content", "messages")
    fields = {
        "role": "system" if message.role == "developer" else message.role,
        "content": content or "",
        "name": message.name,
        "tool_call_id": message.tool_call_id,
        "reasoning_content": thought,
        "tool_calls": message.tool_calls or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _reasoning(body: Body) -> bool | int | None:
    if not isinstance(body, ChatBody | ResponsesBody):
        return None
    if body.max_reasoning_tokens is not None:
        return body.max_reasoning_tokens
    effort = body.reasoning_effort if isinstance(body, ChatBody) else body.reasoning.effort
    if effort is None:
        return True if isinstance(body, ResponsesBody) else None
    budget = _BUDGETS[effort]
    return True if budget is None else budget
