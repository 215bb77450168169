"""The reply of `/v1/messages`, whole and as events.

One content block is open at a time. A delta of another kind, or a new call, closes it and opens the next.
"""

from __future__ import annotations

import json
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from outlines_structured.chat import Delta
from outlines_structured.generation.result import Result

from ..errors import ApiError
from ..writer import Json, Started, Update, Writer, extensions_of

_DELTAS = {
    "content": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}
_SIGNATURE = "unsigned"  # some clients drop a block of thinking that has none


@dataclass
class _Block:
    first: Delta
    pieces: list[str] = field(default_factory=list)

    def json(self) -> Json:
        text = "".join(self.pieces)
        if self.first.kind == "call":
            return {"type": "tool_use", "id": self.first.id, "name": self.first.text, "input": _input(text)}
        if self.first.kind == "reasoning":
            return {"type": "thinking", "thinking": text, "signature": _SIGNATURE if text else ""}
        return {"type": "text", "text": text}


def _input(arguments: str) -> Any:
    """Of a call that was cut off, the values that are whole."""
    with suppress(ValueError):
        return json.loads(arguments)
    with suppress(ValueError):
        return from_json(arguments, allow_partial=True)
    return {}


class MessageWriter(Writer):
    def __init__(self, body: object, started: Started) -> None:
        self._blocks: list[_Block] = []
        self._message: Json = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": started.model_name,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": started.prompt_tokens, "output_tokens": 0},
            **started.extensions,
        }

    def first_events(self) -> list[Json]:
        return [{"type": "message_start", "message": self.whole()}]

    def events(self, update: Update) -> list[Json]:
        events = [event for delta in update.deltas for event in self._write(delta)]
        return events + self._finish(update, update.result) if update.result else events

    def last_events(self) -> list[Json]:
        return [{"type": "message_stop"}]

    def failure_events(self, error: ApiError) -> list[Json]:
        return [error.for_anthropic()]

    def keep_alive(self, count: int) -> str:
        return self.frame({"type": "ping"})

    def whole(self) -> Json:
        return {**self._message, "content": [block.json() for block in self._blocks]}

    def _write(self, delta: Delta) -> list[Json]:
        events: list[Json] = []
        goes_on = self._blocks and delta.kind in ("arguments", self._blocks[-1].first.kind)
        if delta.kind == "call" or not goes_on:
            events = self._close()
            self._blocks.append(_Block(delta))
            events.append(self._event("start", content_block=self._blocks[-1].json()))
        if delta.kind != "call":
            self._blocks[-1].pieces.append(delta.text)
            kind, key = _DELTAS[self._blocks[-1].first.kind]
            events.append(self._event("delta", delta={"type": kind, key: delta.text}))
        return events

    def _close(self) -> list[Json]:
        if not self._blocks:
            return []
        signed = self._event("delta", delta={"type": "signature_delta", "signature": _SIGNATURE})
        return [*[signed] * (self._blocks[-1].first.kind == "reasoning"), self._event("stop")]

    def _event(self, name: str, **fields: Json) -> Json:
        return {"type": f"content_block_{name}", "index": len(self._blocks) - 1, **fields}

    def _finish(self, update: Update, result: Result) -> list[Json]:
        stats, stop_text = result.stats, None
        if result.finish_reason == "length":
            reason = "max_tokens"
        elif any(block.first.kind == "call" for block in self._blocks):
            reason = "tool_use"
        else:
            reason, stop_text = "stop_sequence" if result.stop_text else "end_turn", result.stop_text
        ending = {"stop_reason": reason, "stop_sequence": stop_text, **extensions_of(result)}
        usage = {
            "input_tokens": stats.prompt_tokens - stats.cached_tokens,
            "cache_read_input_tokens": stats.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": stats.tokens,
            "output_tokens_details": {"thinking_tokens": update.reasoning_tokens},
        }
        self._message |= {**ending, "usage": usage}
        return [*self._close(), {"type": "message_delta", "delta": ending, "usage": usage}]
