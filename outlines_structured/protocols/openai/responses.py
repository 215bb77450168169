"""The answer of `/v1/responses`, whole and as typed events.

One output item is open at a time. A delta of another kind, or a new call, closes it and opens the next.
"""

from __future__ import annotations

import itertools
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence

from outlines_structured.chat import Delta
from outlines_structured.generation.result import Logprob, Result

from ..errors import ApiError
from ..fields import Hosted
from ..request import RequestedTool
from ..writer import Json, Started, Update, Writer, extensions_of
from .output import CustomInput, token_logprobs
from .responses_body import ResponsesBody

_EVENT_EVERY = 30  # keep-alives


class _Item(ABC):
    """Its events lack what they all share: their number, and the id and the index of the item."""

    TYPE: str
    _ID_PREFIX: str
    _EVENTS: str

    def __init__(self) -> None:
        self.id = self._ID_PREFIX + uuid.uuid4().hex
        self.status = "in_progress"
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def json(self) -> Json:
        return {"id": self.id, "type": self.TYPE, "status": self.status, **self._fields()}

    def open(self) -> list[Json]:
        return []

    def write(self, text: str) -> list[Json]:
        self._pieces.append(text)
        return [{"type": f"response.{self._EVENTS}.delta", "delta": text}] if text else []

    @abstractmethod
    def close(self) -> list[Json]: ...

    @abstractmethod
    def _fields(self) -> Json: ...


class _Prose(_Item):
    """An item with one part, whose type is that of its events."""

    def open(self) -> list[Json]:
        return [{"type": "response.content_part.added", "content_index": 0, "part": self._part()}]

    def write(self, text: str) -> list[Json]:
        return [{**event, "content_index": 0} for event in super().write(text)]

    def close(self) -> list[Json]:
        return [
            {"type": f"response.{self._EVENTS}.done", "content_index": 0, "text": self.text},
            {"type": "response.content_part.done", "content_index": 0, "part": self._part()},
        ]

    def _part(self) -> Json:
        return {"type": self._EVENTS, "text": self.text}

    def _fields(self) -> Json:
        return {"content": [self._part()] if self._pieces else []}


class _Reasoning(_Prose):
    TYPE, _ID_PREFIX, _EVENTS = "reasoning", "rs_", "reasoning_text"

    def _fields(self) -> Json:
        return {**super()._fields(), "summary": []}


class _Message(_Prose):
    TYPE, _ID_PREFIX, _EVENTS = "message", "msg_", "output_text"

    def __init__(self) -> None:
        super().__init__()
        self._logprobs: list[Json] = []

    def write(self, text: str, tokens: Sequence[Logprob] = ()) -> list[Json]:
        logprobs = token_logprobs(tokens)
        self._logprobs += logprobs
        return [{**event, "logprobs": logprobs} for event in super().write(text)]

    def close(self) -> list[Json]:
        text_done, part_done = super().close()
        return [{**text_done, "logprobs": self._logprobs}, part_done]

    def _part(self) -> Json:
        return {**super()._part(), "annotations": [], "logprobs": list(self._logprobs)}

    def _fields(self) -> Json:
        return {**super()._fields(), "role": "assistant"}


class _FunctionCall(_Item):
    TYPE, _ID_PREFIX, _EVENTS, _KEY = "function_call", "fc_", "function_call_arguments", "arguments"

    def __init__(self, call_id: str, tool: RequestedTool) -> None:
        super().__init__()
        self._call_id = call_id
        self._tool = tool

    def close(self) -> list[Json]:
        return [{"type": f"response.{self._EVENTS}.done", "name": self._tool.name, self._KEY: self.text}]

    def _fields(self) -> Json:
        namespace = {"namespace": self._tool.namespace} if self._tool.namespace else {}
        return {"call_id": self._call_id, "name": self._tool.name, **namespace, self._KEY: self.text}


class _CustomCall(_FunctionCall):
    TYPE, _ID_PREFIX, _EVENTS, _KEY = "custom_tool_call", "ctc_", "custom_tool_call_input", "input"

    def __init__(self, call_id: str, tool: RequestedTool) -> None:
        super().__init__(call_id, tool)
        self._input = CustomInput()

    def write(self, text: str) -> list[Json]:
        return super().write(self._input.read(text))


class ResponsesWriter(Writer):
    def __init__(self, body: ResponsesBody, started: Started) -> None:
        self._tools = started.request.tools.by_name
        self._numbers = itertools.count()
        self._items: list[_Item] = []
        self._tokens: list[Logprob] = []  # those that have not yet given any text
        self._response: Json = {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "model": started.model_name,
            "status": "in_progress",
            "store": False,
            **dict.fromkeys(("error", "incomplete_details", "previous_response_id", "usage")),
            **_echo(body),
            **started.extensions,
        }

    def frame(self, event: Json) -> str:
        return super().frame(event | {"sequence_number": next(self._numbers)})

    def keep_alive(self, count: int) -> str:
        """Codex gives up after five minutes without an event, and a comment is none."""
        return super().keep_alive(count) if count % _EVENT_EVERY else self.frame(self._state("in_progress"))

    def first_events(self) -> list[Json]:
        return [self._state("created"), self._state("in_progress")]

    def events(self, update: Update) -> list[Json]:
        self._tokens += update.logprobs
        events = [event for delta in update.deltas for event in self._write(delta)]
        return events + self._finish(update.result, update.reasoning_tokens) if update.result else events

    def last_events(self) -> list[Json]:
        return [self._state(self._response["status"])]

    def failure_events(self, error: ApiError) -> list[Json]:
        self._response |= {"status": "failed", "error": {"code": "server_error", "message": str(error)}}
        fields = {"code": error.code, "message": str(error), "param": error.param}
        return [{"type": "error", **fields}, self._state("failed")]

    def whole(self) -> Json:
        return {**self._response, "output": [item.json() for item in self._items]}

    def _state(self, name: str) -> Json:
        return {"type": f"response.{name}", "response": self.whole()}

    def _write(self, delta: Delta) -> list[Json]:
        tokens, self._tokens = self._tokens, []
        if delta.kind == "call":
            tool = self._tools[delta.text]
            return self._open((_CustomCall if tool.is_custom else _FunctionCall)(delta.id, tool))
        kind = _Message if delta.kind == "content" else _Reasoning
        goes_on = delta.kind == "arguments" or (self._items and isinstance(self._items[-1], kind))
        events = [] if goes_on else self._open(kind())
        item = self._items[-1]
        written = item.write(delta.text, tokens) if isinstance(item, _Message) else item.write(delta.text)
        return events + self._of_last_item(written)

    def _open(self, item: _Item) -> list[Json]:
        events = self._close("completed")
        self._items.append(item)
        return [*events, self._item_event("added"), *self._of_last_item(item.open())]

    def _close(self, status: str) -> list[Json]:
        if not self._items:
            return []
        self._items[-1].status = status
        return [*self._of_last_item(self._items[-1].close()), self._item_event("done")]

    def _item_event(self, name: str) -> Json:
        item = self._items[-1].json()
        return {"type": f"response.output_item.{name}", "output_index": len(self._items) - 1, "item": item}

    def _of_last_item(self, events: list[Json]) -> list[Json]:
        place = {"item_id": self._items[-1].id, "output_index": len(self._items) - 1}
        return [event | place for event in events]

    def _finish(self, result: Result, reasoning_tokens: int) -> list[Json]:
        is_cut, stats = result.finish_reason == "length", result.stats
        is_silent = not is_cut and all(isinstance(item, _Reasoning) for item in self._items)
        # Clients wait for a message or a call.
        events = self._write(Delta("content", "")) if is_silent else []
        self._response |= {
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "completed_at": None if is_cut else int(time.time()),
            "usage": {
                "input_tokens": stats.prompt_tokens,
                "input_tokens_details": {"cached_tokens": stats.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": stats.tokens,
                "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
                "total_tokens": stats.prompt_tokens + stats.tokens,
            },
            **extensions_of(result),
        }
        return events + self._close(self._response["status"])


def _echo(body: ResponsesBody) -> Json:
    """A response repeats the settings of its request."""
    same = ("instructions", "metadata", "max_output_tokens", "temperature", "top_p", "parallel_tool_calls")
    choice = body.tool_choice
    echo = {name: getattr(body, name) for name in same}
    echo["tool_choice"] = choice if isinstance(choice, str) else choice.model_dump(exclude_none=True)
    echo["tools"] = [
        tool.model_dump(exclude_none=True) | ({"strict": True} if tool.type == "function" else {})
        for tool in body.tools
        if not isinstance(tool, Hosted)
    ]
    echo["reasoning"] = {"effort": body.reasoning.effort}
    format = body.text.format
    if format is None or (format.type in ("text", "json_object") and format.schema_ is None):
        echo["text"] = {"format": {"type": format.type if format else "text"}}
    elif isinstance(format.schema_, dict):
        schema = {"name": format.name, "schema": format.schema_, "strict": True}
        echo["text"] = {"format": {"type": "json_schema", **schema}}
    return echo
