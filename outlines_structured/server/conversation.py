"""Turns the prompt or the messages of a request into token ids."""

from __future__ import annotations

import json
from typing import Any

from ..generation.prompts import checked_ids, encode_text, render
from ..generation.runtimes.base import Runtime
from .bodies import Body, ChatBody, CompletionBody, Function, Message, ToolCall
from .errors import ApiError
from .tools import callable_tools, instruction


def prompts_of(body: CompletionBody) -> list[Any]:
    """Each is a text or a list of token ids."""
    prompt = body.prompt
    return [prompt] if isinstance(prompt, str) or not prompt or isinstance(prompt[0], int) else list(prompt)


def encode_prompts(runtime: Runtime, body: Body, longest_token: int) -> list[list[int]]:
    def encode(text: str, *, rendered: bool = False) -> list[int]:
        if (
            runtime.context_length and len(text) > runtime.context_length * longest_token
        ):  # spares tokenizing it
            raise ApiError(
                f"the prompt is longer than the model's context length, {runtime.context_length} tokens",
                "prompt",
            )
        return encode_text(runtime, text, rendered=rendered)

    if isinstance(body, CompletionBody):
        return [encode(it) if isinstance(it, str) else checked_ids(runtime, it) for it in prompts_of(body)]
    assert isinstance(body, ChatBody)
    return [encode(_render_chat(runtime, body), rendered=True)]


def _render_chat(runtime: Runtime, body: ChatBody) -> str:
    tools = callable_tools(body)
    has_calls = any(message.tool_calls for message in body.messages)
    if not (tools or has_calls):
        return render(runtime, [_message(message) for message in body.messages])
    if _template_knows_tools(runtime):
        listed = [_listed(tool) for tool in tools]
        return render(runtime, [_message(message) for message in body.messages], tools=listed or None)
    messages = [_message_without_calls(message) for message in body.messages]
    if tools:
        first = next((message for message in messages if message["role"] in ("system", "user")), messages[0])
        first["content"] = f"{instruction(tools)}\n\n{first['content']}"
    return render(runtime, messages)


def _template_knows_tools(runtime: Runtime) -> bool:
    probe, tool = (
        [{"role": "user", "content": "?"}],
        Function(name="probe", description="", parameters={"type": "object", "properties": {}}),
    )
    return render(runtime, probe, tools=[_listed(tool)]) != render(runtime, probe)


def _listed(tool: Function) -> dict[str, Any]:
    return {"type": "function", "function": tool.model_dump(exclude={"strict"}, exclude_none=True)}


def _message(message: Message) -> dict[str, Any]:
    """As chat templates expect it."""
    fields = message.model_dump(include={"name", "tool_call_id", "reasoning_content"}, exclude_none=True)
    fields["role"] = "system" if message.role == "developer" else message.role
    fields["content"] = "\n".join(part.text for part in message.content or ())
    if message.tool_calls:
        fields["tool_calls"] = [
            {"id": call.id, "type": "function", "function": _call(call)} for call in message.tool_calls
        ]
    elif message.content is None:
        raise ApiError(f"a message of the role {message.role} has no content", "messages")
    return fields


def _message_without_calls(message: Message) -> dict[str, Any]:
    """Earlier calls become text, in the form that the model is asked to write."""
    fields = _message(message)
    calls = (json.dumps(call["function"], ensure_ascii=False) for call in fields.pop("tool_calls", ()))
    fields["content"] = "\n".join(filter(None, (fields["content"], *calls)))
    return fields


def _call(call: ToolCall) -> dict[str, Any]:
    try:
        return {"name": call.function.name, "arguments": json.loads(call.function.arguments or "{}")}
    except (ValueError, RecursionError):
        raise ApiError(
            f"the arguments of the call to {call.function.name} are not JSON", "messages"
        ) from None
