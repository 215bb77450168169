"""The answer to a request in OpenAI's shapes, both whole and as the chunks of a stream."""

from __future__ import annotations

import time
import uuid
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

from ..generation.result import Result
from .bodies import Body, ChatBody
from .scheduler import Update
from .tools import CallReader, callable_tools

Json: TypeAlias = dict[str, Any]


def new_reply(body: Body, model_name: str) -> Reply:
    if not isinstance(body, ChatBody):
        return _Completion(body, model_name)
    return _ToolCall(body, model_name) if callable_tools(body) else _Chat(body, model_name)


class Reply(ABC):
    """Takes every update through `chunks`; after the last, `whole` and `usage_chunk` are ready."""

    _ID_PREFIX: str
    _WHOLE: str
    _CHUNK: str

    def __init__(self, body: Body, model_name: str) -> None:
        self._head = {
            "id": self._ID_PREFIX + uuid.uuid4().hex,
            "created": int(time.time()),
            "model": model_name,
        }
        self._choices_for_each_prompt = body.n
        self._results: dict[int, Result] = {}

    def chunks(self, update: Update) -> list[Json]:
        choices = [self._choice(update.index, part) for part in self._parts(update)]
        if update.result:
            self._results[update.index] = update.result
            choices.append(self._choice(update.index, self._last_part(update.result), update.result))
        return [{**self._head, "object": self._CHUNK, "choices": [choice]} for choice in choices]

    def usage_chunk(self) -> Json:
        return {**self._head, "object": self._CHUNK, "choices": [], "usage": self._usage()}

    def whole(self) -> Json:
        choices = [
            self._choice(index, self._content(result), result)
            for index, result in sorted(self._results.items())
        ]
        return {**self._head, "object": self._WHOLE, "choices": choices, "usage": self._usage()}

    @abstractmethod
    def _parts(self, update: Update) -> list[Json]:
        """The chunks' share of a choice."""

    @abstractmethod
    def _last_part(self, result: Result) -> Json: ...

    @abstractmethod
    def _content(self, result: Result) -> Json:
        """The whole answer's share of a choice."""

    def _finish_reason(self, result: Result) -> str:
        return result.finish_reason

    def _choice(self, index: int, part: Json, result: Result | None = None) -> Json:
        return {
            "index": index,
            **part,
            "logprobs": None,
            "finish_reason": result and self._finish_reason(result),
        }

    def _usage(self) -> Json:
        stats = [result.stats for result in self._results.values()]
        prompt = sum(it.prompt_tokens for it in stats) // self._choices_for_each_prompt
        completion = sum(it.tokens for it in stats)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "completion_tokens_details": {
                "accepted_prediction_tokens": sum(it.accepted for it in stats),
                "rejected_prediction_tokens": sum(it.drafted - it.accepted for it in stats),
            },
        }


class _Completion(Reply):
    _ID_PREFIX, _WHOLE, _CHUNK = "cmpl-", "text_completion", "text_completion"

    def _parts(self, update: Update) -> list[Json]:
        return [{"text": update.text}] if update.text else []

    def _last_part(self, result: Result) -> Json:
        return {"text": ""}

    def _content(self, result: Result) -> Json:
        return {"text": result.text}


class _Chat(Reply):
    _ID_PREFIX, _WHOLE, _CHUNK = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def __init__(self, body: Body, model_name: str) -> None:
        super().__init__(body, model_name)
        self._begun: set[int] = set()

    def _parts(self, update: Update) -> list[Json]:
        deltas = self._deltas(update)
        if update.index not in self._begun:
            self._begun.add(update.index)
            deltas.insert(0, {"role": "assistant", **self._message("")})
        return [{"delta": delta} for delta in deltas]

    def _last_part(self, result: Result) -> Json:
        return {"delta": _reasoning(result)}

    def _content(self, result: Result) -> Json:
        return {
            "message": {
                "role": "assistant",
                **self._message(result.text),
                "refusal": None,
                **_reasoning(result),
            }
        }

    def _deltas(self, update: Update) -> list[Json]:
        return [{"content": update.text}] if update.text else []

    def _message(self, text: str) -> Json:
        return {"content": text}


class _ToolCall(_Chat):
    def __init__(self, body: Body, model_name: str) -> None:
        super().__init__(body, model_name)
        self._readers = [CallReader() for _ in range(body.n)]

    def _deltas(self, update: Update) -> list[Json]:
        reader = self._readers[update.index]
        was_named = reader.name is not None
        arguments = reader.read(update.text)
        calls = [_call(reader.name, "")] if reader.name and not was_named else []
        if arguments:
            calls.append({"function": {"arguments": arguments}})
        return [{"tool_calls": [{"index": 0, **call}]} for call in calls]

    def _message(self, text: str) -> Json:
        reader = CallReader()
        arguments = reader.read(text)
        return {"content": None, **({"tool_calls": [_call(reader.name, arguments)]} if reader.name else {})}

    def _finish_reason(self, result: Result) -> str:
        return "tool_calls" if result.finish_reason == "stop" else result.finish_reason


def _call(name: str, arguments: str) -> Json:
    # Nine letters and digits: some chat templates accept no other id when the call is sent back.
    return {
        "id": uuid.uuid4().hex[:9],
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def _reasoning(result: Result) -> Json:
    return {} if result.reasoning is None else {"reasoning_content": result.reasoning}
