"""Turns the prompts or the messages of a request into token ids, and the constraint on what follows them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..chat import Tools
from ..chat.binding import abilities, named_format
from ..chat.named import FALLBACK
from ..chat.templates import template_of
from ..constraints import Constraint
from ..errors import ConstraintError
from ..generation.description import with_description
from ..generation.prompts import checked_ids, encode_text, render, render_with_tools
from ..generation.runtimes.base import Runtime
from .errors import ApiError
from .formats import refusal
from .json_size import check_json_size
from .request import Request
from .tools import Toolset

_SLICE = 1 << 16  # characters
_TOKENS_PER_CUT = 16  # more than a cut adds to the count of a text


@dataclass(frozen=True)
class Prompted:
    prompts: list[list[int]]
    turn: Tools | None = None
    """If the answer may hold calls or reasoning, its constraint, with the request's own inside."""


def encode_request(runtime: Runtime, request: Request, answer: Constraint | None) -> Prompted:
    """`answer` is the constraint that the request gave."""
    options = request.options

    def shown(prompt: Any) -> Any:
        if options.show_constraint and answer is not None:
            prompt = with_description(prompt, answer)
        if not options.system:
            return prompt
        if isinstance(prompt, str):
            return f"{options.system}\n\n{prompt}"
        if prompt[0]["role"] == "system":
            raise ApiError("the messages have a system message already; leave out system", "system")
        return [{"role": "system", "content": options.system}, *prompt]

    if request.messages:
        text, turn = _render(runtime, request, shown(request.messages), answer)
        return Prompted([_encode(runtime, text, rendered=True)], turn)
    if not isinstance(request.prompts[0], str):
        if options.system or options.show_constraint:
            raise ApiError("system and show_constraint cannot add to a prompt of token ids", "prompt")
        return Prompted([checked_ids(runtime, ids) for ids in request.prompts])
    return Prompted([_encode(runtime, shown(text)) for text in request.prompts])


def _render(
    runtime: Runtime, request: Request, messages: list[dict[str, Any]], answer: Constraint | None
) -> tuple[str, Tools | None]:
    options, toolset = request.options, request.tools
    variables = dict(options.chat_template_kwargs or {})
    if "tools" in variables:
        raise ApiError(
            "chat_template_kwargs cannot set tools; use the field of that name", "chat_template_kwargs"
        )
    if request.budget is not None:
        variables = dict.fromkeys(("enable_thinking", "thinking"), request.budget > 0) | variables
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    arguments = ",".join(call["function"]["arguments"] for call in calls if "function" in call)
    check_json_size(arguments.encode(errors="replace"), "the text of the calls' arguments", "messages")

    # A text that may be cut off, or that need not fit, can be under no grammar of ours.
    is_free = bool(options.stop_texts or options.start_after) or not options.enforce
    if toolset and toolset.choice == "none" and is_free:
        toolset = None
    may_reason = not options.start_after and (toolset or request.reasoning is not None)
    reasons = may_reason and _reasons(runtime, variables)
    if reasons and is_free and not toolset and request.budget:
        raise ApiError(
            "a budget for reasoning does not go with stop, or a format that is not enforced", "stop"
        )
    has_turn = toolset or (reasons and not is_free)
    if not (has_turn or calls):
        return render(runtime, messages, **variables), None

    found = abilities(runtime.tokenizer, variables)
    reasoning = (request.reasoning is None or request.reasoning) if reasons else False
    try:
        tools = (toolset or Toolset()).build(answer, reasoning, FALLBACK if found.refusal else None)
    except ConstraintError as error:
        raise refusal("tools", error) from None
    text, turn = render_with_tools(runtime, messages, tools, **variables)
    return text, turn if has_turn else None


def _reasons(runtime: Runtime, variables: dict[str, Any]) -> bool:
    """The fallback format has a place for reasoning, which only a model that knows its marker should get."""
    format, template = (
        abilities(runtime.tokenizer, variables).format,
        template_of(runtime.tokenizer, variables),
    )
    if format:
        return format.reasoning is not None
    markers = named_format(FALLBACK).reasoning
    return bool(template and markers and markers.closer in template.source)


def _encode(runtime: Runtime, text: str, *, rendered: bool = False) -> list[int]:
    """A tokenizer takes a hundred bytes for each of a text's, so a long one is first counted in slices."""
    if runtime.context_length and len(text) > max(_SLICE, runtime.context_length):
        count = 0
        for start in range(0, len(text), _SLICE):
            piece = text[start : start + _SLICE].encode(errors="replace").decode()
            count += len(runtime.tokenizer.encode(piece, add_special_tokens=False, verbose=False))
            count -= _TOKENS_PER_CUT
            if count > runtime.context_length:
                raise ApiError(
                    f"the prompt is longer than the model's context length, {runtime.context_length} tokens",
                    "prompt",
                )
    return encode_text(runtime, text, rendered=rendered)
