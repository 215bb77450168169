"""A conversation with tools, calls and results, as a chat template needs it.

What a template cannot render is written into the messages as text: the tools before the first message, a
call in the assistant's content, and a result as a message of the user's.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import ConstraintError
from .declarations import CUSTOM_INPUT, Tool
from .formats import Format
from .named import Named
from .templates import Message


def normal_messages(messages: Sequence[Any]) -> list[Message]:
    """Without null fields. Contents are strings, arguments dicts, and a result names its call and tool."""
    normal: list[Message] = []
    unanswered: list[Message] = []
    for number, given in enumerate(messages):
        given = given.model_dump() if hasattr(given, "model_dump") else given
        if not isinstance(given, Mapping) or not isinstance(given.get("role"), str):
            raise ConstraintError(f"message {number} needs a 'role'")
        message = {key: value for key, value in given.items() if value is not None}
        message["role"] = {"developer": "system", "function": "tool"}.get(given["role"], given["role"])
        message["content"] = _content(message.get("content", ""), message["role"])
        if calls := message.pop("tool_calls", None):
            message["tool_calls"] = [_call(call, number, at) for at, call in enumerate(calls)]
            unanswered = list(message["tool_calls"])
        if message["role"] == "tool":
            call = next((it for it in unanswered if message.get("tool_call_id", it["id"]) == it["id"]), None)
            if call is not None:
                unanswered.remove(call)
                message = {"tool_call_id": call["id"], "name": call["function"]["name"], **message}
        normal.append(message)
    return normal


def _content(content: Any, role: str) -> Any:
    if isinstance(content, list) and all(
        isinstance(it, Mapping) and it.get("type") == "text" for it in content
    ):
        return "\n".join(str(part.get("text", "")) for part in content) if content or role != "tool" else "[]"
    return (
        json.dumps(content, ensure_ascii=False, default=str)
        if role == "tool" and not isinstance(content, str)
        else content
    )


def _call(call: Any, message: int, at: int) -> Message:
    held = (call.get("function") or call.get("custom") or call) if isinstance(call, Mapping) else None
    if not isinstance(held, Mapping) or not isinstance(held.get("name"), str):
        raise ConstraintError(f"call {at} of message {message} needs the name of its tool")
    is_custom = "input" in held and held.get("arguments") is None
    arguments = {CUSTOM_INPUT: held["input"]} if is_custom else held.get("arguments") or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, Mapping):
        raise ConstraintError(
            f"the arguments of the call to {held['name']!r} in message {message} are no JSON object"
        )
    function = {"name": held["name"], "arguments": dict(arguments)}
    return {"id": str(call.get("id") or f"call_{message}_{at}"), "type": "function", "function": function}


def for_template(messages: list[Message], format: Format) -> list[Message]:
    """Changes normal messages into what the template of this format takes."""
    ids: dict[str, str] = {}
    count = 0
    for message in messages:
        if format.reasoning and (thought := message.get("reasoning_content") or message.get("reasoning")):
            message[format.reasoning.key] = thought
        for call in message.get("tool_calls", ()):
            function, given = call["function"], call["id"]
            if format.ids == "named":
                call["id"] = f"functions.{function['name']}:{count}"
            elif format.ids == "nine" and not re.fullmatch("[A-Za-z0-9]{9}", given):
                call["id"] = hashlib.sha256(given.encode(errors="replace")).hexdigest()[:9]
            ids[given] = call["id"]
            count += 1
            if format.arguments_as_text:
                function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
            if format.no_content is None or not message["content"]:
                message["content"] = format.no_content
        if "tool_call_id" in message:
            message["tool_call_id"] = ids.get(message["tool_call_id"], message["tool_call_id"])
    is_parallel = any(link.source == link.target == 0 for link in format.links)
    return messages if is_parallel else _one_call_each(messages)


def _one_call_each(messages: list[Message]) -> list[Message]:
    """Such a template raises at a second call, or drops it. So each call gets a turn, before its result."""
    split: list[Message] = []
    moved: set[int] = set()
    for at, message in enumerate(messages):
        calls = message.get("tool_calls", ())
        if len(calls) < 2:
            split += [] if at in moved else [message]
            continue
        results = []
        for later in range(at + 1, len(messages)):
            if messages[later]["role"] != "tool":
                break
            results.append(later)
        for call in calls:
            first = message if call is calls[0] else {"role": "assistant", "content": ""}
            own = [
                it for it in results if messages[it].get("tool_call_id") == call["id"] and it not in moved
            ][:1]
            moved.update(own)
            split += [first | {"tool_calls": [call]}, *(messages[it] for it in own)]
    return split


def with_calls_as_text(messages: list[Message], named: Named) -> list[Message]:
    written: list[Message] = []
    results: list[str] = []
    question = ""
    for at, message in enumerate(messages):
        if calls := message.pop("tool_calls", None):
            message["content"] = named.write(message["content"], calls)
        if message["role"] != "tool":
            question = message["content"] if message["role"] == "user" else question
            written.append(message)
            continue
        results.append(f"The result of {message.get('name', 'the tool')} is: {message['content']}")
        if at + 1 == len(messages) or messages[at + 1]["role"] != "tool":
            request = f"Use this to answer in plain words: {question}"
            written.append({"role": "user", "content": "\n".join([*results, "", request])})
            results = []
    return _alternating(written)


def _alternating(messages: list[Message]) -> list[Message]:
    """Many templates refuse two messages of the user's in a row."""
    merged: list[Message] = []
    for message in messages:
        if merged and merged[-1]["role"] == message["role"] == "user":
            merged[-1]["content"] = f"{merged[-1]['content']}\n\n{message['content']}"
        else:
            merged.append(message)
    return merged


def with_tools_as_text(messages: list[Message], tools: Sequence[Tool], named: Named | None) -> list[Message]:
    """They go into the first message, since not every template takes a system message."""
    lines = ["You can call these tools:"]
    lines += [json.dumps(tool.listed()["function"], ensure_ascii=False) for tool in tools]
    if named is not None:
        example = {"function": {"name": "tool_name", "arguments": {"parameter": "value"}}}
        lines += ["", "To call a tool, write:", named.write("", [example])]
    instruction = "\n".join(lines)
    if messages and messages[0]["role"] in ("system", "user") and isinstance(messages[0]["content"], str):
        return [messages[0] | {"content": f"{instruction}\n\n{messages[0]['content']}"}, *messages[1:]]
    return [{"role": "system", "content": instruction}, *messages]
