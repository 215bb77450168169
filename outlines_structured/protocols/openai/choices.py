"""The answers of `/v1/chat/completions` and `/v1/completions`, whole and as the chunks of a stream."""

from __future__ import annotations

import time
import uuid
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from outlines_structured.chat import Delta
from outlines_structured.generation.probabilities import finite
from outlines_structured.generation.result import Logprob, Result

from ..errors import ApiError
from ..writer import Json, Started, Update, Writer, extensions_of
from .chat_body import ChoicesBody
from .output import CustomInput, token_logprobs


@dataclass
class _Call:
    id: str
    name: str
    custom: CustomInput | None
    pieces: list[str] = field(default_factory=list)

    def json(self, text: str, *, named: bool) -> Json:
        kind, key = ("custom", "input") if self.custom else ("function", "arguments")
        if named:
            return {"id": self.id, "type": kind, kind: {"name": self.name, key: text}}
        return {kind: {key: text}}


@dataclass
class _Choice:
    """What has been written for one choice so far."""

    texts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    calls: list[_Call] = field(default_factory=list)
    reasoning_tokens: int = 0
    offset: int = 0
    """The characters in the tokens whose logprobs have been streamed."""
    logprobs: list[Logprob] = field(default_factory=list)


class _Choices(Writer):
    _ID_PREFIX: str
    _WHOLE: str
    _CHUNK: str
    end_of_stream = "data: [DONE]\n\n"

    def __init__(self, body: ChoicesBody, started: Started) -> None:
        self._head = {
            "id": self._ID_PREFIX + uuid.uuid4().hex,
            "created": int(time.time()),
            "model": started.model_name,
        }
        self._request = started.request
        self._tools = started.request.tools.by_name
        self._extensions = started.extensions
        self._include_usage = body.stream_options.include_usage
        self._choices: dict[int, _Choice] = {}
        self._results: dict[int, Result] = {}

    def events(self, update: Update) -> list[Json]:
        is_first = not self._choices
        first = [] if update.index in self._choices else self._first_parts()
        choice = self._choices.setdefault(update.index, _Choice())
        choice.reasoning_tokens = update.reasoning_tokens
        parts = [part for delta in update.deltas for part in self._parts(choice, delta)]
        if update.logprobs:
            parts = parts or [self._empty_part()]
            parts[-1]["logprobs"] = self._logprobs(update.logprobs, choice.offset)
            choice.logprobs += update.logprobs
            choice.offset += sum(len(token.token) for token in update.logprobs)
        if update.result:
            self._results[update.index] = update.result
            parts.append(self._empty_part() | _ending(choice, update.result))
        bare = {"index": update.index, "logprobs": None, "finish_reason": None}
        chunks = [{**self._head, "object": self._CHUNK, "choices": [bare | part]} for part in first + parts]
        return [chunks[0] | self._extensions, *chunks[1:]] if is_first and chunks else chunks

    def last_events(self) -> list[Json]:
        chunk = {**self._head, "object": self._CHUNK, "choices": [], "usage": self._usage()}
        return [chunk] if self._include_usage else []

    def failure_events(self, error: ApiError) -> list[Json]:
        return [error.for_openai()]

    def whole(self) -> Json:
        choices = []
        for index, result in sorted(self._results.items()):
            choice = self._choices[index]
            logprobs = None if result.logprobs is None else self._logprobs(choice.logprobs, 0)
            choices.append(
                {
                    "index": index,
                    **self._content(choice, result),
                    "logprobs": logprobs,
                    **_ending(choice, result),
                }
            )
        whole = {**self._head, "object": self._WHOLE, "choices": choices, "usage": self._usage()}
        return whole | self._extensions

    def _first_parts(self) -> list[Json]:
        return []

    @abstractmethod
    def _parts(self, choice: _Choice, delta: Delta) -> list[Json]:
        """Notes the delta in the choice, and returns the chunks' share of it."""

    @abstractmethod
    def _empty_part(self) -> Json: ...

    @abstractmethod
    def _content(self, choice: _Choice, result: Result) -> Json:
        """The whole answer's share of a choice."""

    @abstractmethod
    def _logprobs(self, tokens: Sequence[Logprob], offset: int) -> Json: ...

    def _usage(self) -> Json:
        stats = [result.stats for result in self._results.values()]
        # The choices of one prompt count it once, and the later ones find it in the cache.
        firsts = [result.stats for index, result in self._results.items() if index % self._request.n == 0]
        prompt, completion = sum(it.prompt_tokens for it in firsts), sum(it.tokens for it in stats)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": sum(it.cached_tokens for it in firsts)},
            "completion_tokens_details": {
                "reasoning_tokens": sum(it.reasoning_tokens for it in self._choices.values()),
                "accepted_prediction_tokens": sum(it.accepted for it in stats),
                "rejected_prediction_tokens": sum(it.drafted - it.accepted for it in stats),
            },
        }


def _ending(choice: _Choice, result: Result) -> Json:
    reason = "tool_calls" if choice.calls and result.finish_reason == "stop" else result.finish_reason
    return {"finish_reason": reason, **extensions_of(result)}


class CompletionWriter(_Choices):
    _ID_PREFIX, _WHOLE, _CHUNK = "cmpl-", "text_completion", "text_completion"

    def _parts(self, choice: _Choice, delta: Delta) -> list[Json]:
        return [{"text": delta.text}]

    def _empty_part(self) -> Json:
        return {"text": ""}

    def _content(self, choice: _Choice, result: Result) -> Json:
        return {"text": result.text}

    def _logprobs(self, tokens: Sequence[Logprob], offset: int) -> Json:
        offsets = []
        for token in tokens:
            offsets.append(offset)
            offset += len(token.token)
        return {
            "tokens": [token.token for token in tokens],
            "token_logprobs": [finite(token) for token in tokens],
            "top_logprobs": [{it.token: finite(it) for it in (*token.top, token)} for token in tokens],
            "text_offset": offsets,
        }


class ChatWriter(_Choices):
    _ID_PREFIX, _WHOLE, _CHUNK = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def _first_parts(self) -> list[Json]:
        return [{"delta": {"role": "assistant", "content": None if self._request.tools.may_call else ""}}]

    def _parts(self, choice: _Choice, delta: Delta) -> list[Json]:
        if delta.kind in ("content", "reasoning"):
            choice.texts[delta.kind].append(delta.text)
            return [{"delta": {"content" if delta.kind == "content" else "reasoning_content": delta.text}}]
        if delta.kind == "call":
            is_custom = self._tools[delta.text].is_custom
            choice.calls.append(_Call(delta.id, delta.text, CustomInput() if is_custom else None))
            part = choice.calls[-1].json("", named=True)
            if is_custom:
                del part["type"]  # the chunks of OpenAI's clients know no type but "function"
        else:
            call = choice.calls[delta.index]
            call.pieces.append(call.custom.read(delta.text) if call.custom else delta.text)
            if not call.pieces[-1]:
                return []
            part = call.json(call.pieces[-1], named=False)
        return [{"delta": {"tool_calls": [{"index": delta.index, **part}]}}]

    def _empty_part(self) -> Json:
        return {"delta": {}}

    def _content(self, choice: _Choice, result: Result) -> Json:
        content = "".join(choice.texts["content"])
        message: Json = {"role": "assistant", "content": content, "refusal": None}
        if choice.texts["reasoning"] or self._request.options.start_after:
            message["reasoning_content"] = "".join(choice.texts["reasoning"])
        if choice.calls:
            calls = [call.json("".join(call.pieces), named=True) for call in choice.calls]
            message |= {"content": content or None, "tool_calls": calls}
        return {"message": message}

    def _logprobs(self, tokens: Sequence[Logprob], offset: int) -> Json:
        return {"content": token_logprobs(tokens), "refusal": None}
