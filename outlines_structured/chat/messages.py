"""Reads a conversation, in whichever of the usual spellings it came, into one normal form.

In that form no field is null, and:

- the roles are `system`, `user`, `assistant` and `tool`, or one that only some template knows;
- `content` is a string, or a list of parts if it has an image, which a result never has;
- reasoning is under `reasoning_content`;
- a call has an id that is unique in its turn, and its arguments are a dict;
- results stand right after their calls, in the order of the calls, and name their call and their tool.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeAlias

from ..constraints.outlines_terms import outlines_class
from ..errors import RequestError
from .declarations import CUSTOM_INPUT
from .templates import Message

Content: TypeAlias = str | list[dict[str, Any]]

REASONING = "reasoning_content"
NO_RESULT = "(no result)"
_ROLES = {"developer": "system", "function": "tool", "ipython": "tool"}
_REASONING_KEYS = (REASONING, "reasoning", "thinking")
_TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_IMAGE_TYPES = ("image", "image_url", "input_image")
_IMAGE_KEYS = ("image", "image_url", "url", "path")
_UNREADABLE_ARGUMENTS = "unparsed_arguments"


def normal_messages(messages: object, *, takes_images: bool = False) -> list[Message]:
    """Raises `RequestError` for what no prompt could show."""
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence) or not messages:
        raise RequestError(f"a prompt is a text or a list of messages, not {messages!r:.60}", "prompt")
    if has_outlines_image(messages):
        messages = [{"role": "user", "content": messages}]
    return _with_results_placed([_message(it, number, takes_images) for number, it in enumerate(messages)])


def has_outlines_image(parts: Iterable[object]) -> bool:
    """In Outlines, a list of a text and images is one message of the user's."""
    return any(outlines_class(part) == "Image" for part in parts)


def joined(contents: Iterable[Content], separator: str = "\n\n") -> Content:
    parts = [part for content in contents if content for part in as_parts(content)]
    merged: list[dict[str, Any]] = []
    for is_text, group in groupby(parts, lambda part: part["type"] == "text"):
        run = list(group)
        merged += as_parts(separator.join(part["text"] for part in run)) if is_text else run
    has_image = any(part["type"] != "text" for part in merged)
    return merged if has_image else "".join(part["text"] for part in merged)


def as_parts(content: Content) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def result_as_text(result: Message) -> Content:
    return joined([f"The result of {result.get('name', 'the tool')} is:", result["content"]], " ")


def result_for(call: Message, content: Content = NO_RESULT) -> Message:
    return {"role": "tool", "tool_call_id": call["id"], "name": call["function"]["name"], "content": content}


def _refusal(number: int, cause: str) -> RequestError:
    return RequestError(f"message {number} {cause}", "messages")


def _as_data(value: Any) -> Any:
    """Clients give their messages, calls and parts as Pydantic objects."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def _message(given: Any, number: int, takes_images: bool) -> Message:
    given = _as_data(given)
    fields = {"content", "tool_calls", "function_call", "refusal", *_REASONING_KEYS}
    if not isinstance(given, Mapping) or not isinstance(given.get("role"), str) or fields.isdisjoint(given):
        raise _refusal(number, "needs a 'role' and a 'content'")
    if given.get("audio"):
        raise _refusal(number, "has audio, which the model cannot be shown")
    message = {key: value for key, value in given.items() if value is not None and key not in fields}
    message["role"] = role = _ROLES.get(given["role"], given["role"])
    content = given.get("content")
    if content is None and role in ("system", "user"):
        raise _refusal(number, "has no content")
    if role == "tool" and not _are_parts(content) and not isinstance(content, str | None):
        content = json.dumps(_as_data(content), ensure_ascii=False, default=str)
    message["content"] = _content(content, number, takes_images)
    if refusal := given.get("refusal"):
        message["content"] = joined([message["content"], _content(refusal, number, takes_images)])
    if thought := next((it for it in map(given.get, _REASONING_KEYS) if it and isinstance(it, str)), None):
        message[REASONING] = thought
    if calls := given.get("tool_calls") or ([given["function_call"]] if given.get("function_call") else None):
        if role != "assistant" or not isinstance(calls, list | tuple):
            raise _refusal(number, "must be the assistant's to have 'tool_calls', and those must be a list")
        message["tool_calls"] = [_call(_as_data(call), number, at) for at, call in enumerate(calls)]
    return message


def _are_parts(content: Any) -> bool:
    """A tool may also return a list that is its data."""
    kinds = (*_TEXT_KEYS, *_IMAGE_TYPES, "audio", "input_audio", "video")
    parts = map(_as_data, content) if isinstance(content, list | tuple) and content else [None]
    return all(isinstance(part, Mapping) and part.get("type") in kinds for part in parts)


def _content(content: Any, number: int, takes_images: bool) -> Content:
    if isinstance(content, str | None):
        return content or ""
    if not isinstance(content, list | tuple):
        raise _refusal(number, f"must have a text or a list of parts as its content, not {content!r:.60}")
    return joined((_part(_as_data(part), number, takes_images) for part in content), "\n")


def _part(part: Any, number: int, takes_images: bool) -> Content:
    if isinstance(part, str):
        return part
    if has_outlines_image([part]):
        part = {"type": "image", "image": part.image}
    fields = part if isinstance(part, Mapping) else {}
    kind = str(fields.get("type", "text"))
    if kind in _TEXT_KEYS and isinstance(text := fields.get(_TEXT_KEYS[kind]), str):
        return text
    if kind in _IMAGE_TYPES and takes_images:
        image = next((part[key] for key in _IMAGE_KEYS if part.get(key) is not None), None)
        return [{"type": "image", "image": image.get("url") if isinstance(image, Mapping) else image}]
    if kind in _TEXT_KEYS:
        raise _refusal(number, f"has a part that is no text: {part!r:.60}")
    raise _refusal(number, f"has a part of the type {kind!r:.60}, which the model cannot be shown")


def _call(call: Any, number: int, at: int) -> Message:
    held = (call.get("function") or call.get("custom") or call) if isinstance(call, Mapping) else None
    if not isinstance(held, Mapping) or not isinstance(held.get("name"), str):
        raise _refusal(number, f"needs the name of the tool in its call {at}")
    is_custom = "input" in held and held.get("arguments") is None
    arguments = {CUSTOM_INPUT: held["input"]} if is_custom else _arguments(held.get("arguments"))
    function = {"name": held["name"], "arguments": arguments}
    return {"id": str(call.get("id") or f"call_{number}_{at}"), "type": "function", "function": function}


def _arguments(given: Any) -> dict[str, Any]:
    """Templates need an object, and a call that `max_tokens` cut off has only the start of one."""
    try:
        arguments = json.loads(given) if given and isinstance(given, str) else given
    except (ValueError, RecursionError):
        arguments = given
    if isinstance(arguments, Mapping):
        return dict(arguments)
    return {} if arguments in (None, "", []) else {_UNREADABLE_ARGUMENTS: given}


def _with_results_placed(messages: list[Message]) -> list[Message]:
    """Most templates show no ids, so the model takes the first result for that of the first call."""
    names = {it["id"]: it["function"]["name"] for message in messages for it in message.get("tool_calls", ())}
    placed: list[Message] = []
    for are_results, group in groupby(messages, lambda message: message["role"] == "tool"):
        run = list(group)
        if not are_results or not names:
            placed += _with_images_apart(run) if are_results else run
            continue
        results, others = _match(placed[-1].get("tool_calls", []) if placed else [], run)
        placed += _with_images_apart(results)
        for result in others:
            known = {"name": names[id_]} if (id_ := str(result.get("tool_call_id"))) in names else {}
            placed.append({"role": "user", "content": result_as_text(known | result)})
    return placed


def _with_images_apart(results: list[Message]) -> list[Message]:
    """Few templates show an image in a result, so it follows as the user's."""
    texts, images = [], []
    for result in results:
        parts = as_parts(result["content"])
        texts.append(result | {"content": "\n".join(part.get("text", "(see the image)") for part in parts)})
        if own := [part for part in parts if part["type"] == "image"]:
            images.append(result_as_text(result | {"content": own}))
    return [*texts, {"role": "user", "content": joined(images)}] if images else texts


def _match(calls: list[Message], results: list[Message]) -> tuple[list[Message], list[Message]]:
    """The results in the order of the calls, and those that answer none of them.

    A result is matched by its id. Without one that a call has, it goes by its tool's name, then its place.
    """
    ids = {call["id"] for call in calls}
    has_ids = any(str(result.get("tool_call_id")) in ids for result in results)
    matched: dict[int, Message] = {}
    left = dict(enumerate(results))
    for field, keys in (
        ("tool_call_id", [call["id"] for call in calls]),
        ("name", [call["function"]["name"] for call in calls]),
        ("role", ["tool"] * len(calls)),
    ):
        waiting: dict[str, list[int]] = {}
        for at in reversed(range(len(calls))):
            waiting.setdefault(keys[at], []).extend([] if at in matched else [at])
        for number, result in list(left.items()):
            is_foreign = field != "tool_call_id" and has_ids and "tool_call_id" in result
            if not is_foreign and (places := waiting.get(str(result.get(field)))):
                matched[places.pop()] = left.pop(number)
    for at, call in enumerate(calls if len(ids) < len(calls) else ()):
        call["id"] += f"_{at}"
    ordered = [
        matched[at] | result_for(call, matched[at]["content"]) if at in matched else result_for(call)
        for at, call in enumerate(calls[: max(matched, default=-1) + 1])
    ]
    return ordered, list(left.values())
